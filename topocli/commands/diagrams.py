"""dsk: distances between persistence diagrams."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands.opening import (
    chosen_scores,
    described,
    distinct_names,
    member_name,
    placeholder,
    reading,
    settings,
)  # fmt: skip
from topocli.commands.rows import derived_from, rows_of
from topocli.commands.sets import barcodes_of, metrics_of
from topocli.core import grouping
from topocli.core.arrays import Floats, Ints
from topocli.core.bars import Bars
from topocli.core.diagrams import W2_LIMIT, DiagramPairs, Diagrams, least_endless
from topocli.engine.sweep import announce
from topocli.errors import InputError, LimitError
from topocli.machine import format_size
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.results.tables import SideTable
from topocli.scores import SCORES
from topocli.sources.collection import is_path
from topocli.sources.diagrams import Diagram, open_diagrams
from topocli.sources.names import naturally


def dsk(options: Options, *given: Any) -> Document:
    names = chosen_scores(options)
    found, result = _read(options, given, names)
    labels = [diagram.label for diagram in found]
    n, rows = len(found), distinct_names([diagram.name for diagram in found], labels)
    if n < 2 and not (n and options.signature):
        raise InputError(f"dsk needs two diagrams or more, and was given {n}.")
    if options.matching and n != 2:
        raise InputError(f"--matching is for two diagrams, and there are {n}.")
    embeds = bool(options.embedding or (options.plot and n != 2))

    diagrams = normalized(options, [diagram.points for diagram in found], labels)
    result["derived"]["range"] = list(diagrams.range)
    first, second = np.triu_indices(n, 1)
    wanted, matrices = [*names, *["dsk"] * bool(embeds or options.kernel)], {}
    for name, values in distances(options, diagrams, wanted, first, second).items():
        matrices[name] = matrix = np.zeros((n, n))
        matrix[first, second] = matrix[second, first] = values
    result |= {} if n == 2 else {"rows": rows, "columns": rows}
    result["scores"] = {name: matrices[name][(0, 1) * (n == 2)].tolist() for name in names}

    result.drawing["names"] = rows
    if n == 2 and (options.matching or options.plot):
        result.tables["matching"] = _matching(diagrams, found, optimal=names == ["w2"])
    if options.signature:
        result.tables["signature"] = _signatures(diagrams, rows)
    if options.kernel:
        sigma = options.known("bandwidth") or grouping.median_positive(matrices["dsk"])
        result["derived"]["bandwidth"] = sigma
        result.tables["kernel"] = grouping.gaussian_kernel(matrices["dsk"], sigma)
    if embeds:
        with runtime.blas_threads():
            result.tables["embedding"] = grouping.embedding(matrices["dsk"])
    return result


def points_of(bars: Bars) -> Floats:
    return np.column_stack([bars.dim, bars.birth, bars.death])


def normalized(options: Options, points: Sequence[Floats], labels: Sequence[str]) -> Diagrams:
    bounds, dims = options.known("range"), options.dim
    diagrams = Diagrams(
        points, labels, options.level, bounds and tuple(bounds), options.infinite, dims
    )
    if absent := sorted(set(dims) - set(diagrams.dims)):
        runtime.note(f"no diagram has a point in dimension {', '.join(map(str, absent))}")
    deaths = (d[np.isin(d[:, 0], dims), 2] if dims else d[:, 2] for d in points)
    if endless := sum(np.count_nonzero(each == np.inf) for each in deaths):
        fate = "dropped" if options.infinite == "drop" else f"capped at {diagrams.range[1]:.6g}"
        runtime.note(f"infinite deaths are {fate} ({endless:,} in all); see --infinite")
    return diagrams


def distances(
    options: Options, diagrams: Diagrams, names: Sequence[str], first: Ints, second: Ints
) -> dict[str, Floats]:
    """Refuse a job past the budget, and run the rest on as many threads as it leaves room for."""
    sizes = [len(part.rows) for parts in diagrams.parts for part in parts]
    solving = 8 * min(max(sizes, default=0), W2_LIMIT) ** 2 * ("w2" in names)
    needed = 250 * 2**20 + 150 * sum(sizes) + (120 + 180 * len(names)) * len(first) + solving
    if needed > options.budget:
        raise LimitError(
            f"{len(diagrams.parts):,} diagrams of {sum(sizes):,} points need {format_size(needed)} "
            f"of memory, but the budget is {format_size(options.budget)}. Use --include to take "
            f"fewer, or --max-memory {format_size(needed)}."
        )
    threads = min(runtime.current().threads, 1 + (options.budget - needed) // max(solving, 1))
    each = diagrams.mean_size * 3e-9 + bool(solving) * (2e-4 + diagrams.mean_size**3 * 2e-10)
    announce(len(first) * each / threads)
    pairs = DiagramPairs(diagrams, first, second)
    with runtime.configured(threads=threads):  # the costliest first, which may give others for free
        return {name: SCORES[name].function(pairs) for name in reversed(SCORES) if name in names}


def _with_infinities(options: Options, diagrams: list[Diagram]) -> list[Diagram]:
    """Some programs write a huge number for an infinite death."""
    least = least_endless([d.points for d in diagrams]) if diagrams else np.inf
    if least == np.inf or least <= (options.known("range") or [-np.inf])[-1]:
        return diagrams
    runtime.note(f"deaths from {least:g} on stand for infinity; a --range can hold them as finite")
    huge = [np.inf, np.inf, least]
    return [d._replace(points=np.where(d.points >= huge, np.inf, d.points)) for d in diagrams]


def _by_dimension(source: Any) -> Any:
    """Ripser's list of arrays, or GUDHI's list of (dim, (birth, death)), as giotto-tda's layout."""
    if not isinstance(source, list | tuple) or not len(source):
        return source
    if all(
        isinstance(bar, tuple) and len(bar) == 2 and isinstance(bar[1], tuple) for bar in source
    ):
        return np.array([[(*bar, dim) for dim, bar in source]], float)
    if all(np.shape(part)[1:] == (2,) or np.shape(part) == (0,) for part in source):
        parts = [np.reshape(part, (-1, 2)).astype(float) for part in source]
        return np.vstack([np.insert(part, 2, dim, axis=1) for dim, part in enumerate(parts)])[None]
    return source


def _read(
    options: Options, given: Sequence[Any], names: Sequence[str]
) -> tuple[list[Diagram], Document]:
    """Every diagram in order, stored or computed, and the start of the result."""
    is_list = len(given) == 1 and isinstance(given[0], list | tuple)
    if is_list and any(isinstance(each, list) or is_path(each) for each in given[0]):
        given = given[0]
    options.require_one_value_each(len(given))
    counts, stored, sources = [], [], []
    for side, source in enumerate(given):
        source = _by_dimension(source) if len(given) > 1 and not options.points else source
        diagrams, rest = open_diagrams(
            source, reading(options, side), options.points, placeholder(side, len(given))
        )
        stored += diagrams
        counts.append(len(diagrams))
        sources.append(rest)
    members, read = rows_of(options, sources), iter(_with_infinities(options, stored))
    if options.sample is not None and not members:
        raise InputError("--sample draws rows of activations, and these inputs are diagrams.")
    computed = iter(zip(members, *barcodes_of(options, members), strict=True) if members else ())

    found, inputs = [], []
    size = None
    for count, source in zip(counts, sources, strict=True):
        diagrams, entry = list(islice(read, count)), {"source": source.label}
        for layer in source.layers:
            rows, bars, size = next(computed)
            diagrams.append(Diagram(layer.name, layer.label, points_of(bars)))
            entry = described(source.label, rows.n, size)
        found += [
            d._replace(name=member_name(source, d.name, len(diagrams), len(sources)))
            for d in (naturally(diagrams, lambda diagram: diagram.name) if count else diagrams)
        ]
        inputs.append(entry | {"diagrams": len(diagrams)})
    recorded = settings(options, names, metrics_of(options, sources, members))
    derived = derived_from(options, members, size)
    if not all(source.ordered for source in sources):
        derived["order"] = "alphabet"
    return found, document("dsk", inputs, settings=recorded, derived=derived)


def _matching(together: Diagrams, diagrams: Sequence[Diagram], optimal: bool) -> SideTable:
    found = together.matching(0, 1, optimal)
    ends = []
    for diagram, which in zip(diagrams, (found.first, found.second), strict=True):
        points = np.vstack([np.minimum(diagram.points[:, 1:], together.range[1]), [np.nan, np.nan]])
        ends.append(points[which])
    # The diagonal's end of a pair is the other end's projection.
    a, b = (
        np.where(np.isnan(own), other.mean(1, keepdims=True), own)
        for own, other in (ends, ends[::-1])
    )
    table = {
        "dim": found.dim,
        "row_a": found.first, "birth_a": a[:, 0], "death_a": a[:, 1],
        "row_b": found.second, "birth_b": b[:, 0], "death_b": b[:, 1],
        "cost": found.cost,
    }  # fmt: skip
    return SideTable("pairs", table)


def _signatures(diagrams: Diagrams, rows: Sequence[str]) -> SideTable:
    nothing = (0, 0, np.empty(0), np.empty(0, int))
    index, dims, t, height = zip(nothing, *diagrams.signatures(), strict=True)
    counts = list(map(len, t))
    numbers = np.repeat(index, counts)
    table = {
        "diagram": np.array(rows, object)[numbers],
        "dim": np.repeat(dims, counts),
        "t": np.concatenate(t),
        "H": np.concatenate(height),
    }
    return SideTable("steps", table, {"diagram": numbers}, numeric=(".npy", ".npz"))
