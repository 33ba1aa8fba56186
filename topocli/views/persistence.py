"""Pictures of barcodes, landscapes and matchings."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from topocli import core
from topocli.results.document import Document
from topocli.results.tables import Columns, tidy
from topocli.views.canvas import Canvas, colour
from topocli.views.findings import cautions, findings
from topocli.views.wording import number, short, source_titles

_MANY = 2000  # marks, beyond which a vector file holds them as an image
_LONGEST, _NAMED = 30, 10
_CURVES = 40


def _dot_size(count: int) -> float:
    return float(np.clip(2500 / max(count, 1), 2, 18))


def _diagonal(axes: Any, low: float, high: float) -> None:
    pad = 0.04 * (high - low) or 0.5
    ends = low - pad, high + pad
    axes.plot(ends, ends, color="0.6", linewidth=0.7, zorder=0)
    axes.set(xlim=ends, ylim=ends, xlabel="birth", ylabel="death")


def _segments(x0: Any, y0: Any, x1: Any, y1: Any, **style: Any) -> LineCollection:
    lines = np.stack([np.column_stack([x0, y0]), np.column_stack([x1, y1])], axis=1)
    return LineCollection(lines, rasterized=len(lines) > _MANY, **style)  # type: ignore[arg-type]


def _kinds(bars: Columns) -> list[tuple[str, Any]]:
    """Each kind of bar that there is, and which bars are of it."""
    dim = np.asarray(bars["dim"])
    if "closer" in bars:
        kinds = [
            (f"close in {side}", (bars["closer"] == side) & (dim == 1))
            for side in ("A", "B", "neither")
        ]
        kinds += [(f"dimension {k}", dim == k) for k in np.unique(dim[dim > 1])]
    elif "score" in bars:
        kinds = [(name, bars["score"] == name) for name in dict.fromkeys(bars["score"])]
    else:
        kinds = [(f"H{k}", dim == k) for k in np.unique(dim)]
    return [(name, members) for name, members in kinds if members.any()]


def barcode(canvas: Canvas, result: Document) -> None:
    """All bars, the persistence diagram, and the longest bars apart where that helps."""
    bars = result.tables.get("barcode") or tidy(result)
    groups, named = _kinds(bars), "birth_i" in bars
    birth, death = np.asarray(bars["birth"], float), np.asarray(bars["death"], float)
    finite = np.concatenate([birth, death[death < np.inf]])
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    top = high + (0.08 * (high - low) or 1.0) * np.isinf(death).any()
    death = np.minimum(death, top)
    crowded = len(birth) > 200
    first, last = (short(name, 48) for name in source_titles(result))
    canvas.title = f"Barcode of {first}"
    if "scores" in result:
        kind = "Lite cross-barcode" if result.drawing.get("lite") else "Cross-barcode"
        canvas.title = f"{kind} of A = {first} and B = {last}"
    canvas.caption += findings(result) + cautions(result)
    panels = canvas.row([(3.3, 3.3)] * (3 if crowded and not named else 2))
    diagram = panels.pop() if len(panels) > 1 else None

    for axes, most in zip(panels, (len(birth), _LONGEST // max(len(groups), 1)), strict=False):
        shown = [
            np.flatnonzero(members)[np.argsort((birth - death)[members], kind="stable")[:most]]
            for _, members in groups
        ]
        total, start = sum(map(len, shown)), 0
        for k, which in enumerate(shown):
            if axes is panels[0] and crowded:  # by death, thousands of bars form one readable shape
                which = which[np.argsort(-death[which], kind="stable")]
            y = start + np.arange(len(which))
            width = float(np.clip(150 / max(total, 1), 0.25, 4))
            axes.add_collection(
                _segments(birth[which], y, death[which], y, color=colour(k), linewidth=width)
            )
            start += len(which)
        axes.set(
            xlim=(low - 0.02 * (top - low), top + 0.02 * (top - low) or 1),
            ylim=(total + total / 50, -1 - total / 50),
            yticks=[],
            xlabel="scale",
        )
        axes.set_title(f"{total:,} bars" if axes is panels[0] else "The longest of each kind")
        axes.spines["left"].set_visible(False)

    if diagram is None:
        return
    for k, (name, members) in enumerate(groups):
        count = int(np.count_nonzero(members))
        sizes = np.where(
            (death - birth)[members] >= np.sort(death - birth)[-_LONGEST:].min(initial=np.inf),
            14,
            _dot_size(len(birth)),
        )
        diagram.scatter(
            birth[members],
            death[members],
            s=sizes,
            color=colour(k),
            alpha=0.5 if crowded else 0.8,
            linewidths=0,
            rasterized=count > _MANY,
            label=f"{name} ({count:,})",
        )
    _diagonal(diagram, low, top)
    diagram.set_title("Persistence diagram")
    if top > high:
        diagram.axhline(top, color="0.6", linewidth=0.7, linestyle=":", zorder=0)
        diagram.annotate(
            "∞", (0.5, top), xycoords=("axes fraction", "data"), va="bottom", color="0.3"
        )
    if groups:
        diagram.legend(loc="lower right")
    if named and len(birth):
        longest = np.argsort(birth - death, kind="stable")[:_NAMED]
        (axes,) = canvas.row([(2.6, 0.32 * len(longest))])
        shades = [
            next(colour(k) for k, (_, members) in enumerate(groups) if members[i]) for i in longest
        ]
        axes.barh(range(len(longest)), (death - birth)[longest], 0.5, birth[longest], color=shades)
        names = ([short(str(bars[end][i]), 70) for end in ("birth_i", "birth_j")] for i in longest)
        labels = [("\n" if len(a + b) > 60 else " and ").join((a, b)) for a, b in names]
        axes.set_yticks(range(len(longest)), labels, fontsize=7)
        axes.set(
            title="The pairs behind the longest bars",
            xlabel="scale",
            ylim=(len(longest) - 0.5, -0.5),
        )
        axes.yaxis.tick_right()
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)


def landscapes(canvas: Canvas, result: Document) -> None:
    """A spread of each dimension's λ_k."""
    dims, birth, death = result.tables["barcode"].values()
    canvas.title, canvas.caption = short(result["inputs"][0]["source"], 70), findings(result)
    present = np.unique(dims[death < np.inf]).tolist()
    for axes, dim in zip(canvas.row([(4.2, 2.8)] * max(len(present), 1)), present, strict=False):
        finite = (dims == dim) & (death < np.inf)
        ranks = set(np.geomspace(1, finite.sum(), _CURVES).round().tolist())
        curves = enumerate(core.landscape.landscapes(birth[finite], death[finite]), 1)
        by_rank = {k: corners for k, corners in curves if k in ranks}
        lines = LineCollection(
            list(by_rank.values()),
            array=list(by_rank),
            cmap=colormaps["viridis"],
            norm=LogNorm(1, max(*by_rank, 2)),
            linewidth=1.1,
        )
        axes.add_collection(lines)
        axes.autoscale()
        axes.set(title=f"Landscapes of H{dim}", xlabel="scale t", ylabel="λk(t)", ylim=(0, None))
        place = axes.inset_axes((1.03, 0, 0.03, 1))
        axes.figure.colorbar(lines, cax=place, label="k", format="%g").minorticks_off()


def matching(canvas: Canvas, result: Document) -> None:
    pairs, names = result.tables["matching"], result.drawing["names"]
    dims = np.unique(pairs["dim"]).tolist() or [0]
    kind = (
        "Optimal matching, W2"
        if list(result["scores"]) == ["w2"]
        else "Matching along the curve, W-gamma"
    )
    canvas.title = f"{kind} = {number(pairs['cost'].sum() ** 0.5, 4)}"
    for axes, dim in zip(canvas.row([(3.7, 3.7)] * len(dims)), dims, strict=False):
        here = pairs["dim"] == dim
        a, b = (
            np.column_stack([pairs[f"birth_{side}"][here], pairs[f"death_{side}"][here]])
            for side in "ab"
        )
        on_a, on_b = pairs["row_a"][here] >= 0, pairs["row_b"][here] >= 0
        width = 0.8 if len(a) < 300 else 0.25
        for which, label, shade in (
            (on_a & on_b, "matched", "0.15"),
            (on_a ^ on_b, "to the diagonal", "0.7"),
        ):
            axes.add_collection(
                _segments(
                    *a[which].T, *b[which].T, color=shade, linewidth=width, label=label, zorder=1
                )
            )
        for k, (points, name) in enumerate(((a[on_a], names[0]), (b[on_b], names[1]))):
            axes.scatter(
                *points.T,
                s=_dot_size(len(a)),
                color=colour(k),
                marker="os"[k],
                linewidths=0,
                rasterized=len(points) > _MANY,
                label=f" {short(name)}",
                zorder=2,
            )
        _diagonal(axes, *((min(a.min(), b.min()), max(a.max(), b.max())) if len(a) else (0, 1)))
        axes.set_title(f"Dimension {dim}")
        axes.legend(loc="lower right")
