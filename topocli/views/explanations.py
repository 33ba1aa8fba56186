"""The tables that explain a score by its layers, its samples and its groups."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from topocli.lazy import np
from topocli.results.document import Document
from topocli.views.series import closeness, grids, likeness
from topocli.views.wording import TextTable, fixed, number, short

_TEXT = 90  # characters of a sample's name


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def _layer(grid: Document, axis: str, k: int) -> str:
    names = grid[axis]
    depth = f" ({k / (len(names) - 1):.0%})" if grid["ordered"] and len(names) > 1 else ""
    return short(names[k]) + depth


def partners(grid: Document) -> Iterator[TextTable]:
    """Each layer's best partner, for each of two models."""
    values = likeness(grid)
    for axes, own, (first, second) in (
        (("rows", "columns"), values, grid["models"]),
        (("columns", "rows"), values.T, grid["models"][::-1]),
    ):
        rows = [
            [
                _layer(grid, axes[0], k),
                _layer(grid, axes[1], line.argmax()),
                fixed(abs(line.max()) if "adjusted" not in grid else line.max()),
            ]
            for k, line in enumerate(own)
            if np.isfinite(line.max())
        ]
        yield TextTable(
            "",
            [
                f"{first} (depth)",
                f"best partner in {second}",
                "mean adjusted" if "adjusted" in grid else "score",
            ],
            rows,
            (0, 1),
        )


def best_layers(result: Document) -> Iterator[TextTable]:
    if len(pairs := grids(result)) == 1:
        yield from partners(pairs[0])
    elif pairs:
        rows = []
        for grid in sorted(pairs, key=lambda grid: -closeness(grid)):
            i, j = np.unravel_index((values := likeness(grid)).argmax(), values.shape)
            ends = _layer(grid, "rows", int(i)), _layer(grid, "columns", int(j))
            figures = closeness(grid), values[-1, -1] if grid["ordered"] else np.nan, values[i, j]
            texts = (fixed(each if np.isfinite(each) else None) for each in figures)
            rows.append([" and ".join(map(short, grid["models"])), *texts, " and ".join(ends)])
        title = "Each pair, by " + ("its mean adjusted score" if "adjusted" in result else "score")
        headings = ["models", "best partners", "last layers", "best pair", "that pair (depth)"]
        yield TextTable(title, headings, rows, (0, 4))


class Spot(NamedTuple):
    """One cell of a result that has samples to show."""

    place: int
    title: str
    tables: Sequence[TextTable]


def spots(result: Document) -> list[Spot]:
    found, keys = [], [key for key in _TABLES if key in result]
    for place, (cell, *own) in (
        enumerate(zip(result.cells(), *(result.in_cells(result[key]) for key in keys), strict=True))
        if keys
        else ()
    ):
        if tables := [
            _TABLES[key](records) for key, records in zip(keys, own, strict=True) if records
        ]:
            found.append(
                Spot(place, " of ".join(short(name) for name in cell if name is not None), tables)
            )
    return found


def _worst(records: Sequence[Any]) -> TextTable:
    columns = {"sample": [short(r["sample"], _TEXT) for r in records]}
    if records[0]["error"] is not None:
        columns["error"] = [number(r["error"]) for r in records]
    if "before" in records[0]:
        columns["neighbours lost"] = [_percent(r["lost"]) for r in records]
        for when in ("before", "after"):
            columns[f"nearest {when}"] = [
                "\n".join(short(n, _TEXT) for n in r.get(when, ())) for r in records
            ]
    texts = [k for k, key in enumerate(columns) if key.startswith(("sample", "nearest"))]
    return TextTable(
        "The samples that moved most",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        texts,
    )


def _pairs(records: Sequence[Any]) -> TextTable:
    rows = [
        [*(short(n, _TEXT) for n in r["samples"]), r["change"], number(r["length"], 2)]
        for r in records
    ]
    return TextTable(
        "The pairs that parted or joined against the overall spread",
        ["sample", "and", "", "by"],
        rows,
        (0, 1, 2),
    )


def _groups(records: Sequence[Any]) -> TextTable:
    records = sorted(records, key=lambda r: -(r["error"] or r["lost"] or 0))
    rows = [
        [
            short(r["label"]),
            f"{r['size']:,}",
            number(r["error"]),
            *(_percent(r[k]) for k in ("lost", "alike_before", "alike_after")),
        ]
        for r in records
    ]
    headings = [
        "group",
        "samples",
        "mean error",
        "neighbours lost",
        "own group's share of neighbours, before",
        "after",
    ]
    return TextTable("By group", headings, rows)


def _closest(records: Sequence[Any]) -> TextTable:
    rows = [[*(short(n, _TEXT) for n in r["samples"]), number(r["distance"])] for r in records]
    return TextTable(
        "The closest pairs that are not copies", ["sample", "and", "distance"], rows, (0, 1)
    )


def _largest(records: Sequence[Any]) -> TextTable:
    rows = [[short(r["sample"], _TEXT), f"{r['share']:.1%}"] for r in records]
    return TextTable("The rows that add most, where junk often shows", ["sample", "share"], rows)


def _gaps(records: Sequence[Any]) -> TextTable:
    names = (
        [short(r["sample"], _TEXT) for r in records if r["side"] == side]
        for side in ("REAL", "NEW")
    )
    columns = {
        heading: own
        for heading, own in zip(("real, and missed", "new, and outside"), names, strict=True)
        if own
    }
    rows = list(zip_longest(*columns.values(), fillvalue=""))
    return TextTable("Rows from where the sets do not overlap", list(columns), rows, (0, 1))


_TABLES = {
    "groups": _groups, "worst": _worst, "pairs": _pairs,
    "largest": _largest, "closest": _closest, "gaps": _gaps,
}  # fmt: skip


def in_brief(result: Document) -> Iterator[TextTable]:
    """Of the cell that matters most, the first few rows and the first line of each cell."""
    if (spot := main_spot(result, spots(result))) is not None:
        for title, headings, rows, texts in spot.tables:
            brief = [
                [cell.partition("\n")[0] for cell in row]
                for row in rows[: 12 if title == "By group" else 5]
            ]
            yield TextTable(title + f", in {spot.title}" * bool(spot.title), headings, brief, texts)


def main_spot(result: Document, found: Sequence[Spot]) -> Spot | None:
    if "worst" not in result:
        return found[0] if found and "rows" not in result else None
    worst, errors = result.in_cells(result["worst"]), result.flat("rms_error")

    def size(spot: Spot) -> float:
        moves = [r["error"] or r["lost"] or 0 for r in worst[spot.place] or ()]
        return float(errors[spot.place] or sum(moves) / max(len(moves), 1))

    return max(found, key=size, default=None)
