"""Which rows are copies of one another: the same input, saved or computed with other rounding.

Rows are copies if they are at distance 0, or if they form a cluster of the spanning tree whose
inner edges are all short beside the rows' norm, and beside the edge that joins it to the rest.
Both tests are local, so neither outliers nor the number of copies move them.
"""

from typing import NamedTuple

import numpy as np

from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, unpack
from topocli.core.cloud import Cloud
from topocli.core.jit import kernel
from topocli.core.space import Space
from topocli.core.tree import Table, Tree, root

_OF_NORM = 0.01  # of a row's norm, which rounding stays under
_OF_JOIN = 1 / 30  # of the edge that joins a cluster to the rest, which its own edges stay under
# In d dimensions, about one row in 30^d has so near a neighbour by chance. In fewer than these,
# the test grows stricter, so that it stays at one in 30⁶.
_ENOUGH_DIMENSIONS = 6
_LANDMARKS = 65  # rows whose distances give a matrix its scale


class CopyGroups(NamedTuple):
    """The rows of a tree, grouped with their copies."""

    edges: Array  # whether each edge of the tree joins two copies
    first: Ints  # for each row, the first of its group
    widths: Floats  # for each row, the longest edge within its group


def _power(space: Space) -> int:
    """An angular distance is a squared gap. A matrix may hold such, so it counts as one."""
    return 1 if isinstance(space, Cloud) and not space.angular else 2


def isolation(space: Space) -> float:
    """How many times its longest edge a group of copies lies from every other row, at least."""
    dimensions = max(space.width - space.angular, 1)
    return float(_OF_JOIN ** -(_power(space) * max(_ENOUGH_DIMENSIONS / dimensions, 1)))


def rounding(space: Space) -> Floats:
    """For each row, the distance under which another may be its copy."""
    if isinstance(space, Cloud) and space.angular:
        return np.full(space.n, _OF_NORM**2 / 2)
    if isinstance(space, Cloud):
        return _OF_NORM * space.norms()
    # A matrix has no norms, so a row's median distance stands in.
    landmarks = np.arange(0, space.n, 1 + space.n // _LANDMARKS)
    medians: Floats = np.median(space.cross_bounds(np.arange(space.n), landmarks), axis=1)
    return _OF_NORM**2 * medians


def copy_groups(space: Space, tree: Tree) -> CopyGroups:
    """`tree` is the space's spanning tree."""
    edges = tree.weights == 0
    work = np.empty((3, tree.n), np.int32)
    _mark_tight_clusters(tree.pairs, tree.weights, rounding(space), isolation(space), work, edges)
    if not edges.any():
        return CopyGroups(edges, np.arange(tree.n), np.zeros(tree.n))
    labels = Tree(tree.n, tree.pairs[edges], tree.weights[edges]).clusters(int(edges.sum()))
    first = np.unique(labels, return_index=True)[1][labels]
    widths = np.zeros(tree.n)
    np.maximum.at(widths, first[unpack(tree.pairs[edges])[0]], tree.weights[edges])
    return CopyGroups(edges, first, widths[first])


@kernel
def _mark_tight_clusters(
    pairs: Ints, weights: Floats, limits: Floats, apart: float, work: Table, marked: Array
) -> None:
    """Merge clusters from the shortest edge up. `limits` becomes the least of each cluster's."""
    parent, top_edge, next_edge = work[0], work[1], work[2]
    for vertex in range(len(limits)):
        parent[vertex], top_edge[vertex], next_edge[vertex] = vertex, -1, -1
    for edge in range(len(pairs)):
        left, right = root(parent, pairs[edge] >> 32), root(parent, pairs[edge] & LOW_HALF)
        for cluster in (left, right):
            top = top_edge[cluster]
            if top >= 0:
                next_edge[top] = edge
                marked[top] |= weights[top] < min(limits[cluster], weights[edge] / apart)
        parent[right] = left
        top_edge[left] = edge
        limits[left] = min(limits[left], limits[right])
    for edge in range(len(pairs) - 1, -1, -1):  # all that lies within a marked cluster
        if next_edge[edge] >= 0:
            marked[edge] |= marked[next_edge[edge]]
