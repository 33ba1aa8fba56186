"""The names that a source gives its own samples, which show whether two inputs are in step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.collection import Member, file_named
from topocli.sources.folders import is_output
from topocli.sources.labels import ID_COLUMN, as_text, read_labels
from topocli.sources.layer import INDEX, Ids, Layer
from topocli.sources.members import BOOKKEEPING, LIKE_A_LAYER
from topocli.sources.stored import Stored

_NAMES = ("ids", "sample_ids")


class IdFinder:
    """Finds the ids of one source's layers. Each vector is read once, and only if it is needed."""

    def __init__(self) -> None:
        self._vectors: dict[int, list[str]] = {}
        self._in_file, self._array_files = cache(_in_file), cache(_array_files)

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
        return partial(self._around, layer, parts, beside)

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

    def _around(self, layer: Layer, parts: Sequence[Member], beside: Sequence[Path]) -> Ids | None:
        """A column of ids, a table's index or a file of ids. A mere count says the least."""
        index = self._in_column(parts, "", layer.n)
        names = sorted(
            filter(None, parts[0].stored.beside), key=lambda n: not ID_COLUMN.fullmatch(n)
        )
        for name in names:
            if found := self._in_column(parts, name, layer.n):
                return found._replace(table_index=index)
        if index and not index.mere_count and len(set(index.names)) == layer.n:
            return index
        for path in beside:
            if found := self._in_file(path, layer.n):
                kin = self._array_files(path.parent, next(iter(layer.paths)).suffix)
                return found._replace(rivals=kin - layer.paths, table_index=index)
        return index

    def _in_column(self, parts: Sequence[Member], name: str, n: int) -> Ids | None:
        """If it is the index, whose name is "", or is named id, or if its values all differ."""
        columns = [member.stored.beside[name] for member in parts if name in member.stored.beside]
        if len(columns) < len(parts):
            return None
        bind = bool(ID_COLUMN.fullmatch(name))
        if name and not bind and columns[0].dtype.kind == "f" and columns[0].hidden:
            return None
        found = self._joined(columns, n, f"the column {name}" if name else INDEX, bind)
        unique = (len(set(self._vectors[id(c)])) == c.shape[0] for c in columns)
        return found if found and (name.lower() in ("", "id", *_NAMES) or all(unique)) else None


def _array_files(folder: Path, suffix: str) -> frozenset[Path]:
    """The files of one format that may hold samples of their own, as a model's layers do not."""
    paths = [
        path.absolute()
        for path in folder.glob(f"[!.]*{suffix}")
        if not BOOKKEEPING.fullmatch(path.stem.lower()) and not is_output(path, False)
    ]
    return frozenset() if all(LIKE_A_LAYER.search(p.stem) for p in paths) else frozenset(paths)


def _in_file(path: Path, n: int) -> Ids | None:
    with suppress(InputError):  # such a file may belong to other arrays in the folder
        return Ids(read_labels(path, n, "ids"), path.name, True)
    return None
