"""pldiv and barcode: quantities of one set of rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli.commands.alignment import sample_names
from topocli.commands.bar_tables import bar_table, landscape_table, stacked
from topocli.commands.groups import grouped_rows
from topocli.commands.loading import singles, sweeps
from topocli.commands.opening import (
    chosen_scores,
    described,
    distinct_names,
    member_name,
    only_layer,
    opened,
    settings,
)  # fmt: skip
from topocli.commands.profiles import explain
from topocli.commands.rows import Rows, Samples, derived_from, drawn, rows_of, sample_size
from topocli.commands.sizes import EqualSize
from topocli.commands.statistics import laid_out, summarized
from topocli.core.bars import Bars
from topocli.engine.sweep import Findings, Sweep
from topocli.engine.work import Work
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.scores import QUANTITIES, SCORES
from topocli.sources.settle import Source

# Options that come from the data unless given: the median of a quantity over the sets.
_DERIVED = {"bandwidth": "median_distance", "t_cut": "convergence_scale"}
_IN_SQUARED_UNITS = ("pldiv", "pldiv_sparse")


def pldiv(options: Options, *sets: Any) -> Document:
    names = chosen_scores(options)
    if not sets:
        raise InputError("pldiv needs at least one set.")
    sources = opened(options, sets)
    set_names, members = _sets(options, sources)
    named = set_names if len(members) > 1 or options.groups is not None else None
    extras = _extras(options, names, bool(named))
    squared = [name for name in names if named and name in _IN_SQUARED_UNITS]
    one_each = {rows.geometry: rows for rows in members}
    ids = {geometry: sample_names(options, [rows], own=True) for geometry, rows in one_each.items()}

    size, cells = sample_size(options, members), singles(len(members))
    trials = drawn(members, size, options.trials, options.seed)
    sizes, totals = ([rows.n for rows in side] for side in (trials[0], members))
    equal = EqualSize(members, sizes, set_names)
    wanted = [[*names, *["mean_square"] * bool(squared)]] * len(trials) + [names] * equal.count
    wanted[0] = wanted[0] + extras
    found, derived = list[Findings](), derived_from(options, members, size)
    first = Work.of([QUANTITIES[name] for name in wanted[0]], options)
    with sweeps(options, trials + equal.draws(options.seed), [(cells, first)], pooled=True) as each:
        for sweep, own in zip(each, wanted, strict=True):
            derived |= {} if found else _derive(options, sweep, names, members)
            found.append(sweep.run(cells, Work.of([QUANTITIES[k] for k in own], options | derived)))
    found, equalized = found[: len(trials)], found[len(trials) :] or found

    values = {name: np.stack([trial.scores[name] for trial in found]) for name in names}
    parts = summarized(values, np.array(sizes), np.array(totals), 0)
    if squared:
        spread = np.array([trial.others["mean_square"] for trial in found])
        spread[spread == 0] = np.nan
        parts["scale_free"] = {name: (values[name][..., 0] / spread).mean(0) for name in squared}
    if named:
        parts["equal_size"] = {k: equal.mean([t.scores[k][:, 0] for t in equalized]) for k in names}

    def count(source: Source, sets: Sequence[Rows]) -> int:
        return sum(rows.n for rows in sets if rows.geometry.layer is source.layers[0])

    result = document(
        "pldiv",
        [described(s.label, count(s, members), count(s, trials[0])) for s in sources],
        settings=settings(options, names, metrics_of(options, sources, members)),
        derived=derived,
        rows=named,
        sizes=sizes if named else None,
        **laid_out(parts, cells[:, 0] if named else 0),
    )
    if profiles := found[0].others.get("profile"):
        used = [Samples(rows.numbers, ids[rows.geometry][rows.numbers]) for rows in trials[0]]
        explain(result, options, list(zip(profiles, used, strict=True)))
    if barcodes := found[0].others.get("bars"):
        result.tables["barcode"] = stacked("bars", list(map(bar_table, barcodes)), named)
        if options.landscape:
            corners = [landscape_table(bars, options.depth) for bars in barcodes]
            result.tables["landscape"] = stacked("corners", corners, named)
    return result


def _extras(options: Options, names: Sequence[str], several: bool) -> list[str]:
    """The quantities that its side outputs need."""
    for target in (options.barcode, options.landscape, options.per_sample, options.copies):
        if several and str(target).lower().endswith(".npy"):
            raise InputError(f"{target} cannot name several sets. Use the extension .npz or .csv.")
    bars = bool(options.barcode or options.landscape or (options.plot and not several))
    by_row = bool(options.per_sample or options.copies)
    if (bars or by_row) and options.trials > 1:
        raise InputError("a barcode or a share belongs to one draw of rows. Leave out --trials.")
    return ["bars"] * bars + ["profile"] * ("pldiv" in names or by_row)


def barcode(options: Options, x: Any) -> Document:
    (source,) = opened(options, [x])
    only_layer(source, "barcode")
    (rows,) = members = rows_of(options, [source])
    (bars,), (size,) = barcodes_of(options, members)
    table = bar_table(bars)
    result = document(
        "barcode",
        [described(source.label, rows.n, size)],
        settings=settings(options, ["bars"], [[rows.geometry.metric]]),
        derived=derived_from(options, members, size),
        bars=[
            {"dim": dim, "birth": birth, "death": death if death < np.inf else None}
            for dim, birth, death in zip(*(c.tolist() for c in table.values()), strict=True)
        ],
    )
    result.tables["barcode"] = table
    return result


def barcodes_of(options: Options, members: Sequence[Rows]) -> tuple[list[Bars], list[int]]:
    """Each set's barcode, and how many of its rows were used."""
    trials = drawn(members, sample_size(options, members), 1, options.seed)
    errand = singles(len(members)), Work.of([QUANTITIES["bars"]], options)
    with sweeps(options, trials, [errand]) as each:
        return next(each).run(*errand).others["bars"], [rows.n for rows in trials[0]]


def metrics_of(
    options: Options, sources: Sequence[Source], members: Sequence[Rows]
) -> list[list[str]]:
    """The metrics in use: of each input if they were set apart, or else of all together."""
    metric = {id(rows.geometry.layer): rows.geometry.metric for rows in members}
    each = [[metric[id(layer)] for layer in source.layers] for source in sources if source.layers]
    return each if len(set(options.metric)) > 1 else [list(metric.values())] * bool(each)


def _sets(options: Options, sources: Sequence[Source]) -> tuple[list[str], list[Rows]]:
    members = rows_of(options, sources)
    names = [
        member_name(s, layer.name, len(s.layers), len(sources))
        for s in sources
        for layer in s.layers
    ]
    names = distinct_names(names, [rows.label for rows in members])
    if options.groups is None:
        return names, members
    groups, n = grouped_rows(options.groups, members[0]), members[0].n
    if odd := [rows for rows in members if rows.n != n]:
        raise InputError(f"--groups has {n} labels, but {odd[0].label} has {odd[0].n} rows.")
    return (
        [f"{name}/{label}" if len(members) > 1 else label for name in names for label in groups],
        [
            Rows(f"group {label} of {rows.label}", rows.geometry, np.array(places))
            for rows in members
            for label, places in groups.items()
        ],
    )


def _derive(
    options: Options, sweep: Sweep, names: Sequence[str], members: Sequence[Rows]
) -> dict[str, Any]:
    wanted = {option for name in names for option in SCORES[name].options}
    if options.kernel == "auto" and all(rows.item(False).size.angular for rows in members):
        wanted.discard("bandwidth")  # the kernel is then linear
    derived = {}
    for option, quantity in _DERIVED.items():
        if option in wanted and options[option] is None:
            derived[option] = options.known(option)
            if derived[option] is None:
                found = sweep.run(singles(len(members)), Work.of([QUANTITIES[quantity]], options))
                known = [value for value in found.others[quantity] if value is not None]
                derived[option] = float(np.median(known)) if known else None
    return derived
