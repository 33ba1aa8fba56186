"""Telling diagrams from activations, and finding each one's dimensions, births and deaths."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topocli.core.arrays import Array, Floats
from topocli.errors import InputError
from topocli.sources.collection import Member, open_source
from topocli.sources.formats.columns import counts_rows
from topocli.sources.formats.diagram_files import diagram_readers, named_table
from topocli.sources.labels import as_text
from topocli.sources.members import Reading, wanted_members, why_not_a_layer
from topocli.sources.names import naturally
from topocli.sources.settle import Source, layers_of
from topocli.sources.stored import InMemory, Listing, Row, Stored, Table

_DIMENSION = re.compile(r"(.*[_ .]|h|hom|homology)?(dim(ension)?|degree)|pairtype|homology|[hkq]")
_CROSS_COLUMNS = 8  # dim, birth, death, four samples and the closer input


class Diagram(NamedTuple):
    name: str
    label: str
    points: Floats  # rows of (dimension, birth, death), in the input's order


def named_columns(stored: Stored) -> dict[str, Array] | None:
    """A table's columns, if their names say that it is a diagram."""
    if not isinstance(stored, Table) or not stored.named:
        return None
    columns = {
        re.sub(r"(s|[ _]?time)$", "", name.lower()): values
        for name, values in stored.columns.items()
    }
    return (
        columns if "birth" in columns and ("death" in columns or "persistence" in columns) else None
    )


def is_diagram(member: Member) -> bool:
    shape = member.stored.shape
    if named_columns(member.stored) is not None or shape == (0,):
        return True
    if len(shape) == 2 and shape[1] == _CROSS_COLUMNS and member.stored.dtype == np.float64:
        dim, birth, death, *samples = member.stored[:256].T
        with np.errstate(invalid="ignore"):
            return bool(
                (dim >= 1).all()
                and (birth < death).all()
                and not (np.array([dim, *samples]) % 1).any()
            )
    return (len(shape) == 2 and shape[1] in (2, 3)) or (len(shape) == 3 and shape[2] == 3)


def _can_be_dimension(column: Array) -> bool:
    return bool(np.isfinite(column).all() and (column >= 0).all() and not (column % 1).any())


def _dimension_column(member: Member, columns: dict[str, Array]) -> str | None:
    known = ("", "index", "birth", "death", "persistence", "set")
    others = [name for name in columns if name not in known]
    for name in others:
        column = columns[name]
        spelled = column.dtype.kind == "U" and all(re.fullmatch("[Hh][0-9]+", c) for c in column)
        if _DIMENSION.fullmatch(name) or spelled:
            return name
    if len(others) == 1 and (column := columns[others[0]]).dtype.kind == "f":
        few = 1 < len(set(column)) < len(column)
        if few and _can_be_dimension(column) and column.max() < 10:
            raise InputError(
                f"{member.label}: the column {others[0]} may be the dimension. "
                "Rename it dim, or remove it."
            )
    return None


def _from_columns(member: Member, columns: dict[str, Array]) -> Iterator[Diagram]:
    def numbers(name: str) -> Floats:
        try:  # GUDHI's tables name dimensions H0, H1, …
            return (
                np.char.lstrip(columns[name], "Hh").astype(float)
                if columns[name].dtype.kind == "U"
                else columns[name].astype(float)
            )
        except ValueError:
            raise InputError(
                f"the {name} column of {member.label} holds text. Save numbers."
            ) from None

    birth = numbers("birth")
    death = numbers("death") if "death" in columns else birth + numbers("persistence")
    dim = numbers(name) if (name := _dimension_column(member, columns)) else np.zeros(len(birth))
    points = np.column_stack([dim, birth, death])
    if "isfinite" in columns:  # TTK ends an essential pair at the greatest value
        points[numbers("isfinite") == 0, 2] = np.inf
    if "pairidentifier" in columns:  # TTK draws the diagonal as one more row, which must not count
        points[numbers("pairidentifier") == -1] = 0
    if "set" not in columns:
        yield Diagram(member.name, member.label, points)
        return
    sets = np.array(as_text(columns["set"]))
    for name in naturally(set(sets.tolist())):
        yield Diagram(f"{member.name}/{name}", f"{name} of {member.label}", points[sets == name])


def _from_array(member: Member) -> Iterator[Diagram]:
    values = member.stored[...].astype(np.float64)
    if isinstance(member.stored, Table) and values.shape[1] == 2:  # a label may be the dimension
        first, second = (name.lower() for name in member.stored.features)
        if any(map(_DIMENSION.fullmatch, (first, second))) or "death" in first or "birth" in second:
            raise InputError(
                f"{member.label} has the columns {first} and {second}, not births and then deaths. "
                "Name those birth and death, or use --points if its rows are points."
            )
        labels = {name.lower(): column for name, column in member.stored.labels.items()}
        yield from _from_columns(member, labels | {"birth": values[:, 0], "death": values[:, 1]})
        return
    if values.ndim == 3:
        for k, points in enumerate(values):
            suffix = f"/{k}" * (len(values) > 1)
            yield Diagram(member.name + suffix, member.label + suffix, points[:, [2, 0, 1]])
        return
    values = values.reshape(-1, 2) if values.ndim == 1 else values[:, :3]
    if values.shape[1] == 2:
        yield Diagram(member.name, member.label, np.column_stack([np.zeros(len(values)), values]))
        return
    with np.errstate(invalid="ignore"):
        options = [p for p in (values, values[:, [2, 0, 1]]) if _can_be_dimension(p[:, 0])]
    if len(options) == 2:
        options = [p for p in options if not (p[:, 2] < p[:, 1]).any()] or options[:1]
    if len(options) == 2 and len(values) and not np.array_equal(options[0], options[1]):
        raise InputError(
            f"{member.label}: either its first or its last column may be the dimension. "
            "Save it as CSV with the header dim,birth,death."
        )
    if not options:
        raise InputError(
            f"{member.label} has three columns, but neither the first nor the last is a dimension. "
            "Name the columns birth, death and dim, or use --points if its rows are points."
        )
    if counts_rows(options[0][:, 0]):
        raise InputError(
            f"{member.label}: what would be its dimension counts its rows, like an index. Remove "
            "that column, as with --label-column 0, or name the columns dim, birth and death."
        )
    yield Diagram(member.name, member.label, options[0])


def _checked(diagram: Diagram) -> Diagram:
    dim, birth, death = diagram.points.T
    if (death < birth).any() and not ((birth < death) & (death < np.inf)).any():
        raise InputError(
            f"{diagram.label} lies wholly below the diagonal, as a diagram of superlevel sets "
            "does. Negate its births and finite deaths, and write inf for an infinite death. If "
            "its columns are death and then birth, swap them, and if its rows are points, use "
            "--points."
        )
    faults = (
        (
            np.isnan(diagram.points).any(1),
            "holds NaN or a missing value. Write inf for an infinite death",
        ),
        (np.isinf(birth), "has an infinite birth. Remove it"),
        (death < birth, "dies before its birth. Use --points if its rows are points, not bars"),
        (
            ~((dim >= 0) & (dim < 2**31) & (dim == np.floor(dim))),
            "has a dimension that is no whole number from 0",
        ),
    )
    for bad, cause in faults:
        if bad.any():
            raise InputError(f"row {bad.argmax()} of {diagram.label} {cause}.")
    return diagram


def _vectors_as_tables(members: list[Member]) -> Iterator[Member]:
    """Vectors named birth and death, as in our .npz, are one table. MATLAB's 1 × 2 is one bar."""
    for member in members:
        vectors = member.siblings
        if (
            isinstance(member.stored, Row)
            and member.stored.shape == (2,)
            and "birth" not in vectors
        ):
            yield member._replace(stored=InMemory.of(member.stored.values[None]))
        elif not (
            member.key and len(member.stored.shape) == 1 and {"birth", "death"} <= vectors.keys()
        ):
            yield member
        elif member.key == "birth":
            columns = {key: v[...] for key, v in vectors.items() if v.shape == member.stored.shape}
            label = member.label.removesuffix("::birth")
            yield Member(
                member.file or Path(label).stem,
                label,
                named_table(columns)[""],
                "",
                "",
                Listing({}),
                member.path,
            )


def open_diagrams(
    source: Any, options: Reading, points: bool, placeholder: str
) -> tuple[list[Diagram], Source]:
    """The diagrams in a source, and its layers, whose diagrams are still to be computed."""
    collection = open_source(
        source, options.selection if points else diagram_readers(options.selection), placeholder
    )
    as_layers = (
        points
        or options.members != "layers"
        or options.layer_axis is not None
        or options.pool
        or collection.nth is not None
    )
    if as_layers or options.metric == "precomputed":
        return [], layers_of(collection, options)

    collection = collection._replace(members=list(_vectors_as_tables(collection.members)))
    reasons = [
        "" if m.stored.shape == (0,) else why_not_a_layer(m, options) for m in collection.members
    ]
    members = wanted_members(collection, reasons, "diagrams")
    diagrams: list[Diagram] = []
    rest = []
    for member in members:
        if isinstance(member.stored, Table) and "CriticalType" in member.stored.columns:
            raise InputError(
                f"{member.label} is the point data of a TTK diagram. Export its cell data, which "
                "has PairType, Birth and Persistence."
            )
        if not is_diagram(member):
            rest.append(member)
        elif (columns := named_columns(member.stored)) is not None:
            diagrams += _from_columns(member, columns)
        else:
            diagrams += _from_array(member)
    found = Source(collection.label, [])
    if rest:
        found = layers_of(collection._replace(members=rest), options)
    return list(map(_checked, diagrams)), found
