"""Weights on the pairs of samples, and their sorted edges for the homology engine."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Floats, Ints, Pairs, Singles, spans
from topocli.core.flags import flagged, room_for
from topocli.core.jit import kernel

_ALL_AT_ONCE = 2**22  # edges; more are listed a third at a time
_SAMPLED_PAIRS = 4096


class Filtration(NamedTuple):
    """The entrywise max or min of a · s and b · t. `exact` gives pairs' weights in float64."""

    a: Singles
    s: np.float32
    b: Singles
    t: np.float32
    is_max: bool
    exact: Callable[[Pairs], Floats]

    @classmethod
    def of(cls, matrix: Singles, factor: float, exact: Callable[[Pairs], Floats]) -> "Filtration":
        return cls(matrix, np.float32(factor), matrix, np.float32(factor), True, exact)

    def combined(self, other: "Filtration", is_max: bool) -> "Filtration":
        choose = np.maximum if is_max else np.minimum
        return Filtration(
            self.a, self.s, other.a, other.s, is_max,
            lambda pairs: choose(self.exact(pairs), other.exact(pairs)),
        )  # fmt: skip

    def matrix(self, rows: slice | tuple[Ints, Ints] = slice(None)) -> Singles:
        choose = np.maximum if self.is_max else np.minimum
        weights: Singles = choose(self.a[rows] * self.s, self.b[rows] * self.t)
        return weights

    def enclosing_radius(self) -> np.float32:
        """The least row maximum, from which on the complex is a cone."""
        assert self.is_max
        radius: np.float32 = np.maximum(self.a.max(1) * self.s, self.b.max(1) * self.t).min()
        return radius

    def central_first(self) -> Ints:
        """The samples by their mean weight. Central ones settle most of a lune at once."""
        some_rows = self.matrix(slice(None, None, len(self.a) // 128 + 1))
        return np.argsort(some_rows.sum(0), kind="stable")

    def edges(self, radius: np.float32, vertex: Ints) -> Iterator[Ints]:
        """The sorted events of the edges up to `radius`, in bands, given each sample's vertex."""
        n, threads = len(vertex), min(runtime.current().threads, 4)
        count = threads * (1 if n * n / 2 <= _ALL_AT_ONCE else 3)
        # Whole events divide the bands, so that ties cannot pile up in one.
        j, i = np.sort(np.random.default_rng(0).integers(n, size=(2, _SAMPLED_PAIRS)), axis=0)
        some = _instant(self.matrix((i, j))) | vertex[i] << 16 | vertex[j]
        end = int(_instant(np.array(radius))) + 2**32
        cuts = np.sort(np.minimum(some, end))[np.arange(1, count) * len(some) // count]

        def band(ends: tuple[int, int]) -> Ints:
            room, found = int(0.6 * n * n / count), -1
            while found < 0:
                out, room = np.empty(room + n, np.int64), 2 * room + n
                found = _edges(*self[:5], *ends, vertex, np.empty(n, np.float32), *room_for(n), out)
            out[:found].sort()
            return out[:found]

        ends = list(pairwise([0, *cuts.tolist(), end]))
        for span in spans(count, threads):
            bands = runtime.parallel_map(band, ends[span], n * n * 4e-9)
            while bands:
                yield bands.pop(0)


def _instant(times: Singles) -> Ints:
    events: Ints = np.abs(times).view(np.int32).astype(np.int64) << 32  # −0 would sort first
    return events


@kernel
def _edges(
    a: Singles, s: np.float32, b: Singles, t: np.float32, is_max: bool, start: int, stop: int,
    vertex: Ints, times: Singles, flags: Array, listed: Array, out: Ints,
) -> int:  # fmt: skip
    """List the events from `start` to before `stop`. Return their count, or −1 if out of room."""
    bits, count = times.view(np.int32), 0
    first, last = np.int32(start >> 32), np.int32(stop >> 32)
    for i in range(len(vertex)):
        if count + i > len(out):
            return -1
        row_a, row_b = a[i], b[i]
        for j in range(i):
            x, y = row_a[j] * s, row_b[j] * t
            times[j] = abs(x if (x > y) == is_max else y)
        for j in range(i):
            flags[j] = (bits[j] >= first) & (bits[j] <= last)
        for j in listed[: flagged(flags, 0, i, listed)]:
            event = out[count] = np.int64(bits[j]) << 32 | vertex[i] << 16 | vertex[j]
            count += (start <= event) & (event < stop)
    return count
