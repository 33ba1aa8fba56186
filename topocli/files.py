"""The one door for every file that is read. It notes each file's identity as it is opened.

That record keeps an output from replacing an input, and shows an input that changes midway.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from topocli.errors import InputError

Identity = tuple[int, int, int, int]  # device, inode, size and time of the last change


def _identity(path: Path) -> Identity | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@dataclass
class Ledger:
    outputs: set[tuple[int, int]]  # the device and inode of each that exists
    bare: Sequence[Path]  # the outputs that are only numbers, which nothing tells from an input
    read: dict[Path, Identity] = field(default_factory=dict)

    def require_unchanged(self) -> None:
        for path, identity in list(self.read.items()):
            if _identity(path) != identity:
                raise InputError(
                    f"{path} changed while it was being read, so the result would mix two versions "
                    "of it. Run this again once it is saved."
                )


_ledger: ContextVar[Ledger] = ContextVar("ledger")
ledger = _ledger.get


@contextmanager
def recording(outputs: Sequence[Path], bare: Sequence[Path] = ()) -> Iterator[Ledger]:
    token = _ledger.set(Ledger({found[:2] for found in map(_identity, outputs) if found}, bare))
    try:
        yield ledger()
    finally:
        _ledger.reset(token)


def admit(path: str | os.PathLike[str]) -> Path:
    """Call this before reading a file."""
    path, record = Path(path), ledger(None)
    if record and path.is_file() and (identity := _identity(path)):
        if identity[:2] in record.outputs:
            raise InputError(f"{path} is an input, and would be overwritten. Write elsewhere.")
        record.read.setdefault(path.absolute(), identity)
    return path


def refuse_bare_outputs(source: str, would_read: Callable[[Path], bool]) -> None:
    """Call this before reading a folder or a glob."""
    record = ledger(None)
    for path in record.bare if record else ():
        if would_read(path.resolve()):
            raise InputError(
                f"{path} lies among the files of {source}, so an input would be overwritten, or "
                "it would be read as one the next time. Write it elsewhere."
            )
