"""What every algorithm needs from a set of samples: cheap bounds in bulk, exact values on request.

Float32 only decides which pairs are worth a look. Every value that reaches a score is a float64
length, so results depend on neither the tiling, the threads nor the BLAS library.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core import ties
from topocli.core.arrays import Array, Floats, Ints, Pairs, Singles, Tile, tile_side, tiles
from topocli.errors import InputError

ROUNDING = 1 + 2.0**-20  # covers the float32 steps from a product to a stored lower bound


class Slack(NamedTuple):
    """How far a distance may lie above the lower bound x that a tile holds for it.

    x ≤ distance(i, j) / unit ≤ factor · √(x² + squared[i] + squared[j]) + linear[i] + linear[j]
    """

    unit: float
    factor: float
    squared: Floats
    linear: Floats

    def upper(self, x: Floats, i: Ints, j: Ints) -> Floats:
        """That bound, in the unit."""
        root = np.sqrt(x * x + self.squared[i] + self.squared[j])
        bound: Floats = self.factor * root + self.linear[i] + self.linear[j]
        return bound


class Graph(ABC):
    """n samples and weights on their pairs: all that a spanning tree or a quantile needs."""

    n: int
    width: int  # multiply-adds per distance, for estimates of time
    constant: bool  # every distance is 0

    @property
    @abstractmethod
    def slack(self) -> Slack: ...

    @abstractmethod
    def lengths(self, pairs: Pairs) -> Floats:
        """The exact distances of some pairs."""

    @abstractmethod
    def raw(self, tile: Tile, out: Singles) -> Array:
        """The costly part of a tile, from which `lower` follows. It may use `out`."""

    @abstractmethod
    def lower(self, tile: Tile, raw: Array, out: Singles) -> None:
        """Write lower bounds on a tile's distances, in the slack's unit."""

    def for_tree(self, tile: Tile, bounds: Singles) -> Singles:
        """The bounds, with ∞ where an edge is known to lie outside this graph's own tree."""
        return bounds

    @property
    def tied(self) -> bool:
        """Whether many of its distances are known to be nearly equal."""
        return False

    @property
    def places(self) -> Ints:
        """Whose gaps are the `tie_keys`, but for those that are −1."""
        return ties.places(self.n)

    def tie_keys(self, pairs: Pairs) -> Ints:
        """Of equally long pairs, the one with the lower key comes first."""
        return ties.tie_keys(self.n, pairs)

    def verified(self, pairs: Pairs, lower: Floats, upper: Floats | float) -> Floats:
        """The `lengths` of pairs whose bounds are known, which tests the bounds at no cost."""
        lengths = self.lengths(pairs)
        if ((lengths < lower * (1 - ties.TIE)) | (lengths > upper * (1 + ties.TIE))).any():
            raise InputError(
                "a distance lies outside the bounds from its matrix product, so the result would "
                "not be exact. NumPy's BLAS rounds more than float32 should: turn off any reduced "
                "precision, such as bfloat16 or TF32 products, or use NumPy's own wheel."
            )
        return lengths


class Overlay(Graph):
    """A graph that weighs its edges as a space does, unless it says otherwise."""

    def __init__(self, space: "Space") -> None:
        self.space, self.n, self.width, self.constant = space, space.n, space.width, space.constant

    @property
    def slack(self) -> Slack:
        return self.space.slack

    def lengths(self, pairs: Pairs) -> Floats:
        return self.space.lengths(pairs)

    def raw(self, tile: Tile, out: Singles) -> Array:
        return self.space.raw(tile, out)

    def lower(self, tile: Tile, raw: Array, out: Singles) -> None:
        self.space.lower(tile, raw, out)

    def for_tree(self, tile: Tile, bounds: Singles) -> Singles:
        return self.space.for_tree(tile, bounds)


class Space(Graph):
    """n samples and the distances between them."""

    angular = False  # the distances are 1 − cosine
    unit: float  # a power of two that keeps its distances within float32's range

    @abstractmethod
    def cross_bounds(self, rows: Ints, columns: Ints) -> Floats:
        """Lower bounds on the distances between two lists of samples."""

    @abstractmethod
    def distances(self, tile: Tile) -> Floats:
        """A tile's distances, each to float32's relative precision or better."""

    def squares(self, tile: Tile, unit: float, tolerance: float) -> Array:
        """A tile's squared Euclidean distances over unit², each within about `tolerance`."""
        return np.square(self.distances(tile) / unit)

    @abstractmethod
    def take(self, samples: Ints) -> "Space":
        """The space of these samples, in this order. It shares this one's memory."""

    @abstractmethod
    def first_copies(self) -> Ints:
        """For each sample, the first one that is known to be identical to it."""

    kept = False  # its tiles are in memory

    def keep(self, spare: list[Singles], mirrored: bool) -> None:
        """Compute every tile now, where that makes later passes cheaper."""

    def dense(self, dtype: type[np.floating] = np.float64, unit: float = 1.0) -> Array:
        """The whole matrix of distances, in multiples of `unit`."""
        matrix = np.empty((self.n, self.n), dtype)

        def fill(tile: Tile) -> None:
            block = self.distances(tile)
            np.multiply(block, 1 / unit, out=matrix[tile], casting="same_kind")
            if tile[0] != tile[1]:
                matrix[tile[::-1]] = matrix[tile].T
            advance(1)

        # A large lone tile is cut for two threads, its largest part first.
        grid = tiles(self.n, min(tile_side(self.n), max(-(-self.n // 2), 512)))[::-1]
        with runtime.stage("Distances", len(grid)) as advance:
            runtime.parallel_map(fill, grid)
        return matrix
