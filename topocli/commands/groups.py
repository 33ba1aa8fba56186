"""--groups: the rows that have each label, or each combination of several labels."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from topocli import runtime
from topocli.commands.alignment import labels_of
from topocli.commands.opening import distinct_names
from topocli.commands.rows import Rows
from topocli.sources.collection import is_path, split_source
from topocli.sources.formats import READERS
from topocli.sources.names import naturally


def grouped_rows(given: Any, rows: Rows) -> dict[str, list[int]]:
    """The places of each group among the `rows`, in the labels' order. Crossed ones read a/b."""
    vectors = [labels_of(rows, source, "--groups") for source in _sources(given, rows.geometry.n)]
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, row in enumerate(rows.numbers.tolist()):
        places[tuple(labels[row] for labels in vectors)].append(place)

    ranks = [_ranks(labels) for labels in vectors]
    keys = sorted(places, key=lambda key: list(map(dict.get, ranks, key)))
    names = distinct_names(["/".join(key) for key in keys], list(map(str, keys)))
    return {name: places[key] for name, key in zip(names, keys, strict=True)}


def _sources(given: Any, n: int) -> list[Any]:
    """In Python, a list is the n rows' labels, or several vectors, as a frame's columns are."""
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        return [column for _, column in given.items()]
    if not isinstance(given, list | tuple) or not given:
        return [given]
    if runtime.current().in_shell or (len(given) != n and all(map(_holds_labels, given))):
        return list(given)
    return [given]


def _holds_labels(member: Any) -> bool:
    if is_path(member):
        return Path(split_source(member)[0]).suffix.lower() in READERS
    return isinstance(member, Iterable)


def _ranks(labels: Iterable[str]) -> dict[str, int]:
    distinct = list(dict.fromkeys(labels))
    try:
        order = sorted(distinct, key=float)  # −1 before 0, and 0.25 before 0.5
    except ValueError:
        order = naturally(distinct)
    return {label: rank for rank, label in enumerate(order)}
