"""Progress bars and announcements on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from topocli.results.tables import printable
from topocli.runtime import Advance, Observer

_PATIENCE = 0.5  # seconds that a stage runs before it gets a bar
_MOST_BARS = 4


def say(kind: str, message: str) -> None:
    if sys.stderr:
        with suppress(OSError):  # a message that cannot be shown changes no outcome
            print(f"{kind}: {printable(message)}", file=sys.stderr, flush=True)


class Announcer(Observer):
    def announce(self, message: str) -> None:
        say("note", message)


class _Stage:
    def __init__(self, title: str, total: float) -> None:
        self.title, self.total, self.done, self.start = title, total, 0.0, time.monotonic()

    def advance(self, amount: float) -> None:
        self.done += amount


class ProgressBars(Announcer):
    """Work only counts. A thread of its own draws, and short jobs never import Rich."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []
        self._stopped = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._painter.start()

    @contextmanager
    def stage(self, title: str, total: float) -> Iterator[Advance]:
        self._stages.append(stage := _Stage(title, total))
        try:
            yield stage.advance
        finally:
            self._stages.remove(stage)

    def _slow(self) -> list[_Stage]:
        slow = [stage for stage in self._stages if time.monotonic() - stage.start > _PATIENCE]
        return ([stage for stage in slow if stage.total != 1] or slow)[:_MOST_BARS]

    def _paint(self) -> None:
        while not self._slow():
            if self._stopped.wait(0.1):
                return
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            *Progress.get_default_columns()[1:],
        )
        bars: dict[_Stage, Any] = {}
        with Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        ) as progress:
            while not self._stopped.is_set():
                slow = self._slow()
                for stage in set(bars) - set(slow):
                    progress.remove_task(bars.pop(stage))
                for stage in slow:
                    if stage not in bars:
                        bars[stage] = progress.add_task(
                            ascii(stage.title)[1:-1], total=stage.total if stage.total > 1 else None
                        )
                    progress.update(bars[stage], completed=stage.done)
                progress.refresh()
                self._stopped.wait(0.1)

    def close(self) -> None:
        self._stopped.set()
        self._painter.join(1)
