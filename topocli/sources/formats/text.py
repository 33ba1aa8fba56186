"""CSV, TSV and whitespace tables. Headers, titles, indexes and labels never become data."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import IO

import numpy as np

from topocli.core.arrays import Array, Floats
from topocli.errors import InputError
from topocli.sources.formats.cells import read_vectors
from topocli.sources.formats.columns import column_numbers, table
from topocli.sources.formats.sniffing import (
    MISSING,
    Layout,
    find_layout,
    is_blank,
    is_comment,
    is_integer,
    is_number,
    split,
)
from topocli.sources.formats.triangle import is_triangle, read_triangle
from topocli.sources.stored import InMemory, Listing, Selection, reading, unreadable

_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**16
_LARGE_FILE = 2**24  # bytes
_OPEN_CELL = re.compile(r'(?:^|(?<=[,;\t])|(?<=[,;] ))"(?:[^"]|"")*$')
_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_ENDS_AS_A_ROW = re.compile(rf"(?:[,;\t ]+{_NUMBER}){{2}}\s*$")
_STARTS_AS_A_ROW = re.compile(rf"(?:{_NUMBER}[,;\t ]+){{2}}")
_OPEN_VECTOR = re.compile(rf'"(?:\w+\()?[\[\s]*\[\s*(?:{_NUMBER}|-?inf|nan)')
_RESULT_HEADER = "row,column,score,value"


def open_text(path: Path) -> IO[str]:
    return path.open(encoding="utf-8-sig", errors="backslashreplace")


def records(lines: Iterable[str]) -> Iterator[str]:
    """Lines, where a quoted cell that spans several stays on the first and leaves blanks."""
    record, extra = "", 0
    for line, following in pairwise(chain(lines, [""])):
        record += line
        if record.count('"') % 2 and (cell := _OPEN_CELL.search(record)):
            among_rows = _ENDS_AS_A_ROW.search(line[-99:]) or _STARTS_AS_A_ROW.match(following)
            if following and (extra or not among_rows or _OPEN_VECTOR.match(cell[0])):
                extra += 1
                continue
            # A quote that would swallow rows of numbers is a label's own, as in a list of tokens.
            word = re.split(rf"[,;\t ]+{_NUMBER}|\n", cell[0], maxsplit=1)[0]
            quoted = '"' + word.replace('"', '""') + '"'
            record = record[: cell.start()] + quoted + cell[0][len(word) :]
        yield record
        yield from [""] * extra
        record, extra = "", 0


def head(path: Path) -> list[str]:
    lines: list[str] = []
    filled = size = 0
    with reading(path), open_text(path) as file:
        for line in records(file):
            if "\0" in line:
                raise InputError(
                    f"{path} is not UTF-8 text. Save it as UTF-8, or fix its extension."
                )
            lines.append(line.rstrip("\n"))
            if not is_blank(line) and not is_comment(line):
                filled, size = filled + 1, size + len(line)
            if filled >= _HEAD_LINES or (filled >= 12 and size > _HEAD_CHARACTERS):
                break
    return lines


def _parse(
    lines: Iterable[str] | Path, layout: Layout, skip: int = 0
) -> tuple[Floats, dict[int, Array]]:
    """The numeric columns as one array, and each other column by its number."""
    options = {
        "delimiter": layout.separator, "quotechar": '"', "comments": None, "skiprows": skip,
        "encoding": "utf-8-sig",
    }  # fmt: skip
    texts: dict[int, list[str]] = {k: [] for k, numeric in enumerate(layout.numeric) if not numeric}
    converters = {
        k: lambda cell, add=cells.append: add(cell.strip()) or 0 for k, cells in texts.items()
    }
    with warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(lines, ndmin=2, converters=converters or None, **options)  # type: ignore[call-overload]
    if len(values) and values.shape[1] != len(layout.numeric):
        raise ValueError
    if isinstance(lines, Path) and any("\n" in cell for cells in texts.values() for cell in cells):
        raise ValueError  # only `records` can tell a cell of several lines from a stray quote
    return values.reshape(-1, len(layout.numeric)), {
        k: np.array(cells) for k, cells in texts.items()
    }


def _tidied(path: Path, layout: Layout, check: bool) -> Iterator[str]:
    """The data lines without blanks, comments and decimal commas. With `check`, name a bad one."""
    separator, numeric = layout.separator, layout.numeric
    with open_text(path) as file:
        for number, line in enumerate(records(file), 1):
            if number <= layout.first_line or is_blank(line):
                continue
            if is_comment(line) and (numeric[0] or len(split(line, separator)) != len(numeric)):
                continue
            if all(numeric) and "#" in line and not re.search(r"#[A-Z]{1,5}[/!?]", line):
                line = line.partition("#")[0]
            if not check and (all(numeric) or not layout.decimal_comma):
                yield line.replace(",", ".") if layout.decimal_comma and separator != "," else line
                continue
            cells = split(line, separator)
            if len(cells) == len(numeric) + 1 and not cells[-1]:
                cells.pop()
            if len(cells) != len(numeric):
                raise InputError(
                    f"{path} is ragged: line {number} has {len(cells)} values, and the other rows "
                    f"have {len(numeric)}. Fix or remove that line."
                )
            for k, cell in enumerate(cells):
                if not numeric[k]:
                    cells[k] = '"' + cell.replace('"', '""') + '"'
                elif cell.lower() in MISSING:
                    cells[k] = "nan"
                elif not is_number(cell) or ("." if layout.decimal_comma else ",") in cell:
                    raise InputError(
                        f"{path}: {cell!r} on line {number}, column {k}, is not a number like the "
                        f"others. Fix it, or use --label-column {k} if that column is not data."
                    )
                else:
                    cells[k] = cell.replace(",", ".")
            yield (separator or " ").join(cells)


def _parse_large(path: Path, layout: Layout) -> tuple[Floats, dict[int, Array]]:
    """pyarrow is several times as fast on a clean table, once it is worth importing."""
    import pyarrow as pa
    from pyarrow import csv

    kinds = {str(k): pa.float64() if keep else pa.string() for k, keep in enumerate(layout.numeric)}
    read = csv.read_csv(
        path,
        csv.ReadOptions(skip_rows=layout.first_line, column_names=list(kinds), block_size=2**23),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(column_types=kinds, null_values=[]),
    )
    texts = {
        k: np.char.strip(read[k].to_numpy().astype(str))
        for k, keep in enumerate(layout.numeric)
        if not keep
    }
    if any((np.char.find(cells, "\n") >= 0).any() for cells in texts.values()):
        raise ValueError
    for k in texts:
        read = read.set_column(k, str(k), pa.array(np.zeros(len(read))))
    return np.concatenate([batch.to_tensor().to_numpy() for batch in read.to_batches()]), texts


def _read(path: Path, layout: Layout) -> tuple[Floats, dict[int, Array]]:
    """The quickest reading that works: the file as it is, then tidied, then cell by cell."""
    if layout.separator and not layout.decimal_comma and path.stat().st_size > _LARGE_FILE:
        with suppress(ValueError):
            return _parse_large(path, layout)
    if not (layout.decimal_comma and layout.separator == ","):
        for lines in (path, _tidied(path, layout, check=False)):
            try:
                return _parse(lines, layout, layout.first_line if lines is path else 0)
            except ValueError:
                continue
    return _parse(_tidied(path, layout, check=True), layout)


def read_text(path: Path, selection: Selection) -> Listing:
    label_columns = selection.label_columns
    with reading(path, csv.Error):
        lines = head(path)
        if lines and lines[0].startswith(_RESULT_HEADER):
            return Listing({"": unreadable(f"{path} is a table of scores, not an array.")})
        if vectors := read_vectors(path, lines, selection):
            return vectors
        if is_triangle(lines):
            with open_text(path) as file:
                return Listing({"": InMemory.of(read_triangle(file))})
        if (layout := find_layout(str(path), lines, selection.header)) is None:
            return Listing({"": unreadable(f"{path} holds no rows of numbers.", skip="text")})
        names = layout.names or [str(k) for k in range(len(layout.numeric))]
        told = column_numbers(str(path), names, label_columns)
        numeric = [keep and k not in told for k, keep in enumerate(layout.numeric)]
        values, texts = _read(path, layout._replace(numeric=numeric))
    for k, cells in list(texts.items()):
        blank_at_first = k not in told and not cells[: len(layout.sample)].any()
        if blank_at_first and any(map(is_number, cells.tolist())):  # a feature with missing values
            del texts[k]
            values[:, k] = np.nan
    integers = {k for k in range(len(names)) if all(is_integer(row[k]) for row in layout.sample)}
    named = layout.names is not None
    found = table(str(path), names, named, values, texts, None if label_columns else integers)
    return Listing({"": found})
