"""Whether one set covers another: MTop-Div (Barannikov et al., 2021), and the ball scores of
Kynkäänniemi et al. (2019) and Naeem et al. (2020). The subject is the union, with REAL first.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from topocli import core
from topocli.errors import InputError
from topocli.lazy import np
from topocli.scores.declaration import distance, quantity, similarity
from topocli.scores.neighbours import Neighbours
from topocli.summaries.homology import ENGINE_LIMIT
from topocli.summaries.subjects import Representation
from topocli.summaries.summary import Cost, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Floats
    from topocli.core.bars import Bars
    from topocli.core.nearest import Lists
    from topocli.core.two_sets import Overlap


@dataclass(frozen=True)
class Within(Summary[Representation, "Lists"]):
    """Each row's k nearest in its own set, numbered within that."""

    eager = False

    k: int

    def finish(self, union: Representation, collector: None) -> Lists:
        sets = (union.take(rows) for rows in np.split(np.arange(union.n), [union.first]))
        columns = zip(*(each[Neighbours(self.k)] for each in sets), strict=True)
        return core.nearest.Lists(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Balls(Summary[Representation, "Overlap"]):
    eager = False
    k: int

    def cost(self, size: Size) -> Cost:
        if (fewest := min(size.first, size.n - size.first)) <= self.k:
            raise InputError(
                f"a set has {fewest} rows, and its balls need more than {self.k}. Use fewer "
                "--neighbours."
            )
        lists = Neighbours(self.k).cost(size)
        return Cost(
            working=lists.held + lists.lasting + 2**25,
            seconds=size.pass_seconds,
        )

    def finish(self, union: Representation, collector: None) -> Overlap:
        radii = union[Within(self.k)].distances[:, -1]
        pruned = core.pruning.pruned(union.space, union.space, 2 * self.k, reorder=False)
        return core.two_sets.overlap(union.space, union.first, radii, pruned)


@dataclass(frozen=True)
class Contracted(Summary[Representation, "Bars"]):
    """The barcode of one set's rows, against the other set drawn together to a point."""

    eager = False
    of_new: bool

    def cost(self, size: Size) -> Cost:
        free = size.n - size.first if self.of_new else size.first
        edges = free * (size.n - free / 2)
        return Cost(
            working=8 * edges + 4 * free * size.n + size.n**2 / 4 + 2048 * size.n, precise=True,
            seconds=edges * (4e-8 + size.n * 8e-12) + 4 * size.pass_seconds * free / size.n,
            most_rows=ENGINE_LIMIT, job="mtd", remedy=", -s precision,recall,density,coverage",
        )  # fmt: skip

    def finish(self, union: Representation, collector: None) -> Bars:
        real, new = slice(0, union.first), slice(union.first, union.n)
        sides = (real, new) if self.of_new else (new, real)
        return core.two_sets.contracted_barcode(union.space, *sides, union.memory)


_BOTH = [Contracted(of_new=True), Contracted(of_new=False)]
divergence = partial(distance, kind="sets", symmetric=False)
share = partial(
    similarity, kind="sets", symmetric=False, shuffled_rows=1000,
    needs=lambda neighbours: [Balls(neighbours)],
)  # fmt: skip


@divergence("MTop-Div", "manifold topology divergence, both ways", needs=_BOTH)
def mtd(union: Representation) -> float:
    return (mtd_new(union) + mtd_real(union)) / 2


@divergence("MTop-Div of NEW", "loops of NEW that REAL does not fill", needs=_BOTH[:1])
def mtd_new(union: Representation) -> float:
    return float(union[_BOTH[0]].lengths.sum())


@divergence("MTop-Div of REAL", "loops of REAL that NEW does not fill", needs=_BOTH[1:])
def mtd_real(union: Representation) -> float:
    return float(union[_BOTH[1]].lengths.sum())


@share("Precision", "share of NEW inside a ball of REAL")
def precision(union: Representation, *, neighbours: int) -> float:
    return float((union[Balls(neighbours)].held[union.first :] > 0).mean())


@share("Recall", "share of REAL inside a ball of NEW")
def recall(union: Representation, *, neighbours: int) -> float:
    return float((union[Balls(neighbours)].held[: union.first] > 0).mean())


@share("Density", "balls of REAL about a row of NEW, over k", bounds=(0, float("inf")))
def density(union: Representation, *, neighbours: int) -> float:
    return float(union[Balls(neighbours)].held[union.first :].mean() / neighbours)


@share("Coverage", "share of REAL's balls that NEW reaches")
def coverage(union: Representation, *, neighbours: int) -> float:
    return float((union[Balls(neighbours)].holds[: union.first] > 0).mean())


@quantity(kind="sets", needs=lambda neighbours: [Balls(neighbours)])
def balls(union: Representation, *, neighbours: int) -> tuple[Overlap, Floats]:
    """Also, for each row that the other set does not reach, that share of its neighbours."""
    found, real = union[Balls(neighbours)], np.arange(union.n) < union.first
    astray = np.where(real, found.holds, found.held) == 0
    nearest = union[Within(neighbours)].rows + np.where(real, 0, union.first)[:, None]
    return found, astray * astray[nearest].mean(1)


@quantity(kind="sets", needs=_BOTH[:1])
def mtd_new_bars(union: Representation) -> Bars:
    return union[_BOTH[0]]


@quantity(kind="sets", needs=_BOTH[1:])
def mtd_real_bars(union: Representation) -> Bars:
    return union[_BOTH[1]]
