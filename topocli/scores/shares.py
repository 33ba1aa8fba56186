"""What drives a set's PLDiv: each row's share, the few that hold much of it, and the copies."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from topocli import core
from topocli.lazy import np
from topocli.scores.declaration import Summaries, quantity
from topocli.summaries.homology import Barcode
from topocli.summaries.subjects import Representation
from topocli.summaries.trees import factor, scale_needs

if TYPE_CHECKING:
    from topocli.core.arrays import Floats, Ints
    from topocli.core.copies import CopyGroups
    from topocli.core.tree import Tree

_CLOSEST = 5
_DEEPEST = 100  # rows in a chain of outliers
_STANDS_OUT, _MUCH = 8, 0.1  # a row's share over the mean one, and that of all such rows


class Profile(NamedTuple):
    tree: Tree
    shares: Floats
    copies: CopyGroups
    drivers: Ints  # the few rows that hold much of the score, if there are such
    without: float  # the score of the other rows

    @property
    def distinct(self) -> int:
        return self.tree.n - int(self.tree.weights.searchsorted(0, "right"))

    def nearest(self) -> tuple[Ints, Floats]:
        """Each row's nearest other row, and the distance to it."""
        ends = np.column_stack(core.arrays.unpack(self.tree.pairs))
        if not len(ends):
            return np.zeros(1, np.int64), np.full(1, np.nan)
        first = np.unique(ends, return_index=True)[1]
        return ends[:, ::-1].ravel()[first], self.tree.weights[first // 2]

    def originals(self) -> Ints:
        """For each row, the first that it is a copy of, or −1."""
        first = self.copies.first
        return np.where(first == np.arange(self.tree.n), -1, first)

    def closest(self) -> list[tuple[Ints, float]]:
        """The nearest pairs that are no copies."""
        edges = np.flatnonzero(~self.copies.edges)[:_CLOSEST]
        ends = np.column_stack(core.arrays.unpack(self.tree.pairs[edges]))
        return list(zip(ends, self.tree.weights[edges].tolist(), strict=True))


def _tree(rescale: bool, **_: Any) -> Summaries:
    return [Barcode(rescale, 0, None).tree, *scale_needs(rescale)]


@quantity(kind="set", needs=_tree)
def profile(
    member: Representation, *, rescale: bool, max_dim: int, max_edge: float | None
) -> Profile:
    tree, n = member[Barcode(rescale, 0, None).tree], member.n
    copies = core.copies.copy_groups(member.space, tree, n)
    tree = tree.scaled(factor(member, rescale))
    areas = np.square(np.minimum(tree.weights, max_edge or math.inf)) / 4
    shares = tree.charged(areas)
    # Copies share nothing, so the mean is over the distinct rows.
    drivers = np.flatnonzero(shares * np.count_nonzero(~copies.edges) > _STANDS_OUT * areas.sum())
    few = len(drivers) <= max(n // 50, 12) and not max_dim
    drivers, edges = _outermost(tree, drivers if few else drivers[:0])
    if shares[drivers].sum() <= _MUCH * areas.sum():
        return Profile(tree, shares, copies, drivers[:0], math.nan)
    drivers = drivers[np.argsort(-shares[drivers], kind="stable")]
    return Profile(tree, shares, copies, drivers, float(np.delete(areas, edges).sum()))


def _outermost(tree: Tree, rows: Ints) -> tuple[Ints, Ints]:
    """The rows that come off the tree leaf by leaf, and their edges. The others are bridges."""
    ends = np.array(core.arrays.unpack(tree.pairs))
    (edges,) = np.nonzero(np.isin(ends, rows).any(0))
    vertices, ends = np.unique(ends[:, edges], return_inverse=True)
    loose, kept = np.isin(vertices, rows), np.ones(len(edges), bool)
    for _ in range(_DEEPEST):
        degree = np.bincount(ends[:, kept].ravel(), minlength=len(vertices))
        if not (stripped := kept & (loose & (degree == 1))[ends].any(0)).any():
            break
        kept &= ~stripped
    return np.setdiff1d(vertices[loose], vertices[ends[:, kept]]), edges[~kept]


@quantity(kind="set", needs=scale_needs)
def mean_square(member: Representation, *, rescale: bool) -> float:
    """Of the distances, over the pairs i < j."""
    space, n = member.space, member.n
    if isinstance(space, core.cloud.Cloud) and not space.angular:
        total = 2 * n * space.frame.norms.sum() * space.gap_unit**2
    elif isinstance(space, core.cloud.Cloud) and space.width < n:
        norms, gram = space.frame.norms, np.square(space.cross_product(space, True)).sum()
        total = (n * (norms @ norms) / 2 + norms.sum() ** 2 / 2 + gram) * space.gap_unit**4
    else:
        tiles = core.arrays.tiles(n)
        total = sum(np.square(space.distances(t)).sum() * (1 + (t[0] != t[1])) for t in tiles)
    return float(total) * factor(member, rescale) ** 2 / max(n * (n - 1), 1)
