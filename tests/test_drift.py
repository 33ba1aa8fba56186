"""drift, and the gate on it."""

import json
from pathlib import Path

import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud
from markdown_it import MarkdownIt

import topocli
from topocli.core import row_errors

X = cloud("clusters", 200, 12) + 1
NOISE = cloud("gaussian", 200, 12, seed=5)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_errors, "_BLOCK_VALUES", 200)


@pytest.mark.parametrize("kind", CLOUDS)
def test_row_errors_match_their_definitions(here, kind):
    a, b = cloud(kind, 90), cloud(kind, 90, seed=1)
    Path("b").mkdir()
    for k in range(0, 90, 40):
        np.save(f"b/{k}", b[k : k + 40])
    a, b = a.astype(float), b.astype(float)
    errors = np.linalg.norm(a - b, axis=1) / np.sqrt(a.var(0).sum())
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    found = topocli.drift(a, "b", members="layers,shards", score="rms_error,max_error,min_cosine")
    wanted = [np.sqrt(np.mean(errors**2)), errors.max(), cosines.min()]
    assert list(found.scores.values()) == pytest.approx(wanted, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("searched", [1e9, 1])
@pytest.mark.parametrize(
    ("cause", "copy"),
    [
        ("none", X + 1e-9 * NOISE), ("rows", X * (np.arange(200) != 7)[:, None]), ("scale", -X),
        ("scale", 10 * X + NOISE), ("offset", X + 3), ("order", np.roll(X, 1, 0) + 0.01 * NOISE),
        ("rotation", X[:, ::-1]), ("diffuse", X + 0.1 * NOISE), ("diffuse", X.astype("f2")),
    ],
)  # fmt: skip
def test_causes(monkeypatch, cause, copy, searched):
    monkeypatch.setattr(row_errors, "_SEARCHED", searched)
    assert topocli.drift(X, copy).cause == cause


def test_rows_that_are_merely_near_others_are_not_reordered():
    plane = cloud("gaussian", 300, 2)
    assert topocli.drift(X, X[[0] * 200]).cause == "diffuse"
    assert topocli.drift(plane, cloud("gaussian", 300, 2, seed=1)).cause == "diffuse"


def test_the_summary_starts_with_the_broken_copy(cli):
    topocli.drift(X, -X, *[X] * 7, output="d.json")
    cli("check d.json --max max_error=0.2 --markdown s.md")
    assert "```text\narray_1: The first layer that departs" in Path("s.md").read_text()


def test_a_renamed_model_keeps_its_baseline_in_any_place(cli):
    for name, rows in {"a": X, "b": X**2, "c": NOISE, "c2": NOISE}.items():
        np.save(name, rows)
    cli("compare a.npy b.npy c.npy -s cka -o old.json")
    cli("compare a.npy c2.npy b.npy -s cka -o new.json")
    assert cli("check new.json --baseline old.json --max cka=0.99").code == 0


def test_rows_that_barely_moved_are_sought_among_few(monkeypatch):
    monkeypatch.setattr(row_errors, "_SEARCHED", 1)
    x = np.repeat(cloud("gaussian", 20_000, 3), 2, 0) + 1e-4 * cloud("gaussian", 40_000, 3)
    swapped = x.reshape(-1, 2, 3)[:, ::-1].reshape(x.shape)
    assert [topocli.drift(x, y, score="max_error").cause for y in (swapped, x.round(5))] == [
        "order",
        "diffuse",
    ]


def test_noise_on_few_wide_rows_is_no_rotation():
    x = cloud("float32", 30, 2000)
    assert [topocli.drift(x, y).cause for y in (x.astype("f2"), x[:, ::-1])] == [
        "diffuse",
        "rotation",
    ]


def test_samples_pairs_and_groups():
    copy, ids = X.copy(), [f"s{k}" for k in range(200)]
    far = int(reference.distances(X)[3].argmax())
    copy[3] = X[far] + 0.01
    result = topocli.drift(
        X,
        copy,
        ids=ids,
        groups=["moved" if k == 3 else "rest" for k in range(200)],
        per_sample=True,
    )
    (worst,) = result.worst
    nearest = [reference.nearest(reference.distances(x), 5)[3] for x in (X, copy)]
    assert [worst["before"], worst["after"]] == [[ids[k] for k in row] for row in nearest]
    assert (worst["sample"], worst["lost"]) == ("s3", 1)
    assert {pair["change"] for pair in result.pairs if "s3" in pair["samples"]} == {
        "parted",
        "joined",
    }
    assert [(g["label"], g["size"], g["error"] > 0) for g in result.groups] == [
        ("moved", 1, True),
        ("rest", 199, False),
    ]
    assert result.tables["per_sample"]["sample"][0] == "s3"


def test_shapes_missing_layers_and_other_widths(cli, refused):
    np.savez("ref", l0=X, l1=X**2, l2=X**3)
    np.savez("new", l2=X**3 + 900 * NOISE, l0=X, l1=X**2)
    np.savez("cut", l0=X, l1=X[:, :3])
    one = cli("drift ref.npz new.npz --sample 150 --per-sample s.csv").result
    assert (one["cause"], one["departs"]) == (["none", "none", "diffuse"], "l2")
    both = cli("drift ref.npz new.npz cut.npz --per-sample s.npy").result
    assert (both["columns"], both["departs"]) == (["new", "cut"], ["l2", "l1"])
    assert [row[1] for row in both["scores"]["max_error"]] == [0, None, None]
    assert both["worst"][1][1][0]["lost"] > 0.5
    np.save("nan", np.where(np.arange(200)[:, None] == 150, np.nan, X))
    refused("drift ref.npz::l0 nan.npy -s max_error", "row 150", "NaN")


def test_no_worse_tolerances_and_renamed_files(cli):
    np.save("ref", X)
    for name, size in (("rough", 0.1), ("fine", 0.01)):
        np.save(name, X + size * NOISE)
        cli(f"layers ref.npy {name}.npy -o {name}_layers.json")
    np.save("other", X + NOISE)
    for name in ("rough", "fine"):
        cli(f"drift ref.npy {name}.npy other.npy -o {name}.json")
    assert cli("check fine.json --baseline rough.json").code == 1
    assert cli("check fine.json --baseline rough.json --no-worse").code == 0
    assert cli("check fine_layers.json --baseline rough_layers.json --no-worse").code == 0
    ran = cli("check rough.json --baseline fine.json --no-worse --atol 0.5 --atol rms_error=1e-4")
    assert [violation["score"] for violation in ran.result["violations"]] == ["rms_error"]
    layers = {"p": X, "q": X**2, "r": NOISE}
    assert topocli.check(
        topocli.layers(layers), baseline=topocli.layers(dict(reversed(layers.items())))
    ).passed


def test_markdown_keeps_samples_as_text(cli):
    name = "a | `b` <img src=x> **c** [d](e) @someone"
    topocli.drift(X, X * (np.arange(200) != 7)[:, None], ids=[name] * 200, output="d.json")
    assert cli("check d.json --max max_error=0.2 --markdown s.md").code == 1
    html = MarkdownIt().enable("table").render(Path("s.md").read_text())
    assert "<code>a | `b` &lt;img src=x&gt; **c** [d](e) @someone</code>" in html
    assert "cause: rows" in html
    assert json.loads(Path("d.json").read_text())["worst"][0]["sample"] == name


def test_a_small_offset_that_passes_is_still_told_in_the_log(cli):
    np.savez("a", layer_0=X, layer_1=X)
    np.savez("b", layer_0=X, layer_1=X + 0.3)
    cli("drift a.npz b.npz -o r.json")
    ran = cli("check r.json --max max_error=0.2")
    assert ran.code == 0 and "rounding does not look like this. In layer_1, one added" in ran.err


def test_a_bound_that_points_the_wrong_way_gets_a_note():
    result = topocli.drift(X, -X)
    assert "use --max" in topocli.check(result, min={"max_error": 0.2}).notes[0]
    assert not topocli.check(result, min={"max_error": 0.2}, max={"max_error": 9}).notes


def test_a_change_in_some_rows_is_counted():
    copy = X + NOISE * (np.arange(200) < 50)[:, None]
    assert "only 50 of the 200 rows" in topocli.drift(X, copy).notes[0]
    assert not topocli.drift(X, X + NOISE).notes


def test_a_group_that_gathers_is_the_finding(cli):
    np.save("a", NOISE)
    np.save("b", NOISE + 9 * (np.arange(200) < 60)[:, None])
    Path("labels.txt").write_text("p\n" * 60 + "q\n" * 140)
    out = cli("drift a.npy b.npy --groups labels.txt --format table").out
    assert "The group p gathers: 100% of its rows' neighbours" in out


@pytest.mark.parametrize("factor", [1e-12, 1e-20, 1e-200, 1e20])
def test_min_cosine_ignores_the_scale_of_either_side(factor):
    x = cloud("gaussian", 40)
    y = x + 0.3 * cloud("gaussian", 40, seed=1)
    wanted = (np.vecdot(x, y) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)).min()
    for pair in ((x, y * factor), (x * factor, y), (x * factor, y * factor)):
        assert topocli.drift(*pair, score="min_cosine").scores["min_cosine"] == pytest.approx(
            wanted
        )
