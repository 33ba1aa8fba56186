"""PLDiv, its landscapes, and the scores it is compared with."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud, matrix

import topocli
from topocli.core import sparse
from topocli.core.landscape import landscapes

pytestmark = pytest.mark.usefixtures("small_tiles")


def pldiv(x, **options):
    return topocli.pldiv(x, **options).scores["pldiv"]


@pytest.mark.parametrize("kind", CLOUDS)
def test_definition_and_axioms(kind):
    x, rng = cloud(kind, 130).astype(float), np.random.default_rng(0)
    wanted = reference.pldiv(reference.distances(x))
    for variant in (x, np.vstack([x, x[:40]]), rng.permutation(x)):
        assert pldiv(variant) == pytest.approx(wanted, rel=1e-12, abs=0)
    assert pldiv(3 * x) == pytest.approx(9 * wanted, rel=1e-7, abs=0)


@pytest.mark.parametrize("n", [1, 2, 7, 120])
def test_equidistant_points(n):
    assert pldiv(np.eye(n) * 3 / 2**0.5, metric="euclidean") == pytest.approx((n - 1) * 9 / 4)


@pytest.mark.parametrize("seed", range(8))
def test_landscapes_are_the_kth_largest_tents(seed):
    rng = np.random.default_rng(seed)
    birth = rng.integers(0, 8, 15) / 2 if seed % 2 else rng.random(15) * 4 * (seed > 0)
    death = birth + rng.integers(1, 6, 15) / 2
    t = np.linspace(-1, 8, 500)
    wanted = -np.sort(-np.maximum(np.minimum(t - birth[:, None], death[:, None] - t), 0), axis=0)
    found = np.zeros_like(wanted)
    for k, corners in enumerate(landscapes(birth, death)):
        found[k] = np.interp(t, *corners.T)
    assert found == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("options", [{}, {"max_dim": 1}, {"max_dim": 1, "max_edge": 0.5}])
def test_area_under_the_landscapes_is_the_score(options):
    result = topocli.pldiv(cloud("gaussian", 90, 2), landscape=True, **options)
    table = result.tables["landscape"]
    curves = [
        (table["dim"] == dim) & (table["k"] == k)
        for dim, k in set(zip(table["dim"], table["k"], strict=True))
    ]
    assert sum(np.trapezoid(table["value"][c], table["t"][c]) for c in curves) == pytest.approx(
        result.scores["pldiv"]
    )


@pytest.mark.parametrize("epsilon", [0.95, 10])
@pytest.mark.parametrize(
    "kind", ["gaussian", "clusters", "tight clusters", "duplicates", "integers", "curve", "matrix"]
)
def test_sparse_variant(monkeypatch, kind, epsilon):
    monkeypatch.setattr(sparse, "_BATCH", 16)
    x = matrix("ties", 90) if kind == "matrix" else cloud(kind, 290, 3)
    d = x if kind == "matrix" else reference.distances(x)
    found = topocli.pldiv(x, score="pldiv_sparse", epsilon=epsilon).scores["pldiv_sparse"]
    assert found == pytest.approx(reference.pldiv(reference.sparse_graph(d, epsilon)), rel=1e-9)


@pytest.mark.parametrize("temperature", [1.0, 0.01])
@pytest.mark.parametrize("kernel", ["auto", "gaussian", "laplacian"])
@pytest.mark.parametrize(
    ("metric", "width"), [("euclidean", 9), ("cosine", 9), ("cosine", 300), ("correlation", 9)]
)
@pytest.mark.parametrize("kind", ["float32", "offset", "outlier"])
def test_vendi_and_dcscore(kind, metric, width, kernel, temperature):
    x = cloud(kind, 110, width)
    d = reference.distances(x, metric)
    sigma = reference.positive_quantile(d, 0.5)
    k = np.exp(-d / sigma) if kernel == "laplacian" else np.exp(-(d**2) / 2 / sigma**2)
    k = 1 - d if kernel == "auto" and metric != "euclidean" else k
    found = topocli.pldiv(
        x, score="vendi,dcscore", metric=metric, kernel=kernel, temperature=temperature
    ).scores
    assert found == pytest.approx(
        {"vendi": reference.vendi(k), "dcscore": reference.dcscore(k, temperature)}, rel=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "n", "width"),
    [("gaussian", 450, 40), ("gaussian", 60, 2), ("duplicates", 90, 5), ("tiny", 40, 5)],
)
def test_magarea(kind, n, width):
    x = cloud(kind, n, width)
    result, d = topocli.pldiv(x, score="magarea"), reference.distances(np.unique(x, axis=0))
    scales = np.linspace(0, result.derived["t_cut"], 30)
    assert reference.magnitude(d, scales[-1]) == pytest.approx(0.95 * len(d), rel=1e-5)
    assert result.scores["magarea"] == pytest.approx(
        np.trapezoid([reference.magnitude(d, t) for t in scales], scales), rel=1e-5, abs=0
    )


@pytest.mark.parametrize("x", [np.ones((1, 3)), np.ones((5, 3))])
def test_a_set_with_one_distinct_row(x):
    result = topocli.pldiv(x, score="pldiv,pldiv_sparse,vendi,dcscore,magarea")
    assert result.scores == pytest.approx(
        {"pldiv": 0, "pldiv_sparse": 0, "vendi": 1, "dcscore": 1, "magarea": None}
    )
    assert "--t-cut" in result.notes[0]


def test_groups_sizes_and_equalizing():
    x, labels = cloud("gaussian", 60), np.array(["g10"] * 30 + ["g2"] * 20 + ["g1"] * 10)
    result = topocli.pldiv(x, groups=labels)
    assert (result.rows, result.sizes) == (["g1", "g2", "g10"], [10, 20, 30])
    assert result.scores["pldiv"] == [pldiv(x[labels == name]) for name in result.rows]
    assert "rank them by equal_size" in result.notes[0]
    equal = topocli.pldiv(x, groups=labels, sample="min")
    assert (equal.sizes, equal.notes) == ([10, 10, 10], [])


def test_sets_share_their_standardizing_and_bandwidth():
    x, y = cloud("gaussian", 40), 5 * cloud("gaussian", 50, seed=1)
    both = reference.standardized(np.vstack([x, y]))
    result = topocli.pldiv(x, y, standardize=True, score="pldiv,vendi")
    assert result.scores["pldiv"] == pytest.approx([pldiv(both[:40]), pldiv(both[40:])])
    medians = [
        reference.positive_quantile(reference.distances(z), 0.5) for z in (both[:40], both[40:])
    ]
    assert result.derived["bandwidth"] == pytest.approx(np.median(medians))
