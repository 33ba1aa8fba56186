"""cluster and segment: groups from the square matrix of one collection."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from topocli import runtime, scores
from topocli.core import grouping
from topocli.core.arrays import Floats, Ints
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document, label_of, load
from topocli.sources.labels import read_labels
from topocli.sources.names import listing, naturally


class Square(NamedTuple):
    label: str
    score: scores.Score
    rows: list[str]
    values: Floats
    ordered: bool

    @property
    def distances(self) -> Floats:
        values = 1 - self.values if self.score.direction == "similarity" else self.values
        distances: Floats = np.maximum((values + values.T) / 2, 0)
        np.fill_diagonal(distances, 0)
        return distances


def cluster(options: Options, source: Any) -> Document:
    square, k = _square(options, source), options.k
    method = options.method or ("spectral" if square.score.name == "dsk" else "average")
    truth, distances = _truth(options, square), square.distances
    settings = {"score": square.score.name, "k": k, "method": method, "seed": options.seed}
    derived = {}
    if method == "spectral":
        settings["bandwidth"] = options.bandwidth
        derived["bandwidth"] = options.bandwidth or grouping.median_positive(distances)
    found = grouping.clusters(distances, k, method, derived.get("bandwidth", 1.0), options.seed)
    if found.max() + 1 < k:
        runtime.note(
            f"only {found.max() + 1} of the {k} clusters have members, since some members coincide"
        )
    result = document(
        "cluster", [{"source": square.label}], settings=settings, derived=derived,
        rows=square.rows, labels=found.tolist(), ari=_agreement(truth, found),
    )  # fmt: skip
    result.drawing["matrix"] = distances
    return result


def segment(options: Options, source: Any) -> Document:
    square, k = _square(options, source), options.k
    truth, places = _truth(options, square), _sequence(square, options.order)
    square = square._replace(
        rows=[square.rows[i] for i in places], values=square.values[np.ix_(places, places)]
    )
    distances = square.distances
    sigma = options.bandwidth or grouping.median_positive(distances)
    boundaries, scatter = grouping.segments(grouping.gaussian_kernel(distances, sigma), k)
    found = np.searchsorted(boundaries, np.arange(len(places)), side="right")
    settings = {"score": square.score.name, "k": k, "order": options.order or "given"}
    result = document(
        "segment", [{"source": square.label}], settings=settings | {"bandwidth": options.bandwidth},
        derived={"bandwidth": sigma, "scatter": scatter}, rows=square.rows, labels=found.tolist(),
        boundaries=boundaries,
    )  # fmt: skip
    if truth is not None:
        truth = [truth[i] for i in places]
        changes = [i for i in range(1, len(truth)) if truth[i] != truth[i - 1]]
        if len(changes) != k - 1:
            raise InputError(
                f"--labels form {len(changes) + 1} runs, not {k}. Use -k {len(changes) + 1}."
            )
        result["ari"] = _agreement(truth, found)
        result["boundary_error"] = float(np.abs(np.subtract(changes, boundaries)).sum()) / max(
            k - 1, 1
        )
    result.drawing["matrix"] = square.values
    return result


def _truth(options: Options, square: Square) -> list[str] | None:
    labels = options.labels
    return None if labels is None else read_labels(labels, len(square.rows), "--labels")


def _square(options: Options, source: Any) -> Square:
    result = load(source)
    label = label_of(source)
    score = options.score
    command = options.command.name
    if not result.get("scores") or "columns" not in result:
        raise InputError(
            f"{label} holds no matrix. {command} needs that of one collection, from "
            "`topocli layers A` or `topocli dsk` on three diagrams or more."
        )
    name, *more = scores.stored(result["scores"], score, label)
    if more and score:
        raise InputError(f"{command} takes one score, not {score}.")
    values, rows = np.array(result["scores"][name], float), result["rows"]
    if np.isnan(values).any():
        raise InputError(
            f"{name} is null for {rows[np.isnan(values).sum(1).argmax()]} in {label}. "
            "Leave that member out with --exclude, or pick another score with -s."
        )
    chosen = scores.SCORES[name]
    tolerance = 2 * chosen.atol + 2 * chosen.rtol * np.abs(values).max()
    if (
        rows != result["columns"]
        or np.abs(values.diagonal() - chosen.best).max() > tolerance
        or (chosen.symmetric and np.abs(values - values.T).max() > tolerance)
    ):
        raise InputError(
            f"{label} compares two collections, so its {name} is not a symmetric matrix of one. "
            "Run `topocli layers` on one source, such as a folder or a quoted glob of both models."
        )
    if len(rows) < 2:
        raise InputError(f"{label} has one member, so there is nothing to {command}.")
    if options.k > len(rows):
        raise InputError(f"-k must be a whole number from 1 to {len(rows):,}, not {options.k}.")
    return Square(label, chosen, rows, values, "order" not in result["derived"])


def _agreement(truth: Sequence[str] | None, found: Ints) -> float | None:
    if truth is None:
        return None
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(grouping.in_order_of_appearance(np.array(truth)), found))


def _sequence(square: Square, order: str | None) -> list[int]:
    rows = square.rows
    given = list(range(len(rows)))
    natural = naturally(given, rows.__getitem__)
    if order is None and not square.ordered:
        raise InputError(
            f"only the alphabet orders the rows of {square.label}: {listing(rows, 6)}. Run it "
            "with an --include for each, in order, or use --order given to accept this one."
        )
    # Shells sort by bytes, or by a locale that ignores case and punctuation.
    by_shell = (sorted(rows), sorted(rows, key=lambda row: re.sub(r"[\W_]", "", row.lower()) + "n"))
    numbers = [[int(number) for number in re.findall("[0-9]+", row)] for row in rows]
    if order is None and natural != given and rows in by_shell and numbers != sorted(numbers):
        first = next(i for i in given if natural[i] != i)
        raise InputError(
            f"the rows of {square.label} look sorted by a shell glob: {rows[first]} comes before "
            f"{rows[natural[first]]}. Use --order natural to sort them by number, or --order given."
        )
    return natural if order == "natural" else given
