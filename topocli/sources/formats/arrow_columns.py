"""One Arrow column as an array: its lists become axes, and it is decoded a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.stored import Stored, reading, unreadable

_BATCH_VALUES = 2**19
# Lists of tokens, or of records. Beside an array they are only its annotations.
IRREGULAR = "ragged lists"

Batches = Callable[[Sequence[str], int], Iterator[Any]]  # given columns, and rows to a batch


def _plain(column: Any) -> Any:
    """The column in a type that NumPy has."""
    if isinstance(column, pa.NumericArray):
        return column
    if isinstance(column, pa.ExtensionArray):
        return _plain(column.storage)
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        with suppress(pa.ArrowInvalid):  # ids would lose digits as floats
            return column.cast(pa.int64())
    if pa.types.is_decimal(column.type) or (pa.types.is_boolean(column.type) and column.null_count):
        return column.cast(pa.float64())
    return column


def _holds_lists(column: Any) -> bool:
    return hasattr(column, "value_lengths") and not pa.types.is_map(column.type)


def _leaves(column: Any) -> Any:
    """What the innermost lists hold."""
    while _holds_lists(column := _plain(column)):
        column = column.flatten()
    return column


def values_of(column: Any, label: str, start: int = 0) -> Array:
    """A column as an array with an axis for each level of lists. Missing numbers are NaN."""
    shape = [len(column)]
    while _holds_lists(column := _plain(column)):
        lengths = column.value_lengths().to_numpy(zero_copy_only=False)
        if (odd := lengths != lengths[:1]).any():
            row = start + odd.argmax() // math.prod(shape[1:])
            raise InputError(
                f"{label} is ragged: row {row} is missing, or its length is not that of the others."
                " Remove that sample, or pad the lists and give a --mask."
            )
        shape += [int(lengths[0]) if len(lengths) else getattr(column.type, "list_size", 0)]
        column = column.flatten()
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(shape)


@dataclass
class Streamed(Stored):
    """One column, or several side by side. Rows that are read in order are decoded once."""

    label: str
    batches: Batches
    names: Sequence[str]
    _cursor: list[tuple[Iterator[Any], int, Array]] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cursor": []}

    def read(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(first, int):
            return self.read((slice(first, first + 1), *rest))[0]  # type: ignore[no-any-return]
        start, stop, _ = (slice(None) if first is Ellipsis else first).indices(self.shape[0])
        batches, top, block = self._cursor.pop() if self._cursor else (None, start + 1, None)
        if batches is None or block is None or top > start:
            rows = max(_BATCH_VALUES // max(math.prod(self.shape[1:]), 1), 64 * len(self.names))
            batches = self.batches(self.names, rows)
            top = 0
            block = np.empty((0, *self.shape[1:]), self.dtype)
        pieces = [block[start - top : stop - top]]
        with reading(self.label, pa.ArrowException, StopIteration):
            while top + len(block) < stop:
                top, batch = top + len(block), next(batches)
                parts = [values_of(column, self.label, top) for column in batch.columns]
                block = np.stack(parts, 1) if len(parts) > 1 else parts[0]
                if len(block) and block.size != len(block) * math.prod(self.shape[1:]):
                    raise InputError(
                        f"{self.label} is ragged: the lists change length at row {top}."
                    )
                block = block.reshape(len(block), *self.shape[1:])
                pieces.append(block[max(start - top, 0) : stop - top])
        if stop < self.shape[0]:
            self._cursor.append((batches, top, block))
        pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
        return (pieces[0] if len(pieces) == 1 else np.concatenate(pieces))[:, *rest]


def stored_column(label: str, name: str, head: Any, n: int, batches: Batches) -> Stored:
    """`head` is the start of the column."""
    label, leaves = f"{label}::{name}", _leaves(head).type
    if pa.types.is_nested(leaves):
        fault = f"{label} holds {leaves} in each cell. Save vectors as plain lists of numbers."
        return unreadable(fault, IRREGULAR)
    try:
        values = values_of(head, label)
    except InputError as error:
        return unreadable(str(error), skip="" if pa.types.is_floating(leaves) else IRREGULAR)
    shape = getattr(head.type, "shape", None) or values.shape[1:]  # a tensor column has its own
    if list(getattr(head.type, "permutation", None) or []) not in ([], list(range(len(shape)))):
        return unreadable(f"{label} holds tensors with permuted axes. Save them contiguous.")
    return Streamed((n, *shape), values.dtype, label, batches, [name])


def holds_quoted_numbers(column: Any) -> bool:
    leaves = _leaves(column)
    is_text = pa.types.is_string(leaves.type) or pa.types.is_large_string(leaves.type)
    try:
        return is_text and len(leaves.cast(pa.float64())) > 0
    except pa.ArrowException:
        return False
