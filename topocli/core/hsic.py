"""The sums that give the Hilbert–Schmidt independence criterion of two kernel matrices."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from topocli.core.arrays import Array, Floats, Tile, on_diagonal

_CHUNK = 8192  # longer float32 sums lose digits that CKA needs


class Margins(NamedTuple):
    """A kernel matrix's diagonal, its row sums without the diagonal and with it, and their sums."""

    diagonal: Floats
    off: Floats
    whole: Floats
    off_total: float
    whole_total: float

    @classmethod
    def of(cls, diagonal: Floats, off: Floats) -> "Margins":
        whole = off + diagonal
        return cls(diagonal, off, whole, float(off.sum()), float(whole.sum()))

    @property
    def centred_trace(self) -> float:
        return float(self.diagonal.sum()) - self.whole_total / len(self.diagonal)


class Alignment(NamedTuple):
    """Σ K_ij M_ij over i ≠ j for two kernels and for each with itself, and their margins."""

    ab: float
    aa: float
    bb: float
    a: Margins
    b: Margins


def hsic(inner: float, k: Margins, m: Margins, debiased: bool) -> tuple[float, float]:
    """The inner product of two centred kernel matrices, and the size of the terms that cancel.

    The debiased form uses U-centring.
    """
    n = len(k.off)
    if debiased:
        rows = float(k.off.dot(m.off)) / (n - 2)
        totals = k.off_total * m.off_total / (n - 1) / (n - 2)
    else:
        inner += float(k.diagonal.dot(m.diagonal))
        rows, totals = float(k.whole.dot(m.whole)) / n, k.whole_total * m.whole_total / n**2
    return inner - 2 * rows + totals, abs(inner) + 2 * abs(rows) + abs(totals)


class KernelSums:
    """Accumulates those sums for every pair of several kernel matrices, tile by tile."""

    def __init__(self, count: int, n: int, centred: bool, leading: int = 0) -> None:
        """`centred` says that the rows of every matrix sum to 0.

        If some matrices are `leading`, they are only wanted against the rest.
        """
        self._centred, self._leading = centred, leading
        self._diagonal = np.zeros((count, n))
        self._rows = np.zeros((count, n))
        self._inner = np.zeros((count, count))

    def measure(self, tile: Tile, stack: Array) -> tuple[Tile, Floats, Sequence[Floats]]:
        """Sum up the same tile of each matrix. This clears the diagonal in `stack`."""
        count, height, _ = stack.shape
        flat = stack.reshape(count, -1)
        if on_diagonal(tile):
            self._diagonal[:, tile[0]] = flat[:, :: height + 1]
            flat[:, :: height + 1] = 0
        whole = flat.shape[1] // _CHUNK * _CHUNK
        chunks = flat[:, :whole].reshape(count, -1, _CHUNK).transpose(1, 0, 2)
        if k := self._leading:
            inner = np.diag(np.vecdot(chunks, chunks).sum(0, np.float64))
            inner[:k, k:] = (chunks[:, k:] @ chunks[:, :k].mT).sum(0, np.float64).T
        else:  # for a few long rows, two general products beat BLAS's symmetric one
            halves = np.array_split(chunks, 2, axis=1) if 1 < count <= 32 else [chunks]
            inner = np.vstack([(half @ chunks.mT).sum(0, np.float64) for half in halves])
        inner += flat[:, whole:] @ flat[:, whole:].T
        axes = () if self._centred else (2,) if on_diagonal(tile) else (2, 1)
        margins = [stack.sum(axis, dtype=np.float64) for axis in axes]
        return tile, inner if on_diagonal(tile) else 2 * inner, margins

    def add(self, measured: tuple[Tile, Floats, Sequence[Floats]]) -> None:
        tile, inner, margins = measured
        self._inner += inner
        for span, sums in zip(tile, margins, strict=False):
            self._rows[:, span] += sums

    def merge(self, other: "KernelSums") -> None:
        self._diagonal += other._diagonal
        self._rows += other._rows
        self._inner += other._inner

    @cached_property
    def _margins(self) -> list[Margins]:
        return list(
            map(Margins.of, self._diagonal, -self._diagonal if self._centred else self._rows)
        )

    def alignment(self, i: int, j: int) -> Alignment:
        """Once every tile is in."""
        inner = self._inner.item
        return Alignment(inner(i, j), inner(i, i), inner(j, j), self._margins[i], self._margins[j])
