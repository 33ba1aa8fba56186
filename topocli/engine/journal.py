"""The finished cells of a long sweep, kept on disk so that the same command can resume."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from topocli import files
from topocli.engine.work import Outcome

_EVERY = 0.25  # seconds between writes


class Journal:
    """A line of JSON with the job's key, then a line per cell. A torn line is passed over."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._lock, self._inputs = path, threading.Lock(), files.ledger()
        self._waiting: list[str] = []
        self._written = time.monotonic()
        with suppress(FileNotFoundError), path.open(errors="replace") as file:
            if file.readline().rstrip("\n") == json.dumps(key):
                return
        path.unlink(missing_ok=True)
        path.write_text(json.dumps(key))

    def finished(self, tag: int) -> Iterator[tuple[int, Outcome]]:
        with self._path.open(errors="replace") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    own, number, outcome = json.loads(line)
                    if own == tag:
                        yield number, outcome

    def add(self, tag: int, number: int, outcome: Outcome) -> None:
        with self._lock:
            self._waiting.append(f"\n{json.dumps([tag, number, outcome])}")
        if time.monotonic() > self._written + _EVERY:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            self._inputs.require_unchanged()
            with self._path.open("a") as file:
                file.writelines(self._waiting)
            self._waiting, self._written = [], time.monotonic()
