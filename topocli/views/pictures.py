"""Which picture a result gets, and where it goes."""

import logging
import warnings
from typing import IO, Any

from topocli import runtime
from topocli.errors import InputError
from topocli.results.document import Document

if runtime.current().in_shell:  # about its cache, where home is read-only
    logging.getLogger("matplotlib").setLevel(logging.ERROR)

from matplotlib import style
from matplotlib.figure import Figure

from topocli.views import charts, groups, persistence
from topocli.views.canvas import STYLE, Canvas

_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def draw(canvas: Canvas, result: Document) -> None:
    tables, command = result.tables, result.get("command")
    if "matrix" in result.drawing:
        (groups.segments if command == "segment" else groups.dendrogram)(canvas, result)
    elif "matching" in tables:
        persistence.matching(canvas, result)
    elif "embedding" in tables:
        groups.embedding(canvas, result)
    elif command == "pldiv" and "barcode" in tables and "rows" not in result:
        persistence.landscapes(canvas, result)
    elif "bars" in result or ("barcode" in tables and "rows" not in result):
        persistence.barcode(canvas, result)
    elif not result.get("scores"):
        raise InputError(f"a result of {command} has no picture. Draw one that holds scores.")
    else:
        charts.scores(canvas, result)


def save(result: Document, file: IO[bytes], suffix: str) -> None:
    with style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        draw(canvas := Canvas(Figure), result)
        canvas.finished().savefig(file, format=suffix[1:], dpi=200, metadata=_UNDATED.get(suffix))


def on_screen(result: Document, ax: Any) -> Figure:
    from matplotlib import pyplot

    with style.context(STYLE):
        draw(canvas := Canvas(pyplot.figure, ax), result)
        return canvas.finished()
