"""Which rows are copies of one another: the same input, saved or computed with other rounding.

Rows are copies if they are at distance 0, or if they form a cluster of the spanning tree whose
inner edges are all short beside the rows' norm, and beside the edge that joins it to the rest.
Both tests are local, so they hold beside huge rows, and however many copies there are.
"""

from typing import NamedTuple

import numpy as np

from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, unpack
from topocli.core.cloud import Cloud
from topocli.core.jit import kernel
from topocli.core.space import Space
from topocli.core.tree import Table, Tree, root

_OF_NORM = 0.01  # of a row's norm, which rounding stays under
# A cluster of most of the rows is joined only to outliers, which say nothing of its own spacing.
_MAJORITY_STRICTER = 100  # times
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


def copy_groups(space: Space, tree: Tree, total: int) -> CopyGroups:
    """`tree` is the spanning tree of the space, which may hold only some of the `total` rows."""
    # Only an edge that is short even beside the longest, and those next to it, need a look.
    short = tree.pairs[tree.weights * isolation(space) < tree.weights.max(initial=0)]
    touched = np.zeros(tree.n, bool)
    touched[np.concatenate(unpack(short))] = True
    i, j = unpack(tree.pairs)
    near = touched[i] | touched[j]

    edges = tree.weights == 0
    if near.any():
        edges[near] |= _in_tight_clusters(space, tree.pairs[near], tree.weights[near], total)
    if not edges.any():
        return CopyGroups(edges, np.arange(tree.n), np.zeros(tree.n))
    labels = Tree(tree.n, tree.pairs[edges], tree.weights[edges]).clusters(int(edges.sum()))
    first = np.unique(labels, return_index=True)[1][labels]
    widths = np.zeros(tree.n)
    np.maximum.at(widths, first[i[edges]], tree.weights[edges])
    return CopyGroups(edges, first, widths[first])


def _in_tight_clusters(space: Space, pairs: Ints, weights: Floats, total: int) -> Array:
    """Which of some edges, given shortest first, lie within a cluster that passes both tests."""
    parents, sizes = np.full(len(pairs), -1), np.empty(len(pairs), np.int64)
    limits, work = np.empty(len(pairs)), np.empty((3, space.n), np.int32)
    _describe_clusters(pairs, rounding(space), work, parents, sizes, limits)
    limits[2 * sizes > total] /= _MAJORITY_STRICTER ** _power(space)
    joins = np.where(parents >= 0, weights[parents], 0)
    marked: Array = weights < np.minimum(limits, joins / isolation(space))
    _mark_inner_edges(parents, marked)
    return marked


@kernel
def _describe_clusters(
    pairs: Ints, row_limits: Floats, work: Table, parents: Ints, sizes: Ints, limits: Floats
) -> None:
    """For the cluster that each edge completes: its joining edge, its size and its least limit."""
    leader, size, top_edge = work[0], work[1], work[2]
    for vertex in range(len(row_limits)):
        leader[vertex], size[vertex], top_edge[vertex] = vertex, 1, -1
    for edge in range(len(pairs)):
        left, right = root(leader, pairs[edge] >> 32), root(leader, pairs[edge] & LOW_HALF)
        for cluster in (left, right):
            if top_edge[cluster] >= 0:
                parents[top_edge[cluster]] = edge
        leader[right], top_edge[left] = left, edge
        size[left] = sizes[edge] = size[left] + size[right]
        row_limits[left] = limits[edge] = min(row_limits[left], row_limits[right])


@kernel
def _mark_inner_edges(parents: Ints, marked: Array) -> None:
    for edge in range(len(parents) - 1, -1, -1):
        if parents[edge] >= 0:
            marked[edge] |= marked[parents[edge]]
