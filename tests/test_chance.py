"""Chance levels, error bars and the notes on what decides a score."""

from itertools import permutations

import numpy as np
import pytest
import reference
from clouds import cloud

import topocli
from topocli.scores import of_kind

PAIRED = of_kind(["pair"])


@pytest.mark.parametrize("name", ["cka", "cka_rbf", "cka_debiased", "rsa", "mutual_knn", "dcor"])
def test_a_closed_form_is_the_mean_over_every_shuffle(name):
    x, y = cloud("gaussian", 5, 3), cloud("gaussian", 5, 2, seed=1)
    others = {str(k): y[list(order)] for k, order in enumerate(permutations(range(5)))}
    result = topocli.layers({"x": x}, others, score=name, neighbours=2)
    power = 2 if name == "dcor" else 1
    wanted = (result.array(name) ** power).mean() ** (1 / power)
    assert result.array(name, "chance") == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("name", PAIRED)
def test_shuffles_score_as_shuffled_rows_do(name, small_tiles):
    x, y = (
        cloud("gaussian", 70),
        cloud("duplicates" if "nts" in name else "gaussian", 70, 5, seed=1),
    )
    options = {"score": name, "metric": "cosine"}
    orders = [np.random.default_rng([0, 1, 0, turn]).permutation(70) for turn in range(3)]
    each = [topocli.nts(x, y[order], permutations=0, **options).scores[name] for order in orders]
    assert topocli.nts(x, y, permutations=3, **options).chance[name] == pytest.approx(
        np.mean(each), abs=1e-5
    )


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
