"""What a summary is: what it depends on, what it costs, and how it takes tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from topocli import runtime

if TYPE_CHECKING:
    from topocli.core.arrays import Ints

S = TypeVar("S")  # its subject: a Representation, or a Pair of them
T = TypeVar("T")  # its value

FLOPS = 1.5e11  # per thread. Plans use this, so that they never depend on a measurement.


class Size(NamedTuple):
    n: int
    width: int  # 0 for a precomputed matrix
    angular: bool = False
    first: int = 0  # of a union of two sets, the rows of the first

    def sampled(self, rows: int) -> Size:
        """With so many rows of each set."""
        return self._replace(n=2 * rows, first=rows) if self.first else self._replace(n=rows)

    @property
    def pass_seconds(self) -> float:
        """For one pass over its tiles, on one thread."""
        return self.n**2 * ((self.width or 300) + 40) / FLOPS


class Cost(NamedTuple):
    """Bytes, and seconds on one thread, for one subject."""

    held: float = 0  # while its block is in memory
    lasting: float = 0  # to the end of the job
    working: float = 0  # while it is being computed
    seconds: float = 0
    tiles: bool = False  # it takes the tiles of the shared pass
    passes: float = 0  # over the tiles, of its own, and so their seconds per layer
    precise: bool = False  # it works on float64 tiles
    compiled: bool = True  # it loads Numba
    most_rows: float = math.inf  # past which no memory or patience would do
    job: str = ""  # what to call it then
    remedy: str = ""  # besides fewer rows


class Scan(NamedTuple):
    """A summary in the making."""

    subjects: Sequence[Any]
    members: Sequence[Any]  # the representations whose tiles it takes
    # With `add(spaces, tile, bounds)` and `merge(other)`, or None if it takes no tiles. One with
    # `measure(tile, products)` takes Gram tiles, and then gets its own answer back in `add`.
    collector: Any


@dataclass(frozen=True)
class Summary(Generic[S, T]):
    """A recipe. Equal recipes are computed once, and `subject[recipe]` is the value."""

    paired: ClassVar[bool] = False  # its subject is a pair
    eager: ClassVar[bool] = True  # it is found with its block, and not when a score first asks
    every_pair: ClassVar[bool] = False  # it needs whole tiles, and not just the short distances
    at_once: ClassVar[int] = 2**31  # the most subjects to finish side by side
    lasts: ClassVar[bool] = False  # it is small, and stays when its layer is unloaded

    def needs(self) -> Sequence[Summary[Any, Any]]:
        """What is finished before it."""
        return ()

    def cost(self, size: Size) -> Cost:
        return Cost()

    def start(self, subject: S) -> Any:
        """A collector for the shared pass, if it takes tiles."""
        return None

    def finish(self, subject: S, collector: Any) -> T | None:
        """Its value, or None to start again in another pass."""
        raise NotImplementedError

    def reordered(self, value: T, order: Ints) -> T | None:
        """Its value once the rows are shuffled, or None if it must be found afresh."""
        return None

    def scans(self, subjects: Sequence[Any]) -> list[Scan]:
        """Override this and `conclude` to work on all the subjects of a block together."""
        collectors = runtime.parallel_map(self.start, subjects, subjects[0].n * 1e-6)
        return [Scan([s], s.members, c) for s, c in zip(subjects, collectors, strict=True)]

    def conclude(self, scan: Scan) -> Sequence[T | None]:
        return [self.finish(scan.subjects[0], scan.collector)]


def with_needs(summaries: Sequence[Summary[Any, Any]]) -> list[Summary[Any, Any]]:
    """Each once, after what it needs, and those of one layer before those of a pair."""
    found = [each for summary in summaries for each in (*with_needs(summary.needs()), summary)]
    return sorted(dict.fromkeys(found), key=lambda summary: summary.paired)
