"""A precomputed distance matrix as a metric space, read a block at a time."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from topocli import runtime
from topocli.core.arrays import (
    Array,
    Floats,
    Ints,
    Pairs,
    Singles,
    Tile,
    on_diagonal,
    power_of_two,
    spans,
    tiles,
    unpack,
)
from topocli.core.space import ROUNDING, Slack, Space

_BLOCK_VALUES = 2**23


class Sliceable(Protocol):
    """An array in memory or on disk. It takes spans, or an array of rows and one of columns."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Array: ...


class Census(NamedTuple):
    """What one pass over a square matrix finds. NaN anywhere makes `largest` NaN."""

    least: float
    largest: float
    asymmetry: float  # the greatest |d(i, j) − d(j, i)|
    diagonal: float  # the greatest |d(i, i)|
    zeros: int  # entries above the diagonal that are not positive


def census(values: Sliceable) -> Census:
    def count(tile: Tile) -> tuple[float, float, float, float, int]:
        upper, lower = values[tile], values[tile[::-1]]
        least = np.minimum(upper.min(), lower.min())
        with np.errstate(invalid="ignore", over="ignore"):
            # Narrow strips keep the transposed side in cache.
            gaps = [np.abs(upper[:, s] - lower[s].T).max() for s in spans(len(lower), 64)]
        diagonal, zeros = 0.0, 0
        if on_diagonal(tile):
            diagonal = np.abs(upper.diagonal()).max()
        if least <= 0:
            empty = upper <= 0
            zeros = int(np.count_nonzero(np.triu(empty, 1) if on_diagonal(tile) else empty))
        advance(1)
        return least, np.maximum(upper.max(), lower.max()), np.max(gaps), diagonal, zeros

    grid = tiles(values.shape[0])
    with runtime.stage("Checking distances", len(grid)) as advance:
        found = np.array(runtime.parallel_map(count, grid), dtype=np.float64)
    return Census(found[:, 0].min(), *found[:, 1:4].max(0), int(found[:, 4].sum()))  # type: ignore[call-arg]


def submatrix(values: Sliceable, samples: Ints) -> Array:
    result = np.empty((len(samples), len(samples)), values[:1, :1].dtype)
    for span in spans(values.shape[0], _BLOCK_VALUES // values.shape[0]):
        (inside,) = np.nonzero((samples >= span.start) & (samples < span.stop))
        if len(inside):
            result[inside] = values[span][np.ix_(samples[inside] - span.start, samples)]
    return result


def _block(values: Sliceable, rows: Ints, columns: Ints) -> Array:
    if isinstance(values, np.ndarray):
        return values[np.ix_(rows, columns)]
    return np.stack([values[k : k + 1][0, columns] for k in rows.tolist()])


class _Reordered:
    def __init__(self, values: Sliceable, samples: Ints) -> None:
        self._values, self._samples, self.shape = values, samples, (len(samples),) * 2

    def __getitem__(self, index: Any) -> Array:
        index = index if isinstance(index, tuple) else (index, slice(None))
        rows, columns = (self._samples[side] for side in index)
        if isinstance(index[0], slice):
            return _block(self._values, rows, columns)
        return self._values[rows, columns]


class Raised:
    """A matrix with a constant added, which makes its entries positive and keeps their order."""

    def __init__(self, values: Sliceable, by: float) -> None:
        self._values, self._by, self.shape = values, by, values.shape

    def __getitem__(self, index: Any) -> Array:
        raised: Floats = np.add(self._values[index], self._by, dtype=np.float64)
        return raised


class Matrix(Space):
    """The entries above the diagonal count. Those below 0 by rounding count as 0."""

    width = 64  # reading an entry costs about as much as a product of this length

    def __init__(self, values: Sliceable, found: Census | None = None) -> None:
        self.values = values
        self.n = values.shape[0]
        self.census = census(values) if found is None else found
        self.unit = power_of_two(self.census.largest)
        self.constant = self.census.zeros == self.n * (self.n - 1) // 2

    @cached_property
    def slack(self) -> Slack:
        return Slack(self.unit, ROUNDING, np.zeros(self.n), np.full(self.n, 1e-37))

    def lengths(self, pairs: Pairs) -> Floats:
        i, j = unpack(pairs)
        out: Floats = self.values[i, j].astype(np.float64)
        return np.maximum(out, 0, out=out)

    def raw(self, tile: Tile, out: Singles | None = None) -> Array:
        block = self.values[tile]
        if on_diagonal(tile) and (self.census.asymmetry or self.census.diagonal):
            block = np.triu(block, 1)
            block = block + block.T
        return np.maximum(block, 0) if self.census.least < 0 else block

    def lower(self, tile: Tile, raw: Array, out: Singles) -> None:
        from topocli.core.pairwise import rounded_down

        entries = np.ascontiguousarray(raw).view()
        entries.flags.writeable = False
        rounded_down[raw.itemsize](entries, 1 / self.unit, out)

    def cross_bounds(self, rows: Ints, columns: Ints) -> Floats:
        few, many = sorted((rows, columns), key=len)
        bounds: Floats = _block(self.values, few, many).astype(np.float64) - self.census.asymmetry
        return bounds if few is rows else bounds.T

    def distances(self, tile: Tile) -> Floats:
        return self.raw(tile).astype(np.float64)

    def take(self, samples: Ints) -> Matrix:
        whole = len(samples) == self.n
        return Matrix(_Reordered(self.values, samples), self.census if whole else None)

    def first_copies(self) -> Ints:
        return np.arange(self.n)
