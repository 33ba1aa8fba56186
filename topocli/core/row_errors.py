"""How far each row of a copy lies from the same row of its reference, and what explains that."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Floats, Ints, spans
from topocli.core.jit import kernel_per_dtype, subroutine

_BLOCK_VALUES = 2**19
_EXPLAINED = 0.1  # the share of the squared error that an explanation may leave
_GLANCE = 48  # rows, on which an explanation that leaves half of the error is dropped
_SEARCHED = 2.5e7  # pairs, in looking for each row's nearest
_UNDERFLOWS = 1e-280  # a smaller sum of squares has lost digits


class Readable(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def in_any_order(self) -> bool: ...

    def take(self, rows: slice | Ints) -> Array: ...


class RowErrors:
    """One pass over both, a block at a time."""

    def __init__(
        self, a: Readable, b: Readable, check: Callable[[slice], None], seed: Sequence[int]
    ) -> None:
        """`check` looks at rows that may hold NaN, and raises if they do."""
        self._a, self._b, (self.n, width) = a, b, a.shape
        origin = a.take(slice(0, 1))[0].astype(np.float64)  # so that an offset cancels nothing
        by_row = np.empty((6, self.n))
        self._axis = np.random.default_rng(0).normal(size=width)
        self._axis /= np.linalg.norm(self._axis)

        def measure(span: slice) -> Floats:
            x, y = a.take(span), b.take(span)
            x, y = (np.ascontiguousarray(z, np.result_type(x, y)).view() for z in (x, y))
            x.flags.writeable = y.flags.writeable = False
            rows, columns = np.empty((6, len(x))), np.zeros((3, width))
            _sums[x.itemsize](x, y, origin, self._axis, rows, columns)
            if not np.abs(rows).max() < 1e300:
                check(span)
            by_row[:, span] = rows
            return columns

        first, second, self._shift = np.sum(self._by_blocks("Rows", measure), 0)
        # |b − a|², |a|², |b|², a · (b − a), a along the axis, and the cosine of a and b.
        self.squared, self._aa, self._bb, self._along, self._shadow, self.cosines = by_row
        self.variance = max(float((second / self.n - np.square(first / self.n)).sum()), 0.0)
        self._centre = origin + first / self.n
        self.cause = self._cause(seed)
        del self._a, self._b  # they may hold their rows

    def _by_blocks(self, title: str, visit: Callable[[slice], Floats]) -> list[Floats]:
        def run(span: slice) -> Floats:
            advance(span.stop - span.start)
            return visit(span)

        blocks = spans(self.n, max(_BLOCK_VALUES // self._a.shape[1], 16))
        with runtime.stage(title, self.n) as advance:
            return runtime.parallel_map(run, blocks, self._a.in_any_order & self._b.in_any_order)

    @cached_property
    def errors(self) -> Floats:
        """In units of the reference's spread. Without one, only equal rows have an error."""
        if self.variance == 0:
            return np.where(self.squared == 0, 0.0, np.nan)
        return np.sqrt(self.squared / self.variance)

    def _cause(self, seed: Sequence[int]) -> str:
        total, generator = self.squared.sum(), np.random.default_rng(seed)
        if total <= 1e-12 * self.variance * self.n:
            return "none"
        few, width = max(self.n // 20, 1), self._a.shape[1]
        sought = min(int(_SEARCHED / self.n), 2**24 // width)
        turned = min(2000 if width <= 1024 else 500, 2**25 // width)

        def judged(share: Callable[[np.random.Generator, int], float], count: int) -> float:
            first = share(generator, _GLANCE)
            return first if first > 0.5 or count <= _GLANCE else share(generator, count)

        left: dict[str, Callable[[], float]] = {  # the share of the error that each leaves
            "rows": lambda: 1 - np.partition(self.squared, -few)[-few:].sum() / total,
            "scale": lambda: (
                1 - self._along.sum() / (self._aa.sum() or 1) * self._along.sum() / total
            ),
            "offset": lambda: 1 - self._shift @ self._shift / self.n / total,
            "order": lambda: judged(self._left_by_order, sought),
            "rotation": lambda: judged(self._left_by_rotation, turned),
        }
        return next((cause for cause, share in left.items() if share() <= _EXPLAINED), "diffuse")

    def _left_by_order(self, generator: np.random.Generator, count: int) -> float:
        shares = self.squared / self.squared.sum()
        rows = np.flatnonzero(shares)
        weights = shares[rows]
        if len(rows) > count:
            rows, draws = np.unique(generator.choice(self.n, count, p=shares), return_counts=True)
            weights = draws / count
        sought, unit = self._b.take(rows), np.sqrt(self.variance + self.squared.max())
        near = (sought - self._centre) / unit

        def search(span: slice | Ints) -> Floats:
            block, dtype = self._a.take(span), np.float32 if isinstance(span, slice) else np.float64
            centred = np.multiply(block - self._centre.astype(block.dtype), 1 / unit, dtype=dtype)
            nearest = (near.astype(dtype) @ centred.T - np.vecdot(centred, centred) / 2).argmax(1)
            gaps = np.subtract(sought, block[nearest], dtype=np.float64)
            return np.array([np.vecdot(gaps, gaps), self._shadow[span][nearest]])

        rivals = self._rivals(rows, sought)
        found = np.array(
            [search(rivals)] if rivals is not None else self._by_blocks("Moved rows", search)
        )
        least, matched = found[found[:, 0].argmin(0), :, np.arange(len(rows))].T
        # Copies of one row, or noise in a few dimensions, have near rows too, but share them.
        if len(np.unique(matched)) < 0.85 * len(np.unique(self._shadow[rows])):
            return 1.0
        return float(weights @ np.minimum(least / self.squared[rows], 1))

    def _rivals(self, rows: Ints, sought: Array) -> Ints | None:
        """The rows of A that norms and shadows leave as near as the sought rows' own, if few."""
        found, norms = [rows], np.sqrt(self._aa)
        for row, shadow in zip(rows, sought @ self._axis, strict=True):
            reach = np.sqrt(self.squared[row])
            (near,) = np.nonzero((self._shadow > shadow - reach) & (self._shadow < shadow + reach))
            found.append(near[np.abs(norms[near] - np.sqrt(self._bb[row])) < reach])
            if sum(map(len, found)) > self.n / 200:
                return None
        return np.unique(np.concatenate(found))

    def _left_by_rotation(self, generator: np.random.Generator, count: int) -> float:
        width, count = self._a.shape[1], min(self.n, count)
        rows = np.sort(generator.choice(self.n, count, replace=False))
        x, y = (side.take(rows).astype(np.float64) for side in (self._a, self._b))
        if width > count:
            x, y = (np.transpose(np.linalg.qr(z.T, "r")) for z in (x, y))
        left = np.square(x).sum() + np.square(y).sum() - 2 * np.linalg.norm(x.T @ y, "nuc")
        # With few rows, a rotation also absorbs most of any noise, which explains nothing.
        of_noise = (count + 1) / (2 * width) if width > count else 1 - (width - 1) / (2 * count)
        return (
            float(left / of_noise / self.squared[rows].sum()) if self.squared[rows].any() else 1.0
        )


@subroutine
def _cosine_of_tiny(a: Array, b: Array) -> float:
    """With each row over its greatest entry. A row of zeros is parallel only to another."""
    top_a = top_b = 0.0
    for f in range(len(a)):
        top_a, top_b = max(top_a, abs(a[f])), max(top_b, abs(b[f]))
    if top_a == 0 or top_b == 0:
        return 1.0 if top_a == top_b else 0.0
    aa = bb = ab = 0.0
    for f in range(len(a)):
        x, y = a[f] / top_a, b[f] / top_b
        aa, bb, ab = aa + x * x, bb + y * y, ab + x * y
    return float(ab / np.sqrt(aa * bb))


def _row_and_column_sums(
    a: Array, b: Array, origin: Floats, axis: Floats, rows: Floats, columns: Floats
) -> None:
    first, second, shift = columns[0], columns[1], columns[2]
    for i in range(len(a)):
        row_a, row_b = a[i], b[i]
        dd = aa = bb = ab = ad = shadow = 0.0
        for f in range(len(origin)):
            x, y = np.float64(row_a[f]), np.float64(row_b[f])
            dd, aa, bb, ad = dd + (y - x) ** 2, aa + x * x, bb + y * y, ad + x * (y - x)
            ab += x * y
            shadow += x * axis[f]
        for f in range(len(origin)):
            first[f] += row_a[f] - origin[f]
            second[f] += (row_a[f] - origin[f]) ** 2
            shift[f] += np.float64(row_b[f]) - row_a[f]
        rows[0, i], rows[1, i], rows[2, i], rows[3, i] = dd, aa, bb, ad
        rows[4, i] = shadow
        if min(aa, bb) < _UNDERFLOWS:
            cosine = _cosine_of_tiny(row_a, row_b)
        elif dd == 0:
            cosine = 1.0
        else:
            cosine = ab / (np.sqrt(aa) * np.sqrt(bb))
        rows[5, i] = min(max(cosine, -1.0), 1.0)


_sums = kernel_per_dtype(_row_and_column_sums, fastmath={"reassoc"})
