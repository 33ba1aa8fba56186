"""Spanning trees and quantiles of one layer, and the trees of a pair's minimum and maximum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from topocli import core
from topocli.lazy import np
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Cost, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Ints
    from topocli.core.forest import Forest
    from topocli.core.quantile import Bracket
    from topocli.core.space import Graph
    from topocli.core.tree import Dendrogram, Tree

_SHORTCUTS_FROM = 1000  # rows
_SPATIAL_FROM = 2000  # below it, a few tiles are as quick as a k-d tree


@dataclass(frozen=True)
class SpanningTree(Summary[Representation, "Tree"]):
    lasts = True
    any_ties: bool = False  # only its weights matter, so ties may fall either way

    def cost(self, size: Size) -> Cost:
        return Cost(
            900 * size.n + pruning_bytes(size),
            16 * size.n + 1000,
            seconds=size.n * 5e-6,
            tiles=not is_spatial(size, _SPATIAL_FROM),
        )

    def start(self, member: Representation) -> Forest | None:
        if member.n >= _SHORTCUTS_FROM:
            counts = np.bincount(member[Copies()])
            many = counts @ counts > 9 * member.n or np.count_nonzero(counts) < 0.6 * member.n
            if many or is_spatial(member.space, _SPATIAL_FROM) or may_prune(member):
                return None
        return core.forest.Forest(member.n)

    def finish(self, member: Representation, forest: Forest | None) -> Tree | None:
        if forest:
            return forest.tree([member.space])
        if np.array_equal(member[Copies()], np.arange(member.n)):
            return self._of_distinct(member.space, member.space)
        distinct = core.distinct.Distinct(member.space, member[Copies()])
        return distinct.whole(self._of_distinct(distinct, distinct.space))

    def _of_distinct(self, graph: Graph, space: Graph) -> Tree:
        if isinstance(space, core.cloud.Cloud) and is_spatial(space, _SPATIAL_FROM):
            pairs = core.spatial.spatial_tree(space.coordinates(slice(None)))
            weights = space.lengths(pairs)
            order = core.ties.edge_order(weights, pairs, graph.tie_keys)
            tree = core.tree.Tree(space.n, pairs[order], weights[order])
            if self.any_ties or not tree.tied:
                return tree
        if pruned := core.pruning.pruned(graph, space, 2):
            return tree_of(pruned, pruned.sift).relabelled(pruned.order)
        return tree_of(graph)

    def reordered(self, tree: Tree, order: Ints) -> Tree | None:
        return None if tree.tied and not self.any_ties else tree.relabelled(order.argsort())


def is_spatial(points: Graph | Size, least_rows: int) -> bool:
    """Whether a k-d tree can stand in for the tiles."""
    return 0 < points.width <= 3 and points.n >= least_rows


def pruning_bytes(size: Size) -> float:
    large = size.n >= _SHORTCUTS_FROM and core.pruning.is_large(size.n, size.width)
    return large * 4 * (size.width + min(size.width, 640)) * size.n


def may_prune(member: Representation) -> bool:
    """Whether a pass of its own, over the short distances alone, could be the cheaper way."""
    large = member.n >= _SHORTCUTS_FROM and core.pruning.is_large(member.n, member.space.width)
    return large and not member.shares_pass and not member.space.kept


def tree_of(graph: Graph, sift: Callable[[Forest], None] | None = None) -> Tree:
    """The spanning tree of one graph, in a pass of its own."""
    forest = core.forest.Forest(graph.n)
    (sift or partial(core.passes.sift, graph))(forest)
    tree = forest.tree([graph])
    assert tree is not None, "only unknown factors need a second pass"
    return tree


@dataclass(frozen=True)
class Copies(Summary[Representation, "Ints"]):
    """For each sample, the first one with an identical row."""

    eager = False

    def finish(self, member: Representation, collector: None) -> Ints:
        return member.space.first_copies()


@dataclass(frozen=True)
class Merges(Summary[Representation, "Dendrogram"]):
    eager = False

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [SpanningTree()]

    def finish(self, member: Representation, collector: None) -> Dendrogram:
        return member[SpanningTree()].dendrogram()


@dataclass(frozen=True)
class Quantile(Summary[Representation, float]):
    """Of the positive distances, by linear interpolation."""

    lasts = every_pair = True
    fraction: float

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [SpanningTree()]  # which counts the distances that are 0

    def cost(self, size: Size) -> Cost:
        held, settling = core.quantile.most_bytes(size.n, self.fraction)
        return Cost(held, 0, settling, size.n * 2e-6, tiles=True)

    def rank(self, member: Representation) -> float:
        space, n = member.space, member.n
        if isinstance(space, core.matrix.Matrix):
            zeros = space.census.zeros
        else:
            zeros = member[SpanningTree()].coincident_pairs()
        return zeros + self.fraction * (n * (n - 1) // 2 - zeros - 1)

    def between(self, member: Representation, below: float, above: float, share: float) -> float:
        return min(below + share * (above - below), above)

    def start(self, member: Representation) -> Bracket:
        return core.quantile.Bracket.sampled(member.space, self.fraction)

    def finish(self, member: Representation, bracket: Bracket) -> float:
        rank = self.rank(member)
        while (found := bracket.around(member.space, rank)) is None:
            bracket = core.quantile.Bracket(member.n, 0.0, math.inf)
            core.passes.sift(member.space, bracket)
        return self.between(member, *found, rank % 1)

    def reordered(self, value: float, order: Ints) -> float:
        return value


SCALE = Quantile(0.9)


def scale_needs(rescale: bool) -> list[Summary[Any, Any]]:
    return [SCALE] if rescale else []


def factor(member: Representation, rescale: bool) -> float:
    """What its distances are multiplied by."""
    return 1 / (member[SCALE] or 1.0) if rescale else 1.0


def rescaled_tree(member: Representation, rescale: bool) -> Tree:
    return member[SpanningTree()].scaled(factor(member, rescale))


@dataclass(frozen=True)
class MinTree(Summary[Pair, "Tree"]):
    """T(min(a, b)) lies within T(a) ∪ T(b), so it needs no look at the matrices."""

    paired, eager = True, False
    rescale: bool

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [SpanningTree(), *scale_needs(self.rescale)]

    def cost(self, size: Size) -> Cost:
        return Cost(16 * size.n, seconds=size.n * 2e-7)

    def finish(self, pair: Pair, collector: None) -> Tree:
        a, b = (rescaled_tree(side, self.rescale) for side in pair.members)
        pairs, weights = np.concatenate([a.pairs, b.pairs]), np.concatenate([a.weights, b.weights])
        return core.tree.spanning_tree(a.n, pairs, weights)


@dataclass(frozen=True)
class MaxTree(Summary[Pair, "Tree"]):
    """T(max(a, b)). It shares the pass that finds the scales, by working with their brackets."""

    paired = every_pair = True
    rescale: bool

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [SpanningTree(), *scale_needs(self.rescale)]

    def cost(self, size: Size) -> Cost:
        return Cost(600 * size.n, seconds=size.n * (size.n * 2e-10 + 2e-6), tiles=True)

    def start(self, pair: Pair) -> Forest | None:
        if pair.a is pair.b:
            return None
        factors = []
        for side in pair.members:
            if bracket := self.rescale and side.root.pending.get(SCALE):
                # Where the tiles are kept or tied, a second pass with the exact scales is cheaper.
                again = any(m.root.space.kept or m.root.space.tied for m in pair.members)
                if (
                    again and bracket.low < bracket.high
                ) or not 0 < bracket.low <= bracket.high < math.inf:
                    return None
                factors.append((1 / bracket.high, 1 / bracket.low))
            else:
                factors.append((factor(side, self.rescale),) * 2)
        return core.forest.Forest(pair.n, factors)

    def finish(self, pair: Pair, forest: Forest | None) -> Tree | None:
        if pair.a is pair.b:
            return rescaled_tree(pair.a, self.rescale)
        factors = [factor(side, self.rescale) for side in pair.members]
        return forest.tree([side.space for side in pair.members], factors) if forest else None
