"""Vietoris–Rips barcodes and cross-barcodes. The engine gives dimension 1, and Ripser the rest."""

import numpy as np

from topocli.core.arrays import Floats, Ints, Pairs, Singles, all_pairs, unpack
from topocli.core.bars import Bars
from topocli.core.collapse import collapsed
from topocli.core.filtration import Filtration
from topocli.core.higher import higher_diagrams
from topocli.core.homology import NEVER, essential_edges, event_pairs, persistent_h1


def _lasting(births: Ints, deaths: Ints) -> tuple[Ints, Ints]:
    lasting = deaths >> 32 > births >> 32
    return births[lasting], deaths[lasting]


def cross_barcode(u: Filtration, v: Filtration, max_dim: int, memory: float) -> Bars:
    """The barcode of the pair (VR(u), VR(v)), for u ≤ v."""
    sample, radius = u.central_first(), v.enclosing_radius()
    n, vertex = len(sample), sample.argsort()

    relations = essential_edges(n, v.edges(radius, vertex))
    found = persistent_h1(n, u.edges(radius, vertex), relations, memory)
    births, deaths = _lasting(found.birth, found.relative_death)
    born_at, dies_at = event_pairs(births, sample), event_pairs(deaths, sample)
    # A class dies by a triangle of u or by an edge of v, as the event's time tells.
    times = (deaths >> 32).astype(np.int32).view(np.float32)
    death = np.where(v.matrix(unpack(dies_at)) == times, v.exact(dies_at), u.exact(dies_at))
    parts = [Bars.of(1, u.exact(born_at), death, born_at, dies_at)]
    if max_dim > 1:
        parts += _higher_bars(_cone(u.matrix(), v.matrix()), [u, v], max_dim, float(radius))
    return Bars.join(parts)


def component_bars(merges: Floats, max_edge: float) -> Bars:
    """Dimension 0 of a Rips barcode that ends at `max_edge`, from a spanning tree's weights."""
    merges = np.append(np.minimum(merges, max_edge), np.inf)
    return Bars.of(0, np.zeros(len(merges)), merges)


def barcode(w: Filtration, unit: float, max_dim: int, max_edge: float, memory: float) -> Bars:
    """The Rips barcode to a dimension of 1 or more. The matrix of `w` is in `unit`s."""
    sample, n = w.central_first(), len(w.a)
    # A little past the end, since the exact weights decide what lies before it.
    radius = min(w.enclosing_radius(), np.float32(min(max_edge / unit * (1 + 1e-6), 3e38)))
    found = persistent_h1(n, w.edges(radius, sample.argsort()), sample[:0], memory)
    merges, joins = np.full(n - 1, max_edge), found.birth[found.birth == found.absolute_death]
    merges[: len(joins)] = w.exact(event_pairs(joins, sample))
    births, deaths = _lasting(found.birth, found.absolute_death)
    death = np.full(len(births), max_edge)
    death[deaths != NEVER] = w.exact(event_pairs(deaths[deaths != NEVER], sample))
    ends = [(w.exact(event_pairs(births, sample)), death)]
    if max_dim > 1:
        ends += [
            (bars.birth, bars.death)
            for bars in _higher_bars(w.matrix(), [w], max_dim, float(radius))
        ]
    cycles = (Bars.of(k, b, np.minimum(d, max_edge)) for k, (b, d) in enumerate(ends, 1))
    return Bars.join([component_bars(merges, max_edge), *cycles])


def _cone(u: Singles, v: Singles) -> Singles:
    """The matrix whose Rips complex is the mapping cone of VR(v) → VR(u)."""
    n = len(u)
    cone = np.full((2 * n + 1, 2 * n + 1), np.inf, np.float32)
    cone[:n, :n], cone[n:-1, n:-1] = v, u
    cone[n:-1, :n] = np.where(np.tri(n, dtype=bool), v, np.inf)
    cone[:n, n:-1] = cone[n:-1, :n].T
    cone[-1, :n] = cone[:n, -1] = cone[-1, -1] = 0
    return cone


def _higher_bars(
    matrix: Singles, weights: list[Filtration], max_dim: int, radius: float
) -> list[Bars]:
    """Ripser's bars from dimension 2, each end traced back to a pair of samples of that weight."""
    pairs = all_pairs(len(weights[0].a))
    times = np.concatenate([w.matrix(unpack(pairs)) for w in weights])
    order = times.argsort(kind="stable")

    def trace(ends: Floats) -> tuple[Floats, Pairs]:
        finite = np.isfinite(ends)
        found = order[times[order].searchsorted(ends[finite].astype(np.float32))]
        which, at = found // max(len(pairs), 1), np.full(len(ends), -1)
        at[finite] = pairs[found % max(len(pairs), 1)]
        exact = ends.copy()
        exact[finite] = np.choose(which, [w.exact(at[finite]) for w in weights])
        return exact, at

    parts = []
    for dim, diagram in enumerate(higher_diagrams(collapsed(matrix, radius), max_dim), 2):
        (birth, born_at), (death, dies_at) = trace(diagram[:, 0]), trace(diagram[:, 1])
        parts.append(Bars.of(dim, birth, death, born_at, dies_at))
    return parts
