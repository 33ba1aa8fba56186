"""The texts that a model is to run on. Each line or cell is one, even if it is empty."""

import csv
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
            return path.read_text("utf-8-sig").removesuffix("\n").split("\n")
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
                    rows = list(csv.reader(file, delimiter=separator, strict=True))
                    if odd := [
                        k for k, row in enumerate(rows) if any(row) and len(row) != len(header)
                    ]:
                        raise InputError(
                            f"{path} is ragged at row {odd[0]}. Quote any text with its separator."
                        )
                    return [row[header.index(name.casefold())] if any(row) else "" for row in rows]
    raise InputError(f"{path} has no column named {name}.")
