"""NTS, the lite scores and CKA against their definitions."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, MATRICES, cloud, matrix

import topocli

LITE = ["srtd_lite", "rtd_lite", "max_rtd_lite"]
NTS = ["nts_e", "nts_m"]
CKA = ["cka", "cka_debiased", "cka_rbf"]

pytestmark = pytest.mark.usefixtures("small_tiles")


@pytest.mark.parametrize("n", [30, 280])
@pytest.mark.parametrize("kind", CLOUDS)
def test_every_kind_of_rows(kind, n):
    x, y = cloud(kind, n), cloud("clusters", n, 5, seed=1)
    a, b = reference.distances(x), reference.distances(y)
    found = topocli.nts(x, y, score=LITE + NTS + CKA).scores
    wanted = (
        reference.lite(reference.rescaled(a), reference.rescaled(b))
        | reference.nts(a, b)
        | reference.cka(a, b)
    )
    for name in [name for name in wanted if wanted[name] is None]:
        assert found.pop(name) is wanted.pop(name)
    assert found == pytest.approx(wanted, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("width", [4, 400])  # products of features, then tiles
@pytest.mark.parametrize("kind", CLOUDS)
def test_linear_cka_alone(kind, width):
    x = cloud(kind, 150, width)
    y = np.tanh(reference.standardized(x)) + cloud("gaussian", 150, width, seed=2)
    wanted = reference.cka(reference.distances(x), reference.distances(y))
    assert topocli.cka(x, y).scores == pytest.approx(
        {name: wanted[name] for name in CKA[:2]}, abs=1e-5
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("kind", ["gaussian", "offset", "tiny", "duplicates"])
def test_metrics_and_standardizing(kind, metric, standardize):
    x, y = cloud(kind, 110), cloud("gaussian", 110, 6, seed=1)
    y[:, 2] = 0.1  # a constant feature
    a, b = (
        reference.distances(reference.standardized(z) if standardize else z, metric) for z in (x, y)
    )
    gaps = (a, b) if metric == "euclidean" else (np.sqrt(2 * a), np.sqrt(2 * b))
    wanted = (
        reference.lite(reference.rescaled(a), reference.rescaled(b))
        | reference.nts(a, b)
        | reference.cka(*gaps)
    )
    found = topocli.nts(x, y, score=LITE + NTS + CKA, metric=metric, standardize=standardize).scores
    assert found == pytest.approx(wanted, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("n", [1, 2, 3, 17, 130])
@pytest.mark.parametrize("kind", MATRICES)
def test_precomputed(kind, n):
    a, b = matrix(kind, n).astype(float), matrix("ties", n, seed=1)
    wanted = reference.lite(reference.rescaled(a), reference.rescaled(b)) | reference.nts(a, b)
    assert topocli.nts(a, b, score=LITE + NTS, metric="precomputed").scores == pytest.approx(
        wanted, abs=1e-9
    )


def test_distances_score_as_their_rows_do():
    x, y = cloud("gaussian", 100), cloud("clusters", 100, seed=1)
    wanted = topocli.nts(x, y, score=LITE + NTS + CKA).scores
    d = reference.distances(x)
    assert topocli.nts(d, y, score=LITE + NTS + CKA).scores == pytest.approx(wanted, abs=1e-6)
    condensed = d[np.triu_indices(100, 1)]
    assert topocli.nts(
        condensed, y, score=LITE + NTS + CKA, metric="precomputed,auto"
    ).scores == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("kinds", [("tiny", "huge"), ("gaussian", "clusters")])
def test_without_rescaling(kinds):
    x, y = (cloud(kind, 120, seed=k) for k, kind in enumerate(kinds))
    wanted = reference.lite(reference.distances(x), reference.distances(y))
    assert topocli.srtd(x, y, score=LITE, rescale=False).scores == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("kind", CLOUDS)
def test_identical_inputs(kind):
    x = cloud(kind, 100)
    found = topocli.nts(x, x.copy(), score=[*LITE, "nts_e", "srtd", "cka"]).scores
    assert found == {
        **dict.fromkeys([*LITE, "srtd"], 0),
        "nts_e": 1,
        "cka": pytest.approx(1, abs=1e-6),
    }


@pytest.mark.parametrize("seed", range(6))
def test_lite_barcode(seed):
    a, b = (
        matrix(["non-metric", "ties"][seed % 2], 45, seed),
        reference.distances(cloud("curve", 45, seed=seed)),
    )
    result = topocli.srtd(a, b, lite=True, barcode=True)
    bars = result.tables["barcode"]
    reference.assert_same_bars(
        np.column_stack([bars["birth"], bars["death"]]),
        reference.lite_bars(reference.rescaled(a), reference.rescaled(b)),
        1e-12,
    )
    assert (bars["death"] - bars["birth"]).sum() == pytest.approx(result.scores["srtd_lite"])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_constant_layer_gives_null_and_the_sweep_goes_on(metric):
    result = topocli.layers(
        {"flat": np.full((70, 3), 0.1), "live": cloud("gaussian", 70)},
        score=NTS + CKA,
        metric=metric,
    )
    for name in NTS + CKA:
        assert result.scores[name] == [[None, None], [None, pytest.approx(1)]]
        assert f"{name} is undefined for array::flat: all its rows are equal" in result.notes


def test_debiased_cka_is_undefined_where_its_denominator_is_zero():
    y = cloud("gaussian", 20)
    assert topocli.cka(np.eye(20), y, metric="euclidean").scores["cka_debiased"] is None
    assert topocli.cka(y[:3], y[:3]).scores == {"cka": pytest.approx(1), "cka_debiased": None}


def test_threads_do_not_change_a_bit():
    layers = {kind: cloud(kind, 300) for kind in ("gaussian", "integers", "clusters")}
    one, many = (
        topocli.layers(layers, score=LITE + NTS + CKA, threads=t).to_json() for t in (1, 5)
    )
    assert one == many


def test_trials_are_the_mean_and_deviation_of_draws():
    x, y = cloud("gaussian", 80), cloud("clusters", 80)
    found = topocli.nts(x, y, sample=30, trials=4, seed=7)
    draws = [
        np.sort(np.random.default_rng([7, 0, k]).choice(80, 30, replace=False)) for k in range(4)
    ]
    each = [topocli.nts(x[rows], y[rows]).scores["nts_e"] for rows in draws]
    assert (found.scores["nts_e"], found.std["nts_e"]) == pytest.approx(
        (np.mean(each), np.std(each, ddof=1))
    )


@pytest.mark.parametrize("ties", [False, True])
def test_permutations_are_shuffles_of_b(ties):
    x, y = (
        matrix("ties", 70, seed) if ties else cloud("gaussian", 70, seed=seed) for seed in (0, 1)
    )
    names = ["nts_e", "srtd_lite", "cka", "srtd"]
    found = topocli.nts(x, y, score=names, permutations=5)
    orders = [np.random.default_rng([0, 1, 0, k]).permutation(70) for k in range(5)]
    nulls = [topocli.nts(x, y[np.ix_(o, o)] if ties else y[o], score=names).scores for o in orders]
    for name, sign in zip(names, (1, -1, 1, -1), strict=True):
        assert found.chance[name] == pytest.approx(
            np.mean([null[name] for null in nulls]), abs=1e-6
        )
        assert (
            found.p_value[name]
            == (1 + sum(sign * null[name] >= sign * found.scores[name] for null in nulls)) / 6
        )


def test_permutations_in_a_sweep_match_the_pair_command():
    layers = {"a": cloud("gaussian", 50), "b": cloud("clusters", 50)}
    found = topocli.layers(layers, score="nts_e", permutations=70)
    assert found.chance["nts_e"][1][0] == pytest.approx(
        topocli.nts(layers["b"], layers["a"], permutations=70).chance["nts_e"], rel=1e-14
    )
    assert found.p_value["nts_e"][0][0] == 1 / 71


@pytest.mark.parametrize("factor", [1e5, 1e7, 1e10])
def test_debiased_cka_with_a_far_outlier(factor):
    x, noise = np.random.default_rng(0).normal(size=(2, 200, 20))
    y = x + noise
    x[0] *= factor
    # Without centring, the outlier's own huge entry is on the diagonal, which does not count.
    k, m = (z @ z.T * (1 - np.eye(200)) for z in (x, y))

    def hsic(a, b):
        return (a * b).sum() + a.sum() * b.sum() / 199 / 198 - a.sum(0) @ b.sum(0) / 99

    wanted = hsic(k, m) / (hsic(k, k) * hsic(m, m)) ** 0.5
    assert topocli.cka(x, y).scores["cka_debiased"] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_a_binary_code_matches_its_permuted_columns(metric):
    rng = np.random.default_rng(0)
    code = 0.1 * (rng.random((400, 64)).argsort(1) < 8)
    found = topocli.nts(code, code[:, rng.permutation(64)], metric=metric)
    assert found.scores == {"nts_e": 1, "nts_m": 1}


def test_tied_rows_leave_nts_nearly_free_of_their_order():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 16))
    a, b = x * (rng.random((1200, 1)) > 0.31), x + 0.5 * rng.normal(size=x.shape)
    orders = [rng.permutation(1200) for _ in range(8)]
    assert np.std([topocli.nts(a[k], b[k], permutations=0).scores["nts_e"] for k in orders]) < 0.04


@pytest.mark.parametrize("scale", [1e3, 1e5, 1e6])
def test_debiased_cka_of_distances_beside_a_far_outlier(scale):
    x, y = cloud("gaussian", 120), cloud("gaussian", 120)[:, :5]
    x[7] *= scale
    wanted = topocli.cka(x, y, score="cka_debiased").scores
    found = topocli.cka(reference.distances(x), y, score="cka_debiased").scores
    assert found == pytest.approx(wanted, abs=1e-5)
