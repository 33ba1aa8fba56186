"""Making sure that row i is the same sample in every layer."""

from collections.abc import Sequence

import numpy as np

from topocli.commands.rows import Rows, rows_of
from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.sources.activations import Source
from topocli.sources.labels import read_labels
from topocli.sources.masks import require_masks_on_all


def in_step(options: Options, sources: Sequence[Source]) -> list[Rows]:
    """Every layer of every source, with its rows in the first one's order."""
    if not options.mask:
        require_masks_on_all([source.views for source in sources])
    return _aligned(rows_of(options, sources), options.align)


def sample_names(options: Options, rows: Rows) -> Array:
    """What to call each row of a layer."""
    layer = rows.geometry.layer
    if options.ids is not None:
        return np.array(read_labels(options.ids, rows.geometry.n, "--ids"), object)
    by_name = layer.views[0].sample_axis is None
    return np.array(layer.ids, object) if by_name else np.arange(rows.geometry.n)


def _aligned(layers: Sequence[Rows], align: str | None) -> list[Rows]:
    first = layers[0]
    for rows in layers:
        if rows.n != first.n:
            raise InputError(_different_counts(first, rows))
    named = [rows.geometry.layer for rows in layers if rows.geometry.layer.ids is not None]
    if align == "position" or not named:
        return list(layers)

    reference, result = named[0], []
    for rows in layers:
        layer = rows.geometry.layer
        if layer.ids is None or reference.ids is None or layer.ids == reference.ids:
            result.append(rows)
            continue
        place = {name: k for k, name in enumerate(layer.ids)}
        reordered = len(place) == rows.n and place.keys() == set(reference.ids)
        by_name = all(each.views[0].sample_axis is None for each in (layer, reference))
        if reordered and (align == "ids" or by_name):
            result.append(rows._replace(samples=np.array([place[name] for name in reference.ids])))
        elif reordered or align == "ids" or (layer.ids_bind and reference.ids_bind):
            row = next(
                k for k, (x, y) in enumerate(zip(reference.ids, layer.ids, strict=True)) if x != y
            )
            remedy = (
                "Use --align ids to match them by id"
                if reordered
                else "Save the same samples in both"
            )
            raise InputError(
                f"the ids of {reference.label} and {layer.label} differ, so their rows are not "
                f"the same samples: row {row} is {reference.ids[row]} in one and {layer.ids[row]} "
                f"in the other. {remedy}, or use --align position to ignore the ids."
            )
        else:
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
