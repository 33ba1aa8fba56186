"""The scores as their definitions read, in float64 with no concern for speed."""

import warnings
from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata


def distances(x, metric="euclidean"):
    x = np.asarray(x, np.float64)
    if metric == "precomputed":
        return x
    if metric == "correlation":
        x = x - x.mean(1, keepdims=True)
    if metric == "euclidean":
        return squareform(pdist(x))
    squares = squareform(pdist(x / np.linalg.norm(x, axis=1, keepdims=True), "sqeuclidean"))
    return np.where(squares <= 1e-24, 0, squares / 2)


def standardized(x):
    x = np.asarray(x, np.float64)
    return (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)


def positive_quantile(d, fraction):
    upper = d[np.triu_indices(len(d), 1)]
    return np.quantile(upper[upper > 0], fraction) if (upper > 0).any() else 0.0


def rescaled(d):
    return d / (positive_quantile(d, 0.9) or 1)


def snapped(values):
    """Values that differ only by rounding become equal."""
    order = np.argsort(values)
    result = np.array(values, float)
    for before, k in pairwise(order.tolist()):
        if values[k] <= values[before] * (1 + 1e-12):
            result[k] = result[before]
    return result


@cache
def place(row):
    z = (row + 1) * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (z ^ z >> 31) >> 2


def shortest_first(d, i, j):
    """Among equal distances, the pair whose places are nearer comes first."""
    places = np.array([place(row) for row in range(len(d))])
    return np.lexsort((np.abs(places[i] - places[j]), snapped(d[i, j])))


def tree(d):
    """Kruskal's algorithm, as a list of (weight, i, j)."""
    i, j = np.triu_indices(len(d), 1)
    component, edges = np.arange(len(d)), []
    for k in shortest_first(d, i, j).tolist():
        if component[i[k]] != component[j[k]]:
            component[component == component[i[k]]] = component[j[k]]
            edges.append((d[i[k], j[k]], int(i[k]), int(j[k])))
            if len(edges) == len(d) - 1:
                break
    return edges


def total(d):
    return sum(weight for weight, _, _ in tree(d))


def merge_times(d):
    times, component = np.zeros_like(d), np.arange(len(d))
    for weight, i, j in tree(d):
        left, right = component == component[i], component == component[j]
        times[np.ix_(left, right)] = times[np.ix_(right, left)] = weight
        component[left] = component[j]
    return times


def lite(a, b):
    lo, hi, mean = total(np.minimum(a, b)), total(np.maximum(a, b)), (total(a) + total(b)) / 2
    return {"srtd_lite": hi - lo, "rtd_lite": mean - lo, "max_rtd_lite": hi - mean}


def lite_bars(a, b):
    lower, upper, bars = tree(np.minimum(a, b)), tree(np.maximum(a, b)), []
    for k, (birth, i, j) in enumerate(lower):
        component = np.arange(len(a))
        for weight, p, q in [*lower[:k], *upper]:
            component[component == component[p]] = component[q]
            if component[i] == component[j]:
                bars.append((birth, weight))
                break
    return np.reshape(bars, (-1, 2))


def spearman(x, y):
    x, y = snapped(x), snapped(y)
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return np.corrcoef(rankdata(x), rankdata(y))[0, 1]


def nts(a, b):
    core = tuple(np.array(sorted({(i, j) for _, i, j in tree(a) + tree(b)}), int).reshape(-1, 2).T)
    return {
        "nts_e": spearman(a[core], b[core]),
        "nts_m": spearman(merge_times(a)[core], merge_times(b)[core]),
    }


def cka(a, b):
    """From Euclidean distances."""
    n = len(a)

    def centred(k):
        return k - k.mean(0) - k.mean(1)[:, None] + k.mean()

    def u_centred(k):
        k = k - np.diag(k.diagonal())
        k = k - (k.sum(0) + k.sum(1)[:, None]) / (n - 2) + k.sum() / (n - 1) / (n - 2)
        return k - np.diag(k.diagonal())

    def cosine(x, y):
        return (x * y).sum() / np.linalg.norm(x) / np.linalg.norm(y)

    linear = [-np.square(d / d.max()) / 2 for d in (a, b)]
    medians = [np.median(d**2) for d in (a, b)]
    return {
        "cka": cosine(*map(centred, linear)),
        "cka_debiased": cosine(*map(u_centred, linear)),
        "cka_rbf": cosine(
            *(centred(np.exp(-(d**2) / 2 / m)) for d, m in zip((a, b), medians, strict=True))
        )
        if all(medians)
        else None,
    }


def rips(d, max_dim=1):
    from ripser import ripser

    with warnings.catch_warnings(action="ignore"):
        return ripser(d, maxdim=max_dim, distance_matrix=True)["dgms"]


def cross_barcode(u, v, max_dim=1):
    """Ripser on the published cone."""
    n = len(u)
    plus = np.where(np.triu(np.ones((n, n)), 1) > 0, np.inf, v)
    zero, far = np.zeros((n, 1)), np.full((n, 1), np.inf)
    cone = np.block([[v, plus.T, zero], [plus, u, far], [zero.T, far.T, np.zeros((1, 1))]])
    return rips(cone, max_dim)


def exact(a, b):
    def length(u, v):
        return np.diff(cross_barcode(u, v)[1]).sum()

    lo, hi = np.minimum(a, b), np.maximum(a, b)
    return {
        "srtd": length(lo, hi),
        "rtd": (length(lo, a) + length(lo, b)) / 2,
        "max_rtd": (length(a, hi) + length(b, hi)) / 2,
    }


def assert_same_bars(found, wanted, tolerance=2e-6):
    """The two barcodes match one to one, but for bars within rounding of empty."""
    found, wanted = (np.minimum(np.reshape(bars, (-1, 2)), 1e30) for bars in (found, wanted))
    size = len(found) + len(wanted)
    scale = tolerance * max(
        found[found < 1e30].max(initial=0), wanted[wanted < 1e30].max(initial=0)
    )
    apart = np.zeros((size, size))
    apart[: len(found), : len(wanted)] = np.abs(found[:, None] - wanted).max(2, initial=0) > scale
    apart[: len(found), len(wanted) :] = np.diff(found) > scale
    apart[len(found) :, : len(wanted)] = scale < np.diff(wanted).T
    assert apart[linear_sum_assignment(apart)].sum() == 0


def pldiv(d):
    return sum(weight**2 for weight, _, _ in tree(d)) / 4


def sparse_graph(d, epsilon):
    radius, nearest = np.full(len(d), np.inf), d[0].copy()
    nearest[0] = -1
    for _ in range(len(d) - 1):
        k = nearest.argmax()
        radius[k], nearest = nearest[k], np.minimum(nearest, d[k])
        nearest[k] = -1
    reach = radius * (1 + epsilon) / epsilon
    r, big = np.minimum.outer(reach, reach), np.maximum.outer(reach, reach)
    return np.where(
        d <= np.minimum((2 + epsilon) * r, r + big), np.where(d <= 2 * r, d, 2 * (d - r)), np.inf
    )


def vendi(kernel):
    values = np.linalg.eigvalsh(kernel / len(kernel))
    return np.exp(-np.sum(values[values > 0] * np.log(values[values > 0])))


def dcscore(kernel, temperature=1.0):
    weights = np.exp((kernel - 1) / temperature)
    return np.trace(weights / weights.sum(1, keepdims=True))


def magnitude(d, t):
    return np.linalg.solve(np.exp(-t * d), np.ones(len(d))).sum() if t else 1.0


def code(birth, death, level):
    """The Sierpiński–Knopp code times 2^level, in exact rational arithmetic."""
    point, bits = (Fraction(birth), Fraction(death)), 0
    entry, leave, apex = ((Fraction(x), Fraction(y)) for x, y in ((0, 0), (1, 1), (0, 1)))

    def gap(corner):
        return (point[0] - corner[0]) ** 2 + (point[1] - corner[1]) ** 2

    for _ in range(level):
        middle = (entry[0] + leave[0]) / 2, (entry[1] + leave[1]) / 2
        bit = gap(entry) > gap(leave)
        entry, leave, apex = (apex, leave, middle) if bit else (entry, apex, middle)
        bits = 2 * bits + bit
    return bits


def diagram_distances(x, y, level=30):
    """For two diagrams in the unit triangle."""

    def entries(points, others):
        listed = [(code(b, d, level), 0, b, d) for b, d in points]
        return sorted(
            listed + [(code((b + d) / 2, (b + d) / 2, level), 1, b, d) for b, d in others]
        )

    gaps = planar = 0
    for (s, left, b, d), (t, right, c, e) in zip(entries(x, y), entries(y, x), strict=True):
        gaps += abs(s - t)
        planar += [[(b - c) ** 2 + (d - e) ** 2, (d - b) ** 2 / 2], [(e - c) ** 2 / 2, 0]][left][
            right
        ]
    cost = np.zeros((len(x) + len(y),) * 2)
    cost[: len(x), : len(y)] = np.square(x[:, None] - y).sum(2)
    cost[: len(x), len(y) :], cost[len(x) :, : len(y)] = np.diff(x) ** 2 / 2, np.diff(y).T ** 2 / 2
    return {
        "dsk": (gaps / 2**level) ** 0.5,
        "w_gamma": planar**0.5,
        "w2": cost[linear_sum_assignment(cost)].sum() ** 0.5,
    }


def nearest(d, k):
    lists = []
    for i in range(len(d)):
        others = np.delete(np.arange(len(d)), i)
        lists.append(others[shortest_first(d, np.full(len(others), i), others)[:k]])
    return np.array(lists)


def neighbour_mask(d, k):
    mask = np.zeros(d.shape, bool)
    np.put_along_axis(mask, nearest(d, k), True, 1)
    return mask


def mutual_knn(a, b, k):
    return (neighbour_mask(a, k) & neighbour_mask(b, k)).sum(1).mean() / k


def cknna(a, b, k):
    def h(x, y):
        n, mask = len(x), neighbour_mask(x, k) & neighbour_mask(y, k)
        p, q = mask * (1 - x), mask * (1 - y)
        return (p * q.T).sum() + p.sum() * q.sum() / (n - 1) / (n - 2) - 2 * (p @ q).sum() / (n - 2)

    return h(a, b) / np.sqrt(h(a, a) * h(b, b))


def rsa(a, b):
    return spearman(squareform(a), squareform(b))


def dcor(a, b):
    a, b = (d - d.mean(0) - d.mean(1)[:, None] + d.mean() for d in (a / a.max(), b / b.max()))
    return np.sqrt((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))


def procrustes(x, y):
    x, y = (z - z.mean(0) for z in (np.asarray(x, float), np.asarray(y, float)))
    return np.linalg.norm(x.T @ y, "nuc") / np.linalg.norm(x) / np.linalg.norm(y)


def copy_groups(x, metric="euclidean"):
    """For each row the first of its copies, and the longest edge of its group."""
    x = np.asarray(x, float)
    x = x if metric == "euclidean" else x / np.linalg.norm(x, axis=1, keepdims=True)
    d = distances(x) if metric == "euclidean" else np.sqrt(2 * distances(x, metric))
    first, widths = np.arange(len(x)), np.zeros(len(x))
    cluster, inner = np.arange(len(x)), np.zeros(len(x))
    for weight, i, j in tree(d):
        for rows, top in ((cluster == cluster[k], inner[k]) for k in (i, j)):
            share = 1e-4 if rows.mean() > 0.5 else 0.01
            if top < weight / 30 and top < share * np.linalg.norm(x[rows], axis=1).min():
                first[rows], widths[rows] = rows.argmax(), top
        rows = (cluster == cluster[i]) | (cluster == cluster[j])
        cluster[rows], inner[rows] = cluster[i], weight
        if weight == 0:
            first[rows] = rows.argmax()
    return first, widths if metric == "euclidean" else widths**2 / 2
