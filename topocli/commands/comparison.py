"""Scoring any cells of layers that hold the same samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from topocli import runtime
from topocli.commands import statistics
from topocli.commands.alignment import sample_names
from topocli.commands.loading import singles, sweeps
from topocli.commands.rows import Rows, derived_from, drawn_alike, sample_size
from topocli.core.arrays import Array, Floats, Ints
from topocli.engine.work import Work
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.scores import QUANTITIES, SCORES
from topocli.sources.names import listing

_RESULT_BYTES = 110  # for each value, as a Python float in a list and in the engine's arrays


class Comparison(NamedTuple):
    values: dict[str, Floats]  # by trial and cell, as the engine gives them
    parts: statistics.Parts
    others: dict[str, list[Any]]  # the extras of each cell, in the first trial
    first: Rows  # what that trial used of the first layer
    ids: Array  # the names of all that layer's rows
    derived: dict[str, Any]


def compare_cells(
    options: Options,
    layers: Sequence[Rows],
    cells: Ints,
    names: Sequence[str],
    extras: Sequence[str] = (),
) -> Comparison:
    """`extras` are quantities that are no scores."""
    of_pairs = [name for name in names if SCORES[name].kind == "pair"]
    of_diagrams = [name for name in names if name not in of_pairs]
    if of_diagrams and options.permutations:
        raise InputError(
            f"{of_diagrams[0]} ignores the order of rows, so --permutations cannot test it."
        )
    resumable, ids = len(cells) > 1 and not extras, sample_names(options, layers)
    extras = [*extras, *["concentration"] * bool(of_pairs)]
    size = sample_size(options, layers[:1])
    trials = drawn_alike(layers, size, options.trials, options.seed)
    n, used, derived = layers[0].n, trials[0][0].n, derived_from(options, layers, size)
    work = Work.of(
        [QUANTITIES[name] for name in (*of_pairs, *extras)], options,
        shuffles=statistics.shuffles(of_pairs, used, options.permutations),
        closed_forms=options.permutations is None, seed=(options.seed, 1),
    )  # fmt: skip
    barcodes = singles(len(layers)), Work.of([QUANTITIES["bars"]], options)
    errands = [(cells, work)] * bool(work.quantities) + [barcodes] * bool(of_diagrams)
    reserved = len(cells) * len(names) * (3 * _RESULT_BYTES + 24 * len(trials) * (2 + work.turns))

    found, bars = [], []
    with sweeps(options, trials, errands, reserved=reserved, resumable=resumable) as each:
        for trial, sweep in enumerate(each):
            if work.quantities:
                found.append(sweep.run(cells, replace(work, seed=(*work.seed, trial)), tag=trial))
            if of_diagrams:
                bars += sweep.run(*barcodes).others["bars"]
    values = {name: np.stack([each.scores[name] for each in found]) for name in of_pairs}
    if of_diagrams:
        from topocli.commands import diagrams

        labels = [layer.label for layer in layers] * len(trials)
        ends = cells.T[:, None] + len(layers) * np.arange(len(trials))[:, None]
        together = diagrams.normalized(options, list(map(diagrams.points_of, bars)), labels)
        derived["range"] = list(together.range)
        for name, row in diagrams.distances(
            options, together, of_diagrams, *ends.reshape(2, -1)
        ).items():
            values[name] = np.stack([row, row * np.nan], -1).reshape(len(trials), -1, 2)
    values = {name: values[name] for name in names}
    parts = statistics.summarized(values, used, n, options.permutations)
    others, first = found[0].others if found else {}, trials[0][0]
    _note_concentration(options, layers, cells, others.get("concentration", ()), ids[first.numbers])
    return Comparison(values, parts, others, first, ids, derived)


def _note_concentration(
    options: Options, layers: Sequence[Rows], cells: Ints, found: Sequence[Any], names: Array
) -> None:
    loud = {
        int(k): own
        for c, sides in enumerate(found)
        if sides
        for k, own in zip(cells[c], sides, strict=True)
    }
    undecided = not options.standardize and "standardize" not in options.given
    for kind in ("features", "rows") if undecided else ("rows",):
        if cases := [(own[kind][1], k, own[kind][0]) for k, own in loud.items() if kind in own]:
            share, k, which = max(cases)
            total = len(names) if kind == "rows" else layers[k].geometry.layer.width
            likewise = f" (and likewise in {len(cases) - 1} more of the layers)" * (len(cases) > 1)
            remedy = "Use --standardize to weigh all features alike"
            if kind == "rows":
                remedy = f"Look at {listing([str(name) for name in names[which]], 5)}"
            runtime.note(
                f"{len(which):,} of the {total:,} {kind} of {layers[k].label} "
                f"hold{'s' * (len(which) == 1)} {share:.0%} of the variance{likewise}, so they "
                f"decide its scores. {remedy}"
            )


def all_against_all(rows: range, columns: range, mirrored: bool) -> tuple[Ints, Ints]:
    """The cells to compute, and the matrix of their numbers."""
    cells = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1)
    if rows != columns or not mirrored:
        return cells.reshape(-1, 2), np.arange(cells.size // 2).reshape(cells.shape[:2])
    upper, places = np.triu_indices(len(rows)), np.empty(cells.shape[:2], np.int64)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return cells[upper], places
