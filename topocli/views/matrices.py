"""A matrix of scores in a terminal of any width, always with its headers."""

import os
import re
from collections.abc import Sequence

from rich.text import Text

from topocli.lazy import np
from topocli.results.document import Document
from topocli.views.series import Series
from topocli.views.wording import axis_titles, short, span

_MOST = 120  # rows or columns; of a larger matrix, every so many are shown
# Viridis at five points, so that the terminal and the page need no Matplotlib.
_COLOURS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))


def shade(value: float, limits: tuple[float, float], rising: bool) -> tuple[str, str]:
    """The colours of a cell's text and of its ground."""
    if np.isnan(value):
        return "#000000", "#d9d9d9"
    position = min(max((value - limits[0]) / ((limits[1] - limits[0]) or 1), 0), 1)
    position = 4 * (position if rising else 1 - position)
    k = min(int(position), 3)
    mix = (round(a + (b - a) * (position - k)) for a, b in zip(*_COLOURS[k : k + 2], strict=True))
    return "#000000" if position > 1.9 else "#ffffff", "#" + "".join(f"{part:02x}" for part in mix)


def abridged(names: Sequence[str]) -> tuple[list[str], str]:
    """The names less the start that they share, such as `layer_`, and that start."""
    shared = re.sub(r"[0-9]+$", "", os.path.commonprefix(list(names)))  # noqa: RUF071
    if not shared or shared in names or len(names) < 2:
        return [short(name, 14) for name in names], ""
    return [short(name[len(shared) :], 14) for name in names], shared


def matrix(result: Document, series: Series, width: int) -> Text:
    step = -(-max(series.values.shape) // _MOST)
    rows, columns = (list(range(0, count, step)) for count in series.values.shape)
    names = [short(result["rows"][i], max(width // 4, 8)) for i in rows]
    margin, limits = max(map(len, names)), series.limits(result.drawing.get("fit", False))
    show = series.brief if series.errors is None and series.bounded else series.text
    cells = [[show((i, j)).replace(" ", "") for j in columns] for i in rows]
    headers, shared = [short(result["columns"][j], 24) for j in columns], ""

    def widths() -> list[int]:
        return [1 + max(map(len, column)) for column in zip(headers, *cells, strict=True)]

    if margin + sum(widths()) > width:
        headers, shared = abridged([result["columns"][j] for j in columns])
    if margin + sum(widths()) > width and series.bounded:
        cells = [[re.sub(r"(?<![0-9])0\.", ".", cell) for cell in row] for row in cells]
    sizes, parts = widths(), [list[int]()]
    for k, size in enumerate(sizes):
        parts += [[]] * (
            margin + size + sum(sizes[j] for j in parts[-1]) > width and bool(parts[-1])
        )
        parts[-1] = [*parts[-1], k]

    down, across = axis_titles(result)
    name = series.score.name + ", adjusted" * series.adjusted
    title = f"{name}: {short(down)} (rows) against {short(across)} (columns)" if across else name
    lines = [Text(title, "bold")]
    for part in parts:
        corner = f"{short(shared, margin - 1)}…" if shared and margin > 3 else ""
        lines.append(
            Text(corner.rjust(margin) + "".join(headers[k].rjust(sizes[k]) for k in part), "dim")
        )
        for i, label, row in zip(rows, names, cells, strict=True):
            colours = (shade(series.values[i, columns[k]], limits, series.rising) for k in part)
            shaded = (
                (row[k].rjust(sizes[k]), " on ".join(c)) for k, c in zip(part, colours, strict=True)
            )
            lines.append(Text.assemble(label.ljust(margin), *shaded))
    notes = [f"one row and column in {step} shown"] * (step > 1)
    for part_name in ("scores", "chance", "p_value")[not series.adjusted :]:
        if result.has(series.score.name, part_name):
            values = result.array(series.score.name, part_name)
            notes.append(
                f"{part_name.replace('scores', 'raw')} {span(values, series.score.bounds[1] == 1)}"
            )
    return Text("\n").join(lines + [Text("; ".join(notes), "dim")] * bool(notes))
