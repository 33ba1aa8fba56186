"""Procrustes similarity: the cosine of the angular shape distance (Williams et al., 2021)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topocli import core
from topocli.errors import InputError
from topocli.lazy import np
from topocli.scores.declaration import similarity
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import FLOPS, Cost, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Ints, Singles

ORDER_LIMIT = 20_000  # rows, or else features


@dataclass(frozen=True)
class Shape(Summary[Representation, "Singles"]):
    """The centred rows over their norm, turned into no more columns than there are rows."""

    at_once = 2

    def cost(self, size: Size) -> Cost:
        if not size.width:
            raise InputError("procrustes needs rows of features, and not their distances.")
        order, wide = min(size.n, size.width), size.width > size.n
        return Cost(
            held=4 * size.n * order, working=2 * (40 * order**2 * wide + 8 * size.n * order),
            seconds=wide * order**3 * 2e-10, passes=wide + 0.01, compiled=False,
            most_rows=ORDER_LIMIT if order > ORDER_LIMIT else math.inf, job="procrustes",
        )  # fmt: skip

    def finish(self, member: Representation, collector: None) -> Singles:
        cloud, everything = member.space, slice(0, member.n)
        assert isinstance(cloud, core.cloud.Cloud)
        if cloud.width > cloud.n:
            gram = np.zeros((cloud.n, cloud.n))
            for tile in core.arrays.tiles(cloud.n):
                gram[tile] = cloud.products(tile)
            values, vectors = np.linalg.eigh(gram, "U")
            rows = vectors * np.sqrt(np.maximum(values, 0))
        else:
            rows = cloud.singles(everything)
        norm = math.sqrt(cloud.rough_norms().sum()) or 1.0
        shape = np.empty(rows.shape, np.float32)
        np.multiply(rows, 1 / norm, out=shape, casting="same_kind")
        return shape

    def reordered(self, rows: Singles, order: Ints) -> Singles:
        return rows[order]


def _cost(size: Size) -> Cost:
    order = min(size.n, size.width)
    return Cost(
        working=28 * order**2, seconds=order**2 * (2 * size.n + 20 * order) / FLOPS, compiled=False
    )


@similarity(
    "Procrustes",
    "agreement after the best rotation",
    needs=[Shape()],
    cost=_cost,
    shuffled_rows=200,
)
def procrustes(pair: Pair) -> float:
    """The sum of the singular values of XᵀY."""
    pair.require_variation()
    x, y = sorted((side[Shape()] for side in pair.members), key=lambda rows: rows.shape[1])
    product = (x.T @ y).astype(np.float64)
    squares = np.linalg.eigvalsh(product @ product.T)  # several times as fast as the SVD
    return min(float(np.sqrt(np.maximum(squares, 0)).sum()), 1.0)
