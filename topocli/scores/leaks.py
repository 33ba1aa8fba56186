"""The rows of a new set that are copies of real ones. The subject is the union, with REAL first.

Copies are defined on the union's tree. Only the rows that may be copies, and those near enough to
speak against that, decide it, so the tree of those few serves.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from topocli import core
from topocli.lazy import np
from topocli.scores.declaration import quantity
from topocli.scores.mtd import Balls, Within
from topocli.summaries.subjects import Representation
from topocli.summaries.summary import Cost, Size
from topocli.summaries.trees import SpanningTree

if TYPE_CHECKING:
    from topocli.core.arrays import Floats, Ints
    from topocli.core.space import Space

_TREE = SpanningTree(any_ties=True)


class Leaks(NamedTuple):
    """For each row of the union."""

    originals: Ints  # of a row of NEW, the first real row that it is a copy of, or else −1
    widths: Floats  # of a row in a group of copies from both sets, its longest edge, or else −1

    @property
    def distance(self) -> float | None:
        """The greatest that was counted as a copy's."""
        return float(self.widths.max()) if self.widths.max() >= 0 else None


def _cost(size: Size, neighbours: int) -> Cost:
    return Cost(working=_TREE.cost(size).held)


@quantity(kind="sets", needs=lambda neighbours: [Balls(neighbours)], cost=_cost)
def leaks(union: Representation, *, neighbours: int) -> Leaks:
    space = union.space
    nearest = np.minimum(union[Within(neighbours)].distances[:, 0], union[Balls(neighbours)].across)
    chosen = nearest <= core.copies.rounding(space)
    chosen[chosen.argmin()] = True  # one other row, so that a lone group has an edge to the rest
    found = _leaks_among(union, np.flatnonzero(chosen))

    (grouped,) = np.nonzero(found.widths > 0)  # no other row can part rows at distance 0
    reach = found.widths[grouped] * core.copies.isolation(space)
    witnesses = _reached(space, grouped, reach, np.flatnonzero(~chosen))
    if not len(witnesses):
        return found
    chosen[witnesses] = True
    return _leaks_among(union, np.flatnonzero(chosen))


def _leaks_among(union: Representation, rows: Ints) -> Leaks:
    """As if the union had only these rows."""
    found = Leaks(np.full(union.n, -1), np.full(union.n, -1.0))
    if rows[0] >= union.first or rows[-1] < union.first:
        return found
    part = union.take(rows)
    groups = core.copies.copy_groups(part.space, part[_TREE], union.n)
    first = rows[groups.first]
    leaked = (rows >= union.first) & (first < union.first)
    found.originals[rows[leaked]] = first[leaked]
    mixed = np.isin(first, first[leaked])
    found.widths[rows[mixed]] = groups.widths[mixed]
    return found


def _reached(space: Space, centres: Ints, reach: Floats, others: Ints) -> Ints:
    """The `others` that may lie within some centre's reach."""
    reached, side = np.zeros(len(others), bool), core.arrays.TILE_SIDE
    for down in core.arrays.spans(len(centres), side):
        for across in core.arrays.spans(len(others), side):
            bounds = space.cross_bounds(centres[down], others[across])
            reached[across] |= (bounds <= reach[down, None]).any(0)
    return others[reached]
