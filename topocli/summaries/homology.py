"""Whole distance matrices, and the barcodes that the homology engine finds in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from topocli import core
from topocli.lazy import np
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Cost, Size, Summary
from topocli.summaries.trees import SpanningTree, factor, scale_needs

if TYPE_CHECKING:
    from topocli.core.arrays import Ints, Singles
    from topocli.core.bars import Bars
    from topocli.core.filtration import Filtration

ENGINE_LIMIT = 2**16  # rows
SIMPLEX_LIMIT = 7e11  # before edges are collapsed


@dataclass(frozen=True)
class Dense(Summary[Representation, "Singles"]):
    """The whole matrix, in multiples of its space's unit."""

    def cost(self, size: Size) -> Cost:
        return Cost(4 * size.n**2, passes=2, precise=True)

    def finish(self, member: Representation, collector: None) -> Singles:
        return member.space.dense(np.float32, member.space.unit)

    def reordered(self, matrix: Singles, order: Ints) -> Singles:
        shuffled = np.empty_like(matrix)
        for k, row in enumerate(order.tolist()):
            matrix[row].take(order, out=shuffled[k], mode="clip")
        return shuffled


def _unit(member: Representation, rescale: bool) -> float:
    """The size of 1 in its dense matrix, after rescaling."""
    return 0.0 if member.space.constant else member.space.unit * factor(member, rescale)


def _filtration(member: Representation, rescale: bool, unit: float) -> Filtration:
    space, by = member.space, factor(member, rescale)
    return core.filtration.Filtration.of(
        member[Dense()], _unit(member, rescale) / unit, lambda pairs: space.lengths(pairs) * by
    )


def engine_cost(n: int, max_dim: int, cone: bool, remedy: str) -> Cost:
    """One run of the engine, and of Ripser for the dimensions above 1."""
    working, seconds = 4.5 * n * n + min(4 * n * n, 2**25) + 2048 * n, n * n * (4e-8 + n * 8e-12)
    if max_dim < 2:
        return Cost(
            0, 0, working, seconds, most_rows=ENGINE_LIMIT, job="an exact barcode", remedy=remedy
        )

    def simplices(rows: int, size: int) -> float:
        vertices = 2 * rows + 1 if cone else rows
        return float(min(math.comb(vertices, min(size, vertices // 2)), 10**30))

    most = next(k for k in range(1, ENGINE_LIMIT) if simplices(k + 1, max_dim + 2) > SIMPLEX_LIMIT)
    working += 2**26 + 120 * simplices(n, 2) + 8 * simplices(n, 3) * (max_dim > 2)
    return Cost(
        0, 0, working, seconds + simplices(n, max_dim + 2) * 1e-10, most_rows=most,
        job=f"--max-dim {max_dim}", remedy=", --max-dim 1" + remedy * cone,
    )  # fmt: skip


@dataclass(frozen=True)
class Barcode(Summary[Representation, "Bars"]):
    """The Vietoris–Rips barcode."""

    eager = False
    rescale: bool
    max_dim: int
    max_edge: float | None

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [Dense() if self.max_dim else self.tree, *scale_needs(self.rescale)]

    @property
    def tree(self) -> SpanningTree:
        return SpanningTree(any_ties=not self.rescale)  # the scale needs the other one anyway

    def cost(self, size: Size) -> Cost:
        if self.max_dim == 0:
            return Cost()
        return engine_cost(size.n, self.max_dim, False, ", a lower --max-dim")

    def finish(self, member: Representation, collector: None) -> Bars:
        end = self.max_edge or math.inf
        if self.max_dim == 0:
            merges = member[self.tree].weights * factor(member, self.rescale)
            return core.rips.component_bars(merges, end)
        unit = _unit(member, self.rescale) or 1.0
        weights = _filtration(member, self.rescale, unit)
        return core.rips.barcode(weights, unit, self.max_dim, end, member.memory)


@dataclass(frozen=True)
class CrossBarcode(Summary[Pair, "Bars"]):
    """X(u, v), where each is `a`, `b`, their minimum `lo` or their maximum `hi`."""

    paired, eager = True, False
    u: str
    v: str
    rescale: bool
    max_dim: int

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [*scale_needs(self.rescale), Dense()]

    def cost(self, size: Size) -> Cost:
        return engine_cost(size.n, self.max_dim, True, ", --lite (-s srtd_lite)")

    def finish(self, pair: Pair, collector: None) -> Bars:
        if pair.a is pair.b:
            return core.bars.Bars.of(1, np.empty(0), np.empty(0))
        unit = max(_unit(side, self.rescale) for side in pair.members) or 1.0
        a, b = (_filtration(side, self.rescale, unit) for side in pair.members)
        weights = {"a": a, "b": b, "lo": a.combined(b, False), "hi": a.combined(b, True)}
        return core.rips.cross_barcode(weights[self.u], weights[self.v], self.max_dim, pair.memory)
