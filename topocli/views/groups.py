"""Pictures of a collection: its embedding, its dendrogram and its segments."""

from itertools import pairwise

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from topocli.results.document import Document
from topocli.scores import SCORES
from topocli.views.canvas import Canvas, colour, label_ticks
from topocli.views.charts import draw_matrix, matrix_inches
from topocli.views.series import Series
from topocli.views.wording import short

_NAMED = 60  # points; of more, only those with room are named
_INCHES = 4.8


def embedding(canvas: Canvas, result: Document) -> None:
    points, names = result.tables["embedding"], result.drawing["names"]
    plane = np.pad(points[:, :2], ((0, 0), (0, max(2 - points.shape[1], 0))))
    (axes,) = canvas.row([(_INCHES, _INCHES)])
    axes.scatter(*plane.T, color=colour(0), s=28 if len(names) < 100 else 10, zorder=3)
    middle, reach = (plane.max(0) + plane.min(0)) / 2, 0.7 * (np.ptp(plane, axis=0).max() or 1)
    shares = np.square(plane).sum(0) / (np.square(points).sum() or 1)
    axes.set(
        title="Embedding of dSK",
        xlim=middle[0] + [-reach, reach],
        ylim=middle[1] + [-reach, reach],
        xlabel=f"first axis ({shares[0]:.0%} of the variance)",
        ylabel=f"second axis ({shares[1]:.0%})",
    )
    # Each name takes the nearest free place, in inches, and a line leads to it if that is far.
    spots = (plane - middle) * _INCHES / (2 * reach)
    taken = [(x, y, 0.05) for x, y in spots[:400]]
    tries = [(0, 1), (0, -1)] + [
        (k, side) for k in sorted(range(-_NAMED, _NAMED), key=abs) for side in (1, -1)
    ] * (len(names) <= _NAMED)
    for name, point, (x, y) in zip(names[:400], plane, spots, strict=False):
        half = 0.031 * len(short(name)) + 0.02
        for lines, side in tries:
            at = x + side * (half + (0.2 if lines else 0.07)), y + 0.125 * lines
            if abs(at[1]) < _INCHES / 2 and not any(
                abs(at[0] - u) < half + w and abs(at[1] - v) < 0.1 for u, v, w in taken
            ):
                taken.append((*at, half))
                leader = {
                    "arrowstyle": "-",
                    "color": "0.7",
                    "linewidth": 0.5,
                    "relpos": (side < 0, 0.5),
                }
                axes.annotate(
                    short(name), point, (72 * (at[0] - side * half - x), 9 * lines), fontsize=7,
                    textcoords="offset points", ha="left" if side > 0 else "right", va="center",
                    arrowprops=leader if lines else None,
                )  # fmt: skip
                break


def dendrogram(canvas: Canvas, result: Document) -> None:
    """The average-linkage tree, with each branch in its cluster's colour."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    names, labels, score = result["rows"], result["labels"], SCORES[result["settings"]["score"]]
    merges = linkage(result.drawing["matrix"][np.triu_indices(len(names), 1)], "average")
    measure = "1 − " * (score.direction == "similarity") + score.title
    order, n = leaves_list(merges), len(names)
    place, height, label = list(map(float, order.argsort())), [0.0] * n, list(labels)
    lines, colours = [], []
    for left, right, level, _ in merges.tolist():
        children = int(left), int(right)
        middle = sum(place[child] for child in children) / 2
        for child in children:
            lines.append([(height[child], place[child]), (level, place[child]), (level, middle)])
            colours.append("0.5" if label[child] < 0 else colour(label[child]))
        place.append(middle)
        height.append(level)
        label.append(label[children[0]] if label[children[0]] == label[children[1]] else -1)
    inches = min(max(1.5, 0.2 * n), 12)
    (axes,) = canvas.row([(4.5, inches)])
    axes.add_collection(LineCollection(lines, colors=colours, linewidth=1.3 if n < 200 else 0.5))
    axes.scatter(
        np.zeros(n),
        range(n),
        c=[colour(labels[k]) for k in order],
        s=min(18, 3000 / n),
        clip_on=False,
        zorder=3,
    )
    label_ticks(axes.yaxis, [names[k] for k in order], inches)
    axes.set(
        xlim=(0, 1.03 * max(height) or 1),
        ylim=(n - 0.5, -0.5),
        xlabel=f"average {measure}",
        title=f"{max(labels) + 1} clusters",
    )
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0, pad=6)


def segments(canvas: Canvas, result: Document) -> None:
    names = result["rows"]
    boundaries = result["boundaries"]
    score = SCORES[result["settings"]["score"]]
    (axes,) = canvas.row([matrix_inches(len(names), len(names))])
    draw_matrix(
        axes, Series(score, False, result.drawing["matrix"], None, None), names, names, True
    )
    for start, end in pairwise([0, *boundaries, len(names)]):
        for shade, width in (("white", 3.5), ("black", 1.5)):
            square = (start - 0.5, start - 0.5), end - start, end - start
            axes.add_patch(Rectangle(*square, fill=False, color=shade, lw=width, clip_on=False))
    axes.set_title(f"{score.title}: {len(boundaries) + 1} segments")
