"""drift: what changed in some copies of a model, where, and on which samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands import statistics
from topocli.commands.alignment import in_step, sample_names
from topocli.commands.changes import Change
from topocli.commands.comparison import compare_cells
from topocli.commands.groups import grouped_rows
from topocli.commands.opening import chosen_scores, described, file_names, opened, settings
from topocli.commands.rows import Rows, Samples, derived_from, drawn_alike, sample_size
from topocli.core.arrays import Array, Ints
from topocli.core.row_errors import RowErrors
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.results.tables import SideTable
from topocli.scores import QUANTITIES, SCORES
from topocli.sources.names import listing
from topocli.sources.settle import Source
from topocli.sources.view import require_same_columns


def drift(options: Options, reference: Any, *copies: Any) -> Document:
    names = chosen_scores(options)
    if not copies or options.trials > 1:
        raise InputError("drift needs a reference and at least one copy, and takes no --trials.")
    sources = opened(options, [reference, *copies])
    lone = all(len(source.layers) == 1 for source in sources)
    sources, cells, places = _paired_by_name(sources)
    places = places if len(copies) > 1 else places[0, 0] if lone else places[:, 0]
    rank = np.ndim(places)  # of the result: a number, a list or a matrix
    layers = in_step(options, sources)
    size, n = sample_size(options, layers[:1]), layers[0].n
    (used,) = drawn_alike(layers, size, 1, options.seed)
    numbers = used[0].numbers
    samples = Samples(numbers, sample_names(options, layers, own=True)[numbers])
    groups = None if options.groups is None else grouped_rows(options.groups, used[0])

    parts: statistics.Parts = {"scores": {}}
    others: dict[str, Sequence[Any]] = dict.fromkeys(
        ("neighbourhoods", "lite_bars"), [None] * len(cells)
    )
    if paired := [name for name in names if SCORES[name].kind == "pair"]:
        negative = any(rows.geometry.least < 0 for rows in layers)
        extras = [name for name in others if QUANTITIES[name].ordinal or not negative]
        found = compare_cells(options, layers, cells, paired, extras)
        parts, others = found.parts, others | found.others
    with runtime.blas_threads():
        changes = [
            Change(_row_errors(used[i], used[j], options.seed), lists, bars, samples)
            for (i, j), lists, bars in zip(
                cells, others["neighbourhoods"], others["lite_bars"], strict=True
            )
        ]
    own = {
        name: np.array([SCORES[name].function(c.rows) if c.rows else np.nan for c in changes])
        for name in names
        if name not in paired
    }
    parts["scores"] = {name: (own | parts["scores"])[name] for name in names}
    # The place −1, of a layer that a copy lacks, then holds NaN.
    parts = {
        part: {k: np.append(v, np.nan) for k, v in each.items()} for part, each in parts.items()
    }

    _note_partial_changes(sources[1:], changes, np.reshape(places, (-1, len(copies))))

    def by_cell(values: Sequence[Any]) -> Any:
        column = np.fromiter([*values, None], object)
        return column[places].tolist() if rank else column[places]

    axes = {"rows": [layer.name for layer in sources[0].layers], "columns": file_names(sources[1:])}
    result = document(
        "drift",
        [described(source.label, n, len(numbers)) for source in sources],
        settings=settings(options, names, [[rows.geometry.metric for rows in layers]]),
        derived=derived_from(options, layers, size),
        **dict(list(axes.items())[:rank]),
        **statistics.laid_out(parts, places),
    )
    if rank and sources[0].ordered:
        gone = np.array([change.departs for change in changes] + [True])[places].reshape(
            len(places), -1
        )
        first = [axes["rows"][column.argmax()] if column.any() else None for column in gone.T]
        result["departs"] = first if len(copies) > 1 else first[0]
    result["cause"] = by_cell([change.rows and change.rows.cause for change in changes])
    result["worst"] = by_cell([change.worst() for change in changes])
    result["pairs"] = by_cell([change.pairs() for change in changes])
    if groups:
        result["groups"] = by_cell([change.by_group(groups) for change in changes])
    if options.per_sample:
        result.tables["per_sample"] = _per_sample(
            changes, np.reshape(places, (len(axes["rows"]), -1)), axes
        )
    return result


def _paired_by_name(sources: Sequence[Source]) -> tuple[list[Source], Ints, Ints]:
    """The copies' layers that count, the cells, and their numbers by layer and copy, or −1."""
    reference, *copies = sources
    wanted = {layer.name: k for k, layer in enumerate(reference.layers)}
    kept = [reference]
    cells = list[tuple[int, int]]()
    places = np.full((len(wanted), len(copies)), -1)
    for column, copy in enumerate(copies):
        lone = len(wanted) == len(copy.layers) == 1
        shared = [layer for layer in copy.layers if lone or layer.name in wanted]
        if not shared:
            raise InputError(
                f"no layer of {copy.label} ({listing([layer.name for layer in copy.layers], 4)}) "
                f"has the name of one of {reference.label} ({listing(list(wanted), 4)}). Drop a "
                "prefix with PATH::GROUP, or use `compare` for different models."
            )
        for layer in shared:
            places[row := 0 if lone else wanted[layer.name], column] = len(cells)
            cells.append((row, len(wanted) + len(cells)))
        if missing := [name for name, row in wanted.items() if places[row, column] < 0]:
            runtime.note(f"{copy.label} lacks {listing(missing)}")
        if extra := [layer.name for layer in copy.layers if not lone and layer.name not in wanted]:
            runtime.note(f"{copy.label} also has {listing(extra)}, which {reference.label} lacks")
        kept.append(copy._replace(layers=shared))
    return kept, np.array(cells), places


def _row_errors(a: Rows, b: Rows, seed: int) -> RowErrors | None:
    if a.shape != b.shape or a.geometry.precomputed or b.geometry.precomputed:
        why = f"it has {b.shape[1]} features, and {a.label} has {a.shape[1]}"
        why = why if a.shape != b.shape else "they need rows, and not distances"
        runtime.note(f"there are no row errors for {b.label}, since {why}")
        return None

    views = [rows.geometry.layer.views[0] for rows in (a, b)]
    require_same_columns(views)
    first, second = (view.stored.pooling or view.pool for view in views)
    if first and second and first != second:
        runtime.note(f"the reference is pooled by {first}, and a copy by {second}. Pool them alike")

    def check(span: slice) -> None:
        for rows in (a, b):
            rows.geometry.check(False, standardize=True, fingerprint=False)

    found = RowErrors(a.streamable(), b.streamable(), check, [seed, 2])
    if np.isnan(found.errors).any():
        runtime.note(f"the errors of {b.label} have no unit, since all rows of {a.label} are equal")
    return found


def _note_partial_changes(
    copies: Sequence[Source], changes: Sequence[Change], places: Ints
) -> None:
    """As when only the long texts were truncated: too many rows for the cause `rows`."""
    for copy, column in zip(copies, places.T, strict=True):
        found = (changes[k].rows for k in column if k >= 0)
        rows = next((each for each in found if each and each.cause != "none"), None)
        if rows and rows.cause == "diffuse":
            count = np.count_nonzero(rows.squared > 1e-6 * rows.squared.max())
            if count < 0.9 * rows.n:
                runtime.note(
                    f"in the first layer of {copy.label} that changed, only {count:,} of the "
                    f"{rows.n:,} rows did. See what they share, such as their length"
                )


def _per_sample(changes: Sequence[Change], places: Ints, axes: dict[str, list[str]]) -> SideTable:
    tables = [changes[k].per_sample() for k in places[places >= 0]]
    columns: dict[str, Array] = {key: np.concatenate([t[key] for t in tables]) for key in tables[0]}
    numbers = {"sample": columns.pop("number")}
    ends = np.repeat(np.nonzero(places >= 0), len(tables[0]["sample"]), axis=1)
    for key, names, end in zip(("layer", "new"), axes.values(), ends, strict=True):
        if len(names) > 1:
            columns[key], numbers[key] = np.array(names, object)[end], end
    return SideTable("samples", columns, numbers)
