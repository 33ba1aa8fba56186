"""One HTML file for any result. It has no script, and asks for nothing outside itself."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from topocli.lazy import np
from topocli.results.document import Document
from topocli.results.tables import printable
from topocli.views.explanations import best_layers, main_spot, partners, spots
from topocli.views.findings import findings
from topocli.views.listings import listings
from topocli.views.matrices import abridged, shade
from topocli.views.series import SCALE, Series, closeness, grids, ranked
from topocli.views.wording import axis_titles, fixed, number, short

_MOST = 80  # rows or columns of a matrix; of a larger one, every so many are shown
_QUESTIONS = {
    "compare": "Which models are alike?",
    "layers": "Which layers match?",
    "drift": "What changed, and where?",
    "mtd": "Does the new set cover the real one?",
    "pldiv": "How diverse is it?",
}


def _hover(result: Document, series: Series, at: tuple[int, ...], figures: dict[str, Any]) -> str:
    names = [result[axis][k] for axis, k in zip(("rows", "columns"), at, strict=False)]
    values = [f"{part} {number(float(each[at]), 4)}" for part, each in figures.items()]
    return f"{' × '.join(map(short, names))}: {', '.join(values)}".replace(
        "scores", series.score.name, 1
    )


def _chart(result: Document, series: Series, links: dict[int, str]) -> dict[str, Any]:
    """A matrix as coloured cells, or a list as bars. `links` lead from cells to their details."""
    name = series.score.name
    shape = series.values.shape
    limits = series.limits(result.drawing.get("fit", False))
    parts = ("scores", "stderr", "chance", "adjusted", "p_value")
    figures = {part: result.array(name, part) for part in parts if result.has(name, part)}
    step = -(-max(shape) // (_MOST if len(shape) == 2 else 5 * _MOST))

    def cell(*at: int) -> dict[str, Any]:
        value = float(series.values[at])
        share = np.nan_to_num((value - max(limits[0], 0)) / ((limits[1] - max(limits[0], 0)) or 1))
        ink, ground = shade(value, limits, series.rising)
        return {
            "text": series.text(at)
            if len(at) == 1 or series.errors is not None
            else series.brief(at),
            "hover": _hover(result, series, at, figures),
            "ink": ink,
            "ground": ground,
            "link": links.get(int(np.ravel_multi_index(at, shape))),
            "share": min(max(share, 0), 1),
        }

    across = range(0, shape[1], step) if len(shape) == 2 else ()
    headers, shared = abridged([result["columns"][j] for j in across]) if across else ([], "")
    if len(across) <= 8:
        headers, shared = [short(result["columns"][j], 24) for j in across], ""
    return {
        "series": series, "headers": headers, "corner": shared and f"{shared}…", "step": step,
        "limits": [fixed(end) if series.bounded else number(end) for end in limits],
        "rows": [
            (short(result["rows"][i]), [cell(i, j) for j in across] or [cell(i)])
            for i in range(0, shape[0], step)
        ],
    }  # fmt: skip


def _charts(result: Document, links: dict[int, str]) -> list[dict[str, Any]]:
    drawn = ranked(result) if "scores" in result and "rows" in result else []
    return [_chart(result, series, links) for series in drawn]


def _details(result: Document) -> tuple[list[dict[str, Any]], dict[int, str]]:
    """What opens from a cell, with the one to show at first last, and the links to them."""
    details, links, found = list[dict[str, Any]](), dict[int, str](), spots(result)
    first = main_spot(result, found)
    for spot in sorted(found, key=lambda spot: spot is first):
        links[spot.place] = f"cell-{spot.place}"
        details.append(
            {
                "id": links[spot.place],
                "title": spot.title or "Samples",
                "tables": spot.tables,
                "charts": [],
                "about": [],
            }
        )
    for grid in sorted(grids(result), key=closeness):
        if set(grid["models"]) <= set(result.get("columns", ())):
            (i, j), count = map(result["columns"].index, grid["models"]), len(result["columns"])
            links[i * count + j] = links[j * count + i] = f"pair-{i}-{j}"
            down, across = axis_titles(grid)
            details.append(
                {
                    "id": links[i * count + j],
                    "title": f"{down} (rows) against {across} (columns)",
                    "charts": _charts(grid, {}),
                    "tables": list(partners(grid)),
                    "about": findings(grid),
                }
            )
    return details, links


def _picture(result: Document) -> str | None:
    """Barcodes, matchings and trees are Matplotlib's."""
    if not (
        "bars" in result
        or "matrix" in result.drawing
        or result.tables.keys() & {"barcode", "matching", "embedding"}
    ):
        return None
    from topocli.views import pictures

    pictures.save(result, image := io.BytesIO(), ".png")
    return base64.b64encode(image.getvalue()).decode()


def render(result: Document) -> str:
    environment = Environment(
        loader=PackageLoader("topocli.views", ""), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters["printable"] = printable
    (details, links), sources = _details(result), [entry["source"] for entry in result["inputs"]]
    charts = _charts(result, links)
    return environment.get_template("page.html").render(
        command=result.get("command", "result"),
        question=_QUESTIONS.get(result.get("command", "")),
        sources=sources,
        findings=findings(result),
        scale=SCALE * any(chart["series"].adjusted for chart in charts),
        axes=axis_titles(result)
        if result.get("command") == "layers" and "columns" in result
        else None,
        charts=charts,
        picture=_picture(result),
        tables=[*listings(result), *(best_layers(result) if len(details) > 1 else ())],
        details=details,
        notes=result.get("notes", ()),
        settings=_settings(result),
    )


def _settings(result: Document) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, list):
            parts = list(map(text, value))
            return parts[0] if len(set(parts)) == 1 else ", ".join(parts)
        return ("yes" if value else "no") if isinstance(value, bool) else str(value)

    samples = [entry["samples"] for entry in result["inputs"] if "samples" in entry]
    given = {"samples": samples} | result["settings"] | result["derived"]
    return {key: text(value) for key, value in given.items() if value not in (None, [])}
