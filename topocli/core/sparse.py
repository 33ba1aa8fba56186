"""The sparse Rips graph of Cavanna, Jahanseir and Sheehy, in which missing edges weigh ∞."""

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Floats, Ints, Pairs, Singles, Tile, pack, spans, unpack
from topocli.core.space import Overlay, Slack, Space

_BATCH = 256


def insertion_radii(space: Space) -> Floats:
    """Each sample's distance to the earlier ones, in farthest-first order from sample 0.

    The farthest candidates are ordered among themselves for as long as no other sample can be
    next. The rest then learn of all those picks at once, through one matrix product.
    """
    radius = np.full(space.n, np.inf)
    waiting = np.arange(1, space.n)
    radius[waiting] = space.lengths(waiting)  # the pairs (0, j)
    with runtime.stage("Farthest first", space.n**2) as advance:
        while len(waiting) and radius[waiting].max() > 0:
            ranked = waiting[np.argsort(-radius[waiting], kind="stable")[: _BATCH + 1]]
            batch, rival = np.sort(ranked[:_BATCH]), ranked[_BATCH:]
            among = space.cross_bounds(batch, batch)
            left = radius[batch]
            picks = []
            while left[k := left.argmax()] > 0:
                if len(rival) and (left[k], -batch[k]) < (radius[rival[0]], -rival[0]):
                    break
                picks.append(batch[k])
                radius[batch[k]], left[k] = left[k], -1
                (near,) = np.nonzero(among[k] < left)
                gaps = space.verified(pack(batch[near], batch[k]), among[k, near], np.inf)
                left[near] = np.minimum(left[near], gaps)
            before, waiting = len(waiting), np.setdiff1d(waiting, picks, assume_unique=True)
            _approach(space, np.array(picks), waiting, radius)
            advance(before**2 - len(waiting) ** 2)
    return radius


def _approach(space: Space, picks: Ints, waiting: Ints, radius: Floats) -> None:
    def update(span: slice) -> None:
        samples = waiting[span]
        bounds = space.cross_bounds(samples, picks)
        (near,) = np.nonzero(bounds.min(1) < radius[samples])
        samples, bounds = samples[near], bounds[near]
        # The nearest by its bound first, which then rules out most of the others.
        nearest = bounds.argmin(1)
        gaps = space.verified(pack(samples, picks[nearest]), bounds.min(1), np.inf)
        radius[samples] = np.minimum(radius[samples], gaps)
        bounds[np.arange(len(samples)), nearest] = np.inf
        i, j = np.nonzero(bounds < radius[samples, None])
        np.minimum.at(
            radius, samples[i], space.verified(pack(samples[i], picks[j]), bounds[i, j], np.inf)
        )

    runtime.parallel_map(update, spans(len(waiting), 1024), len(picks) * space.width * 1e-8)


class SparseRips(Overlay):
    def __init__(self, space: Space, epsilon: float) -> None:
        super().__init__(space)
        self._epsilon = epsilon
        self._reach = insertion_radii(space) * (1 + epsilon) / epsilon

    @property
    def slack(self) -> Slack:
        unit, factor, squared, linear = self.space.slack  # a weight grows at most twice as fast
        return Slack(unit, factor**4, 4 * squared, 2.01 * linear)

    def _weights(self, d: Array, first: Array, second: Array) -> tuple[Array, Array]:
        """The weights of pairs at distances d with these reaches, and where edges end."""
        least = np.minimum(first, second)
        return np.maximum(d, 2 * (d - least)), np.minimum(
            (2 + self._epsilon) * least, first + second
        )

    def lengths(self, pairs: Pairs) -> Floats:
        d = self.space.lengths(pairs)
        weights, end = self._weights(d, *(self._reach[side] for side in unpack(pairs)))
        return np.where(d <= end, weights, np.inf)

    def for_tree(self, tile: Tile, bounds: Singles) -> Singles:
        return bounds  # its tree is not that of the space

    def lower(self, tile: Tile, raw: Array, out: Singles) -> None:
        self.space.lower(tile, raw, out)
        unit, factor, squared, linear = self.space.slack
        rows, columns = tile
        reach = (self._reach / unit * (1 + 2.0**-22)).astype(np.float32)
        margin = 2 * linear.max() + np.sqrt(2 * squared.max())
        for strip in spans(len(out), 32):
            d = out[strip]
            weights, end = self._weights(d, reach[rows][strip, None], reach[columns])
            weights[d > end] = np.inf
            # Near its end, only the exact distance tells whether an edge is there at all.
            i, j = np.nonzero((d <= end) & (d >= end / np.float32(factor**2) - np.float32(margin)))
            u, v, x = i + strip.start + rows.start, j + columns.start, d[i, j].astype(np.float64)
            (unsure,) = np.nonzero(factor * self.space.slack.upper(x, u, v) >= end[i, j])
            absent = unsure[np.isinf(self.lengths(pack(u[unsure], v[unsure])))]
            weights[i[absent], j[absent]] = np.inf
            d[...] = weights
