"""Float32 products for rows in tight clusters, each taken about a point of its own cluster.

With y_i = c_p + r_i and y_j = c_q + r_j,

    |y_i − y_j|² = |y_i − c_q|² + |y_j − c_p|² − |c_p − c_q|² − 2 r_i · r_j.

The first three terms come from a small table in float64, so only the residuals r are rounded.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from topocli.core.arrays import Array, Floats, Ints, Singles
from topocli.core.jit import kernel

_TIGHT = 1e-3  # a squared distance, as a share of the squared norms


class Anchors(NamedTuple):
    own: Array  # each row's anchor
    table: Floats  # squared, from each row to each anchor
    between: Floats  # squared, between the anchors
    # Whether a neighbour of the row is nearer to every row of an anchor's cluster, if ever.
    outdone: Array | None

    @classmethod
    def of(cls, table: Floats, between: Floats) -> "Anchors":
        own = table.argmin(1)
        radius, least = np.zeros(len(between)), np.full(between.shape, np.inf)
        np.maximum.at(radius, own, np.sqrt(table.min(1)))
        for p in np.unique(own):
            least[p] = table[own == p].min(0)
        apart = between > np.square(4 * np.add.outer(radius, radius))
        limit = np.where(apart, least * (1 + 1e-11) + 4 * np.outer(radius, radius), np.inf)
        outdone = table > limit[own]
        return cls(own.astype(np.uint32), table, between, outdone if outdone.any() else None)

    def take(self, samples: Ints) -> "Anchors":
        return Anchors.of(self.table[samples], self.between)

    def complete(self, rows: slice | Ints, columns: slice | Ints, products: Singles) -> None:
        """Turn the residuals' products into −d²/2."""
        own = self.own[rows]
        toward = self.table[rows] - self.between[own]
        _complete(own, self.own[columns], toward, self.table[columns].T.copy(), products)

    def for_tree(self, rows: slice, columns: slice, bounds: Singles) -> Singles:
        """Of the many edges between two tight clusters, float32 cannot tell the shortest."""
        if self.outdone is None:
            return bounds
        mine, theirs = self.outdone[rows], self.outdone[columns].T.copy()
        masked = np.empty_like(bounds)
        _mask(self.own[rows], self.own[columns], mine, theirs, bounds, masked)
        return masked


def leaders(squared: Floats, norms: Floats, most: int) -> Ints:
    """A row of each of the largest tight clusters in a sample."""
    leader = (squared <= _TIGHT * np.add.outer(norms, norms)).argmax(1)
    counts = np.bincount(leader, minlength=len(leader))
    largest = np.argsort(-counts, kind="stable")[:most]
    return largest[counts[largest] > 1]


@partial(kernel, fastmath={"reassoc", "contract"})
def squares_to(points: Floats, anchors: Floats, out: Floats) -> None:
    for i in range(len(points)):
        for p in range(len(anchors)):
            total = 0.0
            for f in range(points.shape[1]):
                total += (points[i, f] - anchors[p, f]) ** 2
            out[i, p] = total


@kernel
def _complete(rows: Array, columns: Array, toward: Floats, back: Floats, tile: Singles) -> None:
    for i in range(len(rows)):
        there, here, row = toward[i], back[rows[i]], tile[i]
        for j in range(len(columns)):
            row[j] -= 0.5 * (there[columns[j]] + here[j])


@kernel
def _mask(
    rows: Array, columns: Array, mine: Array, theirs: Array, bounds: Singles, out: Singles
) -> None:
    for i in range(len(rows)):
        there, here, source, target = mine[i], theirs[rows[i]], bounds[i], out[i]
        for j in range(len(columns)):
            target[j] = np.inf if there[columns[j]] | here[j] else source[j]
