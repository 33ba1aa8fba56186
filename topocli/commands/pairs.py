"""srtd, nts, cka and layers: scores of two inputs whose row i is the same sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands.alignment import in_step
from topocli.commands.bar_tables import cross_table
from topocli.commands.comparison import Comparison, all_against_all, compare_cells
from topocli.commands.opening import chosen_scores, described, only_layer, opened, settings
from topocli.commands.rows import Rows
from topocli.commands.statistics import laid_out
from topocli.core.arrays import Ints
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.results.tables import SideTable
from topocli.scores import SCORES
from topocli.sources.names import listing
from topocli.sources.settle import Source

_ONE_CELL = np.array([[0, 1]])


def _document(
    options: Options, sources: Sequence[Source], layers: Sequence[Rows], found: Comparison,
    places: Ints | int,
) -> Document:  # fmt: skip
    count = len(sources[0].layers)
    axes = [[layer.name for layer in source.layers] for source in (sources[0], sources[-1])]
    metrics = [
        [r.geometry.metric for r in side] for side in (layers[:count], layers[count:] or layers)
    ]
    return document(
        options.command.name,
        [described(source.label, layers[0].n, found.first.n) for source in sources],
        settings=settings(options, list(found.values), metrics),
        derived=found.derived | ({} if sources[0].ordered else {"order": "alphabet"}),
        **dict(zip(("rows", "columns"), axes[: np.ndim(places)], strict=False)),
        **laid_out(found.parts, places),
    )


def _open_pair(options: Options, a: Any, b: Any) -> tuple[list[Source], list[Rows]]:
    sources = opened(options, [a, b])
    for source in sources:
        only_layer(source, options.command.name)
    return sources, in_step(options, sources)


def one_pair(options: Options, a: Any, b: Any) -> Document:
    names = chosen_scores(options)
    sources, rows = _open_pair(options, a, b)
    return _document(options, sources, rows, compare_cells(options, rows, _ONE_CELL, names), 0)


def srtd(options: Options, a: Any, b: Any) -> Document:
    names = chosen_scores(options)
    if options.lite:
        names = list(dict.fromkeys(name + "_lite" * name.endswith("rtd") for name in names))
    explained = bool(options.barcode or options.per_sample or options.plot)
    if explained and options.trials > 1:
        raise InputError("a barcode belongs to one draw of rows. Leave out --trials.")
    explained |= options.ids is not None and options.trials == 1
    sources, rows = _open_pair(options, a, b)
    barcode = "cross_bars" if any(name.endswith("rtd") for name in names) else "lite_bars"
    found = compare_cells(options, rows, _ONE_CELL, names, [barcode] * explained)
    result = _document(options, sources, rows, found, 0)
    if explained:
        (cross,), numbers, ids = found.others[barcode], found.first.numbers, found.ids
        totals = cross.per_sample(len(numbers))
        order = np.argsort(-totals, kind="stable")
        shares = {"sample": ids[numbers[order]], "total": totals[order]}
        result.tables["per_sample"] = SideTable("samples", shares, {"sample": numbers[order]})
        result.tables["barcode"] = cross_table(cross, numbers, ids)
        result.drawing["lite"] = barcode == "lite_bars"
    return result


def layers(options: Options, a: Any, b: Any) -> Document:
    names, sources = chosen_scores(options), opened(options, [a] if b is None else [a, b])
    require_layers(options, sources)
    if options.paired:
        sources = _same_names(sources)
    rows, count = in_step(options, sources), len(sources[0].layers)
    if options.paired:
        cells, places = np.arange(2 * count).reshape(2, -1).T, np.arange(count)
    else:
        columns = range(count, len(rows)) or range(count)
        mirrored = all(SCORES[name].symmetric for name in names) and not options.permutations
        cells, places = all_against_all(range(count), columns, mirrored)
    return _document(options, sources, rows, compare_cells(options, rows, cells, names), places)


def require_layers(options: Options, sources: Sequence[Source]) -> None:
    """One array of three axes or more may be a stack of layers, or one layer."""
    for side, source in enumerate(sources):
        view = source.layers[0].views[0]
        lone = len(source.layers) == 1 and len(view.shape) > 2 and view.layer is None
        told = options.layer_axis or options.of_input("members", side) == "samples"
        if (
            lone
            and not told
            and (len(sources) == 1 or not view.pool or "pool" not in options.chosen)
        ):
            raise InputError(
                f"{source.label} is one array of shape {view.stored.shape}. Say which axis holds "
                "the layers with --layer-axis 0 or 1, or use --layer-axis none if it is one layer."
            )


def _same_names(sources: Sequence[Source]) -> list[Source]:
    if len(sources) == 1:
        raise InputError("--paired compares the layers of two inputs. Give a second one.")
    first, second = ({layer.name: layer for layer in source.layers} for source in sources)
    shared = [name for name in first if name in second]
    if not shared:
        raise InputError(
            f"--paired finds no layer name in both {sources[0].label} ({listing(list(first), 4)}) "
            f"and {sources[1].label} ({listing(list(second), 4)}). Drop a prefix with "
            "PATH::GROUP, or leave --paired out to compare all pairs."
        )
    for source, own in zip(sources, (first, second), strict=True):
        if unmatched := [name for name in own if name not in shared]:
            runtime.note(f"{source.label}: no layer of the same name for {listing(unmatched)}")
    return [
        source._replace(layers=[own[name] for name in shared])
        for source, own in zip(sources, (first, second), strict=True)
    ]
