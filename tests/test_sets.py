"""mtd and the ball scores, and what pldiv says of its rows."""

import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud

import topocli
from topocli.core import two_sets

pytestmark = pytest.mark.usefixtures("small_tiles")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", CLOUDS)
def test_two_sets_match_their_definitions(monkeypatch, kind, metric):
    monkeypatch.setattr(two_sets, "_SIDE", 32)
    rows, k = cloud(kind, 130, 4), 3
    d, real, new = reference.distances(rows, metric), slice(70), slice(70, 130)
    radii = [np.sort(d[side, side])[:, k] * (1 - 1e-12) for side in (real, new)]
    across = d[real, new]
    in_real, in_new = ((across < r) | (across == 0) for r in (radii[0][:, None], radii[1]))
    wanted = {
        "precision": in_real.any(0).mean(), "recall": in_new.any(1).mean(),
        "density": in_real.sum(0).mean() / k, "coverage": in_real.any(1).mean(),
    }  # fmt: skip
    for name, side in (("mtd_new", real), ("mtd_real", new)):
        contracted = d / d.max()
        contracted[side, side] = 0
        wanted[name] = np.diff(reference.rips(contracted)[1]).sum() * d.max()
    found = topocli.mtd(rows[real], rows[new], score=list(wanted), neighbours=k, metric=metric)
    assert found.scores == pytest.approx(
        wanted, rel=1e-5, abs=1e-6 * d.max() * ("near" in kind or "tight" in kind)
    )


def test_chance_is_a_random_split_of_both_sets():
    real, new = cloud("gaussian", 60, 3), cloud("gaussian", 40, 3) + 2
    order = np.random.default_rng([0, 1, 0, 0]).permutation(100)
    split = topocli.mtd(*np.split(np.vstack([real, new])[order], [60]), permutations=0)
    found = topocli.mtd(real, new, permutations=1)
    assert found.chance == pytest.approx(split.scores)
    assert (found.p_value["coverage"], found.adjusted) == (0.5, None)


def test_files_and_refusals(cli, refused):
    real = cloud("gaussian", 50, 3)
    np.save("real", real)
    np.save("new", np.vstack([real[:30] + 0.01, [[50, 50, 50]]]))
    np.save("few", real[:5])
    np.save("narrow", real[:, :2])
    np.save("big", np.full((40_000, 3), np.nan, "f4"))
    found = topocli.mtd("real.npy", "new.npy", per_sample=True, barcode=True, plot="p.png")
    samples, bars = found.tables["per_sample"], found.tables["barcode"]
    assert samples["sample"][samples["side"] == "NEW"].tolist() == [30]
    assert (bars["death"] - bars["birth"]).sum() / 2 == pytest.approx(found.scores["mtd"])
    ran = cli(
        "mtd real.npy new.npy real.npy --per-sample s.json --barcode b.npz -o r.json --format table"
    )
    assert (ran.code, cli("check r.json --min precision=0.99").code) == (0, 1)
    refused("mtd real.npy few.npy", "5 rows", "--neighbours")
    refused("mtd real.npy narrow.npy", "3 features", "has 2")
    refused("mtd big.npy big.npy", "--sample 32768", "precision,recall,density,coverage")
    refused("mtd big.npy real.npy --max-memory 1G", "--sample", "precision,recall,density,coverage")


@pytest.mark.parametrize("kind", CLOUDS)
def test_shares_go_to_the_smaller_cluster(kind):
    x = cloud(kind, 80)
    d, cluster, shares = reference.distances(x), np.arange(80), np.zeros(80)
    for weight, i, j in reference.tree(d):
        sides = [cluster == cluster[i], cluster == cluster[j]]
        charged = np.any([side for side in sides if side.sum() == min(map(sum, sides))], 0)
        shares[charged] += weight**2 / 4 / charged.sum()
        cluster[sides[0]] = cluster[j]
    found = topocli.pldiv(x, per_sample=True)
    table = found.tables["per_sample"]
    assert table["share"] == pytest.approx(shares[table["sample"]], rel=1e-9, abs=0)
    assert table["distance"] == pytest.approx(np.sort(d)[table["sample"], 1], rel=1e-9, abs=0)
    assert d[table["sample"], table["nearest"]] == pytest.approx(table["distance"], rel=1e-9, abs=0)
    assert found.distinct == len(np.unique(x, axis=0))


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 5), ("cosine", 5), ("cosine", 90)])
def test_scale_free_and_equal_size(metric, width):
    small, large = cloud("offset", 60, width), 10 * cloud("gaussian", 200, width)
    found = topocli.pldiv(small, large, metric=metric)
    for k, x in enumerate((small, large)):
        squares = np.square(reference.distances(x, metric)).sum() / len(x) / (len(x) - 1)
        assert found.scale_free["pldiv"][k] == pytest.approx(found.scores["pldiv"][k] / squares)
    drawn = topocli.pldiv(small, large, metric=metric, sample="min", trials=25)
    assert found.equal_size["pldiv"] == pytest.approx(drawn.scores["pldiv"])


def test_junk_rows_are_named_with_the_score_without_them():
    x = cloud("gaussian", 300)
    assert topocli.pldiv(x).drivers is None
    x[[5, 9]] *= 40
    found = topocli.pldiv(x).drivers
    assert sorted(found["samples"]) == ["5", "9"]
    assert found["without"] == pytest.approx(topocli.pldiv(np.delete(x, [5, 9], 0)).scores["pldiv"])
    line = np.r_[np.arange(150.0), 600, 1000 + np.arange(150), 2000, 3000][:, None] * [1.0, 0]
    found = topocli.pldiv(line).drivers  # two outliers in a chain, and not the stepping stone
    assert sorted(found["samples"]) == ["301", "302"]
    assert found["without"] == pytest.approx(topocli.pldiv(line[:301]).scores["pldiv"])


def test_a_set_is_called_alike_only_on_evidence(cli):
    for name, shift, seed in (("real", 0, 0), ("same", 0, 1), ("far", 100, 2)):
        np.save(name, cloud("gaussian", 60, 2, seed) + shift)
    assert "another draw" in cli("mtd real.npy same.npy --format table").out
    assert "lies outside" in cli("mtd real.npy far.npy --format table").out
    assert "another draw" not in cli("mtd real.npy far.npy -s mtd,density --format table").out


def test_a_set_of_repeats_covers_itself():
    x = cloud("gaussian", 30).repeat(6, axis=0)
    found = topocli.mtd(x, x, score="precision,recall,coverage").scores
    assert found == {"precision": 1, "recall": 1, "coverage": 1}


def test_a_missing_mode_is_shown_by_its_rows():
    real, new = cloud("gaussian", 300, 4), cloud("gaussian", 300, 4, seed=1)
    assert topocli.mtd(real, new, score="coverage").gaps == []
    real[:40] += 30
    gaps = topocli.mtd(real, new, score="coverage").gaps
    assert len(gaps) == 10 and all(g["side"] == "REAL" and int(g["sample"]) < 40 for g in gaps)


def test_a_tiny_group_does_not_set_the_size_for_the_others():
    x, labels = cloud("gaussian", 201), ["large"] * 140 + ["small"] * 60 + ["tiny"]
    found = topocli.pldiv(x, groups=labels)
    large, small, tiny = found.equal_size["pldiv"]
    assert (small, tiny) == (pytest.approx(found.scores["pldiv"][1]), None)
    assert large == pytest.approx(small, rel=0.15) and "Too small to rank: tiny" in found.notes[0]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_labels_in_another_order_follow_the_ids_beside_them(here, suffix):
    import pandas as pd

    texts, labels = [f"text {k % 35}" for k in range(40)], ["p"] * 5 + ["q"] * 30 + ["p"] * 5
    np.savez("x", x=cloud("gaussian", 40), ids=texts)
    frame = pd.DataFrame({"rank": range(40), "text": texts, "label": labels})
    getattr(frame.sample(frac=1, random_state=0), f"to_{suffix}")(f"t.{suffix}", index=False)
    found = topocli.pldiv("x.npz", groups=f"t.{suffix}::label")
    assert found.scores == topocli.pldiv("x.npz", groups=labels).scores
