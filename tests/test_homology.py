"""The homology engine against Ripser, bar for bar."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, MATRICES, cloud, matrix

import topocli
from topocli.core import collapse, filtration, higher, homology


def bars_of(result, dim):
    table = result.tables["barcode"]
    return np.column_stack([table["birth"], table["death"]])[table["dim"] == dim]


def assert_matches_cone(x, y, metric, max_dim=1):
    result = topocli.srtd(x, y, metric=metric, barcode=True, max_dim=max_dim)
    a, b = (reference.rescaled(reference.distances(z, metric)) for z in (x, y))
    wanted = reference.cross_barcode(np.minimum(a, b), np.maximum(a, b), max_dim)
    for dim in range(1, max_dim + 1):
        reference.assert_same_bars(bars_of(result, dim), wanted[dim])
    return result, a, b


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 13, 31, 63, 64, 65])
@pytest.mark.parametrize("kind", MATRICES)
def test_matrices(kind, n):
    for seed, other in enumerate(["non-metric", "ties and zeros", kind][: 3 if n < 60 else 1]):
        assert_matches_cone(matrix(kind, n), matrix(other, n, seed + 1), "precomputed")


@pytest.mark.parametrize("kind", CLOUDS)
def test_rows(kind):
    assert_matches_cone(cloud(kind, 50, 3), cloud("gaussian", 50, 2, seed=1), "euclidean")


@pytest.mark.parametrize("n", [127, 128, 129])
def test_across_two_words(n):
    x = cloud("gaussian", n, 3)
    assert_matches_cone(x, x[:, :2], "euclidean")


def test_a_full_pool_is_collected_and_grown(monkeypatch):
    sizes, new_pool = [], homology._new_pool
    monkeypatch.setattr(
        homology,
        "_new_pool",
        lambda size: new_pool(sizes.append(size) or (8 if len(sizes) == 1 else size)),
    )
    assert_matches_cone(matrix("non-metric", 60), matrix("non-metric", 60, 1), "precomputed")
    assert len(sizes) > 4


def test_more_classes_than_first_allotted():
    side = np.arange(40) % 2
    bipartite = (
        np.where(side[:, None] != side, 1, 3) * (1 + matrix("float32", 40) / 10) * (1 - np.eye(40))
    )
    reference.assert_same_bars(bars_of(topocli.barcode(bipartite), 1), reference.rips(bipartite)[1])
    assert_matches_cone(bipartite, matrix("ties", 40), "precomputed")


@pytest.mark.parametrize("seed", range(4))
def test_the_three_exact_scores(seed):
    x, y = cloud("gaussian", 40, 2, seed), cloud("clusters", 40, 4, seed)
    found = topocli.srtd(x, y, score="srtd,rtd,max_rtd,srtd_lite").scores
    wanted = reference.exact(*(reference.rescaled(reference.distances(z)) for z in (x, y)))
    assert found.pop("srtd_lite") <= found["srtd"]
    assert found == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("in_child", [False, True])
def test_dimension_two_goes_through_ripser(monkeypatch, in_child):
    monkeypatch.setattr(higher, "_INSTANT", 0 if in_child else 1e9)
    result, _, _ = assert_matches_cone(
        cloud("gaussian", 25, 3), cloud("gaussian", 25, 2, 1), "euclidean", 2
    )
    assert len(bars_of(result, 2)) > 0


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize("n", [2, 4, 18])
def test_higher_dimensions_on_hostile_clouds(kind, n):
    assert_matches_cone(cloud(kind, n, 4), cloud(kind, n, 3, 1), "euclidean", 3)


@pytest.mark.parametrize("options", [{}, {"lite": True}, {"max_dim": 2}])
def test_bars_point_to_the_pairs_that_give_their_ends(options):
    x, y = cloud("gaussian", 60, 3), cloud("gaussian", 60, 2, 1)
    result = topocli.srtd(x, y, barcode=True, per_sample=True, sample=30, **options)
    bars, samples = result.tables["barcode"], result.tables["per_sample"]
    rows = np.sort(samples["sample"])
    a, b = (
        reference.distances(z) / reference.positive_quantile(reference.distances(z[rows]), 0.9)
        for z in (x, y)
    )
    born, dies = (bars["birth_i"], bars["birth_j"]), (bars["death_i"], bars["death_j"])
    for ends, pairs in ((bars["birth"], born), (bars["death"], dies)):
        assert (np.isclose(ends, a[pairs]) | np.isclose(ends, b[pairs])).all()
    assert bars["closer"].tolist() == np.where(a[born] < b[born], "A", "B").tolist()
    assert samples["total"].sum() == pytest.approx(*result.scores.values())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("planted", "top"), [([78], 1), ([5, 78, 203, 316], 8)])
@pytest.mark.parametrize("lite", [False, True])
def test_planted_samples_come_out_on_top(lite, planted, top, seed):
    """Several share the top with the samples at which their bars die: the clusters' nearest."""
    rng = np.random.default_rng(seed)
    centres, labels = 6 * rng.normal(size=(4, 16)), np.arange(400) % 4
    x = centres[labels] + rng.normal(size=(400, 16))
    y = x + 0.05 * rng.normal(size=x.shape)
    y[planted] += centres[(labels[planted] + 1) % 4] - centres[labels[planted]]
    names = [f"s{k}" for k in range(400)]
    ranked = topocli.srtd(x, y, lite=lite, per_sample=True, ids=names).tables["per_sample"]
    assert {names[k] for k in planted} <= set(ranked["sample"][:top])


@pytest.mark.parametrize("n", [1, 2, 5, 64, 150])
@pytest.mark.parametrize("kind", ["gaussian", "integers", "duplicates", "clusters"])
def test_ordinary_barcode(kind, n):
    x = cloud(kind, n, 3)
    result, wanted = topocli.barcode(x, metric="euclidean"), reference.rips(reference.distances(x))
    for dim in (0, 1):
        reference.assert_same_bars(bars_of(result, dim), wanted[dim])


def test_max_edge_ends_every_bar_but_one():
    x = cloud("gaussian", 70, 4)
    result = topocli.barcode(x, max_edge=1.4, max_dim=2)
    for dim, bars in enumerate(reference.rips(reference.distances(x), 2)):
        cut = np.where(np.isinf(bars), np.inf, np.minimum(bars, 1.4))
        reference.assert_same_bars(bars_of(result, dim), cut)


@pytest.mark.parametrize("kind", CLOUDS)
def test_edges_in_many_chunks(monkeypatch, kind):
    monkeypatch.setattr(homology, "_CHUNK", 3)
    assert_matches_cone(cloud(kind, 36, 3), cloud(kind, 36, 2, 1), "euclidean")


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("sampled", [1, 500])
def test_edges_in_many_bands(monkeypatch, kind, sampled):
    """With one sampled pair, a band outgrows its room."""
    monkeypatch.setattr(filtration, "_ALL_AT_ONCE", 0)
    monkeypatch.setattr(filtration, "_SAMPLED_PAIRS", sampled)
    d = matrix(kind, 70)
    assert_matches_cone(d, matrix("ties and zeros", 70, 1), "precomputed")
    result = topocli.barcode(d, metric="precomputed")
    for dim, bars in enumerate(reference.rips(d)):
        reference.assert_same_bars(bars_of(result, dim), bars)


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("n", [1, 2, 9, 40])
def test_collapsing_edges_keeps_every_barcode(kind, n):
    d = matrix(kind, n).astype("f4")
    sparse = collapse.collapsed(d, d.max())
    assert (sparse >= d).all() and (n < 40 or np.isinf(sparse).any())
    for found, wanted in zip(reference.rips(sparse, 2), reference.rips(d, 2), strict=True):
        reference.assert_same_bars(found, wanted)


def test_a_child_that_starts_slowly_gets_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(higher, "_INSTANT", 0)
    d = matrix("non-metric", 200).astype("f4")  # more than a pipe holds
    d[d > 0.12] = np.inf
    (found,) = higher.higher_diagrams(d, 2)
    assert np.array_equal(found, higher._ripser(d, 2)[0])


def test_a_child_that_fails_is_no_size_limit(monkeypatch):
    monkeypatch.setattr(higher, "_INSTANT", 0)
    with pytest.raises(RuntimeError, match="reshape"):
        higher.higher_diagrams(np.ones((5, 2), "f4"), 2)
