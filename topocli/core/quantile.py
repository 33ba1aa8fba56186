"""An exact quantile of the distances, from tiles that pass by once.

A sample of pairs brackets the value. The pass counts the entries above the bracket and lists
those that may lie in it, of which only the ones next to the wanted rank are measured in float64.
"""

import math
from collections.abc import Sequence

import numpy as np

from topocli.core.arrays import Array, Floats, Pairs, Singles, Tile, all_pairs, pack
from topocli.core.flags import flagged, room_for
from topocli.core.jit import kernel
from topocli.core.sieve import greatest, upper_bound
from topocli.core.space import Graph

_SIGMAS = 5.5  # a bracket misses once in 10⁷ samples, and is then opened
_NARROW = 2e-7  # a bracket this tight, as among ties, is the answer
_SMALL = 64  # rows; measuring every pair is then quicker


def _most_waiting(n: int) -> int:
    return max(2**19, 24 * n)


def most_bytes(n: int, fraction: float) -> tuple[float, float]:
    """For the pairs that wait and the values inside the bracket, and for settling those pairs."""
    share = 2 * _SIGMAS * math.sqrt(fraction * (1 - fraction) / (n * (15 + n // 5000) / 2))
    inside = n * n / 2 * min(1.2 * share, 1)
    waiting = min(inside, _most_waiting(n))
    return 24 * waiting + 8 * (inside - waiting), 50 * waiting + 16 * inside


class Bracket:
    def __init__(self, n: int, low: float, high: float) -> None:
        self.n, self.low, self.high = n, low, high
        self._above = self._at_high = self._at_low = 0
        self._all: Floats | None = None  # every distance in order, if they are few
        self._inside: list[Floats] = []  # exact values
        self._pending: list[tuple[Pairs, Floats]] = []  # with lower and upper bounds
        self._waiting = 0  # how many those are

    @classmethod
    def sampled(cls, space: Graph, fraction: float, positive: bool = True) -> "Bracket":
        """Prepare for a quantile of the positive distances, or of all."""
        n = space.n
        if space.constant:
            return cls(n, 0.0, 0.0)
        if n <= _SMALL:
            pairs = all_pairs(n)
        else:
            # All pairs within random groups: each row is used equally often, and read once.
            size = 16 + n // 5000
            shuffled = np.random.default_rng(0).permutation(n)
            groups = np.resize(shuffled, (-(-n // size), size))
            pairs = pack(*(groups[:, side].ravel() for side in np.triu_indices(size, 1)))
        sample = space.lengths(pairs)
        sample.sort()
        everything = sample
        if positive:
            sample = sample[sample.searchsorted(0, side="right") :]
        middle = fraction * (len(sample) - 1)
        if n <= _SMALL:
            quantile = cls(n, float(sample[math.floor(middle)]), float(sample[math.ceil(middle)]))
            quantile._all = everything
            return quantile
        margin = _SIGMAS * math.sqrt(len(sample) * fraction * (1 - fraction)) + 8
        first, last = math.floor(middle - margin), math.ceil(middle + margin)
        low = float(sample[first]) if first >= 0 else 0.0
        high = float(sample[last]) if last < len(sample) else math.inf
        return cls(n, *[(low + high) / 2] * 2) if high <= low * (1 + _NARROW) else cls(n, low, high)

    @property
    def known(self) -> bool:
        """Whether the sample alone has settled it."""
        return self._all is not None or self.low == self.high

    def add(self, spaces: Sequence[Graph], tile: Tile, stack: Sequence[Singles]) -> None:
        """Take in one tile's lower bounds, from the one space."""
        if self.known:
            return
        (space,), (bounds,) = spaces, stack
        height, width = bounds.shape
        row = 0
        while row < height:
            room = width * (2 + height // 32)
            pairs, limits = np.empty(room, np.int64), np.empty((2, room))
            row, count, above = _scan(
                bounds, tile[0].start, tile[1].start, row, *space.slack, self.low, self.high,
                *room_for(width), pairs, limits,
            )  # fmt: skip
            self._above += above
            self._pending.append((pairs[:count].copy(), limits[:, :count].copy()))
            self._waiting += count
            if self._waiting > _most_waiting(self.n):
                self._settle(space)

    def _take_pending(self) -> tuple[Pairs, Floats]:
        pairs, limits = zip(*self._pending, (np.empty(0, np.int64), np.empty((2, 0))), strict=True)
        self._pending, self._waiting = [], 0
        return np.concatenate(pairs), np.concatenate(limits, axis=1)

    def _settle(self, space: Graph) -> None:
        pairs, (lower, upper) = self._take_pending()
        inside = (lower <= self.high) & (upper >= self.low)
        values = space.verified(pairs[inside], lower[inside], upper[inside])
        self._above += int(
            np.count_nonzero(lower > self.high) + np.count_nonzero(values > self.high)
        )
        self._at_high += int(np.count_nonzero(values == self.high))
        self._at_low += int(np.count_nonzero(values == self.low))
        self._inside.append(values[(values > self.low) & (values < self.high)])

    def merge(self, other: "Bracket") -> None:
        """Take in the tiles that another has seen, with the same bracket."""
        self._above += other._above
        self._at_high += other._at_high
        self._at_low += other._at_low
        self._inside += other._inside
        self._pending += other._pending
        self._waiting += other._waiting

    def around(self, space: Graph, rank: float) -> tuple[float, float] | None:
        """The distances on either side of a fractional rank, or None if the bracket missed."""
        if self._all is not None:
            return float(self._all[math.floor(rank)]), float(self._all[math.ceil(rank)])
        if self.known:
            return self.low, self.high
        rank = math.floor(rank) + 0.5 * (rank % 1 > 0)  # so that subtracting it is exact
        depth = self.n * (self.n - 1) // 2 - 1 - rank - self._above  # from the bracket's top
        if not self._inside and 0 <= depth <= self._waiting - 1:
            pairs, limits = self._take_pending()
            self._pending, self._waiting = [(pairs, limits)], len(pairs)
            least, most = len(pairs) - 1 - math.ceil(depth), len(pairs) - 1 - math.floor(depth)
            self.low = max(self.low, float(np.partition(limits[0], least)[least]))
            self.high = min(self.high, float(np.partition(limits[1], most)[most]))
        depth += self._above
        self._settle(space)
        depth -= self._above
        inside = np.sort(np.concatenate(self._inside))[::-1]
        if self.low > self.high or not 0 <= depth <= self._at_high + len(inside) + self._at_low - 1:
            return None

        def at(k: int) -> float:
            k -= self._at_high
            return self.high if k < 0 else float(inside[k]) if k < len(inside) else self.low

        return at(math.ceil(depth)), at(math.floor(depth))


@kernel
def _scan(
    bounds: Singles, row0: int, column0: int, start: int,
    unit: float, factor: float, squared: Floats, linear: Floats, low: float, high: float,
    flags: Array, listed: Array, pairs: Pairs, limits: Floats,
) -> tuple[int, int, int]:  # fmt: skip
    """Count the entries above the bracket and list those that may be in it, while there is room."""
    height, width = bounds.shape
    most_squared, most_linear = greatest(squared, column0, width), greatest(linear, column0, width)
    top = np.float32(high / unit * (1 + 1e-6) + 1e-37)
    count = above = 0
    for r in range(start, height):
        if count + width > len(pairs):
            return r, count, above
        i = row0 + r
        least = max(low / unit - linear[i] - most_linear, 0.0) / factor
        bottom = np.float32(np.sqrt(max(least * least - squared[i] - most_squared, 0.0)) * 0.999999)
        first = r + 1 if row0 == column0 else 0
        row = bounds[r, first:]
        greater = np.int32(0)
        for k in range(len(row)):
            flags[k] = (row[k] >= bottom) & (row[k] <= top)
            greater = np.int32(greater + (row[k] > top))
        above += int(greater)
        for k in listed[: flagged(flags, 0, len(row), listed)]:
            j, x = column0 + first + k, np.float64(row[k])
            pairs[count] = i << 32 | j
            limits[0, count] = unit * x
            limits[1, count] = unit * upper_bound(
                x, factor, squared[i] + squared[j], linear[i] + linear[j]
            )
            count += limits[1, count] >= low
    return height, count, above
