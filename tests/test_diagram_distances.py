"""The Sierpiński–Knopp distance, and what is built on its matrix."""

from itertools import combinations, pairwise

import numpy as np
import pytest
import reference
from clouds import cloud
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import pdist, squareform

import topocli
from topocli.core import grouping
from topocli.core.curve import encode

ALL = "dsk,w_gamma,w2"


def diagram(seed, size=None):
    """Odd seeds lie on a coarse grid, so on cell edges and on each other."""
    rng = np.random.default_rng(seed)
    size = rng.integers(0, 25) if size is None else size
    points = np.sort(
        rng.integers(0, 9, (size, 2)) / 8 if seed % 2 else rng.random((size, 2)), axis=1
    )
    return points[points[:, 0] < points[:, 1]]


@pytest.mark.parametrize("level", [1, 2, 7, 30, 49, 50])
def test_encoder_against_rational_arithmetic(level):
    rng = np.random.default_rng(level)
    grid = np.vstack([rng.integers(0, 2**k + 1, (25, 2)) / 2**k for k in (1, 3, 12, 25)])
    nudged = np.clip(np.nextafter(grid, rng.choice([-1, 2], grid.shape)), 0, 1)
    special = [
        (0, 0),
        (1, 1),
        (0, 1),
        (1e-20, 1),
        (1e-300, 0.5),
        (0.1, 0.9),
        (0.3, 0.7),
        (0.1, 0.6),
    ]
    points = np.sort(
        np.vstack([grid, nudged, special, rng.random((60, 2)), rng.random((20, 1)).repeat(2, 1)]),
        axis=1,
    )
    assert encode(points[:, 0].copy(), points[:, 1].copy(), level).tolist() == [
        reference.code(b, d, level) for b, d in points
    ]


@pytest.mark.parametrize("level", [4, 30, 50])
@pytest.mark.parametrize("seed", range(10))
def test_scores_and_their_matchings(seed, level):
    x, y = diagram(seed), diagram(seed + 20 + seed // 5)
    result = topocli.dsk(x, y, score=ALL, range=(0, 1), level=level, matching=True)
    assert result.scores == pytest.approx(reference.diagram_distances(x, y, level))
    optimal = topocli.dsk(x, y, score="w2", range=(0, 1), matching=True)
    for name, pairs in (("w_gamma", result.tables["matching"]), ("w2", optimal.tables["matching"])):
        assert pairs["cost"].sum() == pytest.approx(result.scores[name] ** 2)
        assert pairs["cost"] == pytest.approx(
            (pairs["birth_a"] - pairs["birth_b"]) ** 2 + (pairs["death_a"] - pairs["death_b"]) ** 2
        )
        for side, points in (("a", x), ("b", y)):
            rows = pairs[f"row_{side}"]
            assert sorted(rows[rows >= 0]) == list(range(len(points)))
            assert pairs[f"birth_{side}"][rows >= 0].tolist() == points[rows[rows >= 0], 0].tolist()


@pytest.fixture(scope="module")
def collection():
    return topocli.dsk(
        [*map(diagram, range(14)), diagram(0), np.empty((0, 2))],
        score=ALL,
        kernel=True,
        embedding=True,
        signature=True,
    )


def test_metric_axioms_and_bounds(collection):
    dsk, w_gamma, w2 = (np.array(matrix) for matrix in collection.scores.values())
    assert (dsk == dsk.T).all()
    assert dsk[0, 14] == 0 < dsk[0, 1]
    assert (dsk[:, None] <= dsk[:, :, None] + dsk + 1e-12).all()
    assert (w2 <= w_gamma + 1e-12).all()
    assert (w_gamma <= 2**0.5 * dsk + 1e-4).all()


def test_kernel_is_positive_semidefinite_and_embedding_isometric(collection):
    assert np.linalg.eigvalsh(collection.tables["kernel"]).min() > -1e-12
    assert squareform(pdist(collection.tables["embedding"])) == pytest.approx(
        np.array(collection.scores["dsk"]), abs=1e-7
    )


def test_signatures_integrate_to_dsk(collection):
    steps = collection.tables["signature"]
    t = np.unique(steps["t"])
    first, second = (
        np.r_[0, steps["H"][own]][np.searchsorted(steps["t"][own], t, "right")]
        for own in (steps["diagram"] == "2", steps["diagram"] == "3")
    )
    assert np.abs(first - second)[:-1] @ np.diff(t) == pytest.approx(
        collection.scores["dsk"][2][3] ** 2
    )


def test_normalizing_and_infinite_bars():
    x, y = diagram(2, 10), diagram(4, 12)
    plain = topocli.dsk(x, y, score=ALL)
    low, high = plain.derived["range"]
    assert (low, high) == (min(x.min(), y.min()), max(x.max(), y.max()))
    assert topocli.dsk(4 * x, 4 * y, score=ALL).scores == plain.scores
    endless, capped = (np.vstack([x, [0.5, death], [7, 7]]) for death in (np.inf, high))
    assert topocli.dsk(endless, y, score=ALL, infinite="drop").scores == plain.scores
    assert topocli.dsk(endless, y, score=ALL).scores == topocli.dsk(capped, y, score=ALL).scores


def test_dimensions_add_in_squares():
    x, y = [diagram(2), diagram(4)], [diagram(6), diagram(8)]
    each = [topocli.dsk(x, y, dim=k, range=(0, 1)).scores["dsk"] for k in (0, 1)]
    assert each[1] == topocli.dsk(x[1], y[1], range=(0, 1)).scores["dsk"]
    assert topocli.dsk(x, y, range=(0, 1)).scores["dsk"] == pytest.approx(np.hypot(*each))


def test_layers_and_dsk_agree_on_activations():
    layers = {"a": cloud("gaussian", 40), "b": cloud("clusters", 40), "c": cloud("curve", 40)}
    assert (
        topocli.layers(layers, score="dsk").scores
        == topocli.dsk(layers, score="dsk", rescale=True).scores
    )


@pytest.mark.parametrize("k", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("seed", range(3))
def test_segmentation_against_brute_force(seed, k):
    kernel = grouping.gaussian_kernel(reference.distances(cloud("gaussian", 9, 2, seed)), 1.0)

    def cost(boundaries):
        blocks = [kernel[s:e, s:e] for s, e in pairwise([0, *boundaries, 9])]
        return sum(np.trace(block) - block.sum() / len(block) for block in blocks)

    boundaries, scatter = grouping.segments(kernel, k)
    assert boundaries == list(min(combinations(range(1, 9), k - 1), key=cost))
    assert scatter[k - 1] == pytest.approx(cost(boundaries))


@pytest.mark.parametrize("k", [1, 2, 6, 20])
def test_average_linkage_against_scipy(k):
    x = cloud("gaussian", 20, 2)
    wanted = grouping.in_order_of_appearance(cut_tree(linkage(x, "average"), k).ravel())
    assert (
        grouping.clusters(reference.distances(x), k, "average", 1.0, 0).tolist() == wanted.tolist()
    )


@pytest.mark.parametrize("huge", [1e16, float(np.finfo("f4").max)])
def test_a_huge_death_stands_for_infinity(huge):
    def pair(end):
        return np.array([[0, end], [0.2, 0.9], [0.1, 0.3]]), np.array([[0, end], [0.4, 0.5]])

    found = topocli.dsk(*pair(huge))
    assert found.scores == topocli.dsk(*pair(np.inf)).scores
    assert "stand for infinity" in found.notes[0]
    assert topocli.dsk(*pair(huge), range=(0, huge)).scores["dsk"] < 1e-4
