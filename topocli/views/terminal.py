"""Results as Rich tables. Users' names are always plain text, never markup."""

import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from topocli.results.document import Document
from topocli.results.tables import printable
from topocli.views.explanations import best_layers, in_brief
from topocli.views.findings import findings
from topocli.views.listings import listings
from topocli.views.matrices import matrix
from topocli.views.series import SCALE, all_series
from topocli.views.wording import TextTable

_MOST_ROWS = 200
_PLAIN_WIDTH = 160  # where there is no terminal, and no COLUMNS


def _tables(listing: TextTable, width: int) -> Iterator[Table]:
    """As many tables as it takes for every number to stay on its line."""
    title, headings, rows, texts = listing
    shown = [list(map(printable, row)) for row in rows[:_MOST_ROWS]]
    widths = [
        max([*(len(row[k]) for row in shown), *map(len, heading.split()), 0]) + 2
        for k, heading in enumerate(headings)
    ]
    parts: list[list[int]] = [[0]]
    for k in range(1, len(headings)):
        used = sum(min(widths[j], width // 4) if j in texts else widths[j] for j in (*parts[-1], k))
        parts += [[0]] * (used > width and len(parts[-1]) > 1)
        parts[-1] = [*parts[-1], k]
    for part in parts:
        table = Table(
            title=Text(printable(title), "bold") if title and part is parts[0] else None,
            title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False,
            padding=(0, 0, 0, 1), min_width=min(len(title), width), caption_justify="left",
        )  # fmt: skip
        for k in part:
            table.add_column(
                Text(printable(headings[k])), justify="left" if k in texts else "right",
                overflow="fold", min_width=min(widths[k] - 2, 12 if k in texts else width),
            )  # fmt: skip
        for row in shown:
            table.add_row(*(Text(row[k]) for k in part))
        if len(rows) > _MOST_ROWS:
            table.caption = f"and {len(rows) - _MOST_ROWS:,} more; -o FILE keeps them all"
        yield table


def _parts(result: Document, width: int) -> Iterator[RenderableType]:
    series = all_series(result) if "scores" in result else []
    for each in series if "columns" in result else ():
        yield matrix(result, each, width)
    for listing in (*listings(result), *best_layers(result), *in_brief(result)):
        yield from _tables(listing, width)
    last = [Text(SCALE, "dim")] * any(each.adjusted for each in series)
    if last := last + [Text(printable(line), "bold") for line in findings(result)]:
        yield Text("\n").join(last)


def _show(result: Document, console: Console) -> None:
    for k, part in enumerate(_parts(result, console.width)):
        console.print(*[""] * (k > 0), end="\n" * (k > 0))
        console.print(part)


def as_text(result: Document) -> str:
    console = Console(highlight=False)
    if not sys.stdout.isatty() and "COLUMNS" not in os.environ:
        console.width = _PLAIN_WIDTH
    with console.capture() as captured:  # Rich itself would exit 1 on a closed pipe
        _show(result, console)
    return captured.get()


def as_html(result: Document) -> str:
    options: dict[str, Any] = {"force_jupyter": False, "color_system": "truecolor"}
    console = Console(highlight=False, record=True, file=io.StringIO(), width=110, **options)
    _show(result, console)
    return console.export_html(
        inline_styles=True, code_format='<pre style="line-height:1.25">{code}</pre>'
    )
