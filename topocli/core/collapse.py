"""Edge collapse (Glisse and Pritam, 2022): a sparser graph with the same barcodes.

An edge is dominated by a common neighbour of its ends that is adjacent to all the others. While
that lasts it changes no homology, so it can enter later, or never. Edges go from the longest.
"""

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Ints, Singles, spans
from topocli.core.jit import helper, kernel

_ABSENT = 0x7F800000  # the bits of ∞. Those of positive floats compare alike, and vectorize better.
_WORTH_REPEATING = 0.75  # the share of its edges that a round may leave


def collapsed(matrix: Singles, radius: float) -> Singles:
    """The matrix with ∞ for the edges that are not needed up to `radius`."""
    matrix = np.where(matrix <= radius, np.abs(matrix), np.float32(np.inf))
    times, n, before = matrix.view(np.int32), len(matrix), np.inf
    while (edges := np.flatnonzero(np.tril(times < _ABSENT, -1))).size < _WORTH_REPEATING * before:
        edges, before = edges[np.argsort(-times.ravel()[edges])], len(edges)
        with runtime.stage("Collapsing edges", before) as advance:
            for span in spans(before, 2**24 // n):
                _postpone(times, edges[span], *np.empty((2, n), np.int32))
                advance(span.stop - span.start)
    return matrix


@helper
def _least(keys: Array) -> int:
    least = np.int32(_ABSENT)
    for k in range(len(keys)):
        least = keys[k] if keys[k] < least else least
    return least  # type: ignore[return-value]


@helper
def _place(keys: Array, key: int) -> int:
    place = np.int32(len(keys))
    for k in range(len(keys)):
        here = np.int32(k if keys[k] == np.int32(key) else len(keys))
        place = here if here < place else place
    return place  # type: ignore[return-value]


@kernel
def _postpone(times: Array, edges: Ints, common: Array, candidates: Array) -> None:
    n, absent = len(times), np.int32(_ABSENT)
    for edge in edges:
        i, j = divmod(edge, n)
        row_i, row_j, now = times[i], times[j], times[i, j]
        for k in range(n):  # since when k is a common neighbour
            common[k] = row_i[k] if row_i[k] > row_j[k] else row_j[k]
        common[i] = common[j] = absent
        for k in range(n):
            candidates[k] = common[k]
        while now < absent:
            since = _least(candidates)  # the earliest is the likeliest to be adjacent to the rest
            if since > now:
                break
            row, until = times[_place(candidates, since)], absent
            for k in range(n):
                joined = common[k] if common[k] > now else now
                end = joined if row[k] > joined else absent
                until = end if end < until else until
            if until > now:
                now = until
                for k in range(n):
                    candidates[k] = common[k]
            if now < absent:  # any other must be adjacent to the vertex that this one misses
                farthest = np.int32(0)
                for k in range(n):
                    gap = row[k] if common[k] <= now else np.int32(0)
                    farthest = gap if gap > farthest else farthest
                witness = 0
                while row[witness] != farthest or common[witness] > now:
                    witness += 1
                row = times[witness]
                for k in range(n):
                    candidates[k] = absent if row[k] > now else candidates[k]
        times[i, j] = times[j, i] = now
