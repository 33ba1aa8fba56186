"""Neighbour scores, RSA, distance correlation and Procrustes against their definitions."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, MATRICES, cloud, matrix
from test_trees import edges, member

import topocli
from topocli import runtime
from topocli.core import hsic, nearest, pruning
from topocli.core.cloud import Cloud
from topocli.scores.neighbours import Neighbours
from topocli.summaries import trees
from topocli.summaries.survey import survey, survey_part

pytestmark = pytest.mark.usefixtures("small_tiles")


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize("kind", [*CLOUDS, *(f"matrix {kind}" for kind in MATRICES)])
def test_neighbour_lists_are_exact_whole_and_in_shares(kind, k):
    x = matrix(kind[7:], 130) if kind.startswith("matrix") else cloud(kind, 270)
    metric = "precomputed" if kind.startswith("matrix") else "euclidean"
    wanted = reference.nearest(reference.distances(x, metric), k)
    with runtime.configured(threads=2):
        assert np.array_equal(member(x, metric)[Neighbours(k)].rows, wanted)
    requests = [[([Neighbours(k)], [member(x, metric)])] for _ in range(4)]
    survey(requests[3], [survey_part(requests[part], (part, 3)) for part in range(3)])
    merged = requests[3][0][1][0][Neighbours(k)]
    assert np.array_equal(merged.rows, wanted)
    d = reference.distances(x, metric)
    as_near = np.count_nonzero(d <= np.sort(d)[:, k, None] * (1 + 1e-12), axis=1) - 1
    assert np.array_equal(merged.left_out, as_near - k)


@pytest.mark.parametrize(("width", "metric"), [(1, "euclidean"), (3, "euclidean"), (3, "cosine")])
@pytest.mark.parametrize("kind", CLOUDS)
def test_neighbours_from_a_kd_tree_are_those_of_the_tiles(monkeypatch, kind, width, metric):
    x = cloud(kind, 270, width)
    x = x[x.any(1)] if metric == "cosine" else x
    wanted = member(x, metric)[Neighbours(5)]
    monkeypatch.setattr("topocli.scores.neighbours._SPATIAL_FROM", 2)
    assert Neighbours(5).start(member(x, metric)) is None
    assert all(map(np.array_equal, member(x, metric)[Neighbours(5)][:3], wanted))


def test_a_kd_tree_settles_a_few_ties_and_gives_up_on_many():
    grid = np.indices((15, 15)).reshape(2, -1).T
    found = nearest.spatial_lists(member(grid).space, 5)
    assert np.array_equal(found.rows, reference.nearest(reference.distances(grid), 5))
    assert nearest.spatial_lists(member(grid // 8).space, 5) is None


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "one-hot"])
def test_leading_kernels_meet_the_rest_as_in_a_plain_sum(monkeypatch, kind):
    monkeypatch.setattr(hsic, "_CHUNK", 64)
    x, generator = cloud(kind, 30), np.random.default_rng(0)
    stack = np.array([(z := generator.permutation(x)) @ z.T for _ in range(5)], float)
    off = stack * (1 - np.eye(30))
    wanted = np.einsum("aij,bij->ab", off, off)
    sums = hsic.KernelSums(5, 30, centred=False, leading=2)
    sums.add(sums.measure((slice(0, 30),) * 2, stack))
    for i, j in np.ndindex(2, 3):
        cells = wanted[[i, i, j + 2], [j + 2, i, j + 2]]
        assert sums.alignment(i, j + 2)[:3] == pytest.approx(cells, rel=1e-12)


def test_more_ties_than_can_spill_at_once(monkeypatch):
    monkeypatch.setattr("topocli.core.arrays.TILE_SIDE", 1024)
    d = matrix("equidistant", 500)
    assert d.size > nearest._SPILL
    assert np.array_equal(member(d, "precomputed")[Neighbours(3)].rows, reference.nearest(d, 3))


@pytest.mark.parametrize("width", [9, 150])
@pytest.mark.parametrize("kind", CLOUDS)
def test_scores_match_their_definitions(kind, width):
    x = cloud(kind, 110, width)
    y = np.tanh(reference.standardized(x)[:, :6]) + 0.3 * cloud("gaussian", 110, 6)
    a, b = reference.distances(x), reference.distances(y)
    found = topocli.nts(x, y, score="mutual_knn,rsa,dcor,procrustes", neighbours=4).scores
    wanted = {
        "mutual_knn": reference.mutual_knn(a, b, 4),
        "rsa": reference.rsa(a, b),
        "dcor": reference.dcor(a, b),
        "procrustes": reference.procrustes(x, y),
    }
    assert found == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("kind", ["gaussian", "clusters", "duplicates", "integers"])
def test_cknna_is_directional(kind):
    x = cloud(kind, 90)
    y = x[:, :5] + 0.3 * cloud("gaussian", 90, 5, seed=1)
    a, b = (reference.distances(z, "cosine") for z in (x, y))
    found = topocli.layers([x, y], score="cknna", metric="cosine").array("cknna")
    wanted = [[1, reference.cknna(a, b, 10)], [reference.cknna(b, a, 10), 1]]
    assert found == pytest.approx(np.array(wanted), abs=1e-9)


def test_what_they_cannot_take(refused, cli, xy):
    np.save("d.npy", reference.distances(xy[0]))
    refused("nts x.npy y.npy -s cknna", "--metric cosine")
    refused("nts d.npy y.npy -s procrustes", "rows of features")
    result = cli("nts x.npy y.npy -s mutual_knn --neighbours 60").result
    assert (result["scores"], "--neighbours" in result["notes"][0]) == ({"mutual_knn": None}, True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [*CLOUDS, "sink"])
def test_pruning_changes_no_tree_neighbour_or_ball(monkeypatch, kind, metric):
    x = cloud(kind.replace("sink", "gaussian"), 330, 6).astype(float)
    if kind == "sink":  # as separator tokens gather, too few to make the whole frame fine
        x[::11] = 3 + 1e-4 * x[::11]
    x = (x @ cloud("gaussian", 6, 100)).astype("f4")
    plain = Cloud(x, metric)
    assert kind != "sink" or (not plain.frame.fine and plain.sharpened().frame.anchors)
    d, balls = (
        reference.distances(x, metric),
        {"score": "precision,recall,density,coverage", "metric": metric},
    )
    plain = topocli.mtd(x[:200], x[200:], **balls).scores
    for name, value in (("_FROM", 0), ("_WORTH", 99)):
        monkeypatch.setattr(pruning, name, value)
    monkeypatch.setattr(trees, "_SHORTCUTS_FROM", 2)
    finished, finish = [], pruning._finish
    monkeypatch.setattr(
        pruning, "_finish", lambda *given: finished.append(finish(*given)) or finished[-1]
    )
    with runtime.configured(threads=2):
        found = member(x, metric)
        assert edges(found[trees.SpanningTree()]) == [edge[1:] for edge in reference.tree(d)]
        assert np.array_equal(found[Neighbours(4)].rows, reference.nearest(d, 4))
    assert topocli.mtd(x[:200], x[200:], **balls).scores == plain
    assert any(finished) or kind not in ("gaussian", "float32", "clusters", "sink")
