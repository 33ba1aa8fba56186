"""Telling a table's features from its index and labels, in a text file or a DataFrame."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats.sniffing import is_integer, stem
from topocli.sources.stored import InMemory, Table

LABEL_NAME = re.compile(
    r"unnamed: [0-9]+(\.[0-9]+)?|__index_level_[0-9]+__|y_true|"
    r"(.*[_ .])?(id|idx|index|label|class|target|group|cluster)s?",
    re.IGNORECASE,
)
_NO_CHANCE = 10  # rows; so many floats are not all whole by chance


def column_numbers(label: str, names: Sequence[str], wanted: Sequence[str]) -> set[int]:
    """The columns that --label-column names."""
    folded, found = [name.casefold() for name in names], set()
    for name in map(str.casefold, wanted):
        if is_integer(name) and -len(names) <= int(name) < len(names):
            found.add(int(name) % len(names))
        elif name in folded:
            found.add(folded.index(name))
        elif name != "none":
            raise InputError(
                f"{label} has no column {name!r}. Give a name from its header, or a number from 0."
            )
    return found


def table(
    label: str,
    names: Sequence[str],
    named: bool,
    values: Array,
    others: Mapping[int, Array],
    integers: Collection[int] | None,
) -> Table:
    """`others` replaces the columns of `values` that are known to be no features.

    `integers` are the columns that were saved as such, or None if no label is to be looked for.
    """
    numeric = [k for k in range(len(names)) if k not in others]
    index = len(list(takewhile(lambda name: not name, names))) if len(numeric) > 1 else 0
    labels, doubt = set(range(index)).intersection(numeric), ""
    if integers is not None and len(numeric) > 1 and len(values):
        with np.errstate(invalid="ignore"):
            found, suspects = _labels(names if named else None, numeric, values, integers)
        labels, suspects = labels | found, suspects - labels
        if suspects:
            without, kept = _as_options(labels | suspects), _as_options(labels)
            which = f"{min(suspects)} ({names[min(suspects)]})" if named else min(suspects)
            doubt = (
                f"{label}: column {which} is unlike the others, so it may be an index or a label. "
                f"Leave it out with {without}, or keep it with {kept}."
            )
    features = [k for k in numeric if k not in labels]
    in_a_run = features and features[-1] - features[0] == len(features) - 1
    data = values[:, features[0] : features[-1] + 1] if in_a_run else values[:, features]
    columns = {name: others.get(k, values[:, k]) for k, name in enumerate(names)}
    columns = {name: c for name, c in columns.items() if c.dtype.kind != "U" or c.any()}
    return Table(
        data.shape,
        data.dtype,
        data,
        columns,
        named,
        features=[names[k] for k in features],
        doubt=doubt,
    )


def _as_options(labels: Collection[int]) -> str:
    return " ".join(f"--label-column {k}" for k in sorted(labels)) or "--label-column none"


def counts_rows(column: Array) -> bool:
    return bool(len(column) > 3 and column[0] in (0, 1) and (np.diff(column) == 1).all())


def _labels(
    names: Sequence[str] | None, numeric: list[int], values: Array, integers: Collection[int]
) -> tuple[set[int], set[int]]:
    """The numeric columns that are an index or labels, and those that may be."""
    start_whole = np.count_nonzero(values[: 10 * _NO_CHANCE] % 1, axis=0) == 0
    whole = {
        k
        for k in numeric
        if start_whole[k]
        and (k in integers or len(values) >= _NO_CHANCE)
        and not (values[:, k] % 1).any()
    }
    labels: set[int] = set()
    stems = {k: stem(names[k]) if names else None for k in numeric}
    if names:
        sizes = Counter(stems.values())
        outside = {k for k in numeric if stems[k] is None or sizes[stems[k]] == 1}
        labels = {k for k in numeric if LABEL_NAME.fullmatch(names[k])}
        if 2 * len(outside) <= len(numeric):  # most are of a numbered family, such as f0, f1, …
            labels |= outside & whole
            suspects = {k for k in outside if stems[k] is None}
        else:
            suspects = outside & whole if len(whole) < len(numeric) else set()
    else:
        suspects = whole & {numeric[0], numeric[-1]} if 2 * len(whole) <= len(numeric) else set()
    if 0 in whole and stems[0] is None and counts_rows(values[:, 0]):
        suspects.add(0)
    return labels, {k for k in suspects - labels if np.ptp(values[:, k]) > 0}


def from_columns(label: str, columns: Mapping[str, Array], label_columns: Sequence[str]) -> Table:
    """Typed columns, read as their CSV would be."""
    names, arrays = list(columns), list(columns.values())
    told = column_numbers(label, names, label_columns)
    numeric = [k for k, array in enumerate(arrays) if array.dtype.kind in "biuf" and k not in told]
    single = all(arrays[k].dtype.itemsize <= 4 and arrays[k].dtype.kind == "f" for k in numeric)
    values = np.zeros((len(arrays[0]), len(arrays)), np.float32 if single else np.float64, "F")
    for k in numeric:
        values[:, k] = arrays[k]
    others = {k: np.array(list(map(str, arrays[k]))) for k in set(range(len(names))) - set(numeric)}
    integers = None if label_columns else {k for k in numeric if arrays[k].dtype.kind != "f"}
    found = table(label, names, True, values, others, integers)
    # Large whole numbers, as ids often are, would lose digits as floats.
    found.beside |= {
        name: InMemory.of(columns[name])
        for name in found.beside
        if columns[name].dtype.kind in "iu"
    }
    return found


def joined_levels(levels: Sequence[Array]) -> Array:
    """A pandas index as one vector. Several levels are joined as text."""
    if len(levels) == 1:
        return levels[0]
    return np.array([", ".join(map(str, row)) for row in zip(*levels, strict=True)], object)


def pandas_index(frame: Any) -> Array:
    """Of a frame or a series."""
    index = frame.index
    return joined_levels([np.asarray(index.get_level_values(k)) for k in range(index.nlevels)])
