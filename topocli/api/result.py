"""A document with the methods that a library's user expects."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from topocli.options.declared import RESULTS, Stored
from topocli.results.document import Document, load
from topocli.results.outputs import Outputs
from topocli.results.tables import tidy, write_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Result(Document):
    """What a function returns: the JSON document of docs/results.md, with keys as attributes.

    Attributes
    ----------
    scores : dict
        Each score as a number, a list along `rows`, or a matrix of `rows` by `columns`.
    tables : dict
        The side outputs that were asked for, such as the barcode, as columns by name.
    """

    @classmethod
    def of(cls, document: Document) -> Result:
        result = cls(document)
        result.tables, result.drawing = document.tables, document.drawing
        return result

    @classmethod
    def load(cls, source: Stored) -> Result:
        """Read a stored result, and check that it is one."""
        return cls.of(load(source))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, CSV or .npy, by the extension."""
        with Outputs() as outputs:
            outputs.plan("output", path, RESULTS)
            outputs.write("output", partial(write_result, self))
            outputs.commit()

    def to_frame(self) -> Any:
        """The table of its CSV file, as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(tidy(self))

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw it as `heatmap` or `plot=` would, and return the figure.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw its first panel. By default, all go on a new pyplot figure.
        """
        from topocli.views import pictures

        return pictures.on_screen(self, ax)

    def __bool__(self) -> bool:
        """A check is as true as its verdict, so that `assert topocli.check(...)` can fail."""
        return bool(self.get("passed", True))

    def __repr__(self) -> str:
        shape = " × ".join(str(len(self[axis])) for axis in ("rows", "columns") if axis in self)
        parts = [
            name if shape else f"{name}={'None' if value is None else format(value, '.4g')}"
            for name, value in self.get("scores", {}).items()
        ]
        parts += [f"{len(self[key]):,} {key}" for key in ("bars", "arrays") if key in self]
        parts += [f"{key}={self[key]}" for key in ("passed", "boundaries") if key in self]
        return f"<Result of {self.get('command')}: {', '.join(filter(None, [shape, *parts]))}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        from topocli.views import terminal

        return terminal.as_html(self)
