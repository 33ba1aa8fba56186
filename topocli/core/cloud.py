"""Rows of activations as a metric space. All bulk arithmetic is one Gram product."""

from __future__ import annotations

import copy
import math
import threading
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from topocli import runtime
from topocli.core.arrays import (
    Array,
    Floats,
    Ints,
    Pairs,
    Singles,
    Tile,
    on_diagonal,
    pack,
    power_of_two,
    shape_of,
    spans,
    unpack,
)
from topocli.core.products import Kept, gram_error, recentre, squared_distances
from topocli.core.space import ROUNDING, Slack, Space
from topocli.core.ties import TIE

if TYPE_CHECKING:
    from topocli.core.anchors import Anchors

_CACHED_VALUES = 2**16  # a float64 block of this size stays in the L2 cache
_PARALLEL = TIE**2  # unit vectors this close, squared, differ by rounding alone
_PROBE_ROWS = 256
_BLURRED = 0.01  # of the pairs; measuring more would cost more than a fine frame

Block = tuple[slice | Ints, slice | Ints]  # some rows against others


class Frame(NamedTuple):
    """The rows centred and scaled, so that their products cancel as little as possible.

    Where float32 is too coarse for that, it is `fine`, and a tile holds −d²/2. That comes from
    products about `anchors`, or else from products in float64.
    """

    fine: bool
    rows: Singles | None  # None if its products are in float64, or are all kept
    norms: Floats  # squared
    # For a lower bound on d², what each row adds to −2 times a tile's entry, and its factor in
    # the product that is taken away.
    reduced: Singles
    doubt: Singles
    slack: Slack
    anchors: Anchors | None = None
    products: Kept | None = None
    places: Ints | None = None  # in the rows and the products, where they are another cloud's

    def take(self, samples: Ints) -> Frame:
        unit, factor, squared, linear = self.slack
        return self._replace(
            norms=self.norms[samples],
            reduced=self.reduced[samples],
            doubt=self.doubt[samples],
            slack=Slack(unit, factor, squared[samples], linear[samples]),
            anchors=self.anchors.take(samples) if self.anchors else None,
            places=samples if self.places is None else self.places[samples],
        )

    def rows_at(self, span: slice | Ints) -> Singles:
        assert self.rows is not None
        return self.rows[span if self.places is None else self.places[span]]


class Cloud(Space):
    """Rows under `euclidean`, `cosine` or `correlation`.

    Each is a function of |y_i − y_j|, where y_i = rows[i] · weights[i]: the angular metrics are
    half the squared gap between unit vectors.
    """

    def __init__(self, rows: Array, metric: str) -> None:
        if metric == "correlation":
            rows = rows - rows.mean(1, dtype=np.float64, keepdims=True)
        self.rows = np.ascontiguousarray(rows).view()
        self.rows.flags.writeable = False
        self.n, self.width = rows.shape
        self.angular = metric != "euclidean"
        self._samples: Ints | None = None
        self._frame: Frame | None = None
        self._rough: Floats | None = None
        self._lock = threading.Lock()
        # At most a quarter of the rows' own size, and nothing for rows that are quick to compare.
        slots = (
            1 << (min(self.n, 2**14) * min(self.width, 2048) // 32).bit_length()
            if self.width >= 256
            else 1
        )
        self._memo = np.zeros((slots, 2), np.int64)

        if self.angular:
            self.weights = 1 / np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        total, least, most = self._feature_summary()
        spread = float((most - least).max())
        self.constant = spread**2 <= _PARALLEL / self.width if self.angular else spread == 0
        self._centre = np.clip(total / self.n, least, most)
        self.gap_unit = power_of_two(spread)  # of the frame's rows
        self.unit = self.gap_unit**2 / 2 if self.angular else self.gap_unit
        if not self.angular:
            self.weights = np.full(self.n, 1 / self.gap_unit)

    def _feature_summary(self) -> tuple[Floats, Floats, Floats]:
        def summarize(span: slice) -> list[Array]:
            block = self.rows[span]
            if self.angular:
                block = block * self.weights[span, None]
            # Narrow rows go side by side, since NumPy's inner loops run along them.
            block = block.reshape(-1, self.width * math.gcd(len(block), fold))
            parts = block.sum(0, dtype=np.float64), block.min(0), block.max(0)
            return [part.reshape(-1, self.width) for part in parts]

        fold = 1 << (512 // self.width).bit_length() >> 1 or 1
        blocks = spans(self.n, max(64, 4 * _CACHED_VALUES // self.width // fold * fold))
        found = runtime.parallel_map(summarize, blocks, self._seconds)
        sums, least, most = map(np.concatenate, zip(*found, strict=True))
        return sums.sum(0), least.min(0).astype(float), most.max(0).astype(float)

    @property
    def _seconds(self) -> float:
        """Whether passes over the rows are worth threads, as `parallel_map` asks it."""
        return self.n * self.width * 1e-10

    def centred(self, span: slice | Ints) -> Floats:
        """Some rows of the frame, in float64."""
        samples = span if self._samples is None else self._samples[span]
        block: Floats = self.rows[samples].astype(np.float64)
        if self.angular:
            block *= self.weights[samples, None]
        block -= self._centre
        block *= 1 / self.gap_unit
        return block

    def singles(self, span: slice | Ints) -> Singles:
        """The same in float32, and by its arithmetic where that loses nothing more."""
        if (centre := self._single_centre) is None:
            return self.centred(span).astype(np.float32)
        block: Singles = self.rows[span if self._samples is None else self._samples[span]] - centre
        block *= np.float32(1 / self.gap_unit)
        return block

    @cached_property
    def _single_centre(self) -> Singles | None:
        if self.angular or self.rows.itemsize > 4 or not 1e-30 < self.gap_unit < 1e30:
            return None
        near = np.abs(self._centre).max() < 4 * self.gap_unit
        return self._centre.astype(np.float32) if near else None

    def norms(self) -> Floats:
        """Of the rows as they are stored."""
        norms: Floats = np.sqrt(np.einsum("ij,ij->i", self.rows, self.rows, dtype=np.float64))
        return norms if self._samples is None else norms[self._samples]

    def rough_norms(self) -> Floats:
        """The centred rows' squared norms, to float32's precision, with no need for a frame."""
        if self._rough is None:
            if self._frame:
                return self._frame.norms
            blocks = map(self.singles, spans(self.n, 2 * _CACHED_VALUES // self.width))
            self._rough = np.concatenate([np.vecdot(block, block) for block in blocks], dtype=float)
        return self._rough

    def _blurred(self) -> float:
        """The share of pairs that float32 cannot tell from a row's nearest."""
        if self.n <= _PROBE_ROWS:
            return 0.0
        count = max(32, min(_PROBE_ROWS, self.n // 12))
        rows = self.centred(np.random.default_rng(0).choice(self.n, count, replace=False))
        norms = np.vecdot(rows, rows)
        both = np.add.outer(norms, norms)
        with runtime.blas_threads(1):  # once woken, its threads would spin against ours
            squared = both - 2 * (rows @ rows.T)
        marks = np.vecdot(rows, np.arange(1.0, self.width + 1))
        squared[(marks == marks[:, None]) & (norms == norms[:, None])] = 1e300  # copies are at 0
        close = squared - squared.min(1, keepdims=True) < gram_error(self.width, np.float32) * both
        return float(np.count_nonzero(close) - count) / count**2

    def _anchor_points(self) -> Floats | None:
        """The centre and a point of each tight cluster, if those leave float32 enough."""
        from topocli.core.anchors import leaders

        sample = np.random.default_rng(0).choice(self.n, min(1024, self.n // 6), replace=False)
        rows, squared = self.centred(sample), self._squares((sample, sample))
        norms = np.vecdot(rows, rows)
        chosen = leaders(squared, norms, min(256, 4 + self.n // 64))
        residuals = np.sqrt(np.minimum(norms, squared[:, chosen].min(1, initial=np.inf)))
        np.fill_diagonal(squared, np.inf)
        doubt = 2 * gram_error(self.width, np.float32) * np.outer(residuals, residuals)
        close = np.count_nonzero(squared - squared.min(1, keepdims=True) < doubt)
        if close - len(sample) > 0.003 * len(sample) ** 2:
            return None
        return np.vstack([self._centre / self.gap_unit, self._points(sample[chosen])])

    def _points(self, span: slice | Ints) -> Floats:
        """In multiples of `gap_unit`, and not centred, which would round them."""
        return self.coordinates(span) / self.gap_unit if self.angular else self.coordinates(span)

    @property
    def frame(self) -> Frame:
        with self._lock:
            self._frame = self._frame or self._make_frame([])
            return self._frame

    def sharpened(self) -> Cloud:
        """With a fine frame even for a few blurred pairs, as a pass over the short ones needs."""
        if self.frame.fine or self._blurred() <= _BLURRED / 20:
            return self
        other = copy.copy(self)
        other._frame = self._make_frame([], fine=True)
        return other if other._frame.anchors else self

    def _make_frame(self, spare: list[Singles], fine: bool = False) -> Frame:
        fine, rows, anchors = fine or self._blurred() > _BLURRED, None, None
        points = self._anchor_points() if fine else None
        if fine:  # only then is Numba needed
            from topocli.core.anchors import Anchors, squares_to
        if points is not None or not fine:
            with suppress(IndexError):
                rows = spare.pop()
            if rows is None or rows.shape != (self.n, self.width):
                rows = np.empty((self.n, self.width), np.float32)
        norms, table = np.empty(self.n), np.zeros((self.n, 1 if points is None else len(points)))

        def fill(span: slice) -> None:
            block = self.centred(span)
            norms[span] = np.vecdot(block, block)
            if points is not None:
                squares_to(block := self._points(span), points, table[span])
                block -= points[table[span].argmin(1)]
            if rows is not None:
                rows[span] = block

        blocks = spans(self.n, 2 * _CACHED_VALUES // self.width)
        runtime.parallel_map(fill, blocks, self._seconds * table.shape[1])
        if points is not None:
            squares_to(points, points, between := np.empty((len(points),) * 2))
            anchors = Anchors.of(table, between)
        nothing, residuals = np.zeros(self.n), table.min(1)
        rounding = gram_error(self.width, np.float32) * (residuals if fine else norms)
        floor = self.width * 1e-36 + 1e-12 * residuals  # underflow, and the table's own rounding
        floor += _PARALLEL / self.gap_unit**2 if self.angular else 0
        error = 2 * (rounding + floor)
        if self.angular:
            slack = Slack(self.unit, ROUNDING, nothing, ROUNDING * error)
        else:
            slack = Slack(self.unit, ROUNDING, error, nothing)
        terms = (-floor, np.sqrt(2 * rounding)) if fine else (norms - rounding - floor, nothing)
        reduced, doubt = np.array(terms, np.float32)
        return Frame(fine, rows, norms, reduced, doubt, slack, anchors)

    @property
    def slack(self) -> Slack:
        return self.frame.slack

    def keep(self, spare: list[Singles], mirrored: bool) -> None:
        """The frame's rows then join `spare` for the next cloud, since fresh pages are slow."""
        with self._lock:
            made = self._frame is None
            self._frame = frame = self._frame or self._make_frame(spare)
            if not self.kept:
                products = Kept(self.n, self._compute, mirrored)
                self._frame, self.kept = frame._replace(rows=None, products=products), True
                spare += [frame.rows] if made and frame.rows is not None else []

    def _compute(self, block: Block, out: Singles) -> Singles:
        frame = self._frame or self.frame  # `keep` holds the lock
        if frame.fine and frame.rows is None:
            return np.multiply(self._squares(block), -0.5, out=out, casting="same_kind")
        rows = self.centred if frame.rows is None else frame.rows_at
        left = rows(block[0])
        np.matmul(left, (left if _same(*block) else rows(block[1])).T, out=out, casting="same_kind")
        if frame.anchors:
            frame.anchors.complete(*block, out)
        return out

    def raw(self, tile: Tile, out: Singles) -> Array:
        products, places = self.frame.products, self.frame.places
        if products and places is None:
            return products[tile]
        if products and products.mirrored and places is not None:
            return products.gather(places[tile[0]], places[tile[1]], out)
        return self._compute(tile, out)

    def gram(self, tile: Tile, raw: Array, out: Singles) -> None:
        """The centred rows' inner products, from a raw tile."""
        if self.frame.fine:
            left, right = ((self.frame.norms[span] / 2).astype(np.float32) for span in tile)
            np.add(raw, left[:, None], out=out)
            out += right
        elif raw is not out:
            out[...] = raw

    def lower(self, tile: Block, raw: Array, out: Singles) -> None:
        from topocli.core.pairwise import lower_bounds

        terms = (each[side] for each in (self.frame.reduced, self.frame.doubt) for side in tile)
        lower_bounds(raw, *terms, self.angular, np.empty(out.shape[1], np.float32), out)  # type: ignore[call-arg,arg-type]

    def for_tree(self, tile: Tile, bounds: Singles) -> Singles:
        return self.frame.anchors.for_tree(*tile, bounds) if self.frame.anchors else bounds

    @property
    def tied(self) -> bool:
        return self.frame.fine

    def cross_bounds(self, rows: Ints, columns: Ints) -> Floats:
        out = np.empty((len(rows), len(columns)), np.float32)
        self.lower((rows, columns), self._compute((rows, columns), out), out)
        return np.multiply(out, self.unit, dtype=np.float64)

    def _squared_gaps(self, pairs: Pairs) -> Floats:
        """|y_i − y_j|², in the square of `gap_unit`."""
        from topocli.core.pairwise import squared_gaps

        if self._samples is not None:
            pairs = pack(*(self._samples[side] for side in unpack(pairs)))
        out = np.empty(len(pairs))
        gaps = squared_gaps[self.rows.itemsize]
        if len(pairs) * self.width < 2**23:
            gaps(self.rows, self.weights, pairs, self._memo, out)
        else:
            runtime.parallel_map(
                lambda span: gaps(self.rows, self.weights, pairs[span], self._memo, out[span]),
                spans(len(pairs), 2**22 // self.width),
            )
        if self.angular:
            out[out <= _PARALLEL] = 0
            out /= self.gap_unit**2
        return out

    def _to_distances(self, squared: Floats) -> Floats:
        if not self.angular:
            np.sqrt(squared, out=squared)
        squared *= self.unit
        return squared

    def lengths(self, pairs: Pairs) -> Floats:
        return self._to_distances(self._squared_gaps(pairs))

    def products(self, tile: Tile) -> Floats:
        """A tile of the frame's Gram matrix, in float64."""
        left = self.centred(tile[0])
        return left @ (left if on_diagonal(tile) else self.centred(tile[1])).T

    def cross_product(self, other: Cloud, precise: bool) -> Array:
        """XᵀY for the two sets of centred rows."""
        total, norms = None, []
        for span in spans(self.n, min(max(2**17 // self.width, 2 * self.width), 8192)):
            left = self.centred(span) if precise else self.singles(span)
            right = left if other is self else (other.centred if precise else other.singles)(span)
            block = left.T @ right
            total = block if total is None else np.add(total, block, out=total)
            if right is left and not precise:  # while they are at hand
                norms.append(np.vecdot(left, left))
            runtime.stop_if_cancelled()
        assert total is not None
        self._rough = np.concatenate(norms, dtype=float) if norms else self._rough
        return total

    def _squares(self, block: Block) -> Floats:
        """|y_i − y_j|², in the square of `gap_unit`, to float32's relative precision or better."""
        left = self.centred(block[0])
        squared, marked = squared_distances(left, left if _same(*block) else self.centred(block[1]))
        if _same(*block):
            marked -= squared.diagonal() < 0
            np.fill_diagonal(squared, 0)
        if marked.any():
            rows, columns = (np.r_[side] for side in block)
            recentre(
                squared, marked, lambda k: self._points(rows[k]), lambda k: self._points(columns[k])
            )
            i, j = np.divmod(np.flatnonzero(squared < 0), len(columns))
            squared[i, j] = self._squared_gaps(pack(rows[i], columns[j]))
            if self.angular:
                squared[squared <= _PARALLEL / self.gap_unit**2] = 0
        return squared

    def distances(self, tile: Tile) -> Floats:
        return self._to_distances(self._squares(tile))

    def squares(self, tile: Tile, unit: float, tolerance: float) -> Array:
        norms, factor = self.frame.norms, (self.gap_unit / unit) ** 2
        # A float32 product is typically off by under 16 roundings of the two norms.
        if self.frame.fine or 2.0**-20 * 2 * norms.max() * factor > tolerance:
            return self._squares(tile) * factor
        out = np.empty(shape_of(tile), np.float32)
        np.multiply(self.raw(tile, out), np.float32(-2 * factor), out=out)
        out += (norms[tile[0], None] * factor).astype(np.float32)
        out += (norms[tile[1]] * factor).astype(np.float32)
        if on_diagonal(tile):
            np.fill_diagonal(out, 0)
        return out

    def take(self, samples: Ints) -> Cloud:
        frame, other = self.frame.take(samples), copy.copy(self)
        other.n, other._frame, other._lock = len(samples), frame, threading.Lock()
        other._rough = None if self._rough is None else self._rough[samples]
        other._samples = samples if self._samples is None else self._samples[samples]
        return other

    def first_copies(self) -> Ints:
        norms, first = self.frame.norms, np.arange(self.n)
        ordered = np.sort(norms)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            suspects = np.flatnonzero(
                repeated.take(repeated.searchsorted(norms), mode="clip") == norms
            )
            rows = suspects if self._samples is None else self._samples[suspects]
            seen: dict[bytes, int] = {}
            first[suspects] = [  # adding 0 turns −0 into 0
                seen.setdefault(xxh3_128_digest((self.rows[row] + 0).data), sample)
                for sample, row in zip(suspects.tolist(), rows.tolist(), strict=True)
            ]
        return first

    def coordinates(self, span: slice | Ints) -> Floats:
        """Some of the points y_i. Under the angular metrics they are unit vectors."""
        samples = span if self._samples is None else self._samples[span]
        points: Floats = self.rows[samples] * self.weights[samples, None]
        return points


def _same(rows: slice | Ints, columns: slice | Ints) -> bool:
    return rows is columns or (type(rows) is type(columns) is slice and rows == columns)
