"""The kernel that sifts a tile for the edges that may belong to a spanning tree.

reach[v] bounds the heaviest edge on some path from v to an anchor vertex, so an entry above
max(reach[i], reach[j]) is useless: a test that vectorizes. The rest face the forest itself.
"""

import numpy as np

from topocli.core.arrays import Array, Floats, Ints, Pairs, Singles
from topocli.core.flags import flagged
from topocli.core.jit import helper, kernel
from topocli.core.ties import TIE
from topocli.core.tree import Table, bottleneck

UNJOINED = 1e300  # above every weight, yet below a missing edge's ∞
_FAR = 3e38  # the same in float32
_UP = 1 + 1e-6  # covers float32 roundings
_DOWN = 1 - 6e-7  # puts a ceiling just below the tightest lower bound on its own value


@helper
def upper_bound(x: float, factor: float, squared: float, linear: float) -> float:
    """See `Slack`. `squared` and `linear` are the sums for the two samples."""
    return factor * np.sqrt(x * x + squared) + linear  # type: ignore[no-any-return]


@helper
def greatest(values: Floats, start: int, count: int) -> float:
    most = 0.0
    for k in range(start, start + count):
        most = values[k] if values[k] > most else most
    return most


@helper
def _ceiling(value: float, margin: float) -> np.float32:
    return np.float32(value * margin + 1e-37 if value < 1e38 else _FAR)


@helper
def _larger(x: float, y: float) -> float:
    return x if x > y else y  # compiles faster than max


@helper
def _sweep(
    a: Singles, b: Singles, s: np.float32, t: np.float32, weights: Singles, bits: Array,
    rows: Array, columns: Array,
) -> None:  # fmt: skip
    """Lower the reach of rows and columns by one Bellman–Ford sweep over the tile's lower bounds.

    It works on the bits of positive floats, whose minimum vectorizes. `bits` is `weights`.
    """
    for r in range(len(a)):
        row_a, row_b, least = a[r], b[r], rows[r]
        for k in range(len(row_a)):
            x, y = row_a[k] * s, row_b[k] * t
            weights[k] = abs(x if x > y else y)
        for k in range(len(row_a)):
            via = bits[k] if bits[k] > columns[k] else columns[k]
            least = via if via < least else least
        rows[r] = least
        for k in range(len(row_a)):
            via = bits[k] if bits[k] > least else least
            columns[k] = via if via < columns[k] else columns[k]


@kernel
def scan(
    a: Singles, b: Singles, row0: int, column0: int, order: Ints, clustered: bool, loose: bool,
    unit_a: float, factor_a: float, squared_a: Floats, linear_a: Floats,
    unit_b: float, factor_b: float, squared_b: Floats, linear_b: Floats, factors: Floats,
    position: Ints, table: Table, heights: Floats, join_keys: Ints, places: Ints,
    reach: Floats, work: Singles, flags: Array, listed: Array, pairs: Pairs, limits: Floats,
) -> tuple[int, int]:  # fmt: skip
    """List the entries that cannot be ruled out. Return how many rows were done, and the count.

    Once the vector test has let too many through, the anchor moves to the current row's cluster
    if the rows are `clustered`, and otherwise the scan stops, as it does when out of room.
    A `loose` scan also rules out what ties with the forest in float32.
    """
    height, width = a.shape
    s, t = unit_a * factors[0], unit_b * factors[2]
    per_unit = 1 / _larger(s, t)
    s32, t32 = np.float32(s * per_unit), np.float32(t * per_unit)
    ceiling, lows = work[0], work[1]
    margin, above = (_DOWN, _DOWN) if loose else (_UP, 1 + TIE)

    patience = width // 2 + 1 if clustered else 2 * width
    count, misses = 0, patience
    for done in range(len(order)):
        if count + width > len(pairs) or (misses >= patience and done and not clustered):
            return done, count
        i = row0 + order[done]
        p = position[i]
        if misses >= patience:
            misses, apart, anchor = 0, False, i
            for v in range(row0, row0 + height * (not clustered)):
                anchor = v if position[v] < position[anchor] else anchor  # in the densest part
            for k in range(height + width):
                v = row0 + k if k < height else column0 + k - height
                reach[v] = (
                    0.0
                    if v == anchor
                    else heights[bottleneck(table, position[anchor], position[v])]
                )
                lows[k] = _ceiling(reach[v] * per_unit, _UP)
                apart |= reach[v] == UNJOINED
            if apart and not done:  # the forest knows no paths here yet
                bits = work.view(np.int32)
                _sweep(a, b, s32, t32, work[2], bits[2], bits[1, :height], bits[1, height:])
                squares_a = greatest(squared_a, row0, height) + greatest(squared_a, column0, width)
                lines_a = greatest(linear_a, row0, height) + greatest(linear_a, column0, width)
                squares_b = greatest(squared_b, row0, height) + greatest(squared_b, column0, width)
                lines_b = greatest(linear_b, row0, height) + greatest(linear_b, column0, width)
                for k in range(height + width):
                    v = row0 + k if k < height else column0 + k - height
                    x = (lows[k] * (1 + 1e-6) + 1e-37) / per_unit
                    high_a = unit_a * upper_bound(x / s, factor_a, squares_a, lines_a)
                    high_b = unit_b * upper_bound(x / t, factor_b, squares_b, lines_b)
                    upper = _larger(high_a * factors[1], high_b * factors[3])
                    if lows[k] < 1e38 and upper < reach[v]:
                        reach[v] = upper
            for k in range(width):
                ceiling[k] = _ceiling(reach[column0 + k] * per_unit, margin)

        row_a, row_b = a[order[done]], b[order[done]]
        own = _ceiling(reach[i] * per_unit, margin)
        first = order[done] & -64 if row0 == column0 else 0
        for c in range(np.uint64(first), np.uint64(width)):  # unsigned, so never from the end
            limit = ceiling[c] if ceiling[c] > own else own
            flags[c] = (row_a[c] * s32 <= limit) & (row_b[c] * t32 <= limit)

        for k in listed[: flagged(flags, first, width, listed)]:
            j = column0 + k
            x, y = np.float64(row_a[k]), np.float64(row_b[k])
            lower = _larger(x * s, y * t)
            if lower > above * _larger(reach[i], reach[j]) or (row0 == column0 and j <= i):
                continue
            rank = bottleneck(table, p, position[j])
            if lower > above * heights[rank] or (
                lower >= (1 - TIE) * heights[rank]
                and places[i] | places[j] >= 0
                and abs(places[i] - places[j]) > join_keys[rank]
            ):
                misses += 1
                continue
            high_a = unit_a * upper_bound(
                x, factor_a, squared_a[i] + squared_a[j], linear_a[i] + linear_a[j]
            )
            high_b = unit_b * upper_bound(
                y, factor_b, squared_b[i] + squared_b[j], linear_b[i] + linear_b[j]
            )
            pairs[count] = i << 32 | j
            limits[count, 0], limits[count, 1] = x * unit_a, high_a
            limits[count, 2], limits[count, 3] = y * unit_b, high_b
            count += 1
            upper = _larger(high_a * factors[1], high_b * factors[3])
            if upper < reach[j] and reach[i] < reach[j]:
                reach[j] = _larger(upper, reach[i])
                ceiling[k] = _ceiling(reach[j] * per_unit, margin)
            elif upper < reach[i] and reach[j] < reach[i]:
                reach[i] = _larger(upper, reach[j])
    return len(order), count
