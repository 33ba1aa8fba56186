"""The magnitude of a finite metric space: the sum of the entries of exp(−tD)⁻¹."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import cg

from topocli import runtime
from topocli.core.arrays import Floats, spans

_RESIDUAL = 1e-5  # relative; the magnitude's error goes with its square


class Magnitude:
    """Called with a scale t. Rows at distance 0 count once."""

    def __init__(self, distances: Floats) -> None:
        distinct = (distances == 0).argmax(1) == np.arange(len(distances))
        self._distances = distances if distinct.all() else distances[np.ix_(distinct, distinct)]
        self.n = len(self._distances)
        self._similarity = np.empty_like(self._distances)
        self._weights = np.ones(self.n)
        self._slow_below = 0.0  # the scale at which iterating last failed

    def typical_gap(self) -> float:
        rows = self._distances[:: self.n // 64 + 1]
        return float(np.median(np.where(rows > 0, rows, np.inf).min(1)))

    def __call__(self, t: float) -> float:
        def fill(span: slice) -> None:
            block = np.multiply(self._distances[span], -t, out=self._similarity[span])
            np.exp(np.maximum(block, -50, out=block), out=block)  # tinier entries only cost time

        runtime.parallel_map(fill, spans(self.n, 2**17 // self.n), self.n**2 * 1e-9)
        with runtime.blas_threads():  # SciPy has a BLAS of its own
            if t > self._slow_below and (value := self._iterate()) is not None:
                return value
            self._slow_below = max(self._slow_below, t)
            return self._factorize()

    def _iterate(self) -> float | None:
        """Conjugate gradients, for as many steps as cost less than a factorization."""
        if self.n < 400:
            return None
        ones = np.ones(self.n)
        weights, failed = cg(
            self._similarity, ones, self._weights, rtol=_RESIDUAL, maxiter=30 + self.n // 100
        )
        if failed:
            return None
        self._weights = weights
        return float(weights @ (2 * ones - self._similarity @ weights))

    def _factorize(self) -> float:
        ones = np.ones(self.n)
        try:
            self._weights = cho_solve(cho_factor(self._similarity.T, check_finite=False), ones)
        except np.linalg.LinAlgError:  # only Euclidean distances are sure to be definite
            self._weights = np.linalg.solve(self._similarity, ones)
        return float(self._weights.sum())
