"""Chance levels, error bars and the notes on what decides a score."""

from itertools import permutations

import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud

import topocli
from topocli.scores import SCORES, of_kind

PAIRED = of_kind(["pair"])


@pytest.mark.parametrize("kind", ["gaussian", "integers", "lattice"])
@pytest.mark.parametrize("name", [name for name in PAIRED if SCORES[name].chance])
def test_a_closed_form_is_the_mean_over_every_shuffle(name, kind):
    x, y = cloud(kind, 5, 3), cloud(kind, 5, 3, seed=1)
    others = {str(k): y[list(order)] for k, order in enumerate(permutations(range(5)))}
    result = topocli.layers({"x": x}, others, score=name, neighbours=2)
    power = 2 if name == "dcor" else 1
    wanted = (result.array(name) ** power).mean() ** (1 / power)
    assert result.array(name, "chance") == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("k", [1, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_shared_neighbours_by_chance_are_exact_under_any_ties(seed, k):
    x, y = np.random.default_rng(seed).permuted([[0, 0, 0, 1, 1, seed]] * 2, axis=1)[..., None]
    a, b = reference.distances(x), reference.distances(y)
    mine = reference.neighbour_mask(a, k)
    shared = [
        (mine & reference.neighbour_mask(b[np.ix_(order, order)], k)).sum() / 6 / k
        for order in permutations(range(6))
    ]
    found = topocli.nts(x, y, score="mutual_knn", neighbours=k).chance["mutual_knn"]
    assert found == pytest.approx(np.mean(shared), abs=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", CLOUDS)
def test_shuffles_score_as_shuffled_rows_do(kind, metric, small_tiles):
    x, y = cloud(kind, 60), cloud(kind, 60, 5, seed=1)
    names = [name for name in PAIRED if name != "cknna" or metric == "cosine"]
    options = {"score": names, "metric": metric}
    orders = [np.random.default_rng([0, 1, 0, turn]).permutation(60) for turn in range(2)]
    each = [topocli.nts(x, y[order], permutations=0, **options) for order in orders]
    found = topocli.nts(x, y, permutations=2, **options)
    for name in names:
        wanted = np.mean([result.array(name) for result in each])
        assert found.array(name, "chance") == pytest.approx(wanted, abs=1e-4, nan_ok=True), name


@pytest.mark.parametrize("kind", ["two values", "few distinct", "dead rows", "one-hot"])
def test_unrelated_inputs_with_repeated_rows_score_as_unrelated(kind):
    x, y = cloud(kind, 400), cloud(kind, 400, seed=1)
    options = {"score": "mutual_knn,cknna", "metric": "cosine"}
    assert topocli.nts(x, y, **options).adjusted == pytest.approx(
        {"mutual_knn": 0, "cknna": 0}, abs=0.06
    )
    assert min(topocli.nts(x, y, permutations=39, **options).p_value.values()) > 1 / 40


def test_adjusted_is_0_if_unrelated_and_1_if_identical():
    a, b = ([cloud("gaussian", 200, 300, seed + k) for k in range(3)] for seed in (0, 3))
    apart = topocli.layers(a, b, score=PAIRED, metric="cosine")
    same = topocli.nts(a[0], a[0].copy(), score=PAIRED, metric="cosine")
    assert np.mean(apart.scores["cka"]) > 0.5
    for name in PAIRED:
        assert np.mean(apart.adjusted[name]) == pytest.approx(0, abs=0.03), name
        assert same.adjusted[name] == pytest.approx(1, abs=1e-5), name


def test_chance_changes_neither_scores_nor_baselines(xy):
    default, without = topocli.layers(xy), topocli.layers(xy, permutations=0)
    assert (without.chance, default.p_value) == (None, None)
    assert default.scores == without.scores
    assert topocli.check(default, baseline=without).passed


def test_matrices_shuffle_like_rows(xy):
    options = {"score": "srtd_lite,nts_e,srtd", "permutations": 2}
    found = topocli.nts(*map(reference.distances, xy), **options).chance
    assert found == pytest.approx(topocli.nts(*xy, **options).chance, rel=1e-6)


def test_stderr_is_the_delete_d_jackknife(xy):
    result = topocli.cka(*xy, sample=45, trials=5)
    assert result.stderr["cka"] == pytest.approx(result.std["cka"] * (45 / 15 + 1 / 5) ** 0.5)
    assert topocli.cka(*xy, sample=60, trials=2).stderr["cka"] is None


def test_a_few_loud_features_or_rows_are_named():
    x, y = cloud("gaussian", 300, 200), cloud("gaussian", 300, 8)
    assert topocli.cka(x, y).notes == []
    loud = x * np.r_[100, np.ones(199)]
    (note,) = topocli.cka(loud, y).notes
    assert note.startswith("1 of the 200 features of a holds 98% of the variance")
    assert "--standardize" in note
    assert topocli.cka(loud, y, standardize=False).notes == []
    x[[5, 9]] *= 50
    (note,) = topocli.cka(y, x, ids=[f"s{k}" for k in range(300)]).notes
    assert note.startswith("2 of the 300 rows of b")
    assert {"s5", "s9"} == set(note.rpartition("Look at ")[2].split(", "))
