"""Writing results and side tables as CSV, JSON, .npy and .npz."""

import csv
import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import IO, Any

from topocli.errors import InputError
from topocli.lazy import np
from topocli.results.document import PARTS, SCHEMA, Document

Columns = Mapping[str, Any]  # by name, as arrays or lists

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9.]+(e[+-]?[0-9]+)?")
_ROWS_AT_ONCE = 2**16


class SideTable(dict[str, Any]):
    """Columns for a file of their own, with what that file's formats need besides."""

    def __init__(
        self, key: str, columns: Columns, numbers: Columns | None = None,
        numeric: Sequence[str] = (".npy",),
    ) -> None:  # fmt: skip
        """`key` names its records in JSON. In the `numeric` formats, `numbers` replace names."""
        super().__init__(columns)
        self.key, self.numbers, self.numeric = key, numbers or {}, numeric


def printable(text: str) -> str:
    """Spell out control characters, which would corrupt a terminal or an XML file."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def _cell(value: Any) -> str:
    """One CSV cell. An apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        value = f"'{value}"
    text = io.StringIO()
    csv.writer(text).writerow([value, None])
    return text.getvalue().removesuffix(",\r\n")


def _listed(column: Any) -> list[Any]:
    return column.tolist() if hasattr(column, "tolist") else list(column)


def _cells(column: Any) -> list[str]:
    """A column as text: names once each, and floats by msgspec, which is ten times as fast."""
    from msgspec.json import encode

    values = _listed(column)
    if isinstance(values[0], float) and math.inf not in values:
        return encode(values).decode()[1:-1].replace("null", "").split(",")
    texts = {
        value: _cell(value) if isinstance(value, str | None) else repr(value)
        for value in set(values)
    }
    return list(map(texts.__getitem__, values))


def write_csv(table: Columns, file: IO[bytes], header: bool = True) -> None:
    if header:
        file.write((",".join(map(_cell, table)) + "\n").encode())
    for start in range(0, len(next(iter(table.values()))), _ROWS_AT_ONCE):
        columns = (_cells(column[start : start + _ROWS_AT_ONCE]) for column in table.values())
        lines = map(",".join, zip(*columns, strict=True))
        file.write(("\n".join(lines) + "\n").encode(errors="backslashreplace"))


def write_table(side: Any, file: IO[bytes], suffix: str) -> None:
    if not isinstance(side, SideTable):
        return _write_matrix(side, file, suffix)
    table = {**side, **side.numbers} if suffix in side.numeric else side
    if suffix == ".csv":
        write_csv(table, file)
    elif suffix == ".json":
        columns = (
            [None if value == math.inf or value != value else value for value in _listed(c)]
            for c in table.values()
        )
        lines = (
            json.dumps(dict(zip(table, row, strict=True))) for row in zip(*columns, strict=True)
        )
        file.write(
            (f'{{"schema": {SCHEMA}, "{side.key}": [\n' + ",\n".join(lines) + "\n]}\n").encode()
        )
    elif suffix == ".npz":
        arrays: Any = {
            k: np.array(c.tolist()) if c.dtype == object else c for k, c in table.items()
        }
        np.savez(file, **arrays)
    elif any(np.asarray(column).dtype.kind in "OU" for column in table.values()):
        raise InputError("this table holds names, which .npy cannot. Write .npz, .csv or .json.")
    else:
        np.save(file, np.column_stack([np.asarray(column, float) for column in table.values()]))


def _write_matrix(matrix: Any, file: IO[bytes], suffix: str) -> None:
    """Bare numbers, for `numpy.load` or `numpy.loadtxt`."""
    if suffix == ".npy":
        np.save(file, matrix)
    else:
        write_csv({str(k): column for k, column in enumerate(matrix.T)}, file, header=False)


def records(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Columns:
    return {name: [row.get(name) for row in rows] for name in names}


def tidy(result: Document) -> Columns:
    """A result as one table."""
    if "bars" in result:
        bars = records(result["bars"], ("dim", "birth", "death"))
        return {**bars, "death": [math.inf if death is None else death for death in bars["death"]]}
    if "labels" in result:
        return {"row": result["rows"], "label": result["labels"]}
    if "arrays" in result:
        arrays = records(result["arrays"], ("source", "name", "shape", "dtype", "read_as"))
        return {**arrays, "shape": [" x ".join(map(str, shape)) for shape in arrays["shape"]]}
    if "violations" in result:
        return records(result["violations"], ("row", "column", "score", "value", "rule", "limit"))
    rows, columns = result.get("rows") or [None], result.get("columns") or [None]
    names = list(result["scores"])
    table = {
        "row": [row for row in rows for _ in columns] * len(names),
        "column": columns * len(rows) * len(names),
        "score": list(chain(*([name] * len(rows) * len(columns) for name in names))),
    }
    for part in PARTS:
        if part in result:
            table["value" if part == "scores" else part] = list(
                chain(*(result.flat(name, part) for name in names))
            )
    return table


def write_result(result: Document, file: IO[bytes], suffix: str) -> None:
    if suffix == ".json":
        file.writelines(map(str.encode, result.json_pieces()))
    elif suffix == ".csv":
        write_csv(tidy(result), file)
    elif "bars" in result:
        write_table(SideTable("bars", tidy(result)), file, suffix)
    else:
        require_one_score(list(result.get("scores", ())) or ["labels"] * ("labels" in result))
        (values,) = result["scores"].values() if "scores" in result else [result["labels"]]
        np.save(file, np.array(values, float if "scores" in result else int))


def require_one_score(names: Sequence[str]) -> None:
    if len(names) != 1:
        example = f"Pick one, as with -s {names[0]}, or write" if names else "Write"
        raise InputError(
            f"a .npy file holds one score, and there are {len(names)}. {example} .json or .csv."
        )
