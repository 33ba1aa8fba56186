"""The names that a source gives its own samples, which show whether two inputs are in step."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from topocli import files
from topocli.errors import InputError
from topocli.sources.collection import Member, file_named
from topocli.sources.labels import as_text, read_labels
from topocli.sources.layer import Layer
from topocli.sources.stored import Stored, Table

_NAMES = ("ids", "sample_ids")
_ID_COLUMN = re.compile(r"(.*[_ .])?ids?", re.IGNORECASE)


class Ids:
    """Finds the ids of one source's layers, and reads each vector once."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._vectors: dict[int, list[str]] = {}
        self._folders: dict[tuple[Path, int], list[str] | None] = {}

    def name(self, layer: Layer, parts: Sequence[Member], role: str) -> None:
        if role == "samples":
            layer.ids, layer.ids_bind = [member.name for member in parts], True
            return
        found = [ids for ids in map(self._of, parts) if ids]
        if len(found) < len(parts):
            layer.ids, layer.ids_bind = self._in_folder(parts[0], layer.n), True
            return
        vectors = {id(ids): ids for ids, _ in found}  # shards in one container share one
        ids = [name for each in vectors.values() for name in each]
        layer.ids_bind, shape = all(binding for _, binding in found), layer.views[0].shape
        if len(ids) == layer.n:
            layer.ids = ids
        elif shape[1:2] == (len(ids),) and layer.ids_bind:
            raise InputError(
                f"{layer.label} has the shape {shape} but {len(ids)} ids, so its samples are not "
                f"its rows. Use {'--layer-axis 0 or ' * (len(shape) > 2)}--sample-axis 1."
            )

    def _of(self, member: Member) -> tuple[list[str], bool] | None:
        """A member's ids, and whether other ids would mean other samples."""
        own = next(filter(None, map(member.sibling, _NAMES)), None)
        stored = own or member.siblings.get("obs/_index")
        if stored and stored.fault:
            self._notes.append(f"the order of the rows is not checked, since {stored.fault}")
        elif stored and stored.is_vector:
            return self._text(stored), stored is own
        if not isinstance(table := member.stored, Table):
            return None
        labels = table.labels if table.index is None else table.labels | {"": table.index}
        for name in sorted(labels, key=lambda name: not _ID_COLUMN.fullmatch(name)):
            if len(set(ids := as_text(labels[name]))) == len(ids):
                return ids, bool(_ID_COLUMN.fullmatch(name))
        return None

    def _text(self, stored: Stored) -> list[str]:
        if id(stored) not in self._vectors:
            self._vectors[id(stored)] = as_text(stored[...])
        return self._vectors[id(stored)]

    def _in_folder(self, member: Member, n: int) -> list[str] | None:
        if member.path is None:
            return None
        key = member.path.parent, n
        if key not in self._folders:
            self._folders[key] = None
            for path in filter(None, (file_named(member.path.parent, name) for name in _NAMES)):
                files.admit(path)
                with suppress(InputError):  # such a file may belong to other arrays in the folder
                    self._folders[key] = read_labels(path, n, "ids")
        return self._folders[key]
