"""What a matrix of distances gives: a kernel, an embedding, clusters and segments."""

import warnings

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Floats, Ints


def median_positive(distances: Floats) -> float:
    positive = distances[distances > 0]
    return float(np.median(positive)) if len(positive) else 1.0


def gaussian_kernel(distances: Floats, bandwidth: float) -> Floats:
    return np.exp(-np.square(distances / bandwidth) / 2)


def embedding(distances: Floats) -> Floats:
    """Classical scaling with every positive eigenvalue kept, the largest first."""
    gram = -np.square(distances) / 2
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    keep = np.flatnonzero(values > len(values) * np.finfo(float).eps * values[-1])[::-1]
    points = vectors[:, keep] * np.sqrt(values[keep])
    # An axis may point either way, so make its largest coordinate positive.
    points *= np.sign(points[np.abs(points).argmax(0), np.arange(len(keep))])
    return points if len(keep) else np.zeros((len(distances), 1))


def clusters(distances: Floats, k: int, method: str, bandwidth: float, seed: int) -> Ints:
    n = len(distances)
    if k in (1, n):
        return np.arange(n) % k
    if method == "average":
        from scipy.cluster.hierarchy import linkage

        labels, merges = np.arange(2 * n - 1), linkage(distances[np.triu_indices(n, 1)], "average")
        for step, (left, right, *_) in reversed(list(enumerate(merges[: n - k]))):
            labels[int(left)] = labels[int(right)] = labels[n + step]
        return in_order_of_appearance(labels[:n])

    from sklearn.cluster import KMeans, SpectralClustering

    # The warnings are about duplicates, which the caller reports.
    with warnings.catch_warnings(action="ignore"), runtime.blas_threads():
        if method == "kmeans":
            found = KMeans(k, n_init=20, random_state=seed).fit_predict(embedding(distances))
        else:
            model = SpectralClustering(k, affinity="precomputed", random_state=seed)
            found = model.fit_predict(gaussian_kernel(distances, bandwidth))
    return in_order_of_appearance(found)


def in_order_of_appearance(labels: Array) -> Ints:
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def segments(kernel: Floats, k: int) -> tuple[list[int], list[float]]:
    """The starts of the later runs of the k that least scatter in the kernel's feature space.

    Also the least scatter of 1, 2, … runs, to a few past k, as a guide to choosing k.
    """
    n = len(kernel)
    most = min(k + 3, n)
    least = np.full((most + 1, n + 1), np.inf)  # least[r, e]: the first e members in r runs
    least[0, 0] = 0
    start = np.zeros((most + 1, n + 1), np.int64)
    block = np.zeros(n)  # block[s]: the sum of 1 − K over the run from s to the current end
    for end in range(1, n + 1):
        block[:end] += 2 * np.cumsum(1 - kernel[end - 1, end - 1 :: -1])[::-1]
        # With 1 on the diagonal, trace − sum / length is the sum of 1 − K over the length.
        totals = least[:most, :end] + block[:end] / np.arange(end, 0, -1)
        start[1:, end], least[1:, end] = totals.argmin(1), totals.min(1)
    boundaries = [n]
    for runs in range(k, 1, -1):
        boundaries.append(int(start[runs, boundaries[-1]]))
    return boundaries[:0:-1], least[1:, n].tolist()
