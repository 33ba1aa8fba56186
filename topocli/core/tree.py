"""Spanning trees from lists of edges, and the heaviest edge on a path."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topocli.core.arrays import LOW_HALF, Floats, Ints, Pairs, pack, unpack
from topocli.core.jit import helper, kernel, leading_zeros
from topocli.core.ties import Keys, edge_order, rises, tie_keys

Table = NDArray[np.int32]


class Dendrogram(NamedTuple):
    """The vertices in single-linkage order, where a path's heaviest edge is a range maximum."""

    position: Ints
    # table[k, p] is the greatest rank of an edge that joins two neighbours among the positions
    # p to p + 2^k. Vertices that no path joins get the rank n − 1.
    table: Table


class Tree(NamedTuple):
    """A minimum spanning forest. Edges are sorted by weight, then by the order of ties."""

    n: int
    pairs: Pairs
    weights: Floats

    def scaled(self, factor: float) -> "Tree":
        return Tree(self.n, self.pairs, self.weights * factor)

    def relabelled(self, labels: Ints) -> "Tree":
        return self._replace(pairs=pack(*(labels[side] for side in unpack(self.pairs))))

    @property
    def tied(self) -> bool:
        """Whether the order of ties chose enough of its edges to move a score."""
        return bool(np.count_nonzero(~rises(self.weights)) > 0.01 * self.n)

    def charged(self, amounts: Floats) -> Floats:
        """Divide each edge's amount among the rows of the smaller cluster that it joins."""
        shares = np.zeros(self.n)
        _charge(self.pairs, amounts, np.empty((4, self.n), np.int32), shares)
        return shares

    def dendrogram(self) -> Dendrogram:
        return kruskal(self.n, self.pairs)[1]

    def clusters(self, count: int) -> Ints:
        """A label for each sample, shared by those that its first `count` edges join."""
        position, table = self.dendrogram()
        labels: Ints = np.append(0, np.cumsum(table[0, : self.n - 1] >= count))[position]
        return labels

    def coincident_pairs(self) -> int:
        """How many pairs of samples the edges of weight 0 join."""
        count = int(np.searchsorted(self.weights, 0, side="right"))
        if count == 0:
            return 0
        sizes = np.bincount(self.clusters(count))
        return int((sizes * (sizes - 1) // 2).sum())


def spanning_tree(n: int, pairs: Pairs, weights: Floats, keys: Keys | None = None) -> Tree:
    order = edge_order(weights, pairs, keys or partial(tie_keys, n))
    chosen = order[kruskal(n, pairs[order])[0]]
    return Tree(n, pairs[chosen], weights[chosen])


def kruskal(n: int, pairs: Pairs) -> tuple[Ints, Dendrogram]:
    """The indices of the edges, given lightest first, that join two components."""
    chosen = np.empty(n, np.int64)
    dendrogram = Dendrogram(np.empty(n, np.int64), np.empty((n.bit_length(), n), np.int32))
    count = _kruskal(pairs, np.empty((5, n), np.int32), chosen, *dendrogram)
    return chosen[:count], dendrogram


@helper
def root(parent: Table, vertex: int) -> int:
    while parent[vertex] != vertex:
        parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


@kernel
def _kruskal(pairs: Pairs, work: Table, chosen: Ints, position: Ints, table: Table) -> int:
    # Each component is a linked list that starts at its root, the larger part first.
    parent, size, last, following, join = work[0], work[1], work[2], work[3], work[4]
    n = len(position)
    for vertex in range(n):
        parent[vertex] = last[vertex] = vertex
        size[vertex], following[vertex], join[vertex] = 1, -1, n - 1
    count = 0
    for k in range(len(pairs)):
        if count == n - 1:
            break
        large, small = root(parent, pairs[k] >> 32), root(parent, pairs[k] & LOW_HALF)
        if large == small:
            continue
        if size[large] < size[small]:
            large, small = small, large
        parent[small] = large
        size[large] += size[small]
        following[last[large]], join[last[large]] = small, count
        last[large] = last[small]
        chosen[count] = k
        count += 1

    place = 0
    for step in range(n):
        vertex = step * 2654435761 % n  # scrambled, since rows along a curve are a worst case
        if parent[vertex] == vertex:
            while vertex >= 0:
                position[vertex], table[0, place] = place, join[vertex]
                place += 1
                vertex = following[vertex]
    for level in range(1, len(table)):
        left, right, both = table[level - 1], table[level - 1, 1 << (level - 1) :], table[level]
        for place in range(n - (1 << level) + 1):
            both[place] = left[place] if left[place] > right[place] else right[place]
    return count


@kernel
def _charge(pairs: Pairs, amounts: Floats, work: Table, shares: Floats) -> None:
    # A row is in the smaller cluster at most log₂ n times, so visiting it each time is cheap.
    parent, size, last, following = work[0], work[1], work[2], work[3]
    for vertex in range(len(shares)):
        parent[vertex], size[vertex], last[vertex], following[vertex] = vertex, 1, vertex, -1
    for k in range(len(pairs)):
        large, small = root(parent, pairs[k] >> 32), root(parent, pairs[k] & LOW_HALF)
        if size[large] < size[small]:
            large, small = small, large
        following[last[large]], last[large] = small, last[small]
        equal = size[large] == size[small]
        vertex = large if equal else small
        while vertex >= 0:
            shares[vertex] += amounts[k] / (size[small] * (1 + equal))
            vertex = following[vertex]
        parent[small] = large
        size[large] += size[small]


@helper
def bottleneck(table: Table, p: int, q: int) -> int:
    """The rank of the heaviest edge on the path between two distinct positions."""
    if p > q:
        p, q = q, p
    level = 63 - leading_zeros(q - p)
    left, right = table[level, p], table[level, q - (1 << level)]
    return left if left > right else right  # type: ignore[no-any-return]


@kernel
def _bottlenecks(position: Ints, table: Table, pairs: Pairs, out: Ints) -> None:
    for k in range(len(pairs)):
        out[k] = bottleneck(table, position[pairs[k] >> 32], position[pairs[k] & LOW_HALF])


def bottlenecks(dendrogram: Dendrogram, pairs: Pairs) -> Ints:
    """For each pair, the rank of the heaviest edge on its path."""
    ranks = np.empty(len(pairs), np.int64)
    _bottlenecks(*dendrogram, pairs, ranks)
    return ranks
