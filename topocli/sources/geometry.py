"""A layer as a metric space: telling distances from activations, and checking either."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from topocli.core.arrays import Array, Ints, spans
from topocli.core.cloud import Cloud
from topocli.core.matrix import Census, Matrix, Raised, Sliceable, census, submatrix
from topocli.core.moments import Moments
from topocli.core.space import Space
from topocli.errors import InputError
from topocli.sources.layer import LARGEST, Layer
from topocli.sources.members import condensed_rows
from topocli.sources.stored import is_bfloat16

_SMALL_MATRIX = 2**27  # bytes; a larger one stays on disk if it can be read in pieces
_CORNER = 64


def _rounding(layer: Layer) -> tuple[float, float]:
    """What rounding can leave off the diagonal and on it, as fractions of the largest entry.

    A float32 Gram product leaves about √ε on the diagonal, even if saved as float64 or as text.
    """
    dtype = layer.views[0].stored.dtype
    if dtype.kind in "biu":
        return 0.0, 0.0
    return (2.0**-7 if is_bfloat16(dtype) else 2.0**-10 if dtype.itemsize <= 2 else 1e-4), 5e-3


def _condensed_values(layer: Layer) -> Array:
    return layer.views[0].stored[...].astype(layer.dtype).ravel()


@dataclass(eq=False)
class Geometry:
    """Gives a layer's space on any machine, from rows held in memory or else from its files."""

    layer: Layer
    metric: str  # never "auto"
    n: int
    census: Census | None = None
    least: float = 0  # its least distance, where that is negative by more than rounding
    fingerprint: str = ""
    held: Array | None = None
    held_samples: Ints | None = None  # sorted; None if every row is held

    @classmethod
    def of(cls, layer: Layer, metric: str) -> "Geometry":
        n = layer.n
        if metric == "precomputed" and layer.width == 1 and n > 1:
            if not condensed_rows(n):
                raise InputError(
                    f"{layer.label} has {n} values, which is not n(n − 1)/2 for any n, so it is no "
                    "condensed distance matrix. Save pdist's output or the square matrix."
                )
            values = _condensed_values(layer)
            least = float(values.min())
            negative = least < -_rounding(layer)[0] * float(values.max())
            return cls(layer, metric, condensed_rows(n), least=least if negative else 0)
        if metric == "precomputed" and layer.width != n:
            raise InputError(
                f"{layer.label} is {n} × {layer.width}, and --metric precomputed needs a square "
                "matrix. For one of two inputs alone, write --metric precomputed,euclidean."
            )
        if metric == "precomputed":
            return cls._of_matrix(layer, told=True)
        if metric == "auto" and layer.width == n > 1:
            corner = layer[:_CORNER, :_CORNER].astype(np.float64)
            with np.errstate(invalid="ignore", over="ignore"):
                triangle = not np.tril(corner).any() or not np.triu(corner).any()
                if triangle or not np.abs(corner - corner.T).max() > 0.05 * np.abs(corner).max():
                    return cls._of_matrix(
                        layer, told=False, triangle=triangle and bool(corner.any()) and n > 3
                    )
        return cls(layer, "euclidean" if metric == "auto" else metric, n)

    @classmethod
    def _of_matrix(cls, layer: Layer, told: bool, triangle: bool = False) -> "Geometry":
        stays = layer.is_plain and layer.views[0].stored.random_access
        values = layer if stays or layer.nbytes > 16 * _SMALL_MATRIX else layer.read()
        found = census(values)
        if not -LARGEST < found.least <= found.largest < LARGEST:
            layer.read(
                np.empty(0, np.int64), lambda block, start: layer.check_values(block, start, "")
            )
        off, on = (share * max(found.largest, -found.least) for share in _rounding(layer))
        if found.asymmetry > off:
            size = max(found.largest, -found.least)
            nearly = found.diagonal <= on and found.asymmetry < 0.05 * size
            if not (told or triangle or nearly):
                return cls(layer, "euclidean", layer.n)
            fault = f"is not symmetric (by up to {found.asymmetry:.3g})"
            remedy = "Save D + D.T if it is one triangle of distances, or else (D + D.T) / 2"
        elif found.diagonal > on:
            fault = "is symmetric but its diagonal is not 0, so it is probably a similarity matrix"
            remedy = "Save distances, such as 1 − S"
        elif found.least < -off:
            if told:
                return cls(layer, "precomputed", layer.n, found, found.least)
            fault = f"is symmetric with a zero diagonal, but has entries down to {found.least:.3g}"
            remedy = "Give --metric precomputed if it holds distances, as crossnobis gives them"
        else:
            return cls(layer, "precomputed", layer.n, found)
        raise InputError(
            f"{layer.label} {fault}. {remedy}, or give --metric euclidean if its rows are "
            "activations."
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"held": None, "held_samples": None}

    @property
    def precomputed(self) -> bool:
        return self.metric == "precomputed"

    @property
    def _condensed(self) -> bool:
        return self.precomputed and self.census is None

    def nbytes(self, rows: int, standardize: bool = False) -> int:
        """The memory that the space of so many of its samples takes."""
        size, itemsize = self.layer.nbytes, self.layer.dtype.itemsize
        if not self.precomputed:
            copies = standardize + (self.metric == "correlation")  # each in float64
            return rows * self.layer.width * (itemsize + 8 * copies)
        if self._condensed:
            return 3 * size
        return rows * rows * itemsize if rows < self.n else size * (not self._stays_on_disk)

    @property
    def _stays_on_disk(self) -> bool:
        layer = self.layer
        in_pieces = layer.is_plain and layer.views[0].stored.random_access
        return layer.nbytes > _SMALL_MATRIX * (1 if in_pieces else 16)

    def check(self, hold: Ints | bool, standardize: bool, fingerprint: bool) -> None:
        """Read every value once and stop at a bad one. Keep the rows in `hold`, or all, or none."""
        layer, digests = self.layer, {}

        def inspect(block: Array, start: int) -> None:
            layer.check_values(block, start, "" if standardize else self.metric)
            if fingerprint:
                digests[start] = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(block).data)

        if self._condensed:
            inspect(_condensed_values(layer).reshape(-1, 1), 0)
        elif self.precomputed:
            for span in spans(self.n, 2**22 // self.n) if fingerprint else ():
                inspect(layer[span], span.start)
        else:
            samples = None if hold is True else np.empty(0, np.int64) if hold is False else hold
            rows = layer.read(samples, inspect)
            if hold is not False:
                self.held, self.held_samples = rows, samples
        self.fingerprint = f"{layer.shape} {layer.dtype} {sorted(digests.items())}"

    def rows(self, samples: Ints | None) -> Array:
        if self.held is None:
            return self.layer.read(samples)
        if samples is None or samples is self.held_samples:
            return self.held
        return self.held[
            samples if self.held_samples is None else self.held_samples.searchsorted(samples)
        ]

    def space(self, samples: Ints | None, standardize: Moments | bool) -> Space:
        """`standardize` may give the moments to use in place of these rows' own."""
        if self.precomputed:
            values: Sliceable = self.layer
            if self._condensed:
                from scipy.spatial.distance import squareform

                values = squareform(_condensed_values(self.layer))
            elif samples is None and not self._stays_on_disk:
                values = self.layer.read()
            if samples is not None:
                values = submatrix(values, samples)
            if self.least < 0:
                return Matrix(Raised(values, -2 * self.least))
            return Matrix(values, self.census if samples is None else None)
        rows = self.rows(samples)
        if standardize:
            rows = (Moments.of(rows) if standardize is True else standardize).standardize(rows)
            if not rows.any():  # a constant layer, which has no directions but is valid
                return Cloud(rows, "euclidean")
            if self.metric != "euclidean":
                numbers = np.arange(self.n) if samples is None else samples
                self.layer.check_directions(rows, numbers, self.metric, " after --standardize")
        return Cloud(rows, self.metric)
