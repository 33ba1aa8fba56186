"""Short distances for a fraction of the Gram product, where the spectrum decays.

A row's first r principal coordinates, and the norm of the rest, make a short row of the same norm.
Short rows are no farther apart than the rows themselves, so their product bounds each distance from
below. Only the pairs that this leaves within a collector's limits get their whole dot product.
Rows are ordered so that near ones share tiles, and near tiles come first, which tightens the
limits early.
"""

from functools import partial
from typing import Any

import numpy as np

from topocli import runtime
from topocli.core.arrays import (
    Array,
    Floats,
    Ints,
    Pairs,
    Singles,
    Tile,
    pack,
    spans,
    tile_side,
    tiles,
    unpack,
)
from topocli.core.cloud import Cloud
from topocli.core.jit import kernel, trailing_zeros
from topocli.core.passes import Turnstile, for_each_tile
from topocli.core.space import Graph, Slack
from topocli.core.tree import Limits, Table, bottleneck, kruskal

_FROM = 4e11  # n² · width, below which the probe costs more than it can save
_NARROWEST, _WIDEST = 96, 8192
_SINGLE_DOT = 5.0  # the cost of one dot product on its own, against one within a matrix product
_WORTH = 0.8  # of the whole product's cost, at most


def is_large(n: int, width: int) -> bool:
    return _NARROWEST <= width <= _WIDEST and n * n * width >= _FROM


def _principal_axes(cloud: Cloud, k: int) -> Floats | None:
    """As many as make it cheapest to find each row's k nearest, or None if none would help."""
    generator, norms = np.random.default_rng(0), cloud.frame.norms
    sample = generator.choice(cloud.n, min(cloud.n, 2048), replace=False)
    x = cloud.singles(sample)
    axes = generator.standard_normal((cloud.width, min(cloud.width // 2, 320)), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(x.T @ (x @ axes))[0]
    axes = axes @ np.linalg.eigh((x @ axes).T @ (x @ axes))[1][:, ::-1]

    # Some other rows' true limits, and the share of the sample that each r would let through.
    asking = generator.choice(cloud.n, min(cloud.n, 48), replace=False)
    y, blocks = cloud.singles(asking), spans(cloud.n, 8192)
    squares = np.hstack([norms[span] - 2 * (y @ cloud.singles(span).T) for span in blocks])
    limits = np.partition(squares, min(k, cloud.n - 1), axis=1)[:, min(k, cloud.n - 1), None]
    along_x, along_y, costs = x @ axes, y @ axes, {}
    for r in range(15, axes.shape[1], 16):
        near = _short(along_y[:, :r], norms[asking]) @ _short(along_x[:, :r], norms[sample]).T
        passed = np.mean(norms[sample] - 2 * near <= limits)
        costs[r] = (r + 32) / cloud.width + 2 * _SINGLE_DOT * passed
    if not costs or costs[r := min(costs, key=costs.__getitem__)] > _WORTH:
        return None
    return np.linalg.qr(axes[:, :r].astype(np.float64))[0]  # orthonormal to float64's precision


def _short(along: Array, norms: Floats) -> Array:
    rest = np.sqrt(np.maximum(norms - np.vecdot(along, along), 0) + 1e-12 * norms)
    return np.column_stack([along, rest])


def _by_splits(short: Singles, rows: Ints, side: int) -> list[Ints]:
    """Halve the rows along their main axis, until each part is a tile's."""
    if len(rows) <= side:
        return [rows]
    some = short[rows[:: 1 + len(rows) // 2048], :32]
    some = some - some.mean(0)
    rows = rows[(short[rows, :32] @ np.linalg.eigh(some.T @ some)[1][:, -1]).argsort()]
    half = -(-len(rows) // side) // 2 * side
    return _by_splits(short, rows[:half], side) + _by_splits(short, rows[half:], side)


class Pruned(Graph):
    """The graph of a cloud, with its vertices in `order`."""

    def __init__(self, graph: Graph, cloud: Cloud, axes: Floats, reorder: bool = True) -> None:
        """`graph` has the same vertices as `cloud`, and gives the order of ties."""
        self.n, self.width, self.constant, self._graph = cloud.n, cloud.width, False, graph
        short = np.empty((self.n, axes.shape[1] + 1), np.float32)

        def project(span: slice) -> None:
            short[span] = _short(cloud.centred(span) @ axes, cloud.frame.norms[span])

        runtime.parallel_map(project, spans(self.n, 512))
        self.order = np.arange(self.n)
        if reorder:
            self.order = np.concatenate(_by_splits(short, self.order, tile_side(self.n)))
        self.cloud, self._short = cloud.take(self.order), short[self.order]
        self._places, self._no_forest = graph.places[self.order], kruskal(1, self.order[:0])[1]

    @property
    def slack(self) -> Slack:
        return self.cloud.slack

    @property
    def places(self) -> Ints:
        return self._places

    def tie_keys(self, pairs: Pairs) -> Ints:
        return self._graph.tie_keys(pack(*(self.order[side] for side in unpack(pairs))))

    def lengths(self, pairs: Pairs) -> Floats:
        return self.cloud.lengths(pairs)

    def raw(self, tile: Tile, out: Singles) -> Array:
        return self.cloud.raw(tile, out)

    def lower(self, tile: Tile, raw: Array, out: Singles) -> None:
        self.cloud.lower(tile, raw, out)

    def within(self, tile: Tile, limits: Limits, out: Singles) -> None:
        """Write a tile's lower bounds, with ∞ for the pairs that are past the limits."""
        frame, angular, unit = self.cloud.frame, self.cloud.angular, self.slack.unit
        mine, theirs = (
            ((np.minimum(each, 2e18 * unit) / unit) ** (1 if angular else 2) * (1 + 1e-5)).astype(
                np.float32
            )
            for each in (limits.rows, limits.columns)
        )
        if max(np.mean(mine >= 1e18), np.mean(theirs >= 1e18)) < 0.1:
            np.matmul(self._short[tile[0]], self._short[tile[1]].T, out=out)
            forest, heights = limits.merges or (self._no_forest, np.empty(0))
            if _finish(
                out, tile[0].start, tile[1].start, frame.rows, frame.places, frame.reduced,
                mine, theirs, *forest, heights, unit, angular,
                np.zeros(out.shape[1] // 8 + 1, np.int64), np.empty(out.shape[1], np.float32),
            ):  # fmt: skip
                return
        self.lower(tile, self.raw(tile, out), out)

    def sift(self, collector: Any) -> None:
        """Hand a collector what lies within its `limits(tile, unit)`."""
        turnstile, side = Turnstile(), tile_side(self.n)
        centres = np.array([self._short[span].mean(0) for span in spans(self.n, side)])

        def apart(tile: Tile) -> tuple[int, float]:
            i, j = (span.start // side for span in tile)
            return min(j - i, 2), float(np.square(centres[i] - centres[j]).sum())

        def visit(turn: int, tile: Tile, stack: Array) -> None:
            out = stack[0]
            if tile[0] == tile[1]:
                self.lower(tile, self.raw(tile, out), out)
            else:
                self.within(tile, collector.limits(tile, self.slack.unit), out)
            with turnstile(turn):
                collector.add([self], tile, [out])

        for_each_tile("Distances", [self], visit, grid=sorted(tiles(self.n), key=apart))


def pruned(graph: Graph, space: Graph, k: int, reorder: bool = True) -> Pruned | None:
    """For finding about k short edges a vertex, if that pays. `space` holds the graph's rows."""
    if not isinstance(space, Cloud) or not is_large(space.n, space.width):
        return None
    if space.frame.fine or space.frame.rows is None or (axes := _principal_axes(space, k)) is None:
        return None
    return Pruned(graph, space, axes, reorder)


@partial(kernel, fastmath={"reassoc", "contract"})
def _finish(
    tile: Singles, row0: int, column0: int, rows: Any, places: Any, reduced: Singles,
    mine: Singles, theirs: Singles, position: Ints, table: Table, heights: Floats,
    unit: float, angular: bool, words: Array, squared: Singles,
) -> bool:  # fmt: skip
    """Turn short rows' products into lower bounds. Give up if too many pairs need a dot product."""
    height, width = tile.shape
    flags, right, dots = words.view(np.uint8), reduced[column0 : column0 + width], 0
    for r in range(height):
        row, i, own = tile[r], row0 + r, mine[r]
        x, left = rows[places[i]], reduced[i]
        for c in range(width):
            squared[c] = left + right[c] - (row[c] + row[c])
        for c in range(width):
            flags[c] = (squared[c] <= own) | (squared[c] <= theirs[c])
        row[:] = np.inf
        for w in range(len(words)):
            word = words[w]
            while word:
                c = 8 * w + (trailing_zeros(word) >> 3)
                word &= word - 1
                if len(heights):
                    merge = heights[bottleneck(table, position[i], position[column0 + c])] / unit
                    if squared[c] > (merge if angular else merge * merge) * (1 + 1e-5):
                        continue
                y, product = rows[places[column0 + c]], np.float32(0)
                for f in range(len(x)):
                    product += x[f] * y[f]
                exact = max(np.float64(left) + right[c] - 2 * np.float64(product), 0.0)
                row[c] = (exact if angular else np.sqrt(exact)) * (1 - 2.0**-22)
                dots += 1
        if dots * _SINGLE_DOT > (r + 1 + height // 8) * width:
            return False
    return True
