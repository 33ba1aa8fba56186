"""The streamed trees and quantiles are exactly those of the float64 matrix."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, MATRICES, cloud, matrix

from topocli import InputError, runtime
from topocli.core import cloud as clouds
from topocli.core.arrays import unpack
from topocli.core.cloud import Cloud
from topocli.core.matrix import Matrix
from topocli.core.quantile import Bracket
from topocli.summaries import trees
from topocli.summaries.kernels import Linear
from topocli.summaries.subjects import Pair, Representation, Shuffled
from topocli.summaries.survey import survey, survey_part
from topocli.summaries.trees import SCALE, MaxTree, Quantile, SpanningTree

pytestmark = pytest.mark.usefixtures("small_tiles")


def member(x, metric="euclidean"):
    x = x if x.dtype == np.float64 else x.astype("f4")
    return Representation(
        "x", len(x), lambda: Matrix(x) if metric == "precomputed" else Cloud(x, metric)
    )


def edges(tree):
    return list(zip(*(side.tolist() for side in unpack(tree.pairs)), strict=True))


def weights(d):
    return [weight for weight, _, _ in reference.tree(d)]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n", [2, 40, 300])
@pytest.mark.parametrize("kind", CLOUDS)
def test_tree_and_quantiles_of_rows(kind, n, metric):
    x = cloud(kind, n)
    found, d = member(x, metric), reference.distances(x, metric)
    survey([([SCALE, Quantile(0.5)], [found])])
    assert found[SpanningTree()].weights == pytest.approx(weights(d), rel=1e-7, abs=0)
    assert found[SCALE] == pytest.approx(reference.positive_quantile(d, 0.9), rel=2e-7, abs=0)
    assert found[Quantile(0.5)] == pytest.approx(
        reference.positive_quantile(d, 0.5), rel=2e-7, abs=0
    )
    if metric == "euclidean":
        assert edges(found[SpanningTree()]) == [(i, j) for _, i, j in reference.tree(d)]


@pytest.mark.parametrize("n", [1, 2, 3, 65, 200])
@pytest.mark.parametrize("kind", MATRICES)
def test_ties_in_a_matrix_follow_the_fixed_order(kind, n):
    d = matrix(kind, n)
    found = member(d, "precomputed")
    with runtime.configured(threads=2):
        survey([([SCALE], [found])])
    assert edges(found[SpanningTree()]) == [(i, j) for _, i, j in reference.tree(d)]
    assert found[SCALE] == pytest.approx(
        reference.positive_quantile(d.astype(float), 0.9), rel=1e-12
    )


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize("width", [2, 3000])
def test_tiles_bound_the_distances_from_both_sides(kind, width):
    x = cloud(kind, 40, width)
    space, d, tile = member(x).space, reference.distances(x), (slice(0, 40), slice(0, 40))
    lower = np.empty((40, 40), "f4")
    space.lower(tile, space.raw(tile, lower), lower)
    unit, factor, squared, _ = space.slack
    upper = factor * np.sqrt(lower.astype(float) ** 2 + np.add.outer(squared, squared))
    assert (unit * lower.astype(float) <= d).all()
    assert (d <= unit * upper).all()
    assert space.dense() == pytest.approx(d, rel=1e-7, abs=0)


def hi_weights(x, y):
    return weights(np.maximum(*(reference.rescaled(reference.distances(z)) for z in (x, y))))


@pytest.mark.parametrize("kind", CLOUDS)
def test_shares_of_a_pass_merge_to_the_naive_answer(kind):
    x, y = cloud(kind, 270), cloud("gaussian", 270, seed=1)

    def fresh():
        return [([MaxTree(True), Linear()], [Pair(member(x), member(y))])]

    whole, merged = fresh(), fresh()
    survey(whole)
    survey(merged, [survey_part(fresh(), (k, 3)) for k in range(3)])
    one, other = whole[0][1][0], merged[0][1][0]
    assert edges(other.a[SpanningTree()]) == [e[1:] for e in reference.tree(reference.distances(x))]
    assert other[MaxTree(True)].weights == pytest.approx(hi_weights(x, y), rel=1e-6)
    assert one.a[SCALE] == other.a[SCALE]
    assert one[Linear()].ab == pytest.approx(other[Linear()].ab)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("kind", CLOUDS)
def test_the_tree_of_the_maximum_also_under_a_shuffle(kind, keep):
    x, y = cloud(kind, 270), cloud(kind, 270, seed=1)
    a, b, order = member(x), member(y), np.random.default_rng(0).permutation(270)
    for side in (a, b) * keep:
        side.space.keep([], mirrored=True)
    pairs = [Pair(a, b), Pair(a, Shuffled(b, order))]
    with runtime.configured(threads=2):
        survey([([MaxTree(True)], pairs)])
    for pair, other in zip(pairs, (y, y[order]), strict=True):
        assert pair[MaxTree(True)].weights == pytest.approx(hi_weights(x, other), rel=1e-6)


@pytest.mark.parametrize("bracket", [(0.1, 0.2), (50.0, 60.0)])
def test_a_bracket_that_misses_costs_only_another_pass(monkeypatch, bracket):
    monkeypatch.setattr(Bracket, "sampled", lambda space, fraction: Bracket(space.n, *bracket))
    x, y = cloud("gaussian", 150), cloud("clusters", 150)
    pair = Pair(member(x), member(y))
    assert pair[MaxTree(True)].weights == pytest.approx(hi_weights(x, y), rel=1e-12)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("kind", CLOUDS)
def test_the_spatial_tree_is_minimal(monkeypatch, kind, width):
    monkeypatch.setattr(trees, "_SHORTCUTS_FROM", 2)
    monkeypatch.setattr(trees, "_SPATIAL_FROM", 2)
    x = cloud(kind, 300, width)
    found = member(x)[SpanningTree(any_ties=True)].weights
    assert found == pytest.approx(weights(reference.distances(x)), rel=1e-11, abs=0)


def test_voxels_with_gaps(monkeypatch):
    monkeypatch.setattr(trees, "_SPATIAL_FROM", 2)
    x = np.random.default_rng(0).integers(0, 22, size=(1100, 3))
    wanted = reference.tree(reference.distances(x))
    assert member(x)[SpanningTree(any_ties=True)].weights.tolist() == [e[0] for e in wanted]
    assert edges(member(x)[SpanningTree()]) == [e[1:] for e in wanted]


@pytest.mark.parametrize("kind", ["duplicates", "few distinct", "one-hot", "dead rows", "lattice"])
def test_the_shortcut_for_copies_keeps_the_order_of_ties(monkeypatch, kind):
    monkeypatch.setattr(trees, "_SHORTCUTS_FROM", 2)
    x = cloud(kind, 300, 2 if kind == "lattice" else 9)
    assert SpanningTree().start(member(x)) is None
    assert edges(member(x)[SpanningTree()]) == [
        e[1:] for e in reference.tree(reference.distances(x))
    ]


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("offset", [0, 300])
def test_different_rows_at_distance_0_tie_like_copies(monkeypatch, metric, offset):
    monkeypatch.setattr(trees, "_SHORTCUTS_FROM", 2)
    x = cloud("parallel rows", 300) + offset * (metric == "correlation")
    assert SpanningTree().start(member(x, metric)) is None
    wanted = reference.tree(reference.distances(x, metric))
    assert edges(member(x, metric)[SpanningTree()]) == [edge[1:] for edge in wanted]


@pytest.mark.parametrize("error", [-0.01, 0.01])
def test_a_blas_that_rounds_too_much_is_noticed(monkeypatch, error):
    compute = clouds.Cloud._compute
    monkeypatch.setattr(
        clouds.Cloud, "_compute", lambda *given: compute(*given) * np.float32(1 + error)
    )
    with pytest.raises(InputError, match="BLAS"):
        member(cloud("gaussian", 100))[SpanningTree()]
