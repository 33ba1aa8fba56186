"""Each row's k nearest rows, exactly, from tiles that pass by once, in O(n k) memory.

Each row has a shelf of candidates, and a limit: the k-th least of their upper bounds. A full shelf
is cut back to the limit. Only what is left at the end, or where ties overflow, is measured.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core import ties
from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, Singles, Tile, pack, spans
from topocli.core.cloud import Cloud
from topocli.core.flags import flagged, room_for
from topocli.core.jit import helper, kernel, subroutine
from topocli.core.sieve import upper_bound
from topocli.core.space import Graph
from topocli.core.ties import TIE

_SPILL = 2**17  # candidates that are measured together


class Lists(NamedTuple):
    """Each row's neighbours and their distances, nearest first."""

    rows: Array
    distances: Floats
    left_out: Ints  # for each row, how many others are as near as its last, but lost the tie
    reserves: Array  # the first k of those

    @classmethod
    def empty(cls, n: int, k: int) -> "Lists":
        rows, reserves = np.zeros((2, n, k), np.int32)
        return cls(rows, np.full((n, k), np.inf), np.zeros(n, np.int64), reserves)

    @property
    def forgotten(self) -> Ints:
        """For each row, how many that lost a tie are not among its reserves."""
        beyond: Ints = np.maximum(self.left_out - self.rows.shape[1], 0)
        return beyond

    def offer_to(self, other: "Lists", places: Ints) -> None:
        """Let its neighbours and reserves compete for the other's lists."""
        i, slot = np.nonzero(self.distances < np.inf)
        _keep_nearest(
            i.copy(), self.rows[i, slot].astype(np.int64), self.distances[i, slot], places, *other
        )
        i, slot = np.nonzero(np.arange(self.rows.shape[1]) < self.left_out[:, None])
        _keep_nearest(
            i.copy(), self.reserves[i, slot].astype(np.int64), self.distances[i, -1], places, *other
        )

    def matches(self, other: "Lists") -> Array:
        """Whether each neighbour is also in the other's list for that row."""
        found = np.empty(self.rows.shape, bool)
        _match(self.rows, other.rows, np.full(len(self.rows), -1), found)
        return found

    def reordered(self, order: Ints) -> "Lists":
        """The same lists, with the rows renumbered."""
        labels = order.argsort().astype(np.int32)
        rows, reserves = labels[self.rows[order]], labels[self.reserves[order]]
        return Lists(rows, self.distances[order], self.left_out[order], reserves)

    def shuffled(self, order: Ints) -> "Lists":
        """The lists of the rows in that order, where ties fall otherwise."""
        renumbered = self.reordered(order)
        if not self.left_out.any():
            return renumbered
        lists = Lists.empty(*self.rows.shape)
        renumbered.offer_to(lists, ties.places(len(order)))
        return lists


class Shelves:
    def __init__(self, n: int, k: int, first_copies: Ints) -> None:
        self._k, self._copies, room = k, first_copies, 2 * k + 12
        among_copies = np.bincount(first_copies)[first_copies] > k
        self._limit = np.where(among_copies, np.float32(0), np.float32(np.inf))
        self._count, self._who = np.zeros(n, np.int32), np.empty((n, room), np.int32)
        self._bounds = np.empty((n, 2, room), np.float32)
        self._best = Lists.empty(n, k)
        self._merged: list[Shelves] = []

    def add(self, spaces: Sequence[Graph], tile: Tile, stack: Sequence[Singles]) -> None:
        """Take in one tile's lower bounds."""
        (space,), (bounds,), row = spaces, stack, 0
        room = _SPILL + 2 * bounds.shape[1] * self._who.shape[1]
        spilled, limits = np.empty(room, np.int64), np.empty((2, room), np.float32)
        while row < len(bounds):
            row, count = _scan(
                bounds, tile[0].start, tile[1].start, row, *space.slack[1:], self._k, self._limit,
                self._count, self._who, self._bounds, *room_for(bounds.shape[1]), spilled, limits,
            )  # fmt: skip
            if count:
                self._settle(
                    space, spilled[:count] >> 32, spilled[:count] & LOW_HALF, limits[:, :count]
                )

    def limits(self, tile: Tile, unit: float) -> list[Floats]:
        return [np.multiply(self._limit[span], unit, dtype=np.float64) for span in tile]

    def _settle(self, space: Graph, i: Ints, j: Ints, limits: Array) -> None:
        lower, upper = np.multiply(limits, space.slack.unit, dtype=np.float64)
        pairs = pack(self._copies[i], self._copies[j])  # so that copies share one measurement
        _keep_nearest(i.copy(), j, space.verified(pairs, lower, upper), space.places, *self._best)

    def merge(self, other: "Shelves") -> None:
        """Take in the tiles that another has seen."""
        self._merged.append(other)
        np.minimum(self._limit, other._limit, out=self._limit)

    def lists(self, space: Graph) -> Lists:
        for each in (self, *self._merged):
            _cut_all(self._k, self._limit, each._count, each._who, each._bounds)
            for span in spans(space.n, _SPILL // self._k):
                i, slot = np.nonzero(np.arange(each._who.shape[1]) < each._count[span, None])
                i += span.start
                self._settle(
                    space, i, each._who[i, slot].astype(np.int64), each._bounds[i, :, slot].T
                )
        shares = [each._best for each in self._merged]
        for share in shares:
            share.offer_to(self._best, space.places)
        for share in shares:
            still_tied = share.distances[:, -1] <= self._best.distances[:, -1] * (1 + TIE)
            self._best.left_out[still_tied] += share.forgotten[still_tied]
        return self._best


def spatial_lists(space: Cloud, k: int) -> Lists | None:
    """The lists from a k-d tree, for few dimensions. None if too many distances are tied."""
    from scipy.spatial import KDTree

    n, points = space.n, space.coordinates(slice(None))
    tree, best = KDTree(points, balanced_tree=False), Lists.empty(n, k)
    left, count = tree.indices.astype(np.int64), k + 2
    while len(left):
        if count * len(left) > 4 * (k + 2) * n:
            return None
        gaps, near = tree.query(points[left], min(count, n), workers=runtime.current().threads)
        # A row is done once a candidate lies beyond all that could tie with its k-th.
        done = (gaps[:, -1] > gaps[:, k] * (1 + 1e-9) + 1e-12 * space.angular) | (count >= n)
        row, slot = np.nonzero(done[:, None] & (near != left[:, None]))
        i, j = left[row], near[row, slot]
        _keep_nearest(i, j, space.lengths(pack(i, j)), space.places, *best)
        left, count = left[~done], 2 * count
    return best


@subroutine
def _cut(i: int, k: int, limit: Singles, count: Array, who: Array, bounds: Singles) -> None:
    lower, upper, held, kept = bounds[i, 0], bounds[i, 1], count[i], 0
    for p in range(held):
        if upper[p] < limit[i]:
            within = np.int32(0)
            for q in range(np.uint64(held)):
                within = np.int32(within + (upper[q] <= upper[p]))
            limit[i] = upper[p] if within >= k else limit[i]
    for p in range(held):
        lower[kept], upper[kept], who[i, kept] = lower[p], upper[p], who[i, p]
        kept += lower[kept] <= limit[i]
    count[i] = kept


@kernel
def _cut_all(k: int, limit: Singles, count: Array, who: Array, bounds: Singles) -> None:
    for i in range(len(limit)):
        _cut(i, k, limit, count, who, bounds)


@kernel
def _scan(
    tile: Singles, row0: int, column0: int, start: int, factor: float, squared: Floats,
    linear: Floats, k: int, limit: Singles, count: Array, who: Array, bounds: Singles,
    flags: Array, listed: Array, spilled: Ints, limits: Singles,
) -> tuple[int, int]:  # fmt: skip
    """Shelve a tile's entries. Return the next row, and how many candidates spilled."""
    (height, width), room = tile.shape, who.shape[1]
    theirs, total = limit[column0 : column0 + width], 0
    both = row0 != column0  # a tile on the diagonal holds each pair twice
    for r in range(start, height):
        if total >= _SPILL:
            return r, total
        row, own = tile[r], limit[row0 + r]
        for c in range(width):
            flags[c] = (row[c] <= own) | (both & (row[c] <= theirs[c]))
        for c in listed[: flagged(flags, 0, width, listed)]:
            i, j, x = row0 + r, column0 + c, row[c]
            for _ in range(1 + both):
                if x <= limit[i] and i != j:
                    high = upper_bound(
                        np.float64(x), factor, squared[i] + squared[j], linear[i] + linear[j]
                    )
                    who[i, count[i]], bounds[i, 0, count[i]] = j, x
                    bounds[i, 1, count[i]] = high * (1 + 2.0**-22) + 1e-37
                    count[i] += 1
                    if count[i] == room:
                        _cut(i, k, limit, count, who, bounds)
                        if count[i] > room - 4:
                            for p in range(count[i]):
                                spilled[total] = i << 32 | who[i, p]
                                limits[0, total] = bounds[i, 0, p]
                                limits[1, total] = bounds[i, 1, p]
                                total += 1
                            count[i] = 0
                i, j = j, i
    return height, total


@helper
def _before(d: float, key: int, other: float, other_key: int) -> bool:
    return d * (1 + TIE) < other or (d <= other * (1 + TIE) and key < other_key)


@kernel
def _keep_nearest(
    first: Ints,
    second: Ints,
    lengths: Floats,
    places: Ints,
    rows: Array,
    distances: Floats,
    left_out: Ints,
    reserves: Array,
) -> None:
    """Offer each `second` row to the list of its `first`."""
    for e in range(len(first)):
        i, j, slot = first[e], second[e], rows.shape[1]
        last_row, last = rows[i, -1], distances[i, -1]
        while slot and _before(
            lengths[e], abs(places[i] - places[j]),
            distances[i, slot - 1], abs(places[i] - places[rows[i, slot - 1]]),
        ):  # fmt: skip
            if slot < rows.shape[1]:
                rows[i, slot], distances[i, slot] = rows[i, slot - 1], distances[i, slot - 1]
            slot -= 1
        dropped_row, dropped = j, lengths[e]
        if slot < rows.shape[1]:
            rows[i, slot], distances[i, slot] = j, lengths[e]
            dropped_row, dropped = last_row, last
        tied_up_to = distances[i, -1] * (1 + TIE)
        if last > tied_up_to:
            left_out[i] = 0
        elif dropped <= tied_up_to < np.inf:
            if left_out[i] < reserves.shape[1]:
                reserves[i, left_out[i]] = dropped_row
            left_out[i] += 1


@kernel
def _match(rows: Array, others: Array, mark: Ints, found: Array) -> None:
    for i in range(len(rows)):
        for j in others[i]:
            mark[j] = i
        for slot in range(rows.shape[1]):
            found[i, slot] = mark[rows[i, slot]] == i
