"""The result of a command, as it is printed and stored."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from topocli import files
from topocli.errors import InputError
from topocli.lazy import np

if TYPE_CHECKING:
    from topocli.core.arrays import Floats

SCHEMA = 1
STATISTICS = ("std", "stderr", "chance", "adjusted", "p_value", "scale_free", "equal_size")
PARTS = ("scores", *STATISTICS)  # each has values by score, all in one shape


class Document(dict[str, Any]):
    """The JSON document of docs/results.md. Its keys can also be read as attributes."""

    def __init__(self, *arguments: Any, **keys: Any) -> None:
        super().__init__(*arguments, **keys)
        self.tables: dict[str, Any] = {}  # side outputs
        self.drawing: dict[str, Any] = {}  # what its picture needs besides

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        if name in ("rows", "columns", *STATISTICS):
            return None
        raise AttributeError(name)

    def cells(self) -> list[tuple[Any, Any]]:
        """The names of each cell's row and column, or None where there are none."""
        rows, columns = self.get("rows") or [None], self.get("columns") or [None]
        return [(row, column) for row in rows for column in columns]

    def in_cells(self, values: Any) -> list[Any]:
        """Something in the shape of a score, in the order of `cells`."""
        if "columns" in self:
            return list(chain(*values))
        return list(values) if "rows" in self else [values]

    def has(self, name: str, part: str) -> bool:
        return name in self.get(part, ())

    def flat(self, name: str, part: str = "scores") -> list[Any]:
        """A score's values, or one of its statistics, in the order of `cells`."""
        return (
            self.in_cells(self[part][name]) if self.has(name, part) else [None] * len(self.cells())
        )

    def array(self, score: str, part: str = "scores") -> Floats:
        """A score as a NumPy array, with NaN where it is undefined.

        Parameters
        ----------
        score : str
            Its name.
        part : str
            "scores", or a statistic such as "adjusted" or "stderr".
        """
        if not self.has(score, part):
            held = ", ".join(self.get(part, ())) or "none"
            raise InputError(f"the result has no {score!r} in its {part}, which holds {held}.")
        return np.array(self[part][score], float)

    def to_json(self) -> str:
        """The text of its JSON file."""
        return "".join(self.json_pieces())

    def json_pieces(self) -> Iterator[str]:
        return chain(_layout(self, ""), "\n")


def document(command: str, inputs: list[Any], **body: Any) -> Document:
    body = {"settings": {}, "derived": {}} | {k: v for k, v in body.items() if v is not None}
    return Document(schema=SCHEMA, command=command, inputs=inputs, **body)


def label_of(source: Any, name: str = "the result") -> str:
    return name if isinstance(source, Mapping) else os.fspath(source)


def load(source: Any, name: str = "the result") -> Document:
    from topocli.results.structure import fault

    label = label_of(source, name)
    try:
        found = (
            source if isinstance(source, Mapping) else json.loads(files.admit(source).read_bytes())
        )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{label} is not JSON. Write the result with -o FILE.json.") from None
    if not isinstance(found, Mapping) or not isinstance(found.get("schema"), int):
        raise InputError(f"{label} is not a topocli result. Write one with -o FILE.json.")
    if found["schema"] > SCHEMA:
        raise InputError(f"{label} has schema {found['schema']}, from a newer topocli. Upgrade.")
    loaded = Document({"inputs": [], "settings": {}, "derived": {}, "notes": []} | dict(found))
    if why := fault(loaded, PARTS):
        raise InputError(f"{label} is damaged: {why}. Compute it again.")
    return loaded


def _layout(value: Any, indent: str) -> Iterator[str]:
    """JSON with a line per row of a matrix, which reads and diffs well."""
    inner = indent + "  "
    if isinstance(value, dict) and value and len(indent) < 4:
        for k, (key, member) in enumerate(value.items()):
            yield f"{',' if k else '{'}\n{inner}{json.dumps(key)}: "
            yield from _layout(member, inner)
        yield f"\n{indent}}}"
    elif isinstance(value, list) and value and isinstance(value[0], list | dict):
        for k, member in enumerate(value):
            yield f"{',' if k else '['}\n{inner}{_line(member)}"
        yield f"\n{indent}]"
    else:
        yield _line(value)


def _line(value: Any) -> str:
    if isinstance(value, list) and len(value) > 50 and isinstance(value[0], float):
        from msgspec.json import encode  # ten times as fast on long rows of floats

        return encode(value).decode().replace(",", ", ")
    return json.dumps(value, allow_nan=False)
