"""Representational similarity analysis (Kriegeskorte et al., 2008)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topocli import core
from topocli.errors import Undefined
from topocli.lazy import np
from topocli.scores.declaration import similarity
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Cost, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Ints, Singles

RSA_LIMIT = 40_000  # rows


@dataclass(frozen=True)
class Ranks(Summary[Representation, "tuple[Singles, float]"]):
    """The centred ranks of the distances above the diagonal, and the sum of their squares."""

    at_once = 2

    def cost(self, size: Size) -> Cost:
        squared = size.n**2
        return Cost(
            held=2 * squared, working=2 * 4 * squared, seconds=squared * 2e-8, passes=2,
            precise=True, most_rows=RSA_LIMIT, job="rsa",
        )  # fmt: skip

    def finish(self, member: Representation, collector: None) -> tuple[Singles, float]:
        ranks = core.ranking.distance_ranks(member.space)
        return ranks, _dot(ranks, ranks)

    def reordered(self, value: tuple[Singles, float], order: Ints) -> tuple[Singles, float]:
        return core.ranking.reordered(value[0], order), value[1]


def _dot(x: Singles, y: Singles) -> float:
    whole = len(x) // 4096 * 4096  # longer float32 sums would lose digits
    sums = np.vecdot(x[:whole].reshape(-1, 4096), y[:whole].reshape(-1, 4096))
    return float(sums.sum(dtype=np.float64) + x[whole:].astype(np.float64) @ y[whole:])


@similarity(
    "RSA", "rank agreement of all distances", bounds=(-1, 1), needs=[Ranks()],
    cost=lambda size: Cost(seconds=size.n**2 * 4e-10), chance=lambda pair: 0.0, ordinal=True,
)  # fmt: skip
def rsa(pair: Pair) -> float:
    """Spearman correlation of the two distances."""
    pair.require_variation()
    (x, xx), (y, yy) = (side[Ranks()] for side in pair.members)
    for side, spread in ((pair.a, xx), (pair.b, yy)):
        if spread == 0:
            raise Undefined(side.label, "all its distances are equal")
    return max(-1.0, min(1.0, _dot(x, y) / math.sqrt(xx * yy)))
