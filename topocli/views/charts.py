"""Pictures of a result's scores: heatmaps, line charts and bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps

from topocli.results.document import Document
from topocli.views.canvas import Canvas, colour, label_ticks
from topocli.views.findings import cautions, findings
from topocli.views.series import SCALE, Series, closeness, grids, likeness, ranked
from topocli.views.wording import axis_titles, number, short, source_titles

_NAMED_BARS = 30
_MOST_PAIRS = 6  # of models, whose best partners are drawn


def scores(canvas: Canvas, result: Document) -> None:
    series = ranked(result)
    rows, columns = result.get("rows") or [], result.get("columns") or []
    down, across = axis_titles(result)
    if min(len(rows), len(columns)) > 1:
        _heatmaps(canvas, result, series)
    elif len(rows) * max(len(columns), 1) < 2:
        _bars(canvas, series)
        canvas.title = " against ".join(dict.fromkeys(map(short, source_titles(result))))
    elif result.get("command") in ("pldiv", "mtd"):
        _ranking(canvas, result, series)
    elif len(columns) > 1:
        _lines(canvas, series, columns, f"{short(across)} against {short(rows[0])}".strip())
    else:
        against = f" against {short(columns[0] if columns else source_titles(result)[1])}"
        _lines(canvas, series, rows, short(down, 44) + against)
    canvas.caption += findings(result) + [SCALE] * any(each.adjusted for each in series)
    if any(each.errors is not None for each in series):
        canvas.caption += [f"± one standard {'error' if 'stderr' in result else 'deviation'}."]
    canvas.caption += cautions(result)


def _title(series: Series) -> str:
    return series.title if series.adjusted else f"{series.title}\n{series.reading}"


def colour_map(series: Series) -> Any:
    """Bright means alike."""
    return colormaps["viridis" if series.rising else "viridis_r"].with_extremes(bad="0.85")


def matrix_inches(rows: int, columns: int) -> tuple[float, float]:
    cell = min(0.6, max(2.7, min(0.38 * max(rows, columns), 5.0)) / max(rows, columns))
    return max(cell * columns, 1.2), max(cell * rows, 1.2)


def draw_matrix(
    axes: Any,
    series: Series,
    rows: Sequence[str],
    columns: Sequence[str],
    fit: bool,
    bar: bool = True,
) -> None:
    values = series.values
    size = matrix_inches(len(rows), len(columns))
    low, high = series.limits(fit)
    image = axes.imshow(
        values, cmap=colour_map(series), vmin=low, vmax=high, aspect="auto", interpolation="nearest"
    )
    if bar:
        place = axes.inset_axes((1 + 0.1 / size[0], 0, 0.13 / size[0], 1))
        axes.figure.colorbar(image, cax=place).outline.set_visible(False)
        place.tick_params(labelsize=8)
        if series.chance is not None and np.isfinite(series.chance).any():
            least, most = np.clip([np.nanmin(series.chance), np.nanmax(series.chance)], low, high)
            place.axhspan(
                least, most, fill=False, edgecolor="#D55E00", linewidth=1.5, clip_on=False
            )
    label_ticks(axes.xaxis, columns, size[0])
    label_ticks(axes.yaxis, rows, size[1])
    axes.tick_params(length=2)
    axes.spines[:].set_visible(False)
    cell = min(size[0] / len(columns), size[1] / len(rows))
    i, j = np.nonzero(np.isnan(values))
    axes.scatter(j, i, s=min(cell * 36, 9) ** 2, marker="x", c="0.3", linewidths=min(cell * 5, 1))
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), title=_title(series))
    for at in zip(*np.nonzero(~np.isnan(values)), strict=True) if cell >= 0.33 else ():
        red, green, blue, _ = image.to_rgba(values[at])
        ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
        text = series.brief(at) if series.errors is None else series.text(at).replace(" ± ", "\n±")
        points = min(7, cell * 108 / max(map(len, text.split())))
        axes.text(*at[::-1], text, ha="center", va="center", color=ink, fontsize=points)


def _heatmaps(canvas: Canvas, result: Document, series: Sequence[Series]) -> None:
    rows, columns, fit = result["rows"], result["columns"], result.drawing.get("fit", False)
    panels = canvas.panels(len(series), *matrix_inches(len(rows), len(columns)))
    shared = not fit and all(each.adjusted for each in series)
    down, across = axis_titles(result)
    for k, (axes, each) in enumerate(zip(panels, series, strict=False)):
        draw_matrix(axes, each, rows, columns, fit, bar=not shared or axes is panels[-1])
        axes.set_xlabel(short(across, 44))
        if k and len(series) <= 3:
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(short(down, 44))
    if any(np.isnan(each.values).any() for each in series):
        canvas.caption.append("× marks an undefined score.")
    if any(each.chance is not None for each in series):
        canvas.caption.append("The orange box on a colour bar spans the cells' chance levels.")
    if pairs := grids(result):
        _partners(canvas, pairs)


def _partners(canvas: Canvas, pairs: Sequence[Document]) -> None:
    """Each layer's best partner, by relative depth, for the pairs of models most alike."""

    grids = [(grid, likeness(grid)) for grid in pairs if grid["ordered"]]
    grids = [entry for entry in grids if min(entry[1].shape) > 1]
    grids = sorted(grids, key=lambda entry: -closeness(entry[0]))[:_MOST_PAIRS]
    panels = canvas.panels(len(grids), 1.9, 1.9) if grids else []
    for axes, (grid, values) in zip(panels, grids, strict=False):
        down, across = (np.linspace(0, 1, count) for count in values.shape)
        first, second = (short(name, 24) for name in grid["models"])
        axes.plot([0, 1], [0, 1], color="0.85", linewidth=1)
        axes.plot(down, across[values.argmax(1)], "o-", color=colour(0), markersize=4, linewidth=1)
        axes.plot(
            down[values.argmax(0)], across, "s", color=colour(1), markersize=6, fillstyle="none"
        )
        axes.set(
            xlabel=f"depth in {first}",
            ylabel=f"depth in {second}",
            xticks=[0, 0.5, 1],
            yticks=[0, 0.5, 1],
        )
    if panels:
        canvas.caption.append(
            f"The lower panels show the {len(panels)} most alike of the {len(pairs)} pairs. Dots "
            "mark the best partner of each layer along the bottom, and squares of each along the "
            "side."
        )


def _lines(canvas: Canvas, series: Sequence[Series], names: Sequence[str], label: str) -> None:
    inches, places = min(max(3.0, 0.16 * len(names)), 6.0), np.arange(len(names))
    shared = all(each.adjusted for each in series)
    panels = (
        canvas.row([(inches + 1, 2.6)]) * len(series)
        if shared
        else canvas.panels(len(series), inches, 2.0)
    )
    for k, (axes, each) in enumerate(zip(panels, series, strict=False)):
        values, shade = each.values.ravel(), colour(k * shared)
        axes.errorbar(
            places, values, None if each.errors is None else each.errors.ravel(), color=shade,
            marker="o", markersize=4 if len(names) < 50 else 2, capsize=2,
            label=each.score.title if shared else None,
        )  # fmt: skip
        if each.chance is not None:
            axes.plot(places, each.chance.ravel(), "--", color="0.5", label="chance")
        if len(nulls := places[np.isnan(values)]):
            style = {"color": "0.3", "transform": axes.get_xaxis_transform()}
            axes.plot(
                nulls,
                np.full(len(nulls), 0.04),
                "x",
                label=None if k and shared else "undefined",
                **style,
            )
        label_ticks(axes.xaxis, names, inches)
        axes.grid(axis="y", color="0.9")
        axes.set(xlim=(-0.5, len(names) - 0.5), xlabel=label)
        if shared:
            axes.set(
                ylim=(min(axes.get_ylim()[0], -0.02, np.nanmin(values) - 0.05), 1.03),
                ylabel="adjusted score",
            )
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        else:
            axes.set(
                title=_title(each), ylim=(0, None) if each.score.direction == "distance" else None
            )
            if axes.get_legend_handles_labels()[0]:
                axes.legend()


def _barh(axes: Any, series: Series, order: Any, names: Sequence[str], inches: float) -> None:
    values, places = series.values.ravel()[order], np.arange(len(order))
    if len(order) > 2 * _NAMED_BARS:
        axes.fill_betweenx(places, values, step="mid", color=colour(0), linewidth=0)
    else:
        errors = None if series.errors is None else np.nan_to_num(series.errors.ravel()[order])
        bars = axes.barh(places, np.nan_to_num(values), xerr=errors, color=colour(0), height=0.7)
        if len(order) <= _NAMED_BARS:
            axes.bar_label(bars, [number(value) for value in values], padding=3, fontsize=8)
            axes.margins(x=0.2)
    if series.chance is not None:
        axes.plot(series.chance.ravel()[order], places, "|", color=colour(1), markersize=14, mew=2)
    label_ticks(axes.yaxis, names, inches)
    axes.locator_params(axis="x", nbins=4)
    axes.set(title=_title(series), ylim=(len(order) - 0.4, -0.6))


def _bars(canvas: Canvas, series: Sequence[Series]) -> None:
    if all(each.adjusted for each in series):
        errors = [0 if each.errors is None else each.errors.item() for each in series]
        together = series[0]._replace(
            values=np.array([each.values.item() for each in series]),
            errors=np.array(errors) if any(errors) else None,
        )
        (axes,) = canvas.row([(3.6, height := 0.3 * len(series) + 0.2)])
        _barh(axes, together, np.arange(len(series)), [each.score.title for each in series], height)
        axes.set(
            title="",
            xlabel="adjusted score",
            xlim=(min(axes.get_xlim()[0], 0), 1.15),
            xticks=[0, 0.5, 1],
        )
    else:
        for axes, each in zip(canvas.panels(len(series), 2.4, 0.45), series, strict=False):
            _barh(axes, each, [0], [""], 0.45)
        canvas.caption += ["The orange mark is chance."] * any(s.chance is not None for s in series)


def _ranking(canvas: Canvas, result: Document, series: Sequence[Series]) -> None:
    """Sets from the best down, with their sizes."""
    sizes = result.get("sizes") or [entry.get("samples", 0) for entry in result["inputs"][1:]]
    rows = [
        f"{short(row, 22)} ({size:,})" for row, size in zip(result["rows"], sizes, strict=False)
    ]
    height = max(0.8, 0.24 * min(len(rows), _NAMED_BARS))
    order = np.argsort(series[0].values * (-1 if series[0].rising else 1), kind="stable")
    panels = canvas.panels(len(series), 2.4, height)
    for k, (axes, each) in enumerate(zip(panels, series, strict=False)):
        _barh(axes, each, order, [rows[place] for place in order], height)
        axes.tick_params(labelleft=k % (2 if len(series) == 4 else 3) == 0)
    canvas.caption.append("Each set's rows are in brackets.")
    canvas.caption += ["The orange marks are chance."] * any(s.chance is not None for s in series)
