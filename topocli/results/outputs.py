"""Output files: checked before the work starts, and put in place whole, the main result last."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from topocli.errors import InputError
from topocli.options.kinds import flag

Writer = Callable[[IO[bytes], str], None]  # given a file and its extension

_unfinished: set[Path] = set()
_lock = threading.RLock()


def abandon() -> None:
    """Delete every unfinished file and let no other appear. For a process about to exit."""
    _lock.acquire()
    for path in _unfinished:
        path.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = (
            "Create its folder first"
            if isinstance(error, FileNotFoundError)
            else "Choose another place"
        )
        raise InputError(f"cannot write {path}: {error.strerror or error}. {remedy}.") from None


def journal_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.journal")


def is_device(path: Path) -> bool:
    return (path.exists() and not path.is_file() and not path.is_dir()) or path.parent in (
        Path("/dev"),
        Path("/dev/fd"),
    )


class Outputs:
    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        self._suffixes: dict[str, str] = {}
        self._staged: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        for temporary in self._staged.values():
            with suppress(OSError):
                temporary.unlink()
            _unfinished.discard(temporary)

    def plan(self, option: str, target: Any, suffixes: Sequence[str]) -> None:
        """Check now that this file can be written later."""
        if target is None or isinstance(target, bool):  # True keeps a table in the result
            return
        path = Path(target).expanduser()
        with _writing(path):
            device = is_device(path)
            suffix = path.suffix.lower() or suffixes[0] * device
            if path.is_dir():
                raise InputError(f"{flag(option)} {path} is a folder. Name a file.")
            if suffix not in suffixes:
                raise InputError(
                    f"{flag(option)} {path}: the extension must be one of {', '.join(suffixes)}."
                )
            if not device:
                if path.resolve() in map(Path.resolve, self.paths.values()):
                    raise InputError(f"two outputs are both {path}. Give each its own file.")
                if path.exists() and not os.access(path, os.W_OK):
                    raise InputError(f"cannot write {path}: it is read-only. Choose another file.")
                with _lock:
                    probe = self._temporary(path)
                    probe.touch()
                    probe.unlink()
        self.paths[option], self._suffixes[option] = path, suffix

    @staticmethod
    def _temporary(path: Path) -> Path:
        real = path.resolve()
        return real.with_name(f".{real.name[:100]}.{os.urandom(4).hex()}.tmp")

    def write(self, option: str, writer: Writer) -> None:
        """Write a planned file beside its place, where `commit` will move it."""
        path = self.paths[option]
        with _writing(path):
            if is_device(path):
                import io

                writer(buffer := io.BytesIO(), self._suffixes[option])
                with path.open("ab") as device:
                    device.write(buffer.getvalue())
                return
            with _lock:
                temporary = self._staged[path] = self._temporary(path)
                _unfinished.add(temporary)
                file = temporary.open("x+b")
            with file:
                if path.exists():
                    temporary.chmod(stat.S_IMODE(path.stat().st_mode))
                writer(file, self._suffixes[option])
                file.flush()
                os.fsync(file.fileno())

    def commit(self) -> None:
        with _lock:
            for path, temporary in self._staged.items():
                with _writing(path):
                    os.utime(temporary)  # so that Make sees the main result as the newest
                    temporary.replace(path.resolve())
        if "output" in self.paths:
            with suppress(OSError):
                journal_path(self.paths["output"]).unlink()
