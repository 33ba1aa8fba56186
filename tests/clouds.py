"""Seeded inputs of the kinds that break distance computations."""

import numpy as np
from scipy.spatial.distance import squareform


def _centres(rng, n, d, count):
    return rng.normal(size=(count, d))[rng.integers(count, size=n)]


CLOUDS = {
    "gaussian": lambda rng, n, d: rng.normal(size=(n, d)),
    "float32": lambda rng, n, d: rng.normal(size=(n, d)).astype("f4"),
    "float16": lambda rng, n, d: rng.normal(size=(n, d)).astype("f2"),
    "offset": lambda rng, n, d: (rng.normal(size=(n, d)) + 1e4).astype("f4"),
    "tiny": lambda rng, n, d: (rng.normal(size=(n, d)) * 1e-20).astype("f4"),
    "huge": lambda rng, n, d: (rng.normal(size=(n, d)) * 1e20).astype("f4"),
    "clusters": lambda rng, n, d: 8 * _centres(rng, n, d, 4) + rng.normal(size=(n, d)),
    "tight clusters": lambda rng, n, d: (
        1e3 * _centres(rng, n, d, 3) + 1e-3 * rng.normal(size=(n, d))
    ),
    "near duplicates": lambda rng, n, d: (
        _centres(rng, n, d, n // 3 + 1) + 1e-7 * rng.normal(size=(n, d))
    ),
    "duplicates": lambda rng, n, d: _centres(rng, n, d, n // 3 + 2),
    "few distinct": lambda rng, n, d: _centres(rng, n, d, 4).astype("f4"),
    "outlier": lambda rng, n, d: (
        rng.normal(size=(n, d)) * np.where(np.arange(n) == n // 2, 1e4, 1)[:, None]
    ),
    "one loud feature": lambda rng, n, d: (
        rng.normal(size=(n, d)) * np.r_[3e3, np.ones(d - 1)]
    ).astype("f4"),
    "curve": lambda rng, n, d: np.cumsum(rng.uniform(0.5, 1, size=(n, d)), 0),
    "integers": lambda rng, n, d: rng.integers(1, 4, size=(n, d)).astype("u1"),
    "one-hot": lambda rng, n, d: np.eye(d + 1, d, dtype="f4")[rng.integers(d, size=n)],
    "dead rows": lambda rng, n, d: np.where(rng.random((n, 1)) < 0.3, 0.5, rng.normal(size=(n, d))),
    "parallel rows": lambda rng, n, d: (
        _centres(rng, n, d, n // 6 + 2) * rng.integers(1, 4, size=(n, 1))
    ),
    "two values": lambda rng, n, d: _centres(rng, n, d, 2),
    "lattice": lambda rng, n, d: 0.1 * rng.integers(1, 9, size=(n, d)),
}

MATRICES = {
    "non-metric": lambda rng, m: rng.exponential(size=m),
    "ties": lambda rng, m: rng.integers(1, 5, size=m).astype(float),
    "ties and zeros": lambda rng, m: rng.integers(0, 12, size=m) / 10,
    "float32": lambda rng, m: rng.random(m).astype("f4"),
    "equidistant": lambda rng, m: np.full(m, 0.3),
    "zero": lambda rng, m: np.zeros(m),
}


def cloud(kind, n, d=9, seed=0):
    return CLOUDS[kind](np.random.default_rng([seed, n]), n, d)


def matrix(kind, n, seed=0):
    return squareform(MATRICES[kind](np.random.default_rng([seed, n]), n * (n - 1) // 2))
