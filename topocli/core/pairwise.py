"""Kernels for the distances between rows."""

from functools import partial

import numpy as np

from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, Pairs, Singles
from topocli.core.jit import kernel, kernel_per_dtype

_SCRAMBLE = 0x1E3779B97F4A7C15


def _squared_gaps(rows: Array, weights: Floats, pairs: Pairs, memo: Ints, out: Floats) -> None:
    """The trees of a model's layers share many edges, so `memo` remembers recent pairs.

    An entry is a value's bits and their exclusive or with the pair. Threads need no lock, since
    an entry that two of them wrote at once matches no pair.
    """
    bits = out.view(np.int64)
    for k in range(len(pairs)):
        slot = pairs[k] * _SCRAMBLE >> 32 & len(memo) - 1
        bits[k] = memo[slot, 0]
        if bits[k] ^ memo[slot, 1] == pairs[k]:
            continue
        i, j = pairs[k] >> 32, pairs[k] & LOW_HALF
        x, y, s, t = rows[i], rows[j], weights[i], weights[j]
        total = 0.0
        for f in range(len(x)):
            gap = x[f] * s - y[f] * t
            total += gap * gap
        out[k] = total
        memo[slot, 0], memo[slot, 1] = bits[k], bits[k] ^ pairs[k]


# No fused multiply-add: identical rows must cancel exactly.
squared_gaps = kernel_per_dtype(_squared_gaps, fastmath={"reassoc"})


@partial(kernel, fastmath={"nnan", "nsz"})
def lower_bounds(
    gram: Singles, left: Singles, right: Singles, left_doubt: Singles, right_doubt: Singles,
    angular: bool, row: Singles, out: Singles,
) -> None:  # fmt: skip
    """Turn inner products into distances, given squared norms less their error bounds.

    `out` may be `gram`. Going through `row` lets both loops vectorize even so.
    """
    shrink = np.float32(1 - 2.0**-22)
    for i in range(len(left)):
        source, target, norm, doubt = gram[i], out[i], left[i], left_doubt[i]
        for j in range(len(row)):
            row[j] = norm + right[j] - (source[j] + source[j]) - doubt * right_doubt[j]
        for j in range(len(row)):
            squared = row[j] if row[j] > 0 else np.float32(0)
            target[j] = shrink * (squared if angular else np.sqrt(squared))


def _rounded_down(values: Array, factor: float, out: Singles) -> None:
    """Values that float32 holds stay as they are, which settles their ties at first sight."""
    for i in range(len(values)):
        source, target = values[i], out[i]
        for j in range(len(source)):
            exact = source[j] * factor
            nearest = np.float32(exact if exact > 1e-37 else 0)
            target[j] = nearest if nearest <= exact else nearest * np.float32(1 - 2.0**-22)


rounded_down = kernel_per_dtype(_rounded_down)


@kernel
def accurate_squares(gram: Floats, left: Floats, right: Floats, doubt: float, marked: Ints) -> None:
    """Turn inner products into squared distances in place. Mark with −1 those that cancel."""
    for i in range(len(left)):
        row, count = gram[i], 0
        for j in range(len(right)):
            norms = left[i] + right[j]
            squared = norms - 2 * row[j]
            doubtful = squared < doubt * norms
            row[j] = -1.0 if doubtful else squared
            count += doubtful
        marked[i] = count


@kernel
def transpose(source: Singles, target: Singles) -> None:
    for start in range(0, len(source), 16):
        strip = source[start : start + 16]
        for j in range(len(target)):
            row = target[j, start:]
            for i in range(len(strip)):
                row[i] = strip[i, j]


@kernel
def gather(
    values: Singles, side: int, rows: Ints, columns: Array, line: Singles, out: Singles
) -> None:
    """Entries of a matrix that is stored tile after tile. Each row comes in order, to `line`."""
    n = len(line)
    for r in range(len(rows)):
        top = rows[r] // side * side
        for left in range(0, n, side):
            part = line[left : left + side]
            source = values[top * n + min(side, n - top) * left + (rows[r] - top) * len(part) :]
            for k in range(len(part)):
                part[k] = source[k]
        target = out[r]
        for k in range(len(columns)):
            target[k] = line[columns[k]]
