"""One set of samples, or two on the same samples, with what has been found about them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from topocli.errors import Undefined
from topocli.summaries.summary import Summary, with_needs
from topocli.summaries.survey import survey

if TYPE_CHECKING:
    from topocli.core.arrays import Ints
    from topocli.core.space import Space

T = TypeVar("T")


class Subject:
    label: str

    def __init__(self, n: int) -> None:
        self.n = n
        self.found: dict[Summary[Any, Any], Any] = {}
        self.pending: dict[Summary[Any, Any], Any] = {}  # collectors in the pass under way
        self.shares_pass = False  # whole tiles will pass by, whatever else it wants
        self.memory = float("inf")  # by which work on it may grow, where that cannot be foreseen
        self._lock = threading.RLock()

    @property
    def members(self) -> Sequence[Representation]:
        raise NotImplementedError

    def __getitem__(self, summary: Summary[Any, T]) -> T:
        """A summary's value. One that no score declared gets a pass of its own."""
        if (value := self.found.get(summary)) is None:
            with self._lock:
                if summary not in self.found:
                    self._find(summary)
                value = self.found[summary]
        return value  # type: ignore[no-any-return]

    def _find(self, summary: Summary[Any, Any]) -> None:
        if summary.eager:
            survey([([summary], [self])])
        else:
            self.found[summary] = summary.finish(self, None)

    def require_variation(self) -> None:
        for side in self.members:
            if side.space.constant:
                cause = "it has one row" if side.n == 1 else "all its rows are equal"
                raise Undefined(side.label, cause)


class Representation(Subject):
    """Loads its space on demand. After `release`, only its small summaries remain."""

    def __init__(self, label: str, n: int, load: Callable[[], Space], first: int = 0) -> None:
        """In a union of two sets, the `first` so many rows are one of them."""
        super().__init__(n)
        self.label, self._load, self.first = label, load, first
        self._space: Space | None = None
        self._loading = threading.Lock()

    @property
    def members(self) -> Sequence[Representation]:
        return (self,)

    @property
    def root(self) -> Representation:
        """The one whose summaries give its own."""
        return self

    @property
    def space(self) -> Space:
        with self._loading:
            self._space = self._space or self._load()
            return self._space

    def release(self) -> None:
        self._space = None
        self.found = {summary: value for summary, value in self.found.items() if summary.lasts}

    def take(self, samples: Ints) -> Representation:
        return Representation(self.label, len(samples), lambda: self.space.take(samples))


class Shuffled(Representation):
    """The same samples in another order, with the summaries that carry over."""

    def __init__(self, original: Representation, order: Ints) -> None:
        super().__init__(
            original.label, original.n, lambda: original.space.take(order), original.first
        )
        self._original, self._order = original, order

    @property
    def root(self) -> Representation:
        return self._original

    def _find(self, summary: Summary[Any, Any]) -> None:
        if not summary.eager:
            return super()._find(summary)
        if (value := summary.reordered(self._original[summary], self._order)) is None:
            afresh = Representation(self.label, self.n, self._load)
            afresh.found = {need: self[need] for need in with_needs(summary.needs())}
            value = afresh[summary]
        self.found[summary] = value


class Pair(Subject):
    def __init__(self, a: Representation, b: Representation) -> None:
        super().__init__(a.n)
        self.a, self.b, self.label = a, b, f"{a.label} against {b.label}"

    @property
    def members(self) -> Sequence[Representation]:
        return self.a, self.b
