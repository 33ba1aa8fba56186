"""mtd: whether some new sets cover a real one, with which they share no rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands import statistics
from topocli.commands.alignment import labels_of, sample_names
from topocli.commands.bar_tables import bar_ends, bar_table, stacked
from topocli.commands.loading import singles, sweeps
from topocli.commands.opening import (
    chosen_scores,
    described,
    file_names,
    only_layer,
    opened,
    settings,
)
from topocli.commands.rows import Rows, Samples, derived_from, drawn, rows_of, sample_size
from topocli.core.arrays import Array, greatest
from topocli.core.cloud import Cloud
from topocli.engine.work import Item, Work
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.scores import QUANTITIES
from topocli.scores.leaks import Leaks
from topocli.sources.view import require_same_columns

_EXAMPLES = 10  # of each set


def mtd(options: Options, real: Any, *new: Any) -> Document:
    names, sources = chosen_scores(options), opened(options, [real, *new])
    if not new or (len(new) > 1 and options.new_ids is not None):
        raise InputError("mtd needs a real set and at least one new one, and --new-ids just one.")
    for source in sources:
        only_layer(source, "mtd")
    sets = rows_of(options, sources)
    _require_one_space(sets)
    directions = [way for way in ("mtd_new", "mtd_real") if {way, "mtd"} & set(names)]
    if options.barcode and not directions:
        raise InputError("--barcode needs the score mtd, mtd_new or mtd_real.")
    barcodes = directions * bool(options.barcode or (options.plot and len(new) == 1))
    by_row = bool(options.per_sample or options.copies)
    if (barcodes or by_row) and options.trials > 1:
        raise InputError("a barcode or a sample belongs to one draw of rows. Leave out --trials.")
    by_row |= any("neighbours" in QUANTITIES[name].options for name in names)
    extras = [f"{way}_bars" for way in barcodes] + ["balls", "leaks"] * by_row
    ids = [
        sample_names(options, sets[:1], own=True),
        *(_new_names(options, s, sets[0]) for s in sets[1:]),
    ]

    size, cells = sample_size(options, sets), singles(len(new))
    trials = drawn(sets, size, options.trials, options.seed)
    used, totals = (np.array([rows.n for rows in each]) for each in (trials[0], sets))
    shuffles = statistics.shuffles(names, used.min(), options.permutations)
    work = Work.of([QUANTITIES[name] for name in (*names, *extras)], options, shuffles=shuffles)
    with sweeps(options, trials, [(cells, work)], pooled=True, combine=_unions) as each:
        found = [s.run(cells, replace(work, seed=(options.seed, 1, k))) for k, s in enumerate(each)]
    values = {name: np.stack([trial.scores[name] for trial in found]) for name in names}
    parts = statistics.summarized(
        values, used[1:], np.minimum(totals[0], totals[1:]), options.permutations
    )
    labels = file_names(sources[1:]) if len(new) > 1 else None
    result = document(
        "mtd",
        [described(s.label, int(n), int(m)) for s, n, m in zip(sources, totals, used, strict=True)],
        settings=settings(options, names, [[rows.geometry.metric for rows in sets]]),
        derived=derived_from(options, sets, size),
        rows=labels,
        **statistics.laid_out(parts, cells[:, 0] if labels else 0),
    )
    first, *others = (
        Samples(rows.numbers, own[rows.numbers]) for rows, own in zip(trials[0], ids, strict=True)
    )
    unions = [_Union(first, own) for own in others]
    if barcodes:
        tables = [union.bars(barcodes, found[0].others, k) for k, union in enumerate(unions)]
        result.tables["barcode"] = stacked("bars", tables, labels)
    if by_row:
        _explain_leaks(result, options, unions, found[0].others["leaks"])
        _explain_gaps(result, options, unions, found[0].others["balls"])
    return result


def _by_set(result: Document, values: Sequence[Any]) -> Any:
    return values if result.rows else values[0]


def _explain_leaks(
    result: Document, options: Options, unions: Sequence["_Union"], found: Sequence[Leaks]
) -> None:
    copies = [union.copies(leaks) for union, leaks in zip(unions, found, strict=True)]
    result["copied"] = _by_set(result, [len(table["row"]) for table in copies])
    result["copy_distance"] = _by_set(result, [leaks.distance for leaks in found])
    for entry, table in zip(result["inputs"][1:], copies, strict=True):
        if count := len(table["row"]):
            runtime.note(
                f"{count:,} of the {entry['samples']:,} rows of {entry['source']} are copies of "
                "real ones, which flatters its scores. --copies FILE lists them"
            )
    if options.copies:
        result.tables["copies"] = stacked("copies", copies, result.rows)


def _explain_gaps(
    result: Document, options: Options, unions: Sequence["_Union"], balls: Sequence[Any]
) -> None:
    found = list(zip(unions, balls, strict=True))
    result["gaps"] = _by_set(result, [union.gaps(company) for union, (_, company) in found])
    if options.per_sample:
        tables = [union.uncovered(overlap) for union, (overlap, _) in found]
        result.tables["per_sample"] = stacked("samples", tables, result.rows)


def _require_one_space(sets: Sequence[Rows]) -> None:
    first = sets[0]
    require_same_columns([rows.geometry.layer.views[0] for rows in sets])
    for rows in sets:
        if rows.geometry.precomputed:
            raise InputError(f"{rows.label} holds distances, and mtd needs the rows of both sets.")
        if rows.shape[1] != first.shape[1] or rows.geometry.metric != first.geometry.metric:
            raise InputError(
                f"{first.label} has {first.shape[1]} features under {first.geometry.metric}, and "
                f"{rows.label} has {rows.shape[1]} under {rows.geometry.metric}, but both sets "
                "must lie in one space. Embed them with the same model."
            )


def _new_names(options: Options, rows: Rows, real: Rows) -> Array:
    if options.new_ids is not None:
        return np.array(labels_of(rows, options.new_ids, "--new-ids"), object)
    ids = rows.geometry.layer.ids
    # Ids that both sets find, in one container or folder, cannot name the samples of both.
    own = ids and ids.bind and not ids.rivals and ids != real.geometry.layer.ids
    return np.array(ids.names, object) if ids and own else np.arange(rows.n)


def _joined(angular: bool, *loads: Callable[[], Any]) -> Cloud:
    return Cloud(
        np.concatenate([load().rows for load in loads]), "cosine" if angular else "euclidean"
    )


def _unions(items: Sequence[Item]) -> list[Item]:
    real, *others = items
    return [
        Item(
            f"{real.label} with {new.label}",
            real.size._replace(n=real.size.n + new.size.n, first=real.size.n),
            real.nbytes + new.nbytes,
            partial(_joined, real.size.angular, real.load, new.load),
        )
        for new in others
    ]


class _Union:
    """The names of the rows that were used of REAL, and then of one NEW."""

    def __init__(self, real: Samples, new: Samples) -> None:
        self._real, self._new = real, new
        self._names = np.concatenate([real.names, new.names], dtype=object)
        self._sides = np.repeat(["REAL", "NEW"], [len(real.names), len(new.names)])

    def copies(self, leaks: Leaks) -> dict[str, Any]:
        return self._new.copying(self._real, leaks.originals[self._sides == "NEW"])

    def gaps(self, company: Array) -> list[dict[str, str]]:
        """Chance leaves single rows out of reach, so only those among their like count."""
        return [
            {"side": side, "sample": str(self._names[k])}
            for side in ("REAL", "NEW")
            for k in greatest(company * (company > 0.5) * (self._sides == side), _EXAMPLES)
        ]

    def bars(
        self, directions: Sequence[str], found: dict[str, list[Any]], k: int
    ) -> dict[str, Any]:
        tables = []
        for way in directions:
            bars = found[f"{way}_bars"][k]
            names = {
                key: self._sides[end].astype(object) + ": " + self._names[end].astype(str)
                for key, end in bar_ends(bars).items()
            }
            tables.append(bar_table(bars) | names | {"score": np.full(len(bars.dim), way)})
        return stacked("", tables, None)

    def uncovered(self, overlap: Any) -> dict[str, Any]:
        """The rows that precision, recall and coverage count against the sets."""
        real = self._sides == "REAL"
        outside, missed = overlap.held == 0, real & (overlap.holds == 0)
        rows = np.concatenate(
            [np.flatnonzero(~real & outside), np.flatnonzero(real & (outside | missed))]
        )
        return {
            "side": self._sides[rows], "sample": self._names[rows],
            "balls_around": overlap.held[rows], "rows_within": overlap.holds[rows],
        }  # fmt: skip
