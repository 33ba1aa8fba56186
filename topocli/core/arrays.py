"""Array types, and how pairs of samples and blocks of rows are laid out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

# The pair i < j is the integer i · 2³² + j, so pairs sort as (i, j) does.
Pairs = Ints
LOW_HALF = 0xFFFFFFFF

Tile = tuple[slice, slice]
TILE_SIDE = 1024


def pack(i: Array, j: Array) -> Pairs:
    pairs: Pairs = np.minimum(i, j).astype(np.int64) << 32 | np.maximum(i, j)
    return pairs


def unpack(pairs: Pairs) -> tuple[Ints, Ints]:
    return pairs >> 32, pairs & LOW_HALF


def all_pairs(n: int) -> Pairs:
    return pack(*np.triu_indices(n, 1))


def spans(n: int, length: int) -> Iterator[slice]:
    length = max(length, 1)
    return (slice(start, min(start + length, n)) for start in range(0, n, length))


def tile_side(n: int) -> int:
    """Large enough for the matrix product's full speed, small enough to stay in cache."""
    count = -(-n // (TILE_SIDE if n <= 16 * TILE_SIDE else 2 * TILE_SIDE))
    return n if count == 1 else -(-n // (16 * count)) * 16


def tiles(n: int, side: int = 0) -> list[Tile]:
    """Cover the upper triangle of an n × n matrix, with the diagonal tiles first."""
    blocks = list(spans(n, side or tile_side(n)))
    return [
        (blocks[k], block) for gap in range(len(blocks)) for k, block in enumerate(blocks[gap:])
    ]


def shape_of(tile: Tile) -> tuple[int, int]:
    return tile[0].stop - tile[0].start, tile[1].stop - tile[1].start


def on_diagonal(tile: Tile) -> bool:
    return bool(tile[0].start == tile[1].start)


def power_of_two(magnitude: float) -> float:
    """A unit near `magnitude` that divides without rounding."""
    return float(2.0 ** np.frexp(magnitude)[1])


def greatest(values: Array, count: int) -> Ints:
    """The places of the greatest positive values, at most `count`, from the greatest down."""
    least = np.partition(values, -min(count, len(values)))[-min(count, len(values))]
    (places,) = np.nonzero((values >= least) & (values > 0))
    return places[np.argsort(-values[places], kind="stable")[:count]]
