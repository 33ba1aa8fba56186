"""The names that a source gives its own samples, which show whether two inputs are in step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.collection import Member, file_named
from topocli.sources.labels import ID_COLUMN, as_text, read_labels
from topocli.sources.layer import Ids, Layer
from topocli.sources.stored import Stored

_NAMES = ("ids", "sample_ids")


class IdFinder:
    """Finds the ids of one source's layers. Each vector is read once, and only if it is needed."""

    def __init__(self) -> None:
        self._vectors: dict[int, list[str]] = {}
        self._in_file = cache(_in_file)

    def of(self, layer: Layer, parts: Sequence[Member], role: str) -> Callable[[], Ids | None]:
        if role == "samples":
            return lambda: Ids([member.name for member in parts], "the members' names", True)
        own = [next(filter(None, map(member.sibling, _NAMES)), None) for member in parts]
        vectors = list({id(v): v for v in own if v and (v.is_vector or v.fault)}.values())
        count, shape = sum(max(v.shape, default=0) for v in vectors), layer.views[0].shape
        if all(own) and count != layer.n and shape[1:2] == (count,):
            raise InputError(
                f"{layer.label} has the shape {shape} but {count} ids, so its samples are not "
                f"its rows. Use {'--layer-axis 0 or ' * (len(shape) > 2)}--sample-axis 1."
            )
        if all(own) and vectors:
            return partial(self._joined, vectors, layer.n, "its ids", True)
        folder = parts[0].path and parts[0].path.parent
        beside = [
            files.admit(path) for name in _NAMES if folder and (path := file_named(folder, name))
        ]
        return partial(self._in_columns, parts, layer.n, beside)

    def _joined(self, vectors: Sequence[Stored], n: int, origin: str, bind: bool) -> Ids | None:
        for vector in vectors:
            if vector.fault or vector.skip:
                runtime.note(
                    f"the order of the rows is not checked, since {vector.fault or vector.skip}"
                )
                return None
            if id(vector) not in self._vectors:
                self._vectors[id(vector)] = as_text(vector[...])
        names = [name for vector in vectors for name in self._vectors[id(vector)]]
        return Ids(names, origin, bind) if len(names) == n else None

    def _in_columns(self, parts: Sequence[Member], n: int, beside: Sequence[Path]) -> Ids | None:
        """The first column that is named id or whose values all differ, or else a file of ids."""
        for name in sorted(parts[0].stored.beside, key=lambda name: not ID_COLUMN.fullmatch(name)):
            columns = [
                member.stored.beside[name] for member in parts if name in member.stored.beside
            ]
            bind = bool(ID_COLUMN.fullmatch(name))
            if len(columns) == len(parts) and (
                bind or not name or columns[0].dtype.kind != "f" or not columns[0].hidden
            ):
                found = self._joined(
                    columns, n, f"the column {name}" if name else "the index", bind
                )
                unique = (len(set(self._vectors[id(c)])) == c.shape[0] for c in columns)
                if found and (name.lower() in ("id", *_NAMES) or all(unique)):
                    return found
        return next(filter(None, (self._in_file(path, n) for path in beside)), None)


def _in_file(path: Path, n: int) -> Ids | None:
    with suppress(InputError):  # such a file may belong to other arrays in the folder
        return Ids(read_labels(path, n, "ids"), path.name, True)
    return None
