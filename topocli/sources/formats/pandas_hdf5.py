"""The frames that pandas' to_hdf writes, in its fixed format and in its table format."""

import pickletools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.sources.formats.columns import from_columns, joined_levels
from topocli.sources.stored import InMemory, Selection, Stored, unreadable

_HEAD = 256  # rows that show which columns are features


def stored_frame(
    label: str, group: Any, parts: Mapping[str, Stored], selection: Selection
) -> Stored | None:
    """The frame in an HDF5 group, if pandas wrote one there. `parts` are the group's arrays."""
    kind = _text(group.attrs.get("pandas_type", ""))
    if kind == "frame_table":
        return _table(label, group, selection)
    if kind == "frame":
        return _fixed(label, group, parts, selection)
    return None


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _literals(pickled: Any) -> list[str]:
    """The names and numbers in a pickled list. Its instructions are listed, and never run."""
    if not isinstance(pickled, bytes):
        return []
    instructions = pickletools.genops(bytes(pickled))
    kinds = ("UNICODE", "INT", "LONG", "FLOAT")
    return [str(value) for code, value, _ in instructions if code.name in kinds]


def _decoded(values: Array, meaning: Any) -> Array:
    """Dates and categories are stored as whole numbers, but are no features."""
    if values.dtype.kind == "S":
        return np.char.decode(values, errors="backslashreplace")
    if dated := re.match(r"datetime64(?:\[(\w+))?", _text(meaning)):
        return values.astype(f"M8[{dated[1] or 'ns'}]")
    return values.astype(str) if _text(meaning).startswith(("time", "categ")) else values


def _table(label: str, group: Any, selection: Selection) -> Stored:
    """One record for each row, with a field for each block of columns of one type."""
    records, attributes = group["table"][...], group["table"].attrs
    columns: dict[str, Array] = {}
    for field in records.dtype.names[1:]:
        block = records[field].reshape(len(records), -1)
        block = _decoded(block, attributes[f"{field}_dtype"])
        block = _decoded(block, attributes.get(f"{field}_meta", ""))
        names = _literals(attributes[f"{field}_kind"])
        if len(names) != block.shape[1]:
            return unreadable(f"{label} has column names of several levels. Save it as Parquet.")
        columns |= dict(zip(names, block.T, strict=True))
    order = _literals(group.attrs["non_index_axes"])[1:]
    in_index = _literals(group.attrs["levels"])
    levels = [columns[name] for name in in_index] or [
        _decoded(records["index"], attributes["index_kind"])
    ]
    features = {name: columns[name] for name in order if name not in in_index}
    table = from_columns(label, features, selection.label_columns)
    table.beside[""] = InMemory.of(joined_levels(levels))
    return table


def _fixed(label: str, group: Any, parts: Mapping[str, Stored], selection: Selection) -> Stored:
    """An array for each block of columns of one type. Text and vectors are pickled."""
    blocks = [f"block{k}" for k in range(group.attrs["nblocks"])]
    if not blocks:
        return unreadable(f"{label} has no columns.", skip="empty")
    if any(len(parts[f"{block}_values"].shape) != 2 for block in blocks):
        return unreadable(
            f"{label} is a pandas table with pickled columns, which are never loaded. Save it as "
            "Parquet."
        )

    def read(rows: slice) -> Stored:
        columns: dict[str, Array] = {}
        for block in blocks:
            meaning = group[f"{block}_values"].attrs.get("value_type", "")
            values = _decoded(parts[f"{block}_values"][rows], meaning)
            names = _names(parts.get(f"{block}_items"), values.shape[1], len(columns))
            columns |= dict(zip(names, values.T, strict=True))
        order = _names(parts.get("axis0"), len(columns), 0)
        if set(order) == columns.keys():
            columns = {name: columns[name] for name in order}
        return from_columns(label, columns, selection.label_columns)

    head = read(slice(_HEAD))
    if len(blocks) == 1 and not head.beside and not head.doubt:
        frame = parts["block0_values"]  # all features, so it can stay on disk
        frame.features = head.features
    else:
        frame = read(slice(None))
    if index := _fixed_index(group, parts):
        frame.beside[""] = index
    return frame


def _fixed_index(group: Any, parts: Mapping[str, Stored]) -> Stored | None:
    """An index of several levels is stored as each level's values, and codes into those."""

    def values(key: str) -> Array:
        return _decoded(parts[key][...], group[key].attrs.get("kind", ""))

    count = group.attrs.get("axis1_nlevels", 0)
    keys = [f"axis1_level{k}" for k in range(count)] or ["axis1"]
    if not all(key in parts and parts[key].shape for key in keys):  # pickled
        return None
    levels = [values(f"axis1_level{k}")[values(f"axis1_label{k}")] for k in range(count)]
    return InMemory.of(joined_levels(levels or [values("axis1")]))


def _names(stored: Stored | None, count: int, start: int) -> list[str]:
    """Names that are pickled or repeated, or have several levels, give way to numbers."""
    names = list(map(_text, stored[...].tolist())) if stored and stored.shape == (count,) else []
    return names if len(set(names)) == count else [str(start + k) for k in range(count)]
