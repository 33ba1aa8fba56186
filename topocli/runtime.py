"""What a running job shares: its threads, its progress display, its notes and its cancellation."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

Advance = Callable[[float], None]

# Shorter tasks lose more to handing over the GIL than a second thread gains.
_SHORTEST_TASK = 5e-4


class Cancelled(Exception):
    """Stops a thread whose job has failed or was interrupted elsewhere."""


class Observer:
    """Watches a job. This one shows nothing."""

    @contextmanager
    def stage(self, title: str, total: float) -> Iterator[Advance]:
        yield lambda amount: None

    def announce(self, message: str) -> None:
        """Say something about the run itself, which is no part of its result."""


@dataclass(frozen=True)
class Runtime:
    threads: int = 1
    observer: Observer = field(default_factory=Observer)
    cancelled: threading.Event = field(default_factory=threading.Event)
    notes: list[str] = field(default_factory=list)
    in_shell: bool = False  # messages then name flags, and the command line prints the notes


_runtime: ContextVar[Runtime] = ContextVar("runtime", default=Runtime())  # noqa: B039
current = _runtime.get


@contextmanager
def configured(**changes: Any) -> Iterator[None]:
    token = _runtime.set(replace(current(), **changes))
    try:
        yield
    finally:
        _runtime.reset(token)


def note(message: str) -> None:
    """Add a line to the result's notes."""
    current().notes.append(message)


def stop_if_cancelled() -> None:
    if current().cancelled.is_set():
        raise Cancelled


@contextmanager
def stage(title: str, total: float) -> Iterator[Advance]:
    """Report progress. Each report is also where a cancelled job stops."""
    runtime = current()
    with runtime.observer.stage(title, total) as show:

        def advance(amount: float) -> None:
            if runtime.cancelled.is_set():
                raise Cancelled
            show(amount)

        yield advance


@cache
def _pools(*loaded: bool) -> list[Any]:
    """The thread pools of the libraries loaded so far. SciPy and scikit-learn bring their own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_limits: list[int] = []  # in force, in any thread
_sizes: dict[str, tuple[Any, int]] = {}  # each pool and the host's size for it, meanwhile
_limiting = threading.Lock()


def _resize_pools() -> None:
    import numpy  # noqa: F401

    for pool in _pools("scipy.linalg._fblas" in sys.modules, "scipy.special" in sys.modules):
        if pool.filepath not in _sizes:
            _sizes[pool.filepath] = pool, pool.num_threads
    for pool, size in _sizes.values():
        pool.set_num_threads(min(_limits, default=size))
    if not _limits:
        _sizes.clear()


@contextmanager
def blas_threads(count: int | None = None) -> Iterator[None]:
    """Hold BLAS to the job's threads. The pools belong to the process, so calls share them."""
    count = count or current().threads
    with _limiting:
        _limits.append(count)
        _resize_pools()
    try:
        yield
    finally:
        with _limiting:
            _limits.remove(count)
            _resize_pools()


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], seconds_each: float = 1.0, at_most: int = 2**31
) -> list[R]:
    """Map on the job's threads. Inside it, BLAS and nested maps run on one thread."""
    tasks = list(items)
    count = min(current().threads, len(tasks), at_most)
    if count < 2 or seconds_each < _SHORTEST_TASK:
        return [function(task) for task in tasks]

    inner = replace(current(), threads=1, cancelled=threading.Event())
    queue = enumerate(tasks)
    results: list[Any] = [None] * len(tasks)
    failures: dict[int, BaseException] = {}

    def work() -> None:
        _runtime.set(inner)
        for index, task in queue:
            try:
                results[index] = function(task)
            except Cancelled:
                return
            except BaseException as failure:
                failures[index] = failure
                inner.cancelled.set()
            if inner.cancelled.is_set():
                return

    workers = [
        threading.Thread(target=copy_context().run, args=[work], daemon=True) for _ in range(count)
    ]
    with blas_threads(1):
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        finally:
            inner.cancelled.set()
    if failures:
        raise failures[min(failures)]
    return results
