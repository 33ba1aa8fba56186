"""Which rows are copies, within one set and between two."""

import ml_dtypes
import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud

import topocli

pytestmark = pytest.mark.usefixtures("small_tiles")
METRICS = ["euclidean", "cosine"]


def with_near_rows(kind):
    """Some rows again, from far within the rule's limits to far outside them."""
    x, rng = cloud(kind, 90).astype(float), np.random.default_rng(0)
    near = x[rng.integers(30, size=60)]
    near *= 1 + 10 ** rng.uniform(-6, -1, (60, 1)) * rng.normal(size=near.shape)
    return rng.permutation(np.vstack([x, near]))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", CLOUDS)
def test_one_set_follows_the_rule(kind, metric):
    x = with_near_rows(kind)
    first, widths = reference.copy_groups(x, metric)
    (rows,) = np.nonzero(first != np.arange(len(x)))
    found = topocli.pldiv(x, metric=metric, copies=True)
    assert found.tables["copies"]["row"].tolist() == rows.tolist()
    assert found.tables["copies"]["copy_of"].tolist() == first[rows].tolist()
    assert len(x) - found.distinct + found.rounded == len(rows)
    assert found.copy_distance == (pytest.approx(widths.max(), rel=1e-6) if len(rows) else None)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("kind", CLOUDS)
def test_two_sets_follow_the_rule_on_their_union(kind, near, metric):
    x = with_near_rows(kind) if near else cloud(kind, 150)
    first, widths = (each[80:] for each in reference.copy_groups(x, metric))
    (rows,) = np.nonzero(first < 80)
    found = topocli.mtd(x[:80], x[80:], score="precision", metric=metric, copies=True)
    assert found.tables["copies"]["row"].tolist() == rows.tolist()
    assert found.tables["copies"]["copy_of"].tolist() == first[rows].tolist()
    wanted = pytest.approx(widths[rows].max(), rel=1e-6) if len(rows) else None
    assert (found.copied, found.copy_distance) == (len(rows), wanted)


def test_a_row_that_is_no_copy_itself_can_part_two_near_ones():
    real, new = cloud("gaussian", 40), cloud("gaussian", 40, seed=1)
    new[0] = real[7] * 1.005
    assert topocli.mtd(real, new, score="precision").copied == 1
    new[1] = real[7] * 0.9
    assert topocli.mtd(real, new, score="precision").copied == 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_whole_set_in_half_precision(dtype, metric):
    x = cloud("float32", 150, 64)
    half = x.astype(dtype).astype("f4")
    assert topocli.pldiv(np.vstack([x, half]), metric=metric).rounded == 150
    assert topocli.mtd(x, half, metric=metric, score="recall").copied == 150


def test_neither_many_copies_nor_huge_rows_move_the_rule():
    collapsed = cloud("gaussian", 20, 64).repeat(50, axis=0) + 1e-6 * cloud("gaussian", 1000, 64)
    assert topocli.pldiv(collapsed).rounded == 980
    huge = cloud("gaussian", 300, 32)
    huge[:18] *= 3e4
    found = topocli.pldiv(huge)
    assert (found.rounded, found.copy_distance) == (0, None)


def test_a_matrix_of_distances_has_copies_too():
    x = cloud("gaussian", 100)
    d = reference.distances(np.vstack([x, x[:30], x[30:50] + 1e-7, x[99] + 0.01]))
    found = topocli.pldiv(d)
    assert (found.distinct, found.rounded, found.closest[0]["samples"]) == (121, 20, ["99", "150"])


def test_what_is_said_of_copies(cli):
    real, new = cloud("gaussian", 90), cloud("gaussian", 80, seed=1)
    new[[3, 40, 41]] = real[[7, 7, 89]]
    np.save("exact", new)
    new[41, 0] += 0.002
    np.save("real", real)
    np.save("new", new)

    def said(line):
        return " ".join(cli(f"{line} --format table").out.split())

    assert "copies real in 3 of its rows, exactly" in said("mtd real.npy exact.npy")
    assert "3 of its rows, at distances of up to 0.002" in said("mtd real.npy new.npy")
    assert "another draw" not in said("mtd real.npy new.npy")
    assert "1 of the 80 rows are copies of others, exactly" in said("pldiv new.npy")


@pytest.mark.parametrize(("width", "metric"), [(1, "euclidean"), (2, "euclidean"), (3, "cosine")])
def test_in_few_dimensions_no_row_is_a_copy_by_chance(width, metric):
    x = cloud("gaussian", 20_000, width)
    assert topocli.pldiv(x, metric=metric).rounded == 0
    if width > 1:
        few = x[:100]
        assert topocli.pldiv(np.vstack([few, few.astype("f4")]), metric=metric).rounded == 100


@pytest.mark.parametrize("metric", METRICS)
def test_an_outlier_does_not_make_copies_of_all_the_rest(metric):
    x, outlier = 1000 + cloud("gaussian", 100, 16), -np.ones((1, 16))
    assert topocli.pldiv(np.vstack([x, outlier]), metric=metric).rounded == 0
    assert topocli.mtd(x[:50], np.vstack([x[50:], outlier]), metric=metric).copied == 0
    collapsed = x[0] + 1e-4 * cloud("gaussian", 100, 16)
    assert topocli.pldiv(np.vstack([collapsed, outlier]), metric=metric).rounded == 99


def test_a_stored_result_without_the_distance_still_tells_its_copies(cli):
    result = topocli.pldiv(cloud("gaussian", 30).repeat(2, axis=0))
    del result["copy_distance"]
    result.save("old.json")
    assert "30 of the 60 rows are copies of others." in " ".join(
        cli("heatmap old.json").out.split()
    )
