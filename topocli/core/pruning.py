"""Short distances for a fraction of the Gram product, where the spectrum decays.

A row's first r principal coordinates, and the norm of the rest, make a short row of the same norm.
Short rows are no farther apart than the rows themselves, so their product bounds each distance from
below. The pairs that this leaves within a collector's limits get more coordinates, one pair at a
time, and only those that are still within get their whole dot product.
Rows are ordered so that near ones share tiles, and near tiles come first, which tightens the
limits early.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from topocli import runtime
from topocli.core.arrays import (
    TILE_SIDE,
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
from topocli.core.flags import flagged, room_for
from topocli.core.jit import kernel, subroutine
from topocli.core.passes import Turnstile, for_each_tile
from topocli.core.products import gram_error
from topocli.core.space import Graph, Overlay

_FROM = 4e11  # n² · width, below which the probe costs more than it can save
_NARROWEST, _WIDEST = 96, 8192
_SINGLE_DOT = 4.0  # the cost of one dot product on its own, against one within a matrix product
_LOOSER = 8.0  # the pairs within the limits of the moment, over those within the final ones
_WORTH = 0.8  # of the whole product's cost, at most


def is_large(n: int, width: int) -> bool:
    return _NARROWEST <= width <= _WIDEST and n * n * width >= _FROM


def _principal_axes(cloud: Cloud, k: int) -> tuple[Floats, int] | None:
    """The axes and the r that make it cheapest to find each row's k nearest, if any would help."""
    generator, norms = np.random.default_rng(0), cloud.frame.norms
    sample = generator.choice(cloud.n, min(cloud.n, 2048 + cloud.n // 25, 8192), replace=False)
    x = cloud.singles(sample)
    axes = generator.standard_normal((cloud.width, min(cloud.width // 2, 320)), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(x.T @ (x @ axes))[0]
    axes = axes @ np.linalg.eigh((x @ axes).T @ (x @ axes))[1][:, ::-1]

    # Some other rows' true limits, and the share of the sample that each r would let through.
    asking = generator.choice(cloud.n, min(cloud.n, 96), replace=False)
    y, blocks = cloud.singles(asking), spans(cloud.n, 8192)
    squares = np.hstack([norms[span] - 2 * (y @ cloud.singles(span).T) for span in blocks])
    limits = np.partition(squares, min(k, cloud.n - 1), axis=1)[:, min(k, cloud.n - 1), None]
    along_x, along_y, passed = x @ axes, y @ axes, {}
    for r in range(15, axes.shape[1] + 1, 16):
        near = _short(along_y[:, :r], norms[asking]) @ _short(along_x[:, :r], norms[sample]).T
        passed[r] = _LOOSER * np.mean(norms[sample] - 2 * near <= limits)
    costs = {
        (r, more): r + 32 + _SINGLE_DOT * (passed[r] * (more - r + 64) + passed[more] * cloud.width)
        for r, more in combinations(passed, 2)
        if (more - r) % 32 == 0  # whole vectors
    }
    r, more = min(costs, key=costs.__getitem__)
    if costs[r, more] > _WORTH * cloud.width:
        return None
    return np.linalg.qr(axes[:, : more - 1].astype(np.float64))[0], r  # orthonormal in float64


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


class Pruned(Overlay):
    """The graph of a cloud, with its vertices in `order`."""

    space: Cloud

    def __init__(self, graph: Graph, cloud: Cloud, axes: Floats, r: int, reorder: bool) -> None:
        """`graph` has the same vertices as `cloud`, and gives the order of ties."""
        short = np.empty((cloud.n, r + 1), np.float32)
        self._deeper = np.empty((cloud.n, axes.shape[1] - r + 1), np.float32)

        def project(span: slice) -> None:
            along, norms = cloud.centred(span) @ axes, cloud.frame.norms[span]
            short[span] = _short(along[:, :r], norms)
            self._deeper[span] = _short(along, norms)[:, r:]

        runtime.parallel_map(project, spans(cloud.n, 512))
        # Tiles on the diagonal take the whole product, so small ones pay.
        self.order, self._side = np.arange(cloud.n), min(tile_side(cloud.n), TILE_SIDE)
        if reorder:
            self.order = np.concatenate(_by_splits(short, self.order, self._side))
        super().__init__(cloud.take(self.order))
        self._graph, self._places = graph, graph.places[self.order]
        self._short, self._deeper = short[self.order], self._deeper[self.order]
        self._rests, frame = self._short[:, -1].copy(), self.space.frame
        unrounded = frame.norms * (1 - gram_error(cloud.width, np.float32))
        self._reduced = (frame.reduced + frame.fine * unrounded).astype(np.float32)

    @property
    def places(self) -> Ints:
        return self._places

    def tie_keys(self, pairs: Pairs) -> Ints:
        return self._graph.tie_keys(pack(*(self.order[side] for side in unpack(pairs))))

    def within(self, tile: Tile, limits: Sequence[Floats], out: Singles) -> None:
        """Write a tile's lower bounds, with ∞ for the pairs that are past both rows' limits."""
        frame, angular, unit = self.space.frame, self.space.angular, self.space.unit
        mine, theirs = (
            np.asarray(
                (np.minimum(each, 2e18 * unit) / unit * (1 + 1e-5)) ** (2 - angular), np.float32
            )
            for each in limits
        )
        if max(np.mean(mine >= 1e18), np.mean(theirs >= 1e18)) < 0.1:
            np.matmul(self._short[tile[0]], self._short[tile[1]].T, out=out)
            if _finish(
                out, tile[0].start, tile[1].start, self._rests, self._deeper, frame.rows,
                frame.places, self._reduced, mine, theirs,
                np.empty(out.shape[1], np.float32), *room_for(out.shape[1]),
            ):  # fmt: skip
                if frame.anchors:
                    frame.anchors.complete(*tile, out)
                return self.lower(tile, out, out)
        self.lower(tile, self.raw(tile, out), out)

    def sift(self, collector: Any) -> None:
        """Hand a collector what lies within its `limits(tile, unit)`."""
        turnstile, side = Turnstile(), self._side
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

        for_each_tile("Distances", [self], visit, grid=sorted(tiles(self.n, side), key=apart))


def pruned(graph: Graph, space: Graph, k: int, reorder: bool = True) -> Pruned | None:
    """For finding about k short edges a vertex, if that pays. `space` holds the graph's rows."""
    if not isinstance(space, Cloud) or not is_large(space.n, space.width):
        return None
    if space.frame.rows is None or not (found := _principal_axes(space, k)):
        return None
    return Pruned(graph, space.sharpened(), *found, reorder)


@partial(subroutine, forceinline=True, fastmath={"reassoc", "contract"})
def _dot(x: Singles, y: Singles) -> np.float32:
    product = np.float32(0)
    for f in range(len(x)):
        product += x[f] * y[f]
    return product


@kernel
def _finish(
    tile: Singles, row0: int, column0: int, rests: Singles, deeper: Singles, rows: Any,
    places: Any, reduced: Singles, mine: Singles, theirs: Singles,
    squared: Singles, flags: Array, listed: Array,
) -> bool:  # fmt: skip
    """Turn short rows' products into whole ones, or −∞. Give up if BLAS would be quicker."""
    height, width = tile.shape
    right, spent = reduced[column0 : column0 + width], 0
    for r in range(height):
        row, i, own = tile[r], row0 + r, mine[r]
        x, left = rows[places[i]], reduced[i]
        for c in range(width):
            squared[c] = left + right[c] - (row[c] + row[c])
        for c in range(width):
            flags[c] = (squared[c] <= own) | (squared[c] <= theirs[c])
        row[:] = -np.inf
        near = listed[: flagged(flags, 0, width, listed)]
        spent, kept = spent + len(near) * (deeper.shape[1] + 64), 0
        for c in near:  # without branches, so that the rows' loads overlap
            gain = rests[i] * rests[column0 + c] - _dot(deeper[i], deeper[column0 + c])
            listed[kept] = c
            kept += squared[c] + (gain + gain) <= max(own, theirs[c])
        for c in listed[:kept]:
            row[c] = _dot(x, rows[places[column0 + c]])
        spent += kept * len(x)
        if spent * _SINGLE_DOT > (r + 1 + height // 8) * width * len(x):
            return False
    return True
