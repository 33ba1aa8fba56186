"""The bulk matrix products: their error bound, and keeping them for another pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Ints, Singles, Tile, shape_of, tile_side, tiles

_WORTH_RECENTRING = 24  # doubtful entries in a row


def gram_error(width: int, dtype: type[np.floating[Any]]) -> float:
    """Bound a squared distance's error, as a fraction of the two rows' squared norms.

    A sum of k products loses at most k roundings. BLAS sums in panels of 128 to 512 terms, which
    is an assumption: `space.verified` checks it wherever a length is measured.
    """
    return (min(width, 512 + width / 128) + 16) * float(np.finfo(dtype).eps) / 2


def squared_distances(left: Floats, right: Floats) -> tuple[Floats, Ints]:
    """Each to float32's relative precision or else −1, and how many are −1 in each row."""
    from topocli.core.pairwise import accurate_squares

    squared, marked = left @ right.T, np.empty(len(left), np.int64)
    doubt = gram_error(left.shape[1], np.float64) / 2.0**-24
    accurate_squares(squared, np.vecdot(left, left), np.vecdot(right, right), doubt, marked)
    return squared, marked


def recentre(
    squared: Floats, marked: Ints, left: Callable[[Ints], Floats], right: Callable[[Ints], Floats]
) -> None:
    """Settle the −1 entries of each tight cluster by a product about one of its own points."""
    while marked[pivot := marked.argmax()] >= _WORTH_RECENTRING:
        (columns,) = np.nonzero(squared[pivot] < 0)
        (rows,) = np.nonzero(squared[:, columns[0]] < 0)
        centre, block = left(np.array([pivot])), np.ix_(rows, columns)
        old = squared[block]
        new, _ = squared_distances(left(rows) - centre, right(columns) - centre)
        marked[rows] -= np.count_nonzero((old < 0) & (new >= 0), axis=1)
        squared[block] = np.maximum(old, new)


class Kept:
    """A symmetric matrix, tile after tile in one buffer, whose huge pages are quick to get."""

    def __init__(self, n: int, compute: Callable[[Tile, Singles], Any], mirrored: bool) -> None:
        """Only a `mirrored` one, which has both triangles, can be gathered from."""
        self._n, self._values, self.mirrored = n, np.empty(n * n, np.float32), mirrored

        def fill(tile: Tile) -> None:
            from topocli.core.pairwise import transpose

            compute(tile, self[tile])
            if mirrored and tile[0] != tile[1]:
                transpose(self[tile], self[tile[::-1]])

        runtime.parallel_map(fill, tiles(n))

    def __getitem__(self, tile: Tile) -> Singles:
        height, width = shape_of(tile)
        start = tile[0].start * self._n + height * tile[1].start
        return self._values[start : start + height * width].reshape(height, width)

    def gather(self, rows: Ints, columns: Ints, out: Singles) -> Singles:
        from topocli.core.pairwise import gather

        line = np.empty(self._n, np.float32)
        gather(self._values, tile_side(self._n), rows, columns.astype(np.uint32), line, out)
        return out
