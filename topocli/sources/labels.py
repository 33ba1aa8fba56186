"""Vectors of ids and labels, as text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topocli import files, runtime
from topocli.core.arrays import Array, Ints
from topocli.errors import InputError
from topocli.sources.collection import is_path, open_source, split_source
from topocli.sources.formats import READERS
from topocli.sources.formats.columns import LABEL_NAME, pandas_index
from topocli.sources.formats.sniffing import is_blank, is_integer, is_number, split
from topocli.sources.formats.text import head, open_text, records
from topocli.sources.layer import Ids, is_count
from topocli.sources.names import listing
from topocli.sources.stored import Selection, reading

Columns = Sequence[tuple[str, Callable[[], list[str]]]]  # each one's name, and a way to its cells
ID_COLUMN = re.compile(r"(.*[_ .])?ids?", re.IGNORECASE)
_TITLES = 3  # lines that may stand above a header
_HEADING = re.compile(r"(name|text|sentence|prompt|token|word|sample|file(name)?)s?|category", re.I)
_SAVETXT = re.compile(r"-?[0-9]\.[0-9]{18}e[+-][0-9]+")


def as_text(values: Array) -> list[str]:
    if values.dtype.kind == "M":  # as pandas writes dates to CSV
        unit = next((unit for unit in "Ds" if (values == values.astype(f"M8[{unit}]")).all()), "us")
        return [str(value).replace("T", " ") for value in values.ravel().astype(f"M8[{unit}]")]
    if values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any():
        return [str(int(value)) for value in values.ravel().tolist()]
    return [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in values.ravel().tolist()
    ]


def read_labels(source: Any, n: int, option: str, ids: Ids | None = None) -> list[str]:
    """One label for each of n rows. If its table also lists the rows' `ids`, those match them."""
    label = str(source) if is_path(source) else f"the {option} array"
    path, name = split_source(source) if is_path(source) else ("", "")
    if READERS.get(Path(path).suffix.lower(), "").startswith("text") and Path(path).exists():
        labels, beside = _from_text(files.admit(path), name, n)
    elif hasattr(source, "iloc"):
        labels, _ = _from_vectors(np.asarray(source), label, option)
        beside = [("", lambda: as_text(pandas_index(source)))]
    else:
        labels, beside = _from_vectors(source, label, option)
    if len(labels) != n:
        raise InputError(
            f"{option} needs one value for each of {n} rows, but {label} has {len(labels)}."
        )
    if ids is None or (match := _matching(ids, beside)) is None:
        return labels
    matched = [labels[k] for k in match.order]
    if matched == labels:
        return labels
    if match.by_count:
        raise InputError(
            f"{label} lists the samples in another order, but one of the two indexes only counts "
            "its rows, and may have been reset. Save ids as a column of both, or give the labels "
            "without an index to match them by position."
        )
    runtime.note(f"{label} lists the samples in another order, so it is matched by their ids")
    return matched


class _Match(NamedTuple):
    order: Ints  # for each sample, its row among the labels
    by_count: bool  # it rests on a default index


def _matching(ids: Ids, columns: Columns) -> _Match | None:
    """By a column that holds all the ids, or else by the indexes. None leaves the rows in place."""
    numbers = all(map(is_number, ids.names))  # any ranking would match those
    wanted, order = _stripped(ids.names), None
    for heading, read in columns:
        if not numbers or ID_COLUMN.fullmatch(heading):
            found = _stripped(read())
            if np.array_equal(found, wanted):
                return None
            if order is None:
                order = _order(wanted, found)
    if order is not None:
        return _Match(order, ids.mere_count)
    if (index := ids.as_index) and (read_index := dict(columns).get("")):
        cells = read_index()
        if (order := _order(_stripped(index.names), _stripped(cells))) is not None:
            return _Match(order, index.mere_count or is_count(cells))
    return None


def _stripped(texts: Sequence[str]) -> Array:
    return np.array([text.strip() for text in texts], object)


def _order(wanted: Array, found: Array) -> Ints | None:
    """The place of each wanted name among those found, if they are the same names."""
    if Counter(found) != Counter(wanted):
        return None
    return found.argsort(kind="stable")[wanted.argsort(kind="stable").argsort()]


def _from_vectors(source: Any, label: str, option: str) -> tuple[list[str], Columns]:
    """One vector, or one from each file of a glob, as shards are saved."""
    members = open_source(source, Selection(), label).members
    if len(members) == 1 and members[0].stored.beside and not members[0].stored.is_vector:
        columns = listing([name for name in members[0].stored.beside if name])
        raise InputError(f"{label} has the columns {columns}. Pick one for {option} with ::NAME.")
    if len(members) == 1 and members[0].stored.fault:
        raise InputError(members[0].stored.fault)
    vectors = [m for m in members if m.stored.is_vector]
    shards = len(vectors) == len(members) == len({member.file for member in members})
    if len(vectors) != 1 and not shards:
        choice = f" Pick one of {listing([m.label for m in vectors])}." if vectors else ""
        raise InputError(f"{option} needs one vector, and {label} holds {len(vectors)}.{choice}")
    beside: Columns = [
        (key.rpartition("/")[2], lambda stored=stored: as_text(stored[...]))
        for key, stored in vectors[0].siblings.items()
        if len(vectors) == 1 and stored.shape == vectors[0].stored.shape and not stored.fault
    ]
    indexes = [stored.beside[""] for stored in vectors[0].siblings.values() if "" in stored.beside]
    if len(vectors) == 1 and indexes:
        beside = [*beside, ("", lambda: as_text(indexes[0][...]))]
    return [text for member in vectors for text in as_text(member.stored[...])], beside


def _from_text(path: Path, name: str, n: int) -> tuple[list[str], Columns]:
    """One label per line, or one column of a table."""
    head(path)
    rows: list[list[str]] = []
    with reading(path, csv.Error), open_text(path) as file:
        if path.suffix.lower() == ".txt" and not name:
            cells = _below_header([line.strip() for line in file if line.strip()], n, path)
        else:
            lines = [line.rstrip("\n") for line in records(file) if not is_blank(line)]
            marks = [m for m in "\t;," if all(len(split(line, m)) > 1 for line in lines[-n:])]
            rows = [split(line, marks[0] if marks else "\x1f") for line in lines]
            cells = _column(rows, name, n, path) if rows else []
    header = rows[-n - 1] if len(rows) > n else []
    beside: Columns = [
        (header[k] if k < len(header) else str(k), partial(list, column))
        for k, column in enumerate(zip(*rows[-n:], strict=False))
    ]
    saved_as_floats = all(map(_SAVETXT.fullmatch, cells))
    return as_text(np.array(cells, float)) if saved_as_floats else cells, beside


def _column(rows: list[list[str]], name: str, n: int, path: Path) -> list[str]:
    width = len(rows[-1])
    while width > 1 and not any(row[width - 1 :] and row[width - 1] for row in rows[-n:]):
        width -= 1  # a separator ends each line

    def is_title(row: list[str]) -> bool:
        return len(row) != len(rows[-1]) or (width > 1 and not any(row[1:]))

    top = next((k for k, row in enumerate(rows) if not is_title(row)), 0)
    if any(len(row) != len(rows[-1]) for row in rows[top:]):
        raise InputError(f"{path} is ragged. Quote the labels that contain its separator.")
    for k, row in enumerate(rows[top : top + 1 + _TITLES * (width == 1)] if name else (), top):
        names = [cell.casefold() for cell in row]
        if name.casefold() in names and (not is_integer(name) or len(rows) - k > n):
            return [row[names.index(name.casefold())] for row in rows[k + 1 :]]
    if is_integer(name) and 0 <= int(name) < width:
        return _below_header([row[int(name)] for row in rows[top:]], n, path)
    if not name and width == 2 and not rows[top][0]:  # a pandas index, and one column
        return [row[1] for row in rows[top + 1 :]]
    if not name and width == 1:
        return _below_header([row[0] for row in rows[top:]], n, path)
    raise InputError(f"{path} has the columns {listing(rows[top])}. Pick one as {path}::NAME.")


def _below_header(cells: list[str], n: int, path: Path) -> list[str]:
    """A header must look like one, or else it could hide a file that is off by a line."""
    for k, cell in reversed(list(enumerate(cells[: 1 + _TITLES]))):
        below = cells[k + 1 :]
        numbers = not is_number(cell) and len(below) > 1 and all(map(is_number, below))
        named = LABEL_NAME.fullmatch(cell) or _HEADING.fullmatch(cell) or cell.startswith("# ")
        # Among n different words, one may well be "text". Among repeated labels, it is a header.
        repeated = k == 0 and 2 * len(set(below)) <= len(below)
        if cell not in below and (numbers or (named and (len(below) == n or repeated))):
            return below
    if len(cells) == n + 1:
        if cells[0] == "0" and not any(map(is_number, cells[1:])):  # from pandas
            return cells[1:]
        raise InputError(
            f"{path} has {n + 1} lines for {n} rows. If its first line is a header, "
            f"write {path}::{cells[0][:40]}."
        )
    return cells
