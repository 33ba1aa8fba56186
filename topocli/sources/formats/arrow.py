"""Parquet, Arrow, Feather and JSON Lines, and the vectors in the cells of any table."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats.columns import column_numbers, from_columns
from topocli.sources.stored import Listing, Selection, Stored, reading, unreadable

_BATCH_VALUES = 2**19
_SMALL_TABLE = 2**22  # values; a larger table of numeric columns is streamed
_TOKENS = "ragged lists"  # of whole numbers or of text, which beside an array are only tokens
_HEAD = 256  # rows that show what a column holds

Batches = Callable[[Sequence[str], int], Iterator[Any]]  # given columns, and rows to a batch


def _parquet_batches(path: Path, names: Sequence[str], rows: int) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    options = {"buffer_size": 2**20, "pre_buffer": False, "page_checksum_verification": True}
    with ParquetFile(path, **options) as file:
        yield from file.iter_batches(rows, columns=names, use_threads=len(names) > 1)


def _arrow_batches(path: Path, names: Sequence[str] | None, rows: int) -> Iterator[Any]:
    with pa.OSFile(str(path)) as file:
        opener = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
        file.seek(0)
        wanted = list(map(opener(file).schema.get_field_index, names or ()))
        file.seek(0)
        reader = opener(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        if opener is pa.ipc.open_file:
            reader = map(reader.get_batch, range(reader.num_record_batches))
        yield from (batch.select(names) if names else batch for batch in reader)


def _table_batches(table: Any, names: Sequence[str], rows: int) -> Iterator[Any]:
    yield from table.select(names).to_batches(rows)


def _plain(column: Any) -> Any:
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _holds_lists(column: Any) -> bool:
    return hasattr(_plain(column), "value_lengths")


def _leaves(column: Any) -> Any:
    """What the innermost lists hold."""
    while _holds_lists(column):
        column = _plain(column).flatten()
    return column


def _values(column: Any, label: str, start: int = 0) -> Array:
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
                parts = [_values(column, self.label, top) for column in batch.columns]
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


def _column(label: str, name: str, head: Any, n: int, batches: Batches) -> Stored:
    label = f"{label}::{name}"
    try:
        values = _values(head, label)
    except InputError as error:
        floating = pa.types.is_floating(_leaves(head).type)
        return unreadable(str(error), skip="" if floating else _TOKENS)
    shape = getattr(head.type, "shape", None) or values.shape[1:]  # a tensor column has its own
    if list(getattr(head.type, "permutation", None) or []) not in ([], list(range(len(shape)))):
        return unreadable(f"{label} holds tensors with permuted axes. Save them contiguous.")
    return Streamed((n, *shape), values.dtype, label, batches, [name])


def _quoted_numbers(column: Any) -> bool:
    try:
        return pa.types.is_string(column.type) and len(column.cast(pa.float64())) > 0
    except pa.ArrowException:
        return False


def _listing(label: str, head: Any, n: int, batches: Batches, selection: Selection) -> Listing:
    """The columns of number lists, or without any, the numeric columns as one array."""
    names = head.schema.names
    if len(set(names)) < len(names):
        raise InputError(f"{label} has two columns of the same name. Rename one.")
    told = {names[k] for k in column_numbers(label, names, selection.label_columns)}
    found = {name: _column(label, name, head[name], n, batches) for name in names}
    scalars = [name for name in names if len(found[name].shape) == 1]
    arrays = [
        name
        for name, stored in found.items()
        if name not in (*scalars, *told)
        and not stored.skip
        and (stored.fault or stored.dtype.kind in "biuf")
    ]
    for name in names:
        if not arrays and name not in (*scalars, *told) and _quoted_numbers(_leaves(head[name])):
            raise InputError(f"{label}::{name} holds numbers as text. Save them without quotes.")
    lists = [name for name in names if found[name].skip == _TOKENS and name not in told]
    if lists and not arrays:
        raise InputError(
            f"{found[lists[0]].fault} If the other columns are the features, use --label-column "
            f"{lists[0]}."
        )
    if not arrays and scalars:
        small = n * len(scalars) <= _SMALL_TABLE
        sample = pa.Table.from_batches(batches(scalars, n)) if small and n > len(head) else head
        columns = {
            name: _values(pa.chunked_array(sample[name]).combine_chunks(), label)
            for name in scalars
        }
        labels = [name for name in scalars if name in told] or ["none"] * bool(
            selection.label_columns
        )
        table = found[""] = from_columns(label, columns, labels)
        if len(sample) < n:
            found[""] = Streamed((n, table.shape[1]), table.dtype, label, batches, table.features)
            found[""].doubt, found[""].features = table.doubt, table.features
        arrays, scalars = [""], [name for name in scalars if name not in table.features]
    elif sum(found[name].dtype.kind == "f" for name in scalars) > 8:
        for name in arrays:
            if math.prod(found[name].shape[1:]) < len(scalars):
                found[name].doubt = (
                    f"{label} has {len(scalars)} columns beside the short vectors in {name}. Use "
                    f"--label-column {name} if those are the features, or else drop them."
                )
    for name, stored in found.items():
        stored.hidden = name not in arrays
        stored.beside = {key: found[key] for key in scalars} if name in arrays else {}
    return Listing(found, ordered=True)


def read_table(label: str, table: Any, selection: Selection) -> Listing:
    """A table in memory."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    head = next(iter(table[:_HEAD].combine_chunks().to_batches()), None)
    if head is None:
        raise InputError(f"{label} has no rows.")
    return _listing(label, head, len(table), partial(_table_batches, table), selection)


def read_parquet(path: Path, selection: Selection) -> Listing:
    from pyarrow.parquet import read_metadata

    with reading(path, pa.ArrowException):
        metadata, batches = read_metadata(path), partial(_parquet_batches, path.absolute())
        if (head := next(batches(metadata.schema.to_arrow_schema().names, _HEAD), None)) is None:
            raise InputError(f"{path} has no rows.")
        return _listing(str(path), head, metadata.num_rows, batches, selection)


def read_arrow(path: Path, selection: Selection) -> Listing:
    with reading(path, pa.ArrowException):
        batches = partial(_arrow_batches, path.absolute())
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file) if file.read(6) == b"ARROW1" else None
        kinds = [kind for kind in reader.schema.types if pa.types.is_nested(kind)] if reader else []
        if (
            reader
            and kinds
            and all(
                pa.types.is_fixed_size_list(k) and not pa.types.is_nested(k.value_type)
                for k in kinds
            )
        ):
            head = pa.RecordBatch.from_pylist([], reader.schema)  # its types say all
        elif (head := next(filter(len, batches(None, 0)), None)) is None:
            raise InputError(f"{path} has no rows.")
        n = _rows_of_file(path) if reader else sum(map(len, batches(head.schema.names[:1], 0)))
        return _listing(str(path), head[:_HEAD], n, batches, selection)


def _rows_of_file(path: Path) -> int:
    from pyarrow import dataset

    return int(dataset.dataset(path, format="ipc").count_rows())  # which decodes no column


def read_json_lines(path: Path, selection: Selection) -> Listing:
    from pyarrow import json

    with reading(path, pa.ArrowException):
        try:
            table = json.read_json(path, json.ReadOptions(block_size=2**24))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{path} is cut short or is not JSON Lines ({error}). Each line must be one object "
                "with the same types as the others, and with no NaN or Infinity."
            ) from None
        return read_table(str(path), table, selection)
