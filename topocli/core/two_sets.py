"""Two sets in one space: which rows lie in each other's balls, and the barcode of their union."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Ints, Singles, pack, shape_of, spans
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
    across: Floats  # at most its distance to the other set, if that reaches into its ball


def overlap(space: Space, first: int, radii: Floats, pruned: Pruned | None) -> Overlap:
    """The sets are the rows before `first`, and the rest.

    A ball is open, but holds the rows at distance 0 from its centre even if its radius is 0.
    """
    inside, unit, stands_for = radii * (1 - TIE), space.unit, space.first_copies()
    limits = np.maximum(radii, 1e-37 * unit)
    reach = (limits / unit * (1 + 2.0**-22)).astype(np.float32)
    counts, across, lock = np.zeros((2, space.n), np.int64), np.full(space.n, np.inf), Lock()

    def count(rows: slice) -> None:
        for span in spans(space.n - first, _SIDE):
            tile = rows, slice(first + span.start, first + span.stop)
            x = np.empty(shape_of(tile), np.float32)
            if pruned:
                pruned.within(tile, [limits[side] for side in tile], x)
            else:
                space.lower(tile, space.raw(tile, x), x)
            near = np.flatnonzero((x < reach[rows, None]) | (x < reach[tile[1]]))
            i, j = near // x.shape[1] + rows.start, near % x.shape[1] + tile[1].start
            low = x.ravel()[near].astype(np.float64)
            low, high = unit * low, unit * space.slack.upper(low, i, j)
            high[stands_for[i] == stands_for[j]] = 0
            unsure = (low == 0) & (high > 0)
            for k in (i, j):
                unsure |= (low < inside[k]) & (inside[k] <= high)
            high[unsure] = space.verified(pack(i[unsure], j[unsure]), low[unsure], high[unsure])
            with lock:
                for centre, other in ((i, j), (j, i)):
                    within = (high < inside[centre]) | (high == 0)
                    np.add.at(counts[0], centre[within], 1)
                    np.add.at(counts[1], other[within], 1)
                    np.minimum.at(across, centre, low)
        advance(rows.stop - rows.start)

    with runtime.stage("Balls", first) as advance:
        runtime.parallel_map(count, spans(first, _SIDE))
    return Overlap(counts[0], counts[1], across)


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
