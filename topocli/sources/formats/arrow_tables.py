"""Any Arrow table as arrays: its columns of vectors, or else its numeric columns side by side."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats.arrow_columns import (
    IRREGULAR,
    Batches,
    Streamed,
    holds_quoted_numbers,
    stored_column,
    values_of,
)
from topocli.sources.formats.columns import column_numbers, from_columns, joined_levels
from topocli.sources.formats.sniffing import is_integer, is_number, is_vector
from topocli.sources.stored import Deferred, Listing, Selection, Stored, unreadable

HEAD = 256  # rows that show what a column holds
_SMALL_TABLE = 2**22  # values; a larger table of numeric columns is streamed
_MANY_FLOATS = 8  # columns, which may be the features even beside a column of vectors


def no_rows(label: object) -> Listing:
    """A folder passes over such a table, as writers leave one for an empty partition."""
    return Listing({"": unreadable(f"{label} has no rows.", skip="no rows")})


def _flattened(batch: Any) -> Any:
    """With a column `outer.inner` for each field of a struct."""
    if not any(map(pa.types.is_struct, batch.schema.types)):
        return batch
    table = pa.table(batch)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = [column.combine_chunks() for column in table.columns]
    return pa.RecordBatch.from_arrays(columns, table.column_names)


def _flat_batches(
    batches: Batches, outer: dict[str, str], names: Sequence[str], rows: int
) -> Iterator[Any]:
    """`outer` names the stored column that holds each flat one."""
    for batch in batches(list(dict.fromkeys(outer[name] for name in names)), rows):
        yield _flattened(batch).select(names)


def _without_structs(head: Any, batches: Batches) -> tuple[Any, Batches]:
    if (flat := _flattened(head)) is head:
        return head, batches
    outer = {
        inner: name
        for k, name in enumerate(head.schema.names)
        for inner in _flattened(head.select([k])).schema.names
    }
    return flat, partial(_flat_batches, batches, outer)


def _without_intervals(head: Any) -> Any:
    """pandas saves an interval as a struct, whose two ends are no features."""
    described = (head.schema.pandas_metadata or {}).get("columns", [])
    intervals = {c["field_name"] for c in described if c["numpy_type"].startswith("interval")}
    return head.drop_columns(sorted(intervals.intersection(head.schema.names)))


def _index_values(levels: Sequence[Stored | range]) -> Array:
    return joined_levels([np.array(v) if isinstance(v, range) else v[...] for v in levels])


def _pandas_index(schema: Any, found: dict[str, Stored], n: int) -> tuple[list[str], Stored | None]:
    """The columns that pandas saved as its index, and that index. A range has no column."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [entry for entry in entries if isinstance(entry, str) and entry in found]
    levels: list[Stored | range] = [found[name] for name in names]
    for entry in entries:
        if isinstance(entry, dict):
            numbers = range(entry["start"], entry["stop"], entry["step"])
            if len(numbers) == n:  # a table that was cut or filtered keeps its old metadata
                levels.append(numbers)
    if not levels:
        return [], None
    return names, Deferred((n,), np.dtype(object), partial(_index_values, levels))


def table_listing(
    label: str, head: Any, n: int, batches: Batches, selection: Selection, whole: bool = False
) -> Listing:
    """`head` is the first rows. With `whole`, even a large table of numbers is not streamed."""
    if not n:
        return no_rows(label)
    schema = head.schema
    head, batches = _without_structs(_without_intervals(head), batches)
    names = head.schema.names
    if len(set(names)) < len(names):
        raise InputError(f"{label} has two columns of the same name. Rename one.")
    found = {name: stored_column(label, name, head[name], n, batches) for name in names}
    in_index, index = _pandas_index(schema, found, n)
    told = {names[k] for k in column_numbers(label, names, selection.label_columns)}
    scalars = [name for name in names if len(found[name].shape) == 1]
    lists = [name for name in names if len(found[name].shape) != 1 and name not in told]
    arrays = [name for name in lists if _is_array(found[name])]
    candidates = [name for name in scalars if name not in in_index]

    if arrays:
        _doubt_short_vectors(label, found, arrays, scalars)
    else:
        _refuse_unread_lists(label, head, {name: found[name] for name in lists})
    if candidates and not arrays:
        texts = [name for name in candidates if found[name].dtype == object and name not in told]
        doubt = next(filter(None, (_numbers_as_text(label, k, head[k]) for k in texts)), "")
        labels = [name for name in candidates if name in told]
        if selection.label_columns and not labels:
            labels = ["none"]
        small = whole or n * len(candidates) <= _SMALL_TABLE
        found[""] = _side_by_side(label, head.select(candidates), n, batches, labels, small)
        found[""].doubt = doubt or found[""].doubt
        arrays, features = [""], set(found[""].features)
        scalars = [name for name in scalars if name not in features]

    beside = {name: found[name] for name in scalars} | ({"": index} if index else {})
    for name, stored in found.items():
        stored.hidden = name not in arrays
        stored.beside = beside if name in arrays else {}
    return Listing(found, ordered=True)


def _is_array(stored: Stored) -> bool:
    return not stored.skip and bool(stored.fault or stored.dtype.kind in "biuf")


def _refuse_unread_lists(label: str, head: Any, lists: dict[str, Stored]) -> None:
    """They may be the vectors, so other columns must not be scored in their place."""
    for name, stored in lists.items():
        if holds_quoted_numbers(head[name]):
            raise InputError(f"{label}::{name} holds numbers as text. Save them without quotes.")
        if stored.skip == IRREGULAR:
            raise InputError(
                f"{stored.fault} If the other columns are the features, use --label-column {name}."
            )


def _numbers_as_text(label: str, name: str, column: Any) -> str:
    """Why a column of text may be data that other columns would be scored in place of."""
    cells = [cell for cell in values_of(column, label).tolist() if isinstance(cell, str)]
    if cells and all(map(is_vector, cells)):
        what = "vectors"
    elif all(map(is_number, cells)) and not all(map(is_integer, cells)):
        what = "numbers"
    else:
        return ""
    return (
        f"{label}::{name} holds {what} as text. Convert it, or use --label-column {name} if it is "
        "not data."
    )


def _doubt_short_vectors(
    label: str, found: dict[str, Stored], arrays: Sequence[str], scalars: Sequence[str]
) -> None:
    if sum(found[name].dtype.kind == "f" for name in scalars) <= _MANY_FLOATS:
        return
    for name in arrays:
        if math.prod(found[name].shape[1:]) < len(scalars):
            found[name].doubt = (
                f"{label} has {len(scalars)} columns beside the short vectors in {name}. Use "
                f"--label-column {name} if those are the features, or else drop them."
            )


def _side_by_side(
    label: str, head: Any, n: int, batches: Batches, labels: Sequence[str], whole: bool
) -> Stored:
    """The feature columns among those of `head`, as one array."""
    names = head.schema.names
    sample = pa.Table.from_batches(batches(names, n) if whole and n > len(head) else [head])
    columns = {name: values_of(sample[name].combine_chunks(), label) for name in names}
    table = from_columns(label, columns, labels)
    if len(sample) == n:
        return table
    return Streamed(
        (n, table.shape[1]),
        table.dtype,
        label,
        batches,
        table.features,
        doubt=table.doubt,
        features=table.features,
    )


def _table_batches(table: Any, names: Sequence[str], rows: int) -> Iterator[Any]:
    yield from table.select(names).to_batches(rows)


def read_table(label: str, table: Any, selection: Selection, whole: bool = False) -> Listing:
    """A table in memory."""
    head = next(iter(table[:HEAD].combine_chunks().to_batches()), None)
    return table_listing(label, head, len(table), partial(_table_batches, table), selection, whole)
