"""The exact minimum spanning tree, from tiles that pass by once, in O(n) memory.

An edge is useless if some path between its ends is lighter throughout. The forest of the edges
seen so far, weighed by their upper bounds, so rules out nearly every entry of a tile by its lower
bound. Only the few edges left at the end are measured in float64.

The weights are max(a · s, b · t), for two spaces a and b with factors s and t. The tree of one
space is the case b = a. The factors may be known only within an interval until the end.

Of two spaces only the tree's weights matter. So once ties pile up there, an edge is also dropped
if the forest is within 7e-7 of it, which spares measuring them all.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from topocli.core.arrays import Floats, Ints, Pairs, Singles, Tile, pack
from topocli.core.flags import room_for
from topocli.core.sieve import UNJOINED, scan
from topocli.core.space import Graph
from topocli.core.ties import TIE, edge_order
from topocli.core.tree import Dendrogram, Tree, bottlenecks, kruskal, spanning_tree


@lru_cache(maxsize=4)
def _no_forest(n: int) -> tuple[Dendrogram, Floats, Ints]:
    return kruskal(n, np.empty(0, np.int64))[1], np.full(n, UNJOINED), np.zeros(n, np.int64)


class Forest:
    def __init__(self, n: int, factors: Sequence[tuple[float, float]] = ((1.0, 1.0),)) -> None:
        """`factors` holds, for each space, the least and the greatest value of its factor."""
        self.n = n
        self.abandoned = False  # too many near ties to keep until the factors are known
        self._loose = False
        self._clustered = False  # rows must then come in dendrogram order, which is slower to read
        self._sides = len(factors)
        self._factors = np.array([*factors[0], *factors[-1]])
        self._pairs: Pairs = np.empty(0, np.int64)
        self._limits: Floats = np.empty((0, 4))  # lower and upper in a, lower and upper in b
        self._fresh: list[tuple[Pairs, Floats]] = []
        self._waiting, self._patience = 0, 2 * n  # how many those are, and may be
        self._dendrogram, self._heights, self._join_keys = _no_forest(n)
        self._merges = self._dendrogram, self._heights  # together, for other threads to read

    def _weights(self, upper: int) -> Floats:
        a, b = upper, 2 + upper
        weights: Floats = np.maximum(
            self._limits[:, a] * self._factors[a], self._limits[:, b] * self._factors[b]
        )
        return weights

    def add(self, spaces: Sequence[Graph], tile: Tile, bounds: Sequence[Singles]) -> None:
        """Take in one tile's lower bounds, from each space."""
        rows, columns = tile
        height, width = bounds[0].shape
        if self._sides == 1:
            bounds = [spaces[0].for_tree(tile, bounds[0])]
        self._loose |= self._sides == 2 and any(space.tied for space in spaces)
        order = np.arange(height)
        while len(order) and not self.abandoned:
            if self._clustered:
                order = order[self._dendrogram.position[rows][order].argsort()]
            room = min(len(order) * width, 2 * self.n + 12 * width) + width
            pairs, limits = np.empty(room, np.int64), np.empty((room, 4))
            done, count = scan(
                bounds[0], bounds[-1], rows.start, columns.start, order, self._clustered,
                self._loose, *spaces[0].slack, *spaces[-1].slack, self._factors,
                *self._dendrogram, self._heights, self._join_keys, spaces[0].places,
                np.empty(self.n), np.empty((3, height + width), np.float32),
                *room_for(width), pairs, limits,
            )  # fmt: skip
            order = order[done:]
            self._clustered |= len(order) > 0
            if count:
                self._fresh.append((pairs[:count].copy(), limits[:count].copy()))
                self._waiting += count
            if count + width > room or (self._waiting > self._patience and width < self.n):
                self._prune(spaces[0])
                if len(self._pairs) > (1 if self._loose else 8) * self.n:
                    self._thin(spaces)

    def limits(self, tile: Tile, unit: float) -> list[Floats]:
        """The heights at which the rows merge with one of them, in the densest part."""
        dendrogram, heights = self._merges
        self._patience = self.n // 3  # since stale heights now cost dot products
        vertices = np.r_[tile]
        anchor = dendrogram.position[vertices].argmin()
        pairs = pack(np.delete(vertices, anchor), vertices[anchor])
        reach = np.insert(heights[bottlenecks(dendrogram, pairs)], anchor, 0)
        return np.split(reach, [tile[0].stop - tile[0].start])

    def _gather(self) -> None:
        if self._fresh:
            pairs, limits = zip(*self._fresh, strict=True)
            self._pairs = np.concatenate([self._pairs, *pairs])
            self._limits = np.concatenate([self._limits, *limits])
            self._fresh, self._waiting = [], 0

    def _prune(self, graph: Graph) -> None:
        self._gather()
        upper, pairs = self._weights(1), self._pairs
        order = edge_order(upper, pairs, graph.tie_keys)
        chosen, self._dendrogram = kruskal(self.n, pairs[order])
        joins = order[chosen]
        self._heights, self._join_keys = np.full(self.n, UNJOINED), np.zeros(self.n, np.int64)
        self._heights[: len(joins)] = upper[joins]
        self._join_keys[: len(joins)] = graph.tie_keys(pairs[joins])
        self._merges = self._dendrogram, self._heights
        ranks = bottlenecks(self._dendrogram, pairs)
        lower, height = self._weights(0), self._heights[ranks]
        wanted = lower <= height * (1 + TIE)
        (tied,) = np.nonzero(wanted & (lower >= height * (1 - TIE)))
        wanted[tied] = graph.tie_keys(pairs[tied]) <= self._join_keys[ranks[tied]]
        wanted[joins] = True
        self._pairs, self._limits = pairs[wanted], self._limits.compress(wanted, axis=0)

    def _measure(self, spaces: Sequence[Graph]) -> None:
        """Make the limits exact, in each space that may set an edge's weight."""
        for side, space in enumerate(spaces):
            low, high = self._limits[:, 2 * side], self._limits[:, 2 * side + 1]
            matters = high * self._factors[2 * side + 1] >= self._weights(0)
            (edges,) = np.nonzero(matters & (low < high))
            low[edges] = high[edges] = space.verified(self._pairs[edges], low[edges], high[edges])
        if self._sides == 1:
            self._limits[:, 2:] = self._limits[:, :2]

    def _thin(self, spaces: Sequence[Graph]) -> None:
        self._measure(spaces)
        before = len(self._pairs)
        self._prune(spaces[0])
        self._loose |= self._sides == 2 and before > 8 * self.n
        self.abandoned = len(self._pairs) > 8 * self.n

    def merge(self, other: "Forest") -> None:
        """Take in the tiles that another forest has seen."""
        self._fresh += [(other._pairs, other._limits), *other._fresh]
        self.abandoned |= other.abandoned

    def tree(self, spaces: Sequence[Graph], factors: Sequence[float] = (1.0,)) -> Tree | None:
        """The tree under the final factors, or None if the tiles must pass by again with them."""
        s, t, (least_s, most_s, least_t, most_t) = factors[0], factors[-1], self._factors.tolist()
        if self.abandoned or not (least_s <= s <= most_s and least_t <= t <= most_t):
            return None
        self._factors = np.array([s, s, t, t])
        self._gather()
        if len(self._pairs) > 1000:  # fewer are quicker to measure than to prune
            self._prune(spaces[0])
        self._measure(spaces)
        return spanning_tree(self.n, self._pairs, self._weights(0), spaces[0].tie_keys)
