"""Persistence diagrams, normalized together, and the matchings between them."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core import curve
from topocli.core.arrays import Array, Floats, Ints, spans
from topocli.errors import InputError, LimitError

W2_LIMIT = 10_000  # points of one diagram in one dimension

_ENDLESS = 1e12  # a death so many times all smaller values stands for infinity
_NUDGE = 1e-5  # of the range; values past it by no more are rounding


class Part(NamedTuple):
    """One dimension of a normalized diagram."""

    birth: Floats
    death: Floats
    rows: Ints  # in the input


class Matching(NamedTuple):
    """The matched rows of two diagrams, −1 standing for the diagonal, and each squared cost."""

    dim: Ints
    first: Ints
    second: Ints
    cost: Floats


def least_endless(diagrams: Sequence[Floats]) -> float:
    """The least death that is only a stand-in for infinity, such as 1e16, or else infinity."""
    births, deaths = (np.concatenate([d[:, k] for d in diagrams]) for k in (1, 2))
    deaths = deaths[deaths < np.inf]
    floor = np.abs(births).max(initial=0)
    large = deaths >= max(_ENDLESS * floor, np.finfo(float).tiny)
    values = np.append(max(floor, np.abs(deaths[~large]).max(initial=0)), np.unique(deaths[large]))
    jumps = (values[1:] >= _ENDLESS * values[:-1]) & (values[:-1] > 0)
    # Below the greatest death, such a jump may as well start from a bar that is all rounding.
    jumps[:-1] &= values[1:-1] >= _ENDLESS
    return float(values[1:][jumps].min(initial=np.inf))


class Diagrams:
    """Rows of (dimension, birth, death), normalized together to the unit triangle."""

    def __init__(
        self,
        diagrams: Sequence[Floats],
        labels: Sequence[str],
        level: int,
        bounds: tuple[float, float] | None,
        infinite: str,
        dims: Sequence[int],
    ) -> None:
        self.level, self.labels = level, labels
        used = []
        for diagram in diagrams:
            dim, birth, death = diagram.T
            keep = birth < death
            if dims:
                keep &= np.isin(dim, dims)
            if infinite == "drop":
                keep &= death < np.inf
            (rows,) = keep.nonzero()
            used.append((dim[rows], Part(birth[rows], death[rows], rows)))
        self.range = self._range([part for _, part in used], bounds)
        self.dims = sorted({int(k) for dim, _ in used for k in np.unique(dim)})
        self.parts = [[self._normalized(part, dim == k) for k in self.dims] for dim, part in used]

    def _range(self, parts: list[Part], bounds: tuple[float, float] | None) -> tuple[float, float]:
        extents = {}
        for k, (birth, death, _) in enumerate(parts):
            if len(birth):
                extents[k] = (
                    birth.min(),
                    max(birth.max(), death[death < np.inf].max(initial=-np.inf)),
                )
        if bounds is None:
            least, most = zip(*extents.values(), strict=True) if extents else ((0.0,), (1.0,))
            return float(min(least)), float(max(most))
        nudge = _NUDGE * (bounds[1] - bounds[0])
        for k, (low, high) in extents.items():
            if low < bounds[0] - nudge or high > bounds[1] + nudge:
                raise InputError(
                    f"{self.labels[k]} has values from {low:.17g} to {high:.17g}, outside the "
                    f"range {bounds[0]:g} to {bounds[1]:g}. Give a --range that covers every "
                    "diagram."
                )
        return bounds

    def _normalized(self, part: Part, chosen: Array) -> Part:
        low, high = self.range
        span = (high - low) or 1.0
        birth, death = ((np.clip(x[chosen], low, high) - low) / span for x in part[:2])
        keep = birth < death
        return Part(birth[keep], death[keep], part.rows[chosen][keep])

    @cached_property
    def encoded(self) -> list[list[tuple[curve.Encoded, Ints]]]:
        return runtime.parallel_map(
            lambda parts: [curve.encode_diagram(p.birth, p.death, self.level) for p in parts],
            self.parts,
            self.mean_size * 1e-7,
        )

    @property
    def mean_size(self) -> float:
        return sum(len(part.rows) for parts in self.parts for part in parts) / len(self.parts)

    def matching(self, i: int, j: int, optimal: bool) -> Matching:
        """The matching behind `w2` if `optimal`, or else the one behind `dsk` and `w_gamma`."""
        found = [Matching(*np.empty((3, 0), np.int64), np.empty(0))]  # type: ignore[call-arg]
        for d, dim in enumerate(self.dims):
            x, y = self.parts[i][d], self.parts[j][d]
            if optimal:
                partner = _optimal_partners(x, y)
            else:
                partner = curve.partners(*self.encoded[i][d], *self.encoded[j][d])
            paired = partner >= 0
            alone = np.ones(len(y.rows), bool)
            alone[partner[paired]] = False
            cost, second = _diagonal_cost(x), np.full(len(partner), -1)
            mates = partner[paired]
            cost[paired] = (x.birth[paired] - y.birth[mates]) ** 2 + (
                x.death[paired] - y.death[mates]
            ) ** 2
            second[paired] = y.rows[mates]
            first = np.concatenate([x.rows, np.full(alone.sum(), -1)])
            second = np.append(second, y.rows[alone])
            cost = np.append(cost, _diagonal_cost(y)[alone])
            found.append(Matching(np.full(len(first), dim), first, second, cost))
        return Matching(*map(np.concatenate, zip(*found, strict=True)))

    def signatures(self) -> Iterator[tuple[int, int, Floats, Ints]]:
        """Each diagram's index, a dimension, and the steps (t, H) of its function H there."""
        for k, diagram in enumerate(self.encoded):
            for dim, (encoded, _) in zip(self.dims, diagram, strict=True):
                points, projections = encoded.codes[:-1], encoded.projections[:-1]
                t = np.union1d(points, projections)
                height = points.searchsorted(t, "right") - projections.searchsorted(t, "right")
                steps = np.diff(height, prepend=0) != 0
                yield k, dim, t[steps] / 2.0**self.level, height[steps]


class DiagramPairs:
    """The pairs (first[k], second[k]) of some diagrams."""

    def __init__(self, diagrams: Diagrams, first: Ints, second: Ints) -> None:
        self._diagrams, self._first, self._second = diagrams, first.copy(), second.copy()
        self._gaps: Floats | None = None

    def along_curve(self, planar: bool) -> Floats:
        """The cost of matching in the curve's order. That in the plane gives the other for free."""
        diagrams, first, second = self._diagrams, self._first, self._second
        if planar or self._gaps is None:
            gaps, costs = np.zeros((2, len(first)))
            chunks = list(spans(len(first), int(2**21 / (diagrams.mean_size + 8))))

            def compare(packed: curve.Packed, span: slice) -> None:
                curve.compare(*packed, first[span], second[span], planar, gaps[span], costs[span])
                advance(span.stop - span.start)

            with runtime.stage("Pairs", len(first) * len(diagrams.dims)) as advance:
                for d in range(len(diagrams.dims)):
                    packed = curve.Packed.of([diagram[d][0] for diagram in diagrams.encoded])
                    runtime.parallel_map(partial(compare, packed), chunks)
            self._gaps = gaps / 2.0**diagrams.level
        return np.sqrt(costs if planar else self._gaps)

    def optimal(self) -> Floats:
        diagrams = self._diagrams
        for label, parts in zip(diagrams.labels, diagrams.parts, strict=True):
            if (size := max((len(part.rows) for part in parts), default=0)) > W2_LIMIT:
                raise LimitError(
                    f"{label} has {size:,} points in one dimension, and exact w2 takes at most "
                    f"{W2_LIMIT:,}. Use -s dsk,w_gamma, which bound it from above."
                )
        squares = np.zeros(len(self._first))

        def solve(k: int) -> None:
            squares[k] = diagrams.matching(self._first[k], self._second[k], True).cost.sum()
            advance(1)

        with runtime.stage("Optimal matchings", len(squares)) as advance:
            runtime.parallel_map(solve, range(len(squares)), diagrams.mean_size**2 * 3e-8)
        return np.sqrt(squares)


def _diagonal_cost(part: Part) -> Floats:
    return (part.death - part.birth) ** 2 / 2


def _optimal_partners(x: Part, y: Part) -> Ints:
    """Start with every point on the diagonal, and pair those that save the most by it."""
    from scipy.optimize import linear_sum_assignment

    # Long bars first: they have few rivals, which keeps the solver's augmenting paths short.
    rows, columns = (np.argsort(part.birth - part.death, kind="stable") for part in (x, y))
    change = np.empty((len(rows), len(columns)))
    to_diagonal_x, to_diagonal_y = _diagonal_cost(x), _diagonal_cost(y)[columns]
    for span in spans(len(rows), 256):
        i = rows[span, None]
        planar = (x.birth[i] - y.birth[columns]) ** 2 + (x.death[i] - y.death[columns]) ** 2
        np.minimum(planar - to_diagonal_x[i] - to_diagonal_y, 0, out=change[span])
    i, j = linear_sum_assignment(change)
    saves = change[i, j] < 0
    partner = np.full(len(rows), -1)
    partner[rows[i[saves]]] = columns[j[saves]]
    return partner
