"""Representation topology divergences: SRTD (Wang and Hu), RTD (Barannikov et al.) and lite forms.

With a and b the rescaled distances, lo = min(a, b) and hi = max(a, b).
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from topocli import core
from topocli.errors import InputError
from topocli.lazy import np
from topocli.scores.declaration import Summaries, distance, quantity
from topocli.summaries.homology import CrossBarcode
from topocli.summaries.subjects import Pair
from topocli.summaries.trees import MaxTree, MinTree, factor, rescaled_tree

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Floats
    from topocli.core.bars import Bars
    from topocli.core.tree import Tree

divergence = partial(distance, atol_per_sample=1e-6)


def _barcodes(*ends: tuple[str, str], rescale: bool, max_dim: int) -> list[CrossBarcode]:
    if max_dim == 0:
        raise InputError(
            "dimension 0 of a cross-barcode is always empty. Use --max-dim 1, or --lite."
        )
    return [CrossBarcode(u, v, rescale, max_dim) for u, v in ends]


_symmetric = partial(_barcodes, ("lo", "hi"))
_from_least = partial(_barcodes, ("lo", "a"), ("lo", "b"))
_to_most = partial(_barcodes, ("a", "hi"), ("b", "hi"))


def _mean_length(pair: Pair, barcodes: list[CrossBarcode]) -> float:
    return sum(float(pair[barcode].lengths.sum()) for barcode in barcodes) / len(barcodes)


@divergence("SRTD", "symmetric topological divergence, exact", needs=_symmetric)
def srtd(pair: Pair, *, rescale: bool, max_dim: int) -> float:
    return _mean_length(pair, _symmetric(rescale=rescale, max_dim=max_dim))


@divergence("RTD", "divergence of each input from their minimum", needs=_from_least)
def rtd(pair: Pair, *, rescale: bool, max_dim: int) -> float:
    return _mean_length(pair, _from_least(rescale=rescale, max_dim=max_dim))


@divergence("Max-RTD", "divergence of each input from their maximum", needs=_to_most)
def max_rtd(pair: Pair, *, rescale: bool, max_dim: int) -> float:
    return _mean_length(pair, _to_most(rescale=rescale, max_dim=max_dim))


def _both_trees(rescale: bool) -> Summaries:
    return [MinTree(rescale), MaxTree(rescale)]


def _excess(upper: Tree, lower: Tree) -> float:
    """|upper| − |lower|. Sorted weights compare one by one, so nothing large cancels."""
    return max(float((upper.weights - lower.weights).sum()), 0.0)


@divergence("SRTD-lite", "SRTD of the spanning trees alone", needs=_both_trees)
def srtd_lite(pair: Pair, *, rescale: bool) -> float:
    return _excess(pair[MaxTree(rescale)], pair[MinTree(rescale)])


@divergence("RTD-lite", "RTD of the spanning trees alone", needs=lambda rescale: [MinTree(rescale)])
def rtd_lite(pair: Pair, *, rescale: bool) -> float:
    return sum(_excess(rescaled_tree(w, rescale), pair[MinTree(rescale)]) for w in pair.members) / 2


@divergence(
    "Max-RTD-lite", "Max-RTD of the spanning trees alone", needs=lambda rescale: [MaxTree(rescale)]
)
def max_rtd_lite(pair: Pair, *, rescale: bool) -> float:
    return sum(_excess(pair[MaxTree(rescale)], rescaled_tree(w, rescale)) for w in pair.members) / 2


class CrossBars(NamedTuple):
    bars: Bars
    closer: Array  # which input holds each birth pair closer: 0, 1, or −1 for neither

    @classmethod
    def of(cls, pair: Pair, bars: Bars, rescale: bool) -> CrossBars:
        a, b = (w.space.lengths(bars.born_at) * factor(w, rescale) for w in pair.members)
        return cls(bars, np.where(a == b, -1, b < a))

    def per_sample(self, n: int) -> Floats:
        """Give each of a bar's four samples a quarter of its length."""
        unpack, bars = core.arrays.unpack, self.bars
        samples = np.concatenate([*unpack(bars.born_at), *unpack(bars.dies_at)])
        return np.bincount(samples, np.tile(bars.lengths / 4, 4), n).astype(np.float64)


@quantity(needs=_symmetric)
def cross_bars(pair: Pair, *, rescale: bool, max_dim: int) -> CrossBars:
    return CrossBars.of(pair, pair[CrossBarcode("lo", "hi", rescale, max_dim)], rescale)


@quantity(needs=_both_trees)
def lite_bars(pair: Pair, *, rescale: bool) -> CrossBars:
    bars = core.exchange.lite_barcode(pair[MinTree(rescale)], pair[MaxTree(rescale)])
    return CrossBars.of(pair, bars, rescale)
