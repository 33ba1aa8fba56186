"""The peers, floors and NumPy/SciPy baselines, and topocli's own API, under one protocol.

    python contenders.py NAME '{"option": value}' FILE...

It prints the value, and the seconds that the call took once its inputs were loaded. With the option
`warm`, that is the best of several calls, so that imports do not count.
"""

import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np


def load(name):
    path = Path(name)
    if path.is_dir():
        return [np.load(file) for file in sorted(path.iterdir())]
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix == ".npy":
        return np.load(path)
    import h5py

    with h5py.File(path) as file:
        return [
            file[key][:] for key in sorted(file.keys() - {"ids"}, key=lambda key: (len(key), key))
        ]


def topocli(*inputs, function, pick, **options):
    import topocli

    if function in ("heatmap", "cluster", "segment"):
        inputs = [dict(inputs[0])]
    return pick_value(getattr(topocli, function)(*inputs, **options), pick)


def loss(x, y, lite):
    import torch

    from topocli.torch import srtd_loss

    value = srtd_loss(*(torch.tensor(z, requires_grad=True) for z in (x, y)), lite=lite)
    value.backward()
    return value.item()


def pick_value(result, pick):
    """One number from a result, which a peer can reproduce."""
    if pick == "bars":  # of the highest dimension
        top = result["settings"]["max_dim"]
        return sum(bar["death"] - bar["birth"] for bar in result["bars"] if bar["dim"] == top)
    if pick is None or pick in result:
        return pick and float(np.sum(result[pick]))
    part, _, name = pick.rpartition(".")
    return float(np.sum(result[part or "scores"][name]))


# Floors


def loading(*inputs):
    """Reading the files is all."""


def gram(*inputs):
    for layers in inputs:
        for x in layers:
            x @ x.T


def tiled_gram(*inputs, side=4096):
    out = np.empty(side * side, np.float32)
    for x in inputs:
        for i in range(0, len(x), side):
            for j in range(i, len(x), side):
                left, right = x[i : i + side], x[j : j + side]
                np.matmul(left, right.T, out=out[: len(left) * len(right)].reshape(len(left), -1))


# Distances and trees


def distances(x, metric="euclidean"):
    """As scikit-learn does it: one float64 Gram product, or SciPy's loop in a few dimensions."""
    x = np.asarray(x, np.float64)
    if x.shape[0] == x.shape[1] and not x.diagonal().any():
        return x
    if x.shape[1] < 8:
        from scipy.spatial.distance import cdist

        return cdist(x, x, metric)
    if metric == "cosine":
        x = x / np.linalg.norm(x, axis=1, keepdims=True)
    norms, d = np.einsum("ij,ij->i", x, x), x @ x.T
    d *= -2
    d += norms
    d += norms[:, None]
    np.fill_diagonal(np.maximum(d, 0, out=d), 0)
    return np.multiply(d, 0.5, out=d) if metric == "cosine" else np.sqrt(d, out=d)


def condensed(x, metric="euclidean"):
    from scipy.spatial.distance import pdist, squareform

    return pdist(x, metric) if x.shape[1] < 8 else squareform(distances(x, metric), checks=False)


def tree_weights(pairs):
    from scipy.cluster.hierarchy import linkage

    return linkage(pairs, "single")[:, 2]


def prim(d):
    """The tree's pairs, which SciPy's linkage does not give, as i · n + j in the order found."""
    n = len(d)
    gap, parent, inside, edges = d[0].copy(), np.zeros(n, int), np.zeros(n, bool), []
    gap[0], inside[0] = np.inf, True
    for _ in range(n - 1):
        k = int(gap.argmin())
        edges.append(min(k, parent[k]) * n + max(k, parent[k]))
        gap[k], inside[k] = np.inf, True
        nearer = np.flatnonzero((d[k] < gap) & ~inside)
        gap[nearer], parent[nearer] = d[k, nearer], k
    return np.array(edges)


def rescaled(pairs):
    return pairs / np.quantile(pairs[pairs > 0], 0.9)


def spearman(x, y):
    from scipy.stats import rankdata

    return np.corrcoef(rankdata(x), rankdata(y))[0, 1]


def nts_of(a, tree_a, b, tree_b):
    core = np.union1d(tree_a, tree_b)
    return spearman(a.ravel()[core], b.ravel()[core])


def lite_of(a, b):
    return tree_weights(np.maximum(a, b)).sum() - tree_weights(np.minimum(a, b)).sum()


def scipy_nts(x, y, metric="euclidean", permutations=0):
    a, b = distances(x, metric), distances(y, metric)
    tree_a, tree_b, n = prim(a), prim(b), len(a)
    for _ in range(permutations):
        order = np.random.default_rng().permutation(n)
        i, j = np.sort(order.argsort()[np.array(np.divmod(tree_b, n))], axis=0)
        i, j = np.divmod(np.union1d(tree_a, i * n + j), n)
        spearman(a[i, j], b[order[i], order[j]])
    return nts_of(a, tree_a, b, tree_b)


def scipy_merge_times(x, y):
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    matrices, n = [distances(z) for z in (x, y)], len(x)
    i, j = np.divmod(np.union1d(*map(prim, matrices)), n)
    places = n * i - i * (i + 1) // 2 + j - i - 1
    return spearman(
        *(cophenet(linkage(squareform(d, checks=False), "single"))[places] for d in matrices)
    )


def scipy_lite(x, y, metric="euclidean", permutations=0):
    from scipy.spatial.distance import squareform

    a, b = (rescaled(condensed(z, metric)) for z in (x, y))
    square = squareform(b) if permutations else None
    for _ in range(permutations):
        order = np.random.default_rng().permutation(len(x))
        lite_of(a, squareform(square[order][:, order], checks=False))
    return lite_of(a, b)


def scipy_lite_bars(x, y):
    from scipy.spatial.distance import squareform

    a, b = (squareform(rescaled(condensed(z))) for z in (x, y))
    n, lo, hi = len(a), np.minimum(a, b), np.maximum(a, b)
    lower, upper = (
        edges[d.ravel()[edges].argsort()] for d, edges in ((lo, prim(lo)), (hi, prim(hi)))
    )
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order

    ends = np.array(np.divmod(upper, n))
    rank = {int(edge): k for k, edge in enumerate(upper)}
    length = 0
    for edge in lower.tolist():
        i, j = divmod(edge, n)
        _, parent = breadth_first_order(
            coo_array((np.ones(n - 1), ends), (n, n)), i, directed=False
        )
        heaviest, v = (-2, 0), j
        while v != i:
            key = min(v, parent[v]) * n + max(v, parent[v])
            heaviest, v = max(heaviest, (rank.get(key, -1), key)), int(parent[v])
        ends[:, rank.pop(heaviest[1])] = i, j
        length += hi.ravel()[heaviest[1]] - lo[i, j]
    return length


def scipy_sweep(first, second):
    """The default scores, with every layer's matrix, tree and centred Gram matrix reused."""
    from scipy.spatial.distance import squareform

    def prepare(x):
        d, centred = distances(x), x - x.mean(0)
        kernel = (centred @ centred.T).ravel()
        return d, prim(d), rescaled(squareform(d, checks=False)), kernel / np.linalg.norm(kernel)

    rows, columns = (list(map(prepare, layers)) for layers in (first, second))
    cells = [
        (nts_of(*a[:2], *b[:2]), lite_of(a[2], b[2]), a[3] @ b[3]) for a in rows for b in columns
    ]
    return np.sum(cells, 0)[1]


# Persistence


def cone(x, y):
    from scipy.spatial.distance import squareform

    a, b = (squareform(rescaled(condensed(z))) for z in (x, y))
    n, u, v = len(a), np.minimum(a, b), np.maximum(a, b)
    plus, zero = np.where(np.tri(n, dtype=bool), v, np.inf), np.zeros((n, 1))
    return np.block(
        [[v, plus.T, zero], [plus, u, zero + np.inf], [zero.T, zero.T + np.inf, zero[:1]]]
    )


def ripser(x, y=None):
    from ripser import ripser

    return np.diff(
        ripser(distances(x) if y is None else cone(x, y), distance_matrix=True)["dgms"][1]
    ).sum()


def redzed(x, y=None, max_dim=1):
    from redzed_tda import rips

    if y is None:
        return np.diff(rips(distances(x), maxdim=max_dim)[max_dim]).sum()
    matrix = cone(x, y)  # it takes no ∞, and gets the radius at which we stop too
    radius = matrix[: len(x), : len(x)].max(1).min()
    return np.diff(rips(np.minimum(matrix, 9 * radius), maxdim=1, threshold=radius)[1]).sum()


def holos(x, max_dim=1):
    from holos_tda import rips_condensed

    bars = np.array(rips_condensed(condensed(x).tolist(), max_dim=max_dim, threads=2))
    return np.diff(bars[bars[:, 0] == max_dim, 1:]).sum()


def gudhi_ripser(x, max_dim=1):
    from gudhi.sklearn.rips_persistence import RipsPersistence

    engine = RipsPersistence(max_dim, input_type="full distance matrix", homology_coeff_field=2)
    return np.diff(engine.fit_transform([distances(x)])[0].astype(float)).sum()


def redzed_mtd(real, new):
    from redzed_tda import rips

    matrix = distances(np.vstack([real, new]))
    matrix[: len(real), : len(real)] = 0
    start = time.perf_counter()
    return np.diff(rips(matrix, maxdim=1)[1]).sum(), time.perf_counter() - start


def prdc(real, new):
    from prdc import compute_prdc

    return compute_prdc(real, new, 5)["coverage"]


def faiss_mutual_knn(x, y):
    import faiss

    lists = []
    for rows in (x, y):
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        lists.append(index.search(rows, 11)[1][:, 1:])
    return (lists[0][:, :, None] == lists[1][:, None]).sum() / lists[0].size


def sklearn_mutual_knn(x, y):
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=10, n_jobs=-1)
    a, b = (search.fit(rows).kneighbors(return_distance=False) for rows in (x, y))
    return (a[:, :, None] == b[:, None]).sum() / a.size


def numpy_cknna(x, y):
    n, kernels, masks = len(x), [kernel_matrix(z, "cosine") for z in (x, y)], []
    for kernel in kernels:
        np.fill_diagonal(kernel, -2)
        masks.append(kernel >= np.partition(kernel, -10, axis=1)[:, -10, None])

    def hsic(i, j):
        p, q = (kernels[k] * (masks[i] & masks[j]) for k in (i, j))
        crossed = 2 * p.sum(0) @ q.sum(1) / (n - 2)
        return np.vdot(p, q.T) + p.sum() * q.sum() / (n - 1) / (n - 2) - crossed

    return hsic(0, 1) / np.sqrt(hsic(0, 0) * hsic(1, 1))


def numpy_errors(x, y):
    """The greatest row error, without its cause."""
    gaps = x - y
    return np.sqrt(np.vecdot(gaps, gaps).max() / x.var(0, dtype=float).sum())


def numpy_procrustes(x, y):
    x, y = (z - z.mean(0) for z in (x, y))
    if x.shape[1] > len(x):
        x, y = (np.linalg.qr(z.T, "r").T for z in (x, y))
    return np.linalg.norm(x.T @ y, "nuc") / np.sqrt(np.square(x).sum() * np.square(y).sum())


def scipy_compare(*models):
    """The default scores, with every layer's matrix, tree, neighbours and kernel reused."""

    def prepare(x):
        z = (x - x.mean(0)) / x.std(0)
        d, kernel = distances(z), z @ z.T
        np.fill_diagonal(kernel, 0)
        sums, n = kernel.sum(0), len(z)
        kernel += sums.sum() / (n - 1) / (n - 2) - np.add.outer(sums, sums) / (n - 2)
        np.fill_diagonal(kernel, 0)
        nearest = np.sort(np.argpartition(d, 10, axis=1)[:, :11])
        return d, prim(d), nearest, kernel.ravel() / np.linalg.norm(kernel)

    layers = [list(map(prepare, model)) for model in models]
    cells = [
        (nts_of(*a[:2], *b[:2]), (a[2][:, :, None] == b[2][:, None]).sum(), a[3] @ b[3])
        for k, first in enumerate(layers)
        for second in layers[:k]
        for a in first
        for b in second
    ]
    return np.sum(cells)


def scipy_rsa(x, y):
    from scipy.stats import spearmanr

    return spearmanr(condensed(x), condensed(y)).statistic


def dcor(x, y):
    """Its own `distance_correlation` would hold n² · width differences at once."""
    from dcor import double_centered, mean_product

    a, b = (double_centered(distances(z)) for z in (x, y))
    return np.sqrt(mean_product(a, b) / np.sqrt(mean_product(a, a) * mean_product(b, b)))


def scipy_procrustes(x, y):
    from scipy.spatial import procrustes

    return np.sqrt(1 - procrustes(x, y)[2])


def numpy_cka_debiased(x, y):
    n, (x, y) = len(x), (z - z.mean(0) for z in (x, y))
    norms = [np.einsum("ij,ij->i", z, z, dtype=float) for z in (x, y)]

    def hsic(a, b, p, q):
        inner = np.square(a.T @ b).sum(dtype=float)
        return inner - n / (n - 2) * (p @ q) + p.sum() * q.sum() / (n - 1) / (n - 2)

    return hsic(x, y, *norms) / np.sqrt(
        hsic(x, x, norms[0], norms[0]) * hsic(y, y, norms[1], norms[1])
    )


def giotto(x, y=None, collapse=False):
    from gph import ripser_parallel

    matrix = distances(x) if y is None else cone(x, y)
    found = ripser_parallel(matrix, metric="precomputed", n_threads=-1, collapse_edges=collapse)
    return np.diff(found["dgms"][1].astype(float)).sum()


def giotto_collapsed(x, y=None):
    return giotto(x, y, collapse=True)


# Similarity and diversity


def ckatorch(x, y, kernel="linear", unbiased=False):
    import torch
    from ckatorch.core import cka_base

    return cka_base(torch.from_numpy(x), torch.from_numpy(y), kernel, unbiased).item()


def numpy_cka(x, y):
    x, y = (z.astype(np.float32) - z.mean(0, dtype=np.float32) for z in (x, y))
    if len(x) < x.shape[1] + y.shape[1]:
        k, m = x @ x.T, y @ y.T
        return (
            np.vecdot(k, m).sum() / np.sqrt(np.vecdot(k, k).sum()) / np.sqrt(np.vecdot(m, m).sum())
        )
    return (
        np.square(x.T @ y).sum()
        / np.sqrt(np.square(x.T @ x).sum())
        / np.sqrt(np.square(y.T @ y).sum())
    )


def scipy_linkage(x, labels=None, metric="euclidean"):
    sets = [x] if labels is None else [x[labels == label] for label in np.unique(labels)]
    return sum(np.square(tree_weights(condensed(rows, metric))).sum() / 4 for rows in sets)


def quitefastmst(x):
    from quitefastmst import mst_euclid

    return np.square(mst_euclid(x)[0].astype(float)).sum() / 4


def numpy_sparse(x, epsilon=0.95):
    from scipy.spatial.distance import squareform

    d = distances(x)
    reach, nearest = np.full(len(d), np.inf), d[0].copy()
    for _ in range(len(d) - 1):
        k = nearest.argmax()
        reach[k] = nearest[k] * (1 + epsilon) / epsilon
        np.minimum(nearest, d[k], out=nearest)
    r = np.minimum.outer(reach, reach)
    present = d <= np.minimum((2 + epsilon) * r, np.add.outer(reach, reach))
    weights = np.where(present, np.maximum(d, 2 * (d - r)), 1e100)
    return np.square(tree_weights(squareform(weights, checks=False))).sum() / 4


def kernel_matrix(x, metric):
    if metric == "cosine":
        unit = x / np.linalg.norm(x, axis=1, keepdims=True)
        return unit @ unit.T
    d = distances(x)
    return np.exp(-np.square(d / np.median(d[d > 0])) / 2)


def vendi_score(x, metric="euclidean"):
    from vendi_score import vendi

    return (
        vendi.score_dual(x.astype(float))
        if metric == "cosine"
        else vendi.score_K(kernel_matrix(x, metric))
    )


def numpy_dcscore(x, metric="euclidean"):
    weights = np.exp(kernel := kernel_matrix(x, metric), out=kernel)
    return (weights.diagonal() / weights.sum(1)).sum()


def magnipy(x):
    from magnipy import Magnipy

    return Magnipy(x.astype(float), n_ts=30).MagArea(scale=False, plot=False)


# Diagrams


def normalized(diagrams):
    low, high = min(d.min() for d in diagrams), max(d.max() for d in diagrams)
    return [(d - low) / (high - low) for d in diagrams]


def numpy_codes(points):
    entry, leave, apex = (
        np.tile(corner, (len(points), 1)) for corner in ((0.0, 0), (1.0, 1), (0.0, 1))
    )
    codes = np.zeros(len(points), np.int64)
    for _ in range(30):
        middle = (entry + leave) / 2
        bit = np.einsum("ij,ij->i", points - middle, leave - entry)[:, None] > 0
        entry, leave, apex = np.where(bit, apex, entry), np.where(bit, leave, apex), middle
        codes = 2 * codes + bit[:, 0]
    return np.sort(codes)


def numpy_dsk(diagrams):
    """Vectorized, with each diagram encoded once. It returns the sum of the matrix."""
    coded = [
        (numpy_codes(d), numpy_codes(d.mean(1, keepdims=True).repeat(2, 1)))
        for d in normalized(diagrams)
    ]
    total = 0
    for k, (x, x_projections) in enumerate(coded):
        for y, y_projections in coded[:k]:
            left, right = np.concatenate([x, y_projections]), np.concatenate([y, x_projections])
            left.sort(), right.sort()
            total += 2 * (np.abs(left - right).sum() / 2**30) ** 0.5
    return total


def hera(x, y):
    from gudhi.hera import wasserstein_distance

    return wasserstein_distance(*normalized([x, y]), order=2, internal_p=2, delta=0.01)


def gudhi_exact(x, y=None):
    from gudhi.wasserstein import wasserstein_distance

    diagrams = normalized(x if y is None else [x, y])
    total = sum(
        wasserstein_distance(p, q, order=2, internal_p=2)
        for k, p in enumerate(diagrams)
        for q in diagrams[:k]
    )
    return total * (2 if y is None else 1)


# Results and pictures


def gaussian(result):
    d = np.array(result["scores"]["dsk"])
    return np.exp(-np.square(d / np.median(d[d > 0])) / 2)


def sklearn_spectral(result, k):
    from sklearn.cluster import SpectralClustering

    labels = SpectralClustering(k, affinity="precomputed", random_state=0).fit_predict(
        gaussian(result)
    )
    return np.unique(labels, return_index=True)[1].argsort().argsort()[labels].sum()


def numpy_segment(result, k):
    sums = np.pad(gaussian(result).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    length = np.arange(len(sums)) - np.arange(len(sums))[:, None]
    cost = np.where(
        length > 0,
        length - (sums.diagonal() + sums.diagonal()[:, None] - 2 * sums) / length,
        np.inf,
    )
    least, starts, boundaries = cost[0], [], [len(sums) - 1]
    for _ in range(k - 1):
        starts.append((least[:, None] + cost).argmin(0))
        least = (least[:, None] + cost).min(0)
    for start in starts[::-1]:
        boundaries.append(start[boundaries[-1]])
    return sum(boundaries[1:])


def pyplot_heatmap(result):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(
        1, len(result["scores"]), figsize=(20, 6.3), layout="constrained"
    )
    for axes, values in zip(panels, result["scores"].values(), strict=True):
        figure.colorbar(axes.imshow(values))
        axes.set_xticks(range(len(values)), result["columns"], rotation=90)
        axes.set_yticks(range(len(values)), result["rows"])
    figure.savefig(tempfile.TemporaryFile(), dpi=200)  # noqa: SIM115
    pyplot.close(figure)


def persim_plot(x):
    from matplotlib import pyplot
    from persim import plot_diagrams
    from ripser import ripser

    found = ripser(distances(x), distance_matrix=True)["dgms"]
    plot_diagrams(found)
    pyplot.savefig(tempfile.TemporaryFile(), dpi=200)  # noqa: SIM115
    pyplot.close()
    return np.diff(found[1]).sum()


def main():
    name, options, *files = sys.argv[1:]
    options, inputs, times = json.loads(options), list(map(load, files)), []
    warm = options.pop("warm", False)
    warnings.simplefilter("ignore")
    while not times or (warm and len(times) < 50 and sum(times[1:]) < 1):
        start = time.perf_counter()
        value = globals()[name](*inputs, **options)
        # A contender may time just a part of itself.
        value, seconds = value if type(value) is tuple else (value, time.perf_counter() - start)
        times.append(seconds)
    print(json.dumps({"value": None if value is None else float(value), "seconds": min(times)}))


if __name__ == "__main__":
    main()
