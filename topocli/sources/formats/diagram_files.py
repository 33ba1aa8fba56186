"""The text and JSON files of diagrams, as topocli, GUDHI, Ripser and TTK write them."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from topocli.errors import InputError
from topocli.sources.formats.sniffing import is_blank, is_comment, is_number
from topocli.sources.formats.text import head, open_text, read_text
from topocli.sources.stored import Listing, Selection, Table, reading, unreadable

_RIPSER_HEADING = re.compile(r"persistence intervals in dim ([0-9]+):", re.IGNORECASE)


def named_table(columns: Mapping[str, Any]) -> Listing:
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    values = np.empty((len(next(iter(arrays.values()))), 2))
    return Listing(
        {"": Table(values.shape, values.dtype, values, arrays, True, features=list(arrays))}
    )


def _read_json(path: Path, selection: Selection) -> Listing:
    with reading(path, KeyError, TypeError, RecursionError):
        document = json.loads(path.read_bytes())
        if "bars" not in document:
            return Listing({"": unreadable(f"{path} is not a barcode file.", "no barcode")})
        bars = document["bars"]
        columns: dict[str, Any] = {
            name: np.array([np.inf if bar[name] is None else bar[name] for bar in bars], float)
            for name in ("dim", "birth", "death")
        }
        if bars and "set" in bars[0]:
            columns["set"] = [bar["set"] for bar in bars]
    return named_table(columns)


def _read_ripser(path: Path) -> Listing:
    rows, dim = [], None
    with reading(path), open_text(path) as file:
        for number, line in enumerate(file, 1):
            if heading := _RIPSER_HEADING.search(line):
                dim = int(heading[1])
            elif dim is not None and line.strip() and not line.startswith("#"):
                if not (bar := re.match(r"\s*\[([^,]+),([^,)]*)\)", line)):
                    raise ValueError(f"line {number} is no interval")
                rows.append((dim, float(bar[1]), float(bar[2].strip() or "inf")))
    return named_table(
        dict(zip(("dim", "birth", "death"), np.reshape(rows, (-1, 3)).T, strict=True))
    )


def _read_text(path: Path, selection: Selection) -> Listing:
    lines = [line for line in head(path) if not is_blank(line) and not is_comment(line)]
    if any(map(_RIPSER_HEADING.search, lines)):
        return _read_ripser(path)
    gudhi = path.suffix.lower() == ".pers"
    last = {word.lower() for word in re.findall(r"\w+", lines[-1])} if lines else set()
    heading = {"birth", "births"} & last and {"death", "deaths", "persistence"} & last
    timed = {"birth_time", "death_time"} <= last
    if not lines or ((heading or timed) and not any(map(is_number, last))):
        return named_table({"birth": [], "death": []})  # an empty diagram
    found = read_text(path, replace(selection, header=False) if gudhi else selection)
    table = found.get("")
    if gudhi and isinstance(table, Table):
        if not 2 <= len(table.columns) <= 4:
            raise InputError(
                f"{path} is not a GUDHI file, whose lines are [[field] dim] birth death."
            )
        names = ("field", "dim", "birth", "death")[-len(table.columns) :]
        return named_table(dict(zip(names, table.columns.values(), strict=True)))
    return found


def diagram_readers(selection: Selection) -> Selection:
    text = dict.fromkeys((".pers", ".csv", ".tsv", ".txt", ".dat"), _read_text)
    return replace(selection, readers={".json": _read_json, **text})
