"""The exact spanning tree of points in up to three dimensions: Borůvka's rounds on a k-d tree.

Nodes are numbered depth first, so a node's first child follows it, and NEXT skips what is under it.
Each point remembers its nearest in another component, or failing that a squared `gap` within which
there is none. Most then need no search in a later round.
"""

import numpy as np

from topocli import runtime
from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, Pairs, pack, spans, unpack
from topocli.core.jit import helper, kernel
from topocli.core.tree import root

_LEAF = 20  # points, at most
_START, _STOP, _NEXT, _PARENT, _COMPONENT = range(5)  # of a node; its component is −1 if mixed
_NONE = 2**63 - 1


def spatial_tree(coordinates: Floats) -> Pairs:
    """The edges of a Euclidean minimum spanning tree."""
    n, sample = len(coordinates), np.arange(len(coordinates))
    points = np.pad(coordinates, ((0, 0), (0, 3 - coordinates.shape[1])))
    nodes, boxes = np.empty((2 * n, 5), np.int32), np.empty((2 * n, 2, 3))
    nodes = nodes[: _build(points, sample, nodes, boxes, np.empty((n + 1, 3), np.int32))]
    component, partner = np.arange(n, dtype=np.int32), np.full(n, -1, np.int32)
    gap, best, edges, count = np.zeros(n), np.full(n, np.inf), np.empty(n - 1, np.int64), 0
    state = nodes, component, partner, gap, best
    parts = list(spans(len(nodes), max(len(nodes) // 8 // runtime.current().threads, 256)))
    while count < n - 1:
        runtime.parallel_map(
            lambda part: _search(points, boxes, *state, part.start, part.stop), parts, n * 5e-8
        )
        count = _join(*state, np.full(n, _NONE), edges, count)
        runtime.stop_if_cancelled()
    return pack(*(sample[side] for side in unpack(edges)))


@kernel
def _build(points: Floats, sample: Ints, nodes: Array, boxes: Floats, stack: Array) -> int:
    """Halve each box along its longest side, and sort the points to match."""
    count, depth = 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(points), -1
    while depth:
        depth -= 1
        start, stop, node, box = stack[depth, 0], stack[depth, 1], nodes[count], boxes[count]
        node[_START], node[_STOP], node[_PARENT] = start, stop, stack[depth, 2]
        node[_NEXT], node[_COMPONENT], axis = count + 1, -1, 0
        for f in range(3):
            low, high = np.inf, -np.inf
            for p in range(np.uint64(start), np.uint64(stop)):
                low, high = min(low, points[p, f]), max(high, points[p, f])
            box[0, f], box[1, f] = low, high
            axis = f if high - low > box[1, axis] - box[0, axis] else axis
        if stop - start > _LEAF:
            middle, split = (box[0, axis] + box[1, axis]) / 2, np.uint64(start)
            for p in range(np.uint64(start), np.uint64(stop)):  # always swap, so as not to branch
                below = points[p, axis] < middle
                for f in range(3):
                    points[p, f], points[split, f] = points[split, f], points[p, f]
                sample[p], sample[split] = sample[split], sample[p]
                split += np.uint64(below)
            cut = np.int64(split) if split > start else (start + stop) // 2
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = cut, stop, count
            stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = start, cut, count
            depth += 2
        count += 1
    for k in range(count - 1, 0, -1):
        above = nodes[nodes[k, _PARENT]]
        above[_NEXT] = max(above[_NEXT], nodes[k, _NEXT])
    return count


@helper
def _outside(point: Floats, box: Floats) -> float:
    """The squared distance from a point to a box."""
    total = 0.0
    for f in range(3):
        total += max(box[0, f] - point[f], point[f] - box[1, f], 0.0) ** 2
    return total


@helper
def _inside(point: Floats, box: Floats, whole: Floats) -> float:
    """The squared distance to the nearest side of a box that other points may lie beyond."""
    depth = np.inf
    for f in range(3):
        below = point[f] - box[0, f] if box[0, f] > whole[0, f] else np.inf
        above = box[1, f] - point[f] if box[1, f] < whole[1, f] else np.inf
        depth = min(depth, below, above)
    return depth * depth


@helper
def _nearest(
    points: Floats, boxes: Floats, nodes: Array, component: Array, leaf: int, p: int, limit: float
) -> tuple[float, int]:  # fmt: skip
    """The first of the nearest points in other components within a limit, or else len(points)."""
    point, own, found = points[p], component[p], len(points)
    done = top = k = leaf
    while True:  # through the nodes under `top`, and then through those of a sibling further up
        while k < nodes[top, _NEXT]:
            if nodes[k, _COMPONENT] == own or _outside(point, boxes[k]) > limit:
                k = nodes[k, _NEXT]
                continue
            if nodes[k, _NEXT] == k + 1:
                for q in range(nodes[k, _START], nodes[k, _STOP]):
                    other = points[np.uint64(q)]
                    d = (other[0] - point[0]) ** 2 + (other[1] - point[1]) ** 2
                    d += (other[2] - point[2]) ** 2
                    if (d <= limit) & (component[np.uint64(q)] != own) and (d < limit or q < found):
                        limit, found = d, q
            k += 1
        above = nodes[done, _PARENT]
        if above < 0 or limit < _inside(point, boxes[done], boxes[0]):
            return limit, found
        top = k = nodes[done, _NEXT] if done == above + 1 else above + 1
        done = above


@kernel
def _search(
    points: Floats, boxes: Floats, nodes: Array, component: Array, partner: Array, gap: Floats,
    best: Floats, first: int, last: int,
) -> None:  # fmt: skip
    """For the points of some leaves. Threads share `best`, where a lost update only costs time."""
    for leaf in range(first, last):
        if nodes[leaf, _NEXT] == leaf + 1:
            for p in range(nodes[leaf, _START], nodes[leaf, _STOP]):
                limit = best[component[p]]
                if partner[p] < 0 and gap[p] <= limit:
                    gap[p], found = _nearest(points, boxes, nodes, component, leaf, p, limit)
                    if found < len(points):
                        partner[p], best[component[p]] = found, gap[p]


@kernel
def _join(
    nodes: Array, component: Array, partner: Array, gap: Floats, best: Floats, chosen: Pairs,
    edges: Pairs, count: int,
) -> int:  # fmt: skip
    """Add each component's shortest edge, the first in order of tied ones. Return the count."""
    best[:] = np.inf
    for p in range(len(gap)):
        own, pair = np.uint64(component[p]), min(p, partner[p]) << 32 | max(p, partner[p])
        nearer = (gap[p] < best[own]) | ((gap[p] == best[own]) & (pair < chosen[own]))
        if nearer & (partner[p] >= 0):
            best[own], chosen[own] = gap[p], pair
    for pair in chosen:
        if pair != _NONE:
            i, j = root(component, pair >> 32), root(component, pair & LOW_HALF)
            if i != j:
                component[max(i, j)], edges[count] = min(i, j), pair
                count += 1
    for p in range(len(gap)):
        component[p], best[p] = component[component[p]], np.inf
    for p in range(len(gap)):
        own = np.uint64(component[p])
        stays = (partner[p] >= 0) & (component[partner[p]] != component[p])
        partner[p] = partner[p] | (stays - 1)
        best[own] = min(best[own], gap[p] if stays else np.inf)
    for k in range(len(nodes) - 1, -1, -1):
        label = component[nodes[k, _START]]
        if nodes[k, _NEXT] == k + 1:
            for p in range(nodes[k, _START], nodes[k, _STOP]):
                label = label if component[p] == label else -1
        elif not label == nodes[k + 1, _COMPONENT] == nodes[nodes[k + 1, _NEXT], _COMPONENT]:
            label = -1
        nodes[k, _COMPONENT] = label
    return count
