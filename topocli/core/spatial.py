"""The exact spanning tree of points in a few dimensions: Borůvka's algorithm on k-d trees."""

import numpy as np
from scipy.spatial import KDTree

from topocli import runtime
from topocli.core.arrays import Floats, Ints, Pairs, pack
from topocli.core.tree import kruskal

_NEIGHBOURS = 10


def spatial_tree(points: Floats) -> Pairs:
    """The edges of a Euclidean minimum spanning tree of distinct points."""
    n = len(points)
    index = KDTree(points, balanced_tree=False, compact_nodes=False)
    near, neighbours = index.query(
        points[index.indices], min(n, _NEIGHBOURS + 1), workers=runtime.current().threads
    )
    active = index.indices  # the points with a listed neighbour in another component
    # No unlisted point of another component is nearer than this.
    horizon = np.empty(n)
    horizon[active] = near[:, -1]
    component = np.arange(n)
    edges: Pairs = np.empty(0, np.int64)
    while len(edges) < n - 1:
        foreign = component[neighbours] != component[active, None]
        first = foreign.argmax(1)
        (rows,) = np.nonzero(foreign[np.arange(len(active)), first])
        active, near, neighbours, first = active[rows], near[rows], neighbours[rows], first[rows]
        gap, partner = np.full(n, np.inf), np.zeros(n, np.int64)
        gap[active] = near[np.arange(len(active)), first]
        partner[active] = neighbours[np.arange(len(active)), first]

        best = _least_per_component(component, gap)
        unsure = horizon < best[component]
        waiting = np.bincount(component[unsure], minlength=len(best)) > 0
        if waiting.mean() > 0.75:
            # The largest component can sit this round out: the others' edges reach it.
            largest = np.bincount(component).argmax()
            (asking,) = np.nonzero(unsure & (component != largest))
            _search(points, component, asking, best, gap, partner)
            best = _least_per_component(component, gap)
            horizon[asking] = np.maximum(horizon[asking], best[component[asking]])
            waiting &= np.arange(len(best)) == largest

        (ends,) = np.nonzero((gap == best[component]) & ~waiting[component])
        # One edge each: of two tied ones, the second may have a lighter way round.
        ends = ends[np.unique(component[ends], return_index=True)[1]]
        ends = ends[gap[ends].argsort(kind="stable")]
        edges = np.concatenate([edges, pack(ends, partner[ends])])
        chosen, (position, table) = kruskal(n, edges)
        edges = edges[chosen]
        component = np.concatenate([[0], np.cumsum(table[0, : n - 1] == n - 1)])[position]
    return edges


def _least_per_component(component: Ints, gap: Floats) -> Floats:
    best = np.full(component.max() + 1, np.inf)
    np.minimum.at(best, component, gap)
    return best


def _search(
    points: Floats, component: Ints, asking: Ints, best: Floats, gap: Floats, partner: Ints
) -> None:
    """Find the asking points' nearest in other components, where that beats their own's best.

    Any two components differ in some bit of their numbers, so two k-d trees per bit suffice.
    """
    for bit in range((len(best) - 1).bit_length()):
        side = (component >> bit & 1).astype(bool)
        for half in (side, ~side):
            queries, (targets,) = asking[~half[asking]], np.nonzero(half)
            if not len(queries):
                continue
            index = KDTree(points[targets], balanced_tree=False)
            # A few answers first give a bound that cuts the other searches short.
            for batch in (queries[::64], queries):
                found, which = index.query(
                    points[batch],
                    distance_upper_bound=best[component[batch]].max() * (1 + 1e-12),
                    workers=runtime.current().threads,
                )
                nearer = found < gap[batch]
                gap[batch[nearer]], partner[batch[nearer]] = found[nearer], targets[which[nearer]]
                np.minimum.at(best, component[batch], found)
