"""Two sets in one space: which rows lie in each other's balls, and the barcode of their union."""

from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Ints, Singles, pack, spans
from topocli.core.bars import Bars
from topocli.core.homology import event_pairs, persistent_h1
from topocli.core.jit import kernel
from topocli.core.pruning import Pruned
from topocli.core.space import Space
from topocli.core.ties import TIE

_SIDE = 1024


class Overlap(NamedTuple):
    """For each row of both sets."""

    holds: Ints  # how many rows of the other set lie in its ball
    held: Ints  # in how many balls of the other set it lies


def overlap(space: Space, first: int, radii: Floats, pruned: Pruned | None) -> Overlap:
    """The sets are the rows before `first`, and the rest. Balls are open."""
    inside, (unit, factor, squared, linear) = radii * (1 - TIE), space.slack
    reach = (inside / unit * (1 + 2.0**-22)).astype(np.float32)

    def count(rows: slice) -> Ints:
        counts = np.zeros((2, space.n), np.int64)
        for span in spans(space.n - first, _SIDE):
            columns = slice(first + span.start, first + span.stop)
            x = np.empty((rows.stop - rows.start, span.stop - span.start), np.float32)
            if pruned:
                pruned.within((rows, columns), (radii[rows], radii[columns]), x)
            else:
                space.lower((rows, columns), space.raw((rows, columns), x), x)
            near = np.flatnonzero((x < reach[rows, None]) | (x < reach[columns]))
            i, j = near // x.shape[1] + rows.start, near % x.shape[1] + columns.start
            low = x.ravel()[near].astype(np.float64)
            high = unit * (
                factor * np.sqrt(low**2 + squared[i] + squared[j]) + linear[i] + linear[j]
            )
            low *= unit
            unsure = np.logical_or(*((low < inside[k]) & (inside[k] <= high) for k in (i, j)))
            high[unsure] = space.verified(pack(i[unsure], j[unsure]), low[unsure], high[unsure])
            for centre, other in ((i, j), (j, i)):
                np.add.at(counts[0], centre[within := high < inside[centre]], 1)
                np.add.at(counts[1], other[within], 1)
        advance(rows.stop - rows.start)
        return counts

    with runtime.stage("Balls", first) as advance:
        return Overlap(
            *sum(runtime.parallel_map(count, spans(first, _SIDE)), np.zeros((2, 1), np.int64))
        )


def contracted_barcode(space: Space, contracted: slice, free: slice, memory: float) -> Bars:
    """H1 of the Rips filtration in which all distances within the `contracted` rows are 0."""
    count, unit = contracted.stop - contracted.start, space.unit
    matrix = np.empty((free.stop - free.start, space.n), np.float32)

    def fill(tile: tuple[slice, slice]) -> None:
        rows = slice(free.start + tile[0].start, free.start + tile[0].stop)
        np.multiply(
            space.distances((rows, tile[1])), 1 / unit, out=matrix[tile], casting="same_kind"
        )
        advance(1)

    grid = [
        (rows, columns)
        for rows in spans(len(matrix), _SIDE // 2)
        for columns in spans(space.n, _SIDE)
    ]
    with runtime.stage("Distances", len(grid)) as advance:
        runtime.parallel_map(fill, grid)
    # From the least row maximum on, the complex is a cone.
    radius = min(matrix[:, contracted].max(0).min(), matrix.max(1).min())
    mean = matrix[:: len(matrix) // 128 + 1].sum(0)
    sample = np.concatenate(
        [side.start + mean[side].argsort(kind="stable") for side in (contracted, free)]
    )
    edges = np.empty(len(matrix) * (2 * count + len(matrix) - 1) // 2 + 1, np.int64)
    edges = edges[: _edges(matrix, free.start, sample.argsort(), radius, edges)]
    matrix = matrix[:0].copy()  # its memory goes before the sort
    edges.sort()
    births, deaths, _ = persistent_h1(space.n, [edges], edges[:0], memory, count)
    lasting = deaths >> 32 > births >> 32
    born_at, dies_at = (event_pairs(events[lasting], sample) for events in (births, deaths))
    return Bars.of(1, space.lengths(born_at), space.lengths(dies_at), born_at, dies_at)


@kernel
def _edges(matrix: Singles, start: int, vertex: Ints, radius: np.float32, out: Ints) -> int:
    count = 0
    for r in range(len(matrix)):
        row, i = matrix[r], vertex[start + r]
        bits = row.view(np.int32)
        for c in range(len(row)):
            out[count] = np.int64(bits[c] & 0x7FFFFFFF) << 32 | i << 16 | vertex[c]
            count += (row[c] <= radius) & (vertex[c] < i)
    return count
