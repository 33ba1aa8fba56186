"""compare: several models, each pair summarized from the sweep of its layers."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands import statistics
from topocli.commands.alignment import in_step
from topocli.commands.comparison import Comparison, all_against_all, compare_cells
from topocli.commands.opening import chosen_scores, described, file_names, opened, settings
from topocli.commands.pairs import require_layers
from topocli.core.arrays import Floats, Ints
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.scores import SCORES


def compare(options: Options, *given: Any) -> Document:
    names = chosen_scores(options)
    if len(given) < 2:
        raise InputError("compare needs two models or more. For one model's layers, use `layers`.")
    models = opened(options, given)
    require_layers(options, models)
    for model in models:
        if options.summary == "last":
            model.require_order("--summary last")
        elif not model.ordered:
            runtime.note(
                f"depths in {model.label} are not shown, since nothing gives its layers an order; "
                "use an --include for each, in order, or --order natural"
            )
    layers, labels = in_step(options, models), file_names(models)
    ends = accumulate((len(model.layers) for model in models), initial=0)
    spans = [range(start, stop) for start, stop in pairwise(ends)]
    cells, grids = _cells(spans, all(SCORES[name].symmetric for name in names))
    found = compare_cells(options, layers, cells, names)

    parts: statistics.Parts = {}
    for name in names:
        summaries = [_summary(options, found, name, grid, layers[0].n) for grid in grids.values()]
        for part in summaries[0]:
            parts.setdefault(part, {})[name] = np.array([each[part] for each in summaries])
    metrics = [[layers[k].geometry.metric for k in span] for span in spans]
    return document(
        "compare",
        [described(model.label, layers[0].n, found.first.n) for model in models],
        settings=settings(options, names, metrics) | {"summary": options.summary},
        derived=found.derived,
        rows=labels,
        columns=labels,
        **statistics.laid_out(parts, np.arange(len(grids)).reshape(len(models), -1)),
        grids=[
            {
                "models": [labels[i], labels[j]],
                "ordered": models[i].ordered and models[j].ordered,
                "rows": [layer.name for layer in models[i].layers],
                "columns": [layer.name for layer in models[j].layers],
                **statistics.laid_out(found.parts, places),
            }
            for (i, j), places in grids.items()
            if i < j
        ],
    )


def _cells(spans: Sequence[range], symmetric: bool) -> tuple[Ints, dict[tuple[int, int], Ints]]:
    """The cells to compute, and each pair of models' grid of their numbers."""
    cells: list[Ints] = []
    grids: dict[tuple[int, int], Ints] = {}
    for i, rows in enumerate(spans):
        for j, columns in enumerate(spans):
            if j < i and symmetric:
                grids[i, j] = grids[j, i].T
                continue
            own, places = all_against_all(rows, columns, mirrored=False)
            if i == j:  # each layer's best partner is itself
                own, places = own[places.diagonal()], np.arange(len(rows))[:, None]
            grids[i, j] = places + sum(map(len, cells))
            cells.append(own)
    return np.concatenate(cells), grids


def _weights(merit: Floats, summary: str) -> Floats:
    """How much each cell of a grid counts. Undefined cells are passed over."""
    weights, known = np.zeros(merit.shape), ~np.isnan(merit)
    merit = np.where(known, merit, -np.inf)
    if summary == "last" or not known.any():
        weights[-1, -1] = 1
    elif summary == "best":
        weights.flat[merit.argmax()] = 1
    else:
        for own, values, defined in ((weights, merit, known), (weights.T, merit.T, known.T)):
            (rows,) = np.nonzero(defined.any(1))
            own[rows, values[rows].argmax(1)] += 0.5 / len(rows)
    return weights


def _mean(values: Floats, weights: Floats) -> Floats:
    """Over the grid on the last two axes."""
    mean: Floats = values[..., weights > 0] @ weights[weights > 0]
    return mean


def _summary(options: Options, found: Comparison, name: str, grid: Ints, n: int) -> dict[str, Any]:
    own = {part: values[name][grid] for part, values in found.parts.items() if name in values}
    merit = own.get("adjusted", own["scores"] * (1 if SCORES[name].best else -1))
    weights, values = _weights(merit, options.summary), found.values[name][:, grid]
    means: dict[str, Any] = {
        part: _mean(own[part], weights) for part in ("scores", "chance", "adjusted") if part in own
    }
    means |= statistics.error_bars(_mean(values[..., statistics.VALUE], weights), found.first.n, n)
    if options.permutations:
        # Each shuffle picks its own cells, about a centre that favours none of the turns.
        turns = np.moveaxis(np.delete(values.mean(0), statistics.CLOSED_FORM, -1), -1, 0)
        merits = statistics.adjusted(name, turns, turns.mean(0))
        picked = np.array([_mean(each, _weights(each, options.summary)) for each in merits])
        means["p_value"] = statistics.p_value(picked[:1], picked[None, 1:], True)[0]
    return means
