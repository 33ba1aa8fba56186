"""The ranks of all of a space's distances, from one sort of integers."""

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Ints, Singles, Tile, tiles
from topocli.core.jit import helper, kernel
from topocli.core.space import Space

_ROUNDED_BITS = 20  # at least: distances that differ only in those are equal


def distance_ranks(space: Space) -> Singles:
    """Average ranks from −1 to 1, in SciPy's condensed order."""
    values = np.empty(space.n * (space.n - 1) // 2)

    def fill(tile: Tile) -> None:
        _condense(space.distances(tile), tile[0].start, tile[1].start, space.n, values)
        advance(1)

    with runtime.stage("Distances", len(grid := tiles(space.n))) as advance:
        runtime.parallel_map(fill, grid)
    # Positive floats sort as their bits do. Each keeps its leading ones, and then its place.
    keys, place_bits = values.view(np.int64), len(values).bit_length()
    least = int(keys.min(where=keys > 0, initial=2**63 - 1))
    span = max(int(keys.max(initial=0)) - least, 0)
    _pack(keys, least, max(span.bit_length() + place_bits - 62, _ROUNDED_BITS), place_bits)
    keys.sort()
    ranks = np.empty(len(keys), np.float32)
    _average_ranks(keys, place_bits, ranks)
    return ranks


def reordered(condensed: Singles, order: Ints) -> Singles:
    out = np.empty_like(condensed)
    _reorder(condensed, order, out)
    return out


@helper
def _place(i: int, j: int, n: int) -> int:
    return i * (2 * n - i - 3) // 2 + j - 1


@kernel
def _condense(block: Floats, row0: int, column0: int, n: int, out: Floats) -> None:
    for r in range(len(block)):
        source = block[r, max(row0 + r + 1 - column0, 0) :]
        target = out[_place(row0 + r, max(row0 + r + 1, column0), n) :]
        for k in range(len(source)):
            target[k] = source[k]


@kernel
def _pack(keys: Ints, least: int, shift: int, place_bits: int) -> None:
    half, base = 1 << (shift - 1), (least >> shift) - 1
    for k in range(len(keys)):
        keys[k] = (((keys[k] + half) >> shift) - base if keys[k] > 0 else 0) << place_bits | k


@kernel
def _average_ranks(keys: Ints, place_bits: int, ranks: Singles) -> None:
    start, count = 0, len(keys)
    for stop in range(1, count + 1):
        if stop == count or keys[stop] >> place_bits != keys[start] >> place_bits:
            for k in range(start, stop):
                ranks[keys[k] & (1 << place_bits) - 1] = (start + stop - count) / count
            start = stop


@kernel
def _reorder(condensed: Singles, order: Ints, out: Singles) -> None:
    n = len(order)
    for i in range(n):
        for j in range(i + 1, n):
            u, v = min(order[i], order[j]), max(order[i], order[j])
            out[_place(i, j, n)] = condensed[_place(u, v, n)]
