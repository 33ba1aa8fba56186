"""Scores of each sample's nearest neighbours (Huh et al., 2024)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from topocli import core
from topocli.errors import InputError, Undefined
from topocli.lazy import np
from topocli.scores.declaration import quantity, similarity
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Cost, Size, Summary
from topocli.summaries.trees import Copies, is_spatial, may_prune, pruning_bytes

if TYPE_CHECKING:
    from topocli.core.arrays import Floats, Ints
    from topocli.core.nearest import Lists, Shelves

_SPATIAL_FROM = 8000  # rows; below it, the tiles take less than importing SciPy's k-d tree
# The mean number of tied rows that a list may have forgotten, and still serve for a shuffle.
# That moves the shuffles' mean by at most this share of their standard deviation.
_FEW_TIES = 0.1


@dataclass(frozen=True)
class Neighbours(Summary[Representation, "Lists"]):
    """Each row's k nearest other rows, or all the others if there are no more."""

    lasts = True
    k: int

    def cost(self, size: Size) -> Cost:
        entries = size.n * min(self.k, size.n)
        return Cost(
            28 * entries + 160 * size.n + pruning_bytes(size),
            16 * entries + 16 * size.n,
            2**24,
            entries * 1e-6,
            tiles=True,
        )

    def _is_spatial(self, member: Representation) -> bool:
        return is_spatial(member.space, _SPATIAL_FROM) and self.k <= 32

    def start(self, member: Representation) -> Shelves | None:
        if self._is_spatial(member) or may_prune(member):
            return None
        return core.nearest.Shelves(member.n, max(min(self.k, member.n - 1), 1), member[Copies()])

    def finish(self, member: Representation, shelves: Shelves | None) -> Lists:
        space, k = member.space, min(self.k, member.n - 1)
        if self._is_spatial(member):
            assert isinstance(space, core.cloud.Cloud)
            if lists := core.nearest.spatial_lists(space, k):
                return lists
        if not shelves and (pruned := core.pruning.pruned(space, space, k)):
            pruned.sift(shelves := core.nearest.Shelves(space.n, k, pruned.space.first_copies()))
            return shelves.lists(pruned).reordered(pruned.order.argsort())
        if not shelves:
            core.passes.sift(space, shelves := core.nearest.Shelves(space.n, k, member[Copies()]))
        return shelves.lists(space)

    def reordered(self, lists: Lists, order: Ints) -> Lists | None:
        return lists.shuffled(order) if lists.forgotten.mean() <= _FEW_TIES else None


@dataclass(frozen=True)
class ListingOdds(Summary[Representation, "Floats"]):
    """How often a shuffle lists a row among another's k nearest, by its rank among ties."""

    eager, lasts = False, True
    k: int

    def finish(self, member: Representation, collector: None) -> Floats:
        return core.shuffled_lists.listing_odds(member[Neighbours(self.k)])


def lists_of(pair: Pair, k: int) -> tuple[Lists, Lists]:
    pair.require_variation()
    if pair.n <= k:
        raise Undefined(pair.label, f"it needs more than {k} rows; see --neighbours")
    return pair.a[Neighbours(k)], pair.b[Neighbours(k)]


of_neighbours = partial(similarity, needs=lambda neighbours: [Neighbours(neighbours)])


def _shared_by_chance(pair: Pair, neighbours: int) -> float:
    a, b = lists_of(pair, neighbours)
    if not b.left_out.any():
        return neighbours / (pair.n - 1)
    odds = pair.b[ListingOdds(neighbours)]
    return float(odds[core.shuffled_lists.tie_ranks(a)].mean())


@of_neighbours(
    "Mutual kNN", "share of nearest neighbours in common", chance=_shared_by_chance, ordinal=True
)
def mutual_knn(pair: Pair, *, neighbours: int) -> float:
    a, b = lists_of(pair, neighbours)
    return float(a.matches(b).mean())


def _angular_cost(size: Size, neighbours: int) -> Cost:
    if not size.angular:
        raise InputError("cknna weighs neighbours by their cosine. Give --metric cosine.")
    return Cost(working=100 * size.n * neighbours, seconds=size.n * neighbours * 3e-7)


def _local_hsic(a: Lists, b: Lists) -> float:
    """Unbiased HSIC of the two cosine kernels, with 0 wherever j is not i's neighbour in both."""
    n, entries = len(a.rows), []
    for own, other in ((a, b), (b, a)):
        i, slot = np.nonzero(own.matches(other))
        keys = i * n + own.rows[i, slot]
        order = keys.argsort()
        entries.append(1 - own.distances[i, slot][order])
    (p, q), (i, j) = entries, np.divmod(keys[order], n)
    _, forth, back = np.intersect1d(i * n + j, j * n + i, assume_unique=True, return_indices=True)
    crossed = np.bincount(j, p, n) @ np.bincount(i, q, n)
    return float(p[forth] @ q[back] + p.sum() * q.sum() / (n - 1) / (n - 2) - 2 * crossed / (n - 2))


@of_neighbours(
    "CKNNA", "kernel alignment among shared neighbours", symmetric=False, cost=_angular_cost
)
def cknna(pair: Pair, *, neighbours: int) -> float:
    a, b = lists_of(pair, max(neighbours, 2) if pair.n < 3 else neighbours)
    norms = _local_hsic(a, a), _local_hsic(b, b)
    for side, norm in zip(pair.members, norms, strict=True):
        if norm <= 0:
            raise Undefined(side.label, "its kernel among neighbours has no positive norm")
    return _local_hsic(a, b) / math.sqrt(norms[0] * norms[1])


@quantity(needs=lambda neighbours: [Neighbours(neighbours)], ordinal=True)
def neighbourhoods(pair: Pair, *, neighbours: int) -> tuple[Lists, Lists] | None:
    if pair.n <= neighbours or any(side.space.constant for side in pair.members):
        return None
    return lists_of(pair, neighbours)
