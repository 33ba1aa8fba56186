"""Distance correlation (Székely et al., 2007)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topocli import core
from topocli.lazy import np
from topocli.scores.cka import alignment
from topocli.scores.declaration import similarity
from topocli.summaries.kernels import Kernel
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Tile


@dataclass(frozen=True)
class Typical(Summary[Representation, float]):
    """About the mean distance."""

    eager = False

    def finish(self, member: Representation, collector: None) -> float:
        some = np.arange(0, member.n, 1 + member.n // 256)
        return float(
            member.space.lengths(core.arrays.pack(some, np.roll(some, len(some) // 2))).mean()
        )


@dataclass(frozen=True)
class Distances(Kernel):
    """Negated, so that its centred form is positive, and shifted, to leave less to cancel."""

    def fill(self, member: Representation, tile: Tile, out: Array) -> None:
        block = member.space.distances(tile)
        np.subtract(member[Typical()], block, out=block)
        np.multiply(block, 1 / member.space.unit, out=out, casting="same_kind")


def _root(pair: Pair, which: int) -> float:
    return math.sqrt(max(alignment(pair, Distances())[which], 0))


@similarity("dCor", "distance correlation", needs=[Distances()], chance=lambda pair: _root(pair, 1))
def dcor(pair: Pair) -> float:
    return _root(pair, 0)
