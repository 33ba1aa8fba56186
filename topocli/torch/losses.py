"""SRTD and RTD as losses. Each is a signed sum of a few distances, which the engine picks."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from topocli import machine, runtime
from topocli.core.arrays import Floats, Pairs, pack, unpack
from topocli.core.cloud import Cloud
from topocli.core.matrix import Matrix
from topocli.errors import InputError
from topocli.summaries.homology import CrossBarcode
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.trees import SCALE, MaxTree, MinTree, factor, rescaled_tree

Metric = Literal["euclidean", "cosine"]
Term = tuple[float, Pairs, Floats]  # a coefficient, some pairs, and their weights in a or in b

_THREADS_FROM = 1024  # rows; a smaller batch is done before threads pay off


def srtd_loss(
    a: Tensor, b: Tensor, *, lite: bool = False, metric: Metric = "euclidean", rescale: bool = True
) -> Tensor:
    """The score `srtd`, differentiable in both inputs.

    Parameters
    ----------
    a, b : Tensor
        The same samples along the first axis. Further axes are flattened.
    lite : bool
        Give `srtd_lite`, from spanning trees alone.
    metric : {"euclidean", "cosine"}
    rescale : bool
        Divide each input's distances by their 0.9 quantile, which gradients then pass through.

    Returns
    -------
    Tensor
        A scalar on the device of `a`, in float32 or float64.
    """
    return _loss(a, b, ["hi"], lite, metric, rescale)


def rtd_loss(
    a: Tensor, b: Tensor, *, lite: bool = False, metric: Metric = "euclidean", rescale: bool = True
) -> Tensor:
    """The score `rtd`, or with `lite` `rtd_lite`. The parameters are those of `srtd_loss`."""
    return _loss(a, b, ["a", "b"], lite, metric, rescale)


@torch.compiler.disable  # which pairs count is found in NumPy, and cannot be traced
def _loss(
    a: Tensor, b: Tensor, uppers: Sequence[str], lite: bool, metric: Metric, rescale: bool
) -> Tensor:
    if metric not in ("euclidean", "cosine"):
        raise InputError(f"metric must be 'euclidean' or 'cosine', not {metric!r}.")
    if not a.ndim or not b.ndim or len(a) != len(b) or not len(a):
        raise InputError(
            f"a and b must hold the same samples, not {tuple(a.shape)} and {tuple(b.shape)}."
        )
    dtype = torch.promote_types(torch.promote_types(a.dtype, b.dtype), torch.float32)
    points = [x.reshape(len(x), -1).to(dtype) for x in (a, b)]
    threads = machine.available_threads() if len(a) >= _THREADS_FROM else 1
    with runtime.configured(threads=threads), runtime.blas_threads():
        sides = [_Side(name, x, metric, rescale) for name, x in zip("ab", points, strict=True)]
        pair = Pair(sides[0].member, sides[1].member)
        terms = [term for upper in uppers for term in _terms(pair, upper, lite, rescale)]
    signs = np.concatenate([np.full(len(pairs), sign / len(uppers)) for sign, pairs, _ in terms])
    pairs, weights = (np.concatenate(column) for column in list(zip(*terms, strict=True))[1:])
    gaps = [abs(w.space.lengths(pairs) * factor(w, rescale) - weights) for w in pair.members]
    in_a = gaps[0] <= gaps[1]
    with torch.autocast(a.device.type, enabled=False), torch.autocast(b.device.type, enabled=False):
        first, second = (
            side.total(pairs[own], signs[own])
            for side, own in zip(sides, (in_a, ~in_a), strict=True)
        )
        return first + second.to(a.device)


def _terms(pair: Pair, upper: str, lite: bool, rescale: bool) -> list[Term]:
    if not lite:
        bars = pair[CrossBarcode("lo", upper, rescale, 1)]
        return [(1, bars.dies_at, bars.death), (-1, bars.born_at, bars.birth)]
    low = pair[MinTree(rescale)]
    high = pair[MaxTree(rescale)] if upper == "hi" else rescaled_tree(getattr(pair, upper), rescale)
    return [(1, high.pairs, high.weights), (-1, low.pairs, low.weights)]


class _Side:
    """One input: its distances for the engine, and the same few again for autograd."""

    def __init__(self, name: str, points: Tensor, metric: Metric, rescale: bool) -> None:
        self._points, self._cosine, rows = points, metric == "cosine", points.numpy(force=True)
        if not np.isfinite(rows).all() or (self._cosine and not rows.any(1).all()):
            what = "NaN or infinity" + ", or a row of zeros, which has no cosine" * self._cosine
            raise InputError(f"{name} holds {what}.")
        n, matrix = len(rows), Cloud(rows, metric).dense()
        space = Matrix(matrix)
        self.member = Representation(name, n, lambda: space)
        self._scale: tuple[Pairs, Floats] = np.empty(0, np.int64), np.empty(0)
        if rescale and not space.constant:
            # Each pair stands twice in the matrix, after the zeros of the diagonal.
            rank = SCALE.rank(self.member)
            ranks = [n + 2 * math.floor(rank), n + 2 * math.ceil(rank)]
            values, shares = np.partition(matrix, ranks, None)[ranks], [1 - rank % 1, rank % 1]
            places = [(matrix == value).argmax() for value in values]
            self._scale = pack(*np.divmod(places, n)), np.array(shares)
            self.member.found[SCALE] = float(values @ shares)

    def total(self, pairs: Pairs, signs: Floats) -> Tensor:
        """The signed sum of some rescaled distances."""
        pairs, which = np.unique(pairs, return_inverse=True)
        signs = np.bincount(which, signs, len(pairs)).astype(np.float64)
        scale, shares = self._scale
        x, kept = self._points, signs != 0
        if self._cosine:
            x = torch.nn.functional.normalize(x, eps=torch.finfo(x.dtype).tiny)
        i, j = (
            torch.as_tensor(end, device=x.device) for end in unpack(np.append(scale, pairs[kept]))
        )
        gaps = x.index_select(0, i) - x.index_select(0, j)
        # The norm's gradient at 0 is 0, so copies give no NaN.
        distances = (
            gaps.square().sum(1) / 2 if self._cosine else torch.linalg.vector_norm(gaps, dim=1)
        )
        terms = distances * x.new_tensor(np.append(shares, signs[kept]))
        return terms[len(scale) :].sum() / (terms[: len(scale)].sum() if len(scale) else 1)
