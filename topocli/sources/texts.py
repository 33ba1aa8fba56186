"""The texts that a model is to run on. Each line or cell is one, even an empty one among others."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.collection import is_path, open_source, split_source
from topocli.sources.stored import Selection, reading


def read_texts(source: Any) -> list[str]:
    texts = _from_file(source) if is_path(source) else list(map(str, source))
    if not any(texts):
        raise InputError(f"{source if is_path(source) else 'inputs'} holds no text.")
    if blank := sum(not text.strip() for text in texts):
        runtime.note(f"{blank:,} of the texts are blank, and each keeps its row")
    return texts


def _from_file(source: Any) -> list[str]:
    file, column = split_source(source)
    path = files.admit(file)
    if path.suffix.lower() in (".txt", ".text", "") and not column:
        with reading(path):
            lines = path.read_text("utf-8-sig").split("\n")
        while lines and not lines[-1].strip():
            lines.pop()
        return lines
    if not column:
        raise InputError(f"name the column of {path} that holds the texts, as {path}::NAME.")
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _column(path, column)
    members = open_source(source, Selection()).members
    if not all(len(m.stored.shape) == 1 and m.stored.dtype.kind in "OUT" for m in members):
        raise InputError(f"{source} is no column of text.")
    return [text or "" for member in members for text in member.stored[...].tolist()]


def _column(path: Path, name: str) -> list[str]:
    with reading(path, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        for line, _ in zip(file, range(20), strict=False):  # titles may stand above the header
            for separator in sorted("\t;|,", key=lambda mark: (mark not in line, mark != "\t")):
                header = [
                    cell.strip().casefold()
                    for cell in next(csv.reader([line], delimiter=separator), [])
                ]
                if name.casefold() in header:
                    spaced = f"{separator} " in line
                    rows = csv.reader(
                        file, delimiter=separator, skipinitialspace=spaced, strict=True
                    )
                    return _cells(path, rows, header.index(name.casefold()), len(header))
    raise InputError(f"{path} has no column named {name}.")


def _cells(path: Path, rows: Iterable[list[str]], column: int, width: int) -> list[str]:
    """An empty row is none, but a lone column's empty text, which is written as "", counts."""
    rows = [row for row in rows if "".join(row).strip() or len(row) == width == 1]
    if odd := [k for k, row in enumerate(rows) if len(row) != width]:
        raise InputError(f"{path} is ragged at row {odd[0]}. Quote any text with its separator.")
    return [row[column] for row in rows]
