"""How each array of a source would be read, for `info`."""

from typing import Any

from topocli import runtime
from topocli.errors import InputError
from topocli.sources.collection import Collection, Member, arranged, open_source
from topocli.sources.diagrams import is_diagram, named_columns
from topocli.sources.formats.diagram_files import diagram_readers
from topocli.sources.geometry import Geometry
from topocli.sources.layer import Layer
from topocli.sources.members import Reading, why_not_a_layer
from topocli.sources.settle import layers_of
from topocli.sources.stored import dtype_name


def _describe(layers: list[Layer], reading: Reading) -> str:
    layer = layers[0]
    geometry = Geometry.of(layer, reading.metric)
    stack = f"{len(layers)} layers of " * (len(layers) > 1)
    if geometry.precomputed:
        return f"{stack}distances between {geometry.n} samples"
    how = f"{layer.views[0].describe()}, {geometry.metric}"
    if ids := layer.ids:
        how += f", ids {'perhaps ' if ids.rivals else ''}from {ids.origin}"
    return f"{stack}{layer.n} samples × {layer.width} features{how}"


def _reading_of(collection: Collection, member: Member, reading: Reading) -> str:
    if why := why_not_a_layer(member, reading):
        return f"skipped: {why}"
    diagram = not member.stored.fault and is_diagram(member)
    if named_columns(member.stored) is not None:
        return "a persistence diagram"
    try:
        alone = collection._replace(members=[member], nth=None)
        found = layers_of(alone, reading)
        return _describe(found.layers, reading) + "; for dsk, a diagram" * diagram
    except InputError as error:
        return "for dsk, a diagram" if diagram else f"error: {error}"


def summarize(source: Any, reading: Reading, placeholder: str) -> tuple[str, list[dict[str, Any]]]:
    collection = open_source(source, diagram_readers(reading.selection), placeholder)
    rows: list[tuple[str, tuple[int, ...], Any, str]]
    if reading.members != "layers" or collection.nth is not None:
        found = layers_of(collection, reading)
        rows = [
            (layer.name, layer.shape, layer.views[0].stored.dtype, _describe([layer], reading))
            for layer in found.layers
        ]
    else:
        if len(collection.members) == 1 and collection.members[0].stored.fault:
            raise InputError(collection.members[0].stored.fault)
        layers = [m for m in collection.members if not why_not_a_layer(m, reading)]
        layers, ordered = arranged(layers, reading.selection.include)
        if not ordered and not reading.order:
            runtime.note(f"{collection.label}: nothing but the alphabet gives its layers an order")
        rest = [m for m in collection.members if why_not_a_layer(m, reading)]
        rows = [
            (m.name, m.stored.shape, m.stored.dtype, _reading_of(collection, m, reading))
            for m in layers + rest
        ]
    return collection.label, [
        {"name": name, "shape": list(shape), "dtype": dtype_name(dtype), "read_as": how}
        for name, shape, dtype, how in rows
    ]
