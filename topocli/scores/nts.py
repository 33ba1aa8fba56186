"""Normalized topological similarity (Wang and Hu, arXiv:2606.06342)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from topocli import core
from topocli.errors import Undefined
from topocli.lazy import np
from topocli.scores.declaration import similarity
from topocli.summaries.subjects import Pair
from topocli.summaries.summary import Cost
from topocli.summaries.trees import Merges, SpanningTree

if TYPE_CHECKING:
    from topocli.core.arrays import Floats, Pairs


@similarity(
    "NTS-E", "rank agreement of the trees' edges", bounds=(-1, 1), needs=[SpanningTree()],
    cost=lambda size: Cost(seconds=size.n * (size.width + 500) * 1e-9), ordinal=True,
)  # fmt: skip
def nts_e(pair: Pair) -> float:
    """Spearman correlation of the two distances on the core pairs."""
    pairs = _core_pairs(pair)
    return _spearman(pair, *(side.space.lengths(pairs) for side in pair.members))


@similarity(
    "NTS-M",
    "rank agreement of merge times",
    bounds=(-1, 1),
    needs=[Merges()],
    shuffled_rows=2000,
    ordinal=True,
)
def nts_m(pair: Pair) -> float:
    """Spearman correlation of the two merge times on the core pairs."""
    pairs = _core_pairs(pair)
    times = (
        side[SpanningTree()].weights[core.tree.bottlenecks(side[Merges()], pairs)]
        for side in pair.members
    )
    return _spearman(pair, *times)


def _core_pairs(pair: Pair) -> Pairs:
    pair.require_variation()
    both = np.concatenate([pair.a[SpanningTree()].pairs, pair.b[SpanningTree()].pairs, [-1]])
    both.sort()
    pairs: Pairs = both[1:][both[1:] != both[:-1]]
    return pairs


def _dot(x: Floats, y: Floats) -> float:
    """Exact while the sum fits in float64. Past that, BLAS would round it by its thread count."""
    return float(x.dot(y) if len(x) < 2**17 else (x * y).sum())


def _spearman(pair: Pair, first: Floats, second: Floats) -> float:
    x, y = core.ties.centred_ranks(first), core.ties.centred_ranks(second)
    if len(x) < 2:
        raise Undefined(pair.label, "two rows give only one pair to rank")
    xx, yy = _dot(x, x), _dot(y, y)
    for side, spread in ((pair.a, xx), (pair.b, yy)):
        if spread == 0:
            raise Undefined(side.label, "it is constant on the core pairs")
    return max(-1.0, min(1.0, _dot(x, y) / math.sqrt(xx * yy)))
