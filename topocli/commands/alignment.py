"""Making sure that row i is the same sample in every layer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli import runtime
from topocli.commands.rows import Rows, rows_of
from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.sources.labels import read_labels
from topocli.sources.layer import Ids
from topocli.sources.masks import require_masks_on_all
from topocli.sources.settle import Source


def in_step(options: Options, sources: Sequence[Source]) -> list[Rows]:
    """Every layer of every source, with its rows in the first one's order."""
    if not options.mask:
        require_masks_on_all([source.views for source in sources])
    return _aligned(rows_of(options, sources), options.align)


def _own_ids(rows: Rows, alike: Sequence[Rows]) -> Ids | None:
    """A layer's ids, unless they may be another array's. `alike` hold the same samples."""
    ids = rows.geometry.layer.ids
    rivals = ids and ids.rivals.difference(*(other.geometry.layer.paths for other in alike))
    if ids and rivals:
        runtime.note(
            f"{ids.origin} could belong to any of several arrays in its folder, so it names no "
            "rows. If it names these, give it as --ids"
        )
        return None
    return ids


def labels_of(rows: Rows, source: Any, option: str) -> list[str]:
    """A label for each row of a layer, which follows its ids where the labels' table has them."""
    return read_labels(source, rows.geometry.n, option, rows.geometry.layer.ids)


def sample_names(options: Options, layers: Sequence[Rows], own: bool = False) -> Array:
    """What to call each row of some layers in step. With `own`, their ids serve before numbers."""
    rows = layers[0]
    if options.ids is not None:
        return np.array(labels_of(rows, options.ids, "--ids"), object)
    by_member = rows.geometry.layer.views[0].sample_axis is None
    ids = _own_ids(rows, layers) if own or by_member else None
    return np.array(ids.names, object) if ids and ids.bind else np.arange(rows.geometry.n)


def _comparable(first: Ids, second: Ids) -> tuple[Ids, Ids]:
    """Where only one has a column that tells its rows apart, the two indexes can still differ."""
    if first.origin == second.origin or _conflict(first, second):
        return first, second
    left, right = first.as_index, second.as_index
    return (left, right) if left and right and _conflict(left, right) else (first, second)


def _conflict(first: Ids, second: Ids) -> bool:
    """Whether they show that some row is not the same sample in both."""
    if first.names == second.names or (first.mere_count and second.mere_count):
        return False
    if (first.bind and second.bind) or Counter(first.names) == Counter(second.names):
        return True
    if first.origin != second.origin or first.mere_count or second.mere_count:
        return False
    # Two tables that were filtered differently hold some of the same names in other rows.
    rows = {name: row for row, name in enumerate(first.names)}
    unique = len(rows) == len(set(second.names)) == len(second.names)
    return unique and any(rows.get(name, row) != row for row, name in enumerate(second.names))


def _aligned(layers: Sequence[Rows], align: str | None) -> list[Rows]:
    first = layers[0]
    for rows in layers:
        if rows.n != first.n:
            raise InputError(_different_counts(first, rows))
    if align == "position":
        return list(layers)
    named = [(rows.geometry.layer, ids) for rows in layers if (ids := rows.geometry.layer.ids)]
    if align == "ids" and (len(named) < len(layers) or all(ids.mere_count for _, ids in named)):
        bare = next((rows.label for rows in layers if not rows.geometry.layer.ids), first.label)
        raise InputError(
            f"--align ids needs ids in every input, and {bare} has none. Save a vector named ids "
            "beside it, or leave --align out to match the rows by position."
        )
    result = []
    for rows in layers:
        layer, ids = rows.geometry.layer, rows.geometry.layer.ids
        wanted, ids = _comparable(named[0][1], ids) if ids else (None, None)
        if wanted and ids and ids.names != wanted.names:
            reference, place = named[0][0], {name: k for k, name in enumerate(ids.names)}
            # Ids may repeat, as those of a sample's tokens do. They then give no order.
            reordered = len(place) == rows.n and place.keys() == set(wanted.names)
            by_name = all(each.views[0].sample_axis is None for each in (layer, reference))
            if reordered and (align == "ids" or by_name):
                rows = rows._replace(samples=np.array([place[name] for name in wanted.names]))
            elif align == "ids" or _conflict(wanted, ids):
                row, x, y = next(
                    (k, x, y)
                    for k, (x, y) in enumerate(zip(wanted.names, ids.names, strict=True))
                    if x != y
                )
                remedy = (
                    "Use --align ids to match them by id"
                    if reordered
                    else "Save the same samples in both"
                )
                raise InputError(
                    f"the ids of {reference.label} and {layer.label} differ, so their rows are not "
                    f"the same samples: row {row} is {x} in one and {y} in the other. {remedy}, or "
                    "use --align position to ignore the ids."
                )
        result.append(rows)
    return result


def _different_counts(first: Rows, other: Rows) -> str:
    a, b = first.geometry.layer, other.geometry.layer
    if b.views[0].shape[1:2] == (first.n,) or a.views[0].shape[1:2] == (other.n,):
        axes = "0,1" if b.views[0].shape[1:2] == (first.n,) else "1,0"
        remedy = f"If one is transposed, use --sample-axis {axes}"
    elif a.label.partition("::")[0] == b.label.partition("::")[0]:
        remedy = "Use --members samples or shards if the arrays are not layers, or --exclude one"
    else:
        remedy = "Save both on the same samples"
    return (
        f"{first.label} has {first.n} rows and {other.label} has {other.n}, but row i must be the "
        f"same sample in both. {remedy}."
    )
