"""One layer: rows from one or several views, read in blocks and checked."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Ints, spans
from topocli.errors import InputError
from topocli.sources.stored import Contiguous, Deferred, InMemory
from topocli.sources.view import View

_BLOCK_VALUES = 2**20
INDEX = "the index"  # as the origin of ids
LARGEST = 1e150  # squares of sums of such values stay within float64


class Ids(NamedTuple):
    """The names that a source gives its samples."""

    names: list[str]
    origin: str
    bind: bool  # other ids mean other samples, not just another way to name them
    # Where they come from a file in the layer's folder: the other files there that they may name.
    rivals: frozenset[Path] = frozenset()
    table_index: "Ids | None" = None  # where a table has one, and these ids say more

    @property
    def mere_count(self) -> bool:
        """Whether they are a default index, which a shuffled table may have been given afresh."""
        return not self.bind and is_count(self.names)

    @property
    def as_index(self) -> "Ids | None":
        """The index of their table, if it has one."""
        return self if self.origin == INDEX else self.table_index


def is_count(names: Sequence[str]) -> bool:
    """Whether they count from 0, perhaps starting again as the shards of a table do."""
    expected = 0
    for name in names:
        if name not in ("0", str(expected)):
            return False
        expected = int(name) + 1
    return True


@dataclass
class Layer:
    name: str
    label: str
    views: Sequence[View]
    find_ids: Callable[[], Ids | None] | None = None
    paths: frozenset[Path] = frozenset()  # of its files

    @cached_property
    def ids(self) -> Ids | None:
        return self.find_ids() if self.find_ids else None

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "label": self.label, "views": self.views}

    @cached_property
    def n(self) -> int:
        return sum(view.shape[0] for view in self.views)

    @cached_property
    def width(self) -> int:
        return self.views[0].width

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{view.dtype for view in self.views})

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.width

    @property
    def nbytes(self) -> int:
        return self.n * self.width * self.dtype.itemsize

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is one stored matrix as it stands."""
        view = self.views[0]
        return (
            len(self.views) == 1
            and len(view.stored.shape) == 2
            and not view.layer
            and view.sample_axis == 0
        )

    def _pieces(self) -> Iterator[tuple[View, slice, slice]]:
        """Each block's view, its rows there, and its rows here."""
        start = 0
        for view in self.views:
            step = _BLOCK_VALUES // math.prod(view.shape[1:])
            if view.sample_axis is not None and view.stored.chunk_rows > 1:
                step = -(-max(step, 1) // view.stored.chunk_rows) * view.stored.chunk_rows
            for span in spans(view.shape[0], step):
                yield view, span, slice(start + span.start, start + span.stop)
            start += view.shape[0]

    def read(
        self, samples: Ints | None = None, inspect: Callable[[Array, int], None] | None = None
    ) -> Array:
        """The rows of some samples, or of all. `inspect` sees every block, with its first row."""
        stored = self.views[0].stored
        as_stored = samples is None and self.is_plain and stored.dtype == self.dtype
        if as_stored and isinstance(stored, InMemory | Deferred):
            rows = stored[:]  # as it lies in memory, or as its library must give it
            if inspect:
                runtime.parallel_map(
                    lambda piece: inspect(rows[piece[1]], piece[1].start), self._pieces()
                )
            return rows
        out = np.empty((self.n if samples is None else len(samples), self.width), self.dtype)
        order = np.empty(0, np.int64) if samples is None else samples.argsort()

        def fill(piece: tuple[View, slice, slice]) -> None:
            view, span, here = piece
            if samples is not None:
                first, last = samples.searchsorted([here.start, here.stop], sorter=order)
                if first == last and not inspect:
                    return
                block = view.rows(span)
                out[order[first:last]] = block[samples[order[first:last]] - here.start]
            elif as_stored and isinstance(stored, Contiguous) and not stored.fortran:
                block = stored.read(span, out[here])
            else:
                block = out[here] = view.rows(span)
            if inspect:
                inspect(block, here.start)
            advance(here.stop - here.start)

        # A stream is read by one thread, in order.
        runs = [list(run) for _, run in groupby(self._pieces(), lambda piece: id(piece[0]))]
        runs = [[piece] for run in runs for piece in run] if stored.random_access else runs
        with runtime.stage(f"Reading {self.name}", self.n) as advance:
            seconds = math.prod(self.views[0].shape) * 5e-10
            runtime.parallel_map(lambda run: list(map(fill, run)), runs, seconds, at_most=4)
        return out

    def block(self, span: slice) -> Array:
        """Some rows in a run, at no cost for the others."""
        parts = []
        for k in range(
            bisect_right(self._starts, span.start) - 1, bisect_left(self._starts, span.stop)
        ):
            start, stop = self._starts[k : k + 2]
            parts.append(
                self.views[k].rows(slice(max(span.start - start, 0), min(span.stop, stop) - start))
            )
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).astype(
            self.dtype, copy=False
        )

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((view.shape[0] for view in self.views), initial=0))

    def __getitem__(self, index: Any) -> Array:
        """A block of rows, a tile or some entries, as a distance matrix is read."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        stored = self.views[0].stored
        if isinstance(rows, slice) and self.is_plain:
            return stored[index].astype(self.dtype, copy=False)
        if isinstance(rows, slice):
            return self.block(slice(*rows.indices(self.n)[:2]))[:, columns]
        if self.is_plain and stored.random_access and len(rows) * 2000 < self.n**2:
            return stored[rows, columns].astype(self.dtype)
        out = np.empty(len(rows), self.dtype)
        order = rows.argsort()
        for span in spans(self.n, 8 * _BLOCK_VALUES // self.n):
            inside = order[slice(*rows.searchsorted([span.start, span.stop], sorter=order))]
            if len(inside):
                out[inside] = self[span][rows[inside] - span.start, columns[inside]]
        return out

    def where(self, row: int) -> str:
        """Name a row for a message, by the array that holds it."""
        for view in self.views:
            if row < view.shape[0]:
                break
            row -= view.shape[0]
        label = self.label if len(self.views) == 1 else view.label
        return label if view.sample_axis is None else f"row {row} of {label}"

    def check_values(self, block: Array, start: int, metric: str) -> None:
        if not -LARGEST < float(block.min()) <= float(block.max()) < LARGEST:
            row, column = np.argwhere(~(np.abs(block.astype(np.float64)) < LARGEST))[0]
            value = block[row, column]
            what = (
                "NaN or a missing value"
                if np.isnan(value)
                else "infinity"
                if np.isinf(value)
                else f"a value beyond {LARGEST:g}"
            )
            raise InputError(
                f"{self.where(start + row)} holds {what}, in column {column} (both count from 0). "
                "Fix or remove that sample in every input."
            )
        if metric in ("cosine", "correlation"):
            self.check_directions(block, np.arange(start, start + len(block)), metric)

    def check_directions(self, block: Array, rows: Ints, metric: str, when: str = "") -> None:
        most, least = block.max(1).astype(np.float64), block.min(1)
        flat = (most - least if metric == "correlation" else np.maximum(most, -least)) < 1 / LARGEST
        if flat.any():
            what = "constant" if metric == "correlation" else "all zeros"
            raise InputError(
                f"{self.where(rows[flat.argmax()])} is {what}{when}, so it has no {metric} "
                "distance. Remove that sample, or use --metric euclidean."
            )
