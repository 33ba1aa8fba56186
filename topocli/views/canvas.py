"""One style for every picture, and a figure that grows until all its text fits."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from topocli.views.wording import short

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")

STYLE: Any = {
    "text.parse_math": False,  # a name with $ in it stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "topocli",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_GAP, _LINE = 0.22, 0.17  # inches


class Canvas:
    """Panels keep the sizes that they ask for. The margins are measured from their text."""

    def __init__(self, new_figure: Callable[[], Figure], ax: Any = None) -> None:
        self.figure: Figure = new_figure() if ax is None else ax.figure
        self.title, self.caption = "", list[str]()
        self._given = ax
        self._rows: list[list[tuple[Any, float, float]]] = []

    def row(self, sizes: Sequence[tuple[float, float]]) -> list[Any]:
        """Panels of so many inches, side by side. Given an `ax`, only the first is drawn."""
        if self._given is not None:
            self._rows.append([])
            return [self._given] * (len(self._rows) == 1)
        self._rows.append([(self.figure.add_axes((0, 0, 1, 1)), *size) for size in sizes])
        return [axes for axes, _, _ in self._rows[-1]]

    def panels(self, count: int, width: float, height: float) -> list[Any]:
        across = min(count, 3 if count != 4 else 2)
        counts = (min(across, count - start) for start in range(0, count, across))
        return [axes for each in counts for axes in self.row([(width, height)] * each)]

    def _margins(self, axes: Any, width: float, height: float) -> list[float]:
        """The inches that a panel's text takes to its left, below, right and above."""
        axes.set_position((0, 0, *(width, height) / self.figure.get_size_inches()))
        left, bottom, right, top = axes.get_tightbbox().extents / self.figure.dpi
        return [max(each, 0) for each in (-left, -bottom, right - width, top - height)]

    def finished(self) -> Figure:
        figure = self.figure
        if self._given is not None:
            return figure
        figure.set_layout_engine("none")
        places, y, width = [], 0.0, 0.0
        for row in self._rows:
            margins, x = [self._margins(*panel) for panel in row], _GAP / 2
            top = max(margin[3] for margin in margins)
            for (axes, w, h), (left, _, right, _) in zip(row, margins, strict=True):
                places.append((axes, x + left, y + top + h, w, h))
                x += left + w + right + _GAP
            y += top + max(h + m[1] for (_, _, h), m in zip(row, margins, strict=True)) + _GAP
            width = max(width, x - _GAP / 2)
        title = self._paragraph([self.title], width, fontsize=10.5, fontweight="bold")
        caption = self._paragraph(self.caption, width, fontsize=8, color="0.3")
        above, below = (text.get_window_extent().height / figure.dpi for text in (title, caption))
        above += _GAP / 2 + _LINE * bool(self.title) / 2
        height = above + y + (below if self.caption else -_GAP) + _GAP / 2
        figure.set_size_inches(width, height)
        for axes, x, bottom, w, h in places:
            axes.set_position((x / width, 1 - (above + bottom) / height, w / width, h / height))
        title.set_position((_GAP / 2 / width, 1 - _GAP / 2 / height))
        caption.set_position((_GAP / 2 / width, 1 - (above + y - _GAP / 4) / height))
        return figure

    def _paragraph(self, lines: Sequence[str], inches: float, **font: Any) -> Any:
        text, columns = self.figure.text(0, 0, "", va="top", **font), int(inches * 19)
        while True:
            text.set_text("\n".join(textwrap.fill(short(line, 400), columns) for line in lines))
            if text.get_window_extent().width / self.figure.dpi <= inches - _GAP or columns < 8:
                return text
            columns = int(columns * 0.92)


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def label_ticks(axis: Any, names: Sequence[str], inches: float) -> None:
    """Name as many positions as fit along an axis of that length."""
    step = math.ceil(len(names) * 0.135 / inches)
    step = next((nice for nice in (1, 2, 3, 4, 5, 10, 20, 25, 50, 100) if nice >= step), step)
    places = range(0, len(names), step)
    labels, turn = [short(names[k]) for k in places], dict[str, Any]()
    if axis.axis_name == "x" and max(map(len, labels)) * 0.07 > inches / len(labels):
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        turn = slanted if inches / len(labels) > 0.22 else {"rotation": 90}
    axis.set_ticks(places, labels, fontsize=8, **turn)
