"""Results, their files and pictures, and the commands that read them."""

import csv
import json
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, SCHEMA

import topocli
from topocli.api.command import COMMANDS

HOSTILE = ["=cmd|' /c calc'!A0", "[bold]$x^$<b>&", "tab\there\x1b[2J", "plain"]


@pytest.fixture
def model(xy):
    x, y = xy
    np.savez("m.npz", layer_1=x, layer_2=x + 0.1 * x[::-1], layer_10=y, layer_11=y + 0.01 * y[::-1])


def test_the_function_returns_what_the_command_prints(cli, model):
    ran = cli("layers m.npz --sample 40 --trials 2 --permutations 3")
    assert ran.out == topocli.layers("m.npz", sample=40, trials=2, permutations=3).to_json()
    assert ran.result["settings"] == {
        "metric": ["euclidean", "euclidean"], "standardize": False, "rescale": True,
        "sample": 40, "trials": 2, "permutations": 3, "seed": 0,
    }  # fmt: skip


def test_formats_agree(cli, model):
    result = cli("layers m.npz -s cka").result
    for name in ("r.json", "r.csv", "r.npy"):
        assert cli(f"layers m.npz -s cka -o {name}").out == ""
    assert json.loads(Path("r.json").read_text()) == result
    assert np.load("r.npy").tolist() == result["scores"]["cka"]
    header, _, second, *_ = csv.reader(Path("r.csv").read_text().splitlines())
    assert (header, second) == (
        ["row", "column", "score", "value", "chance", "adjusted"],
        [
            "layer_1",
            "layer_2",
            "cka",
            *(repr(result[part]["cka"][0][1]) for part in ("scores", "chance", "adjusted")),
        ],
    )
    assert cli("layers m.npz -s cka --format csv").out == Path("r.csv").read_text()


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("nts x.npy y.npy --permutations 4", "p_value"),
        ("srtd x.npy y.npy --per-sample s.csv", "disagree"),
        ("layers m.npz", "layer_10"),
        ("layers m.npz m.npz --paired", "srtd_lite"),
        ("pldiv m.npz", "samples"),
        ("dsk m.npz", "w_gamma"),
        ("barcode x.npy", "longest"),
        ("info m.npz", "60 samples × 12 features"),
        ("cluster r.json -k 2", "layer_10, layer_11"),
        ("segment r.json -k 2", "layer_1, layer_2"),
        ("check r.json --min cka=0.99", "layer_11"),
    ],
)
def test_every_command_in_every_format(cli, model, line, shown):
    cli("layers m.npz -o r.json")
    assert cli(line).result["command"] == line.split()[0]
    assert shown in cli(f"{line} --format table").out
    assert len(set(map(len, csv.reader(cli(f"{line} --format csv").out.splitlines())))) == 1


@pytest.mark.parametrize(
    "line",
    [
        "heatmap r.json -o", "heatmap r.json --fit -o", "heatmap list.json -o",
        "srtd x.npy y.npy --plot", "srtd x.npy x.npy --plot",
        "barcode x.npy --plot", "pldiv x.npy --max-dim 1 --plot", "pldiv m.npz --plot",
        "dsk x.npy y.npy --plot", "dsk m.npz --plot", "cluster r.json -k 2 --plot",
        "segment r.json -k 2 --plot",
    ],
)  # fmt: skip
def test_pictures(cli, model, line):
    cli("layers m.npz -o r.json")
    cli("layers m.npz m.npz --paired --sample 30 --trials 2 --permutations 2 -o list.json")
    assert cli(f"{line} p.svg").code == 0
    assert any(ElementTree.parse("p.svg").getroot().itertext())


def test_users_names_stay_text(cli, xy):
    layers = dict(zip(HOSTILE, [*xy, xy[0] ** 2, np.ones((60, 2))], strict=True))
    result = topocli.layers(layers, output="r.json")
    result.save("r.csv")
    assert {row[0] for row in csv.reader(Path("r.csv").read_text().splitlines()[1:])} == {
        "'" + HOSTILE[0],
        *HOSTILE[1:],
    }
    table = cli("heatmap r.json").out
    assert HOSTILE[1] in table
    assert "\x1b" not in table
    for suffix in ("svg", "png", "pdf"):
        assert cli(f"heatmap r.json -o p.{suffix}").code == 0
    assert {HOSTILE[1], "array"} <= set(ElementTree.parse("p.svg").getroot().itertext())
    assert cli("check r.json --min cka=0.5 --junit j.xml").code == 1
    assert any(
        HOSTILE[1] in case.get("name") for case in ElementTree.parse("j.xml").iter("testcase")
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nts x.npy absent.npy", "absent.npy"),
        ("nts x.npy y.npy -o nowhere/r.json", "nowhere"),
        ("nts x.npy y.npy -o r.txt", ".json"),
        ("nts x.npy y.npy -o r.npy", "-s nts_e"),
        ("nts x.npy y.npy -s nts_e -o x.npy", "overwritten"),
        ("srtd x.npy y.npy --barcode b.csv --per-sample b.csv", "two outputs"),
        ("nts x.npy y.npy -s pldiv", "nts_e"),
        ("nts x.npy y.npy --metric manhattan", "cosine"),
        ("nts x.npy y.npy --sample 61", "60 rows"),
        ("nts x.npy y.npy --trials 3", "--sample"),
        ("nts x.npy y.npy --max-memory lots", "4G"),
        ("nts x.npy y.npy --threads 0", "--threads"),
        ("srtd x.npy y.npy --ids x.npy", "--ids"),
        ("srtd x.npy y.npy --max-dim 6", "--sample"),
        ("srtd x.npy y.npy --max-memory 100M", "--lite"),
        ("layers m.npz --paired", "second"),
        ("pldiv x.npy --bandwidth -1", "positive"),
        ("dsk x.npy", "two diagrams"),
        ("dsk x.npy y.npy --level 51", "50"),
        ("heatmap x.npy", "not JSON"),
    ],
)
def test_bad_usage(refused, model, line, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused(line, words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_runs(cli, xy, name):
    assert f"Example: topocli {name}" in cli(f"{name} --help").out
    if name == "extract":
        pytest.importorskip("transformers")
    x, y = xy
    for target, model in (("a.h5", "minilm"), ("b.h5", "distilgpt2"), ("runs/step_1.h5", "minilm")):
        Path(target).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / f"sample_data/{model}.h5", target)
    shutil.copy(ROOT / "sample_data/sentences.txt", ".")
    shutil.copytree(ROOT / "sample_data/diagrams", "diagrams")
    np.save("a.npy", x)
    np.save("b.npy", y)
    Path("labels.txt").write_text("p\nq\n" * 30)
    for result in ("sweep", "old", "square"):
        topocli.layers([x, y, x + 1], output=f"{result}.json")
    assert [cli(example).code for example in COMMANDS[name].examples] == [0] * len(
        COMMANDS[name].examples
    )


INPUTS = {  # for each file that is read, a command that reads it
    "x.npy": "x.npy", "like.json": "x.npy --like like.json", "g_0.npy": "x.npy {names} 'g_*.npy'",
    "names.csv": "x.npy {names} names.csv", "mask.npy": "tokens.npy --pool mean --mask mask.npy",
    "beside/attention_mask.npy": "beside/tokens.npy --pool mean", "beside/ids.npy": "beside/x.npy",
    "linked.npy": "linked.h5",
}  # fmt: skip


@pytest.mark.parametrize("victim", INPUTS)
@pytest.mark.parametrize(
    "command", ["pldiv {}", "srtd {} y.npy", "dsk {} y.npy -s dsk", "layers {} y.npy -s cka"]
)
def test_no_output_replaces_any_input(cli, xy, command, victim):
    x, name = xy[0], command.split()[0]
    Path("beside").mkdir()
    for path in ("tokens", "beside/tokens"):
        np.save(path, np.stack([x, x**2], 1))
    for path in ("mask", "beside/attention_mask"):
        np.save(path, np.ones((60, 2), int))
    for path in ("g_0", "beside/ids"):
        np.save(path, np.arange(60))
    np.save("beside/x", x)
    Path("names.csv").write_text("p\nq\n" * 30)
    topocli.pldiv(x, output="like.json")
    with h5py.File("linked.npy", "w") as target, h5py.File("linked.h5", "w") as file:
        target["x"], file["x"] = x, h5py.ExternalLink("linked.npy", "x")
    sources = INPUTS[victim].format(names="--groups" if name == "pldiv" else "--ids")
    before = Path(victim).read_bytes()
    for key, option in COMMANDS[name].options.items():
        if Path(victim).suffix in getattr(option, "suffixes", ()):
            ran = cli(f"{command.format(sources)} --{key.replace('_', '-')} {victim}")
            assert (ran.code, Path(victim).read_bytes()) == (2, before)
            assert "overwritten" in ran.err or (name == "dsk" and "--ids" in sources)


@pytest.mark.parametrize(
    "line",
    [
        "check r.json --baseline old.json -o old.json", "check r.json --min cka=0 -o r.json",
        "cluster r.json -k 2 -o r.json", "segment r.json -k 2 --labels l.csv -o l.csv",
    ],
)  # fmt: skip
def test_no_output_replaces_a_stored_result(refused, model, line):
    for name in ("r.json", "old.json"):
        topocli.layers("m.npz", output=name)
    Path("l.csv").write_text("a\na\nb\nb\n")
    refused(line, "overwritten")


@pytest.mark.parametrize("value", [3, "x", [], [[]], {}, None, [None], {"a": "b"}, -1.5])
def test_no_edit_of_a_result_is_a_crash(cli, model, value):
    cli("pldiv m.npz -s vendi -o good.json")
    good = json.loads(Path("good.json").read_text())
    for key in good:
        for edit in (
            [value, *({**good[key], k: value} for k in good[key])]
            if isinstance(good[key], dict)
            else [value]
        ):
            Path("r.json").write_text(json.dumps(good | {key: edit}))
            for line in (
                "check r.json --baseline good.json",
                "heatmap r.json",
                "pldiv m.npz --like r.json",
            ):
                assert cli(line).code in (0, 1, 2)


def test_check_sees_a_derived_value_move(cli, xy):
    for name, call in (
        ("bandwidth", partial(topocli.pldiv, score="vendi")),
        ("range", lambda x, **o: topocli.dsk(x, x[:30], **o)),
    ):
        call(xy[0], output="old.json")
        call(10 * xy[0], output="new.json")
        ran = cli("check new.json --baseline old.json")
        assert (ran.code, name in ran.err) == (1, True)


def test_like_carries_the_choice_of_layers_and_clamps_rounding(cli, model):
    cli("layers m.npz --exclude layer_2 -o old.json")
    assert cli("layers m.npz --like old.json").result["rows"] == ["layer_1", "layer_10", "layer_11"]
    p, q = np.array([[0.0, 1], [0.213, 0.547]]), np.array([[0.137, 0.719]])
    old = topocli.dsk(p, q)
    assert topocli.dsk(p * (1 + 1e-7), q, like=old).scores == pytest.approx(old.scores, abs=1e-3)


def test_like_reuses_settings_and_derived_values(cli, model):
    cli("pldiv x.npy -s vendi,magarea --sample 50 --seed 3 --standardize -o old.json")
    old, new = json.loads(Path("old.json").read_text()), cli("pldiv y.npy --like old.json").result
    assert (new["settings"], new["derived"], list(new["scores"])) == (
        old["settings"],
        old["derived"],
        ["vendi", "magarea"],
    )
    assert cli("pldiv y.npy --like old.json --seed 4").result["settings"]["seed"] == 4
    cli("dsk m.npz -o old.json")
    assert (
        cli("dsk x.npy y.npy --like old.json").result["scores"]["dsk"]
        == json.loads(Path("old.json").read_text())["scores"]["dsk"][0][2]
    )


def test_check_against_bounds_and_baselines(cli, refused, model, xy):
    base = topocli.layers("m.npz", output="base.json")
    assert (
        cli("check base.json --baseline base.json --min cka=0.1 --max nts_e=1").result["checked"]
        == 80
    )
    base.scores["cka"][0][1] += 1e-5  # another machine's rounding
    base.scores["cka"][1][0] += 0.01
    base.scores["nts_e"][2][3] -= 0.1
    base.scores["srtd_lite"][3][0] = None
    base.save("new.json")
    ran = cli("check new.json --baseline base.json --junit j.xml")
    assert (ran.code, [v["score"] for v in ran.result["violations"]]) == (
        1,
        ["srtd_lite", "nts_e", "cka"],
    )
    assert len(list(ElementTree.parse("j.xml").iter("failure"))) == 3
    assert cli("check new.json --baseline base.json -s cka --atol 0.02").code == 0
    assert cli("check new.json --max srtd_lite=1e9").code == 1

    refused("check new.json", "nothing to check")
    refused("check new.json --min nts_m=0", "nts_m")
    refused("check new.json --min cka=nan", "SCORE=NUMBER")
    for option, words in (
        ("--metric cosine", "metric"),
        ("--exclude layer_2", "layer_2"),
        ("-s cka", "nts_e"),
    ):
        cli(f"layers m.npz {option} -o other.json")
        refused("check other.json --baseline base.json", words)
    topocli.layers(
        {name: rows[:50] for name, rows in np.load("m.npz").items()}, output="other.json"
    )
    refused("check other.json --baseline base.json", "sample count")
    Path("other.json").write_text(Path("base.json").read_text().replace('"layer_2", ', "", 1))
    refused("check other.json --min cka=0", "damaged")


@pytest.mark.parametrize("method", ["spectral", "kmeans", "average"])
def test_cluster_finds_the_sample_shapes(cli, method):
    cli(f"dsk {ROOT}/sample_data/diagrams --dim 1 -o r.json")
    result = cli(
        f"cluster r.json -k 3 --method {method} --labels {ROOT}/sample_data/diagram_labels.txt"
    ).result
    assert (result["labels"], result["ari"]) == ([0] * 5 + [1] * 4 + [2] * 6, 1)


def test_segment(cli, refused, model, xy):
    cli("layers m.npz -o r.json")
    Path("l.txt").write_text("a\nb\nb\nb\n")
    result = cli("segment r.json -k 2 --labels l.txt").result
    assert (result["boundaries"], result["boundary_error"]) == ([2], 1)
    refused("segment r.json -k 3 --labels l.txt", "2 runs")
    refused("segment r.json -k 5", "-k")
    for name, rows in np.load("m.npz").items():
        np.save(name, rows)
    cli("dsk layer_1.npy layer_10.npy layer_11.npy layer_2.npy -o g.json")
    refused("segment g.json -k 2", "--order")
    assert cli("segment g.json -k 2 --order natural").result["rows"] == result["rows"]
    topocli.layers(
        "m.npz", {name: rows[::-1] for name, rows in np.load("m.npz").items()}, output="two.json"
    )
    refused("cluster two.json -k 2", "symmetric")
    topocli.layers({"a": xy[0], "flat": np.ones((60, 2))}, output="null.json")
    refused("cluster null.json -k 2", "null", "flat")


@pytest.mark.parametrize(
    "path",
    sorted((ROOT / "tests/stored").glob("*/*")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_files_of_released_versions_still_open(cli, path):
    """These files are never rewritten. A new format adds a folder."""
    if path.stem.endswith("bars"):
        assert cli(f"dsk {path} {path.with_suffix('.csv')}").result["scores"]["dsk"] == 0
    else:
        SCHEMA.validate(topocli.Result.load(path))
        assert cli(f"check {path} --baseline {path}").result["passed"]


def test_a_failed_check_is_falsy(xy):
    result = topocli.cka(*xy)
    assert result and topocli.check(result, min={"cka": 0})
    assert not topocli.check(result, min={"cka": 0.999})


def test_groups_given_twice_are_crossed(cli, xy):
    first, second = ["p", "q"] * 30, np.arange(60) // 20 * 5
    Path("first.txt").write_text("\n".join(first))
    np.save("second", second)
    wanted = topocli.pldiv(xy[0], groups=[f"{a}/{b}" for a, b in zip(first, second, strict=True)])
    assert wanted.rows == ["p/0", "p/5", "p/10", "q/0", "q/5", "q/10"]
    flags = "--groups first.txt --groups second.npy"
    for found in (
        cli(f"pldiv x.npy {flags}").result,
        topocli.pldiv(xy[0], groups=[first, second]),
        topocli.pldiv(xy[0], groups=["first.txt", second]),
        topocli.pldiv(xy[0], groups=pd.DataFrame({"a": first, "b": second})),
    ):
        assert (found["rows"], found["scores"]) == (wanted.rows, wanted.scores)
    groups = cli(f"drift x.npy x.npy {flags}").result["groups"]
    assert [group["label"] for group in groups] == wanted.rows


def test_a_second_value_never_replaces_the_first(cli, refused, xy):
    refused("nts x.npy y.npy --metric cosine --metric euclidean", "--metric", "twice")
    refused("nts x.npy y.npy -o a.json --output b.json", "--output", "twice")
    refused("dsk x.npy y.npy --range 0 9 --range 0 8", "--range", "twice")
    assert cli("nts x.npy y.npy --seed 1 --seed 1 -s rsa -s cka -q -q").code == 0


def test_a_format_is_printed_beside_an_output(cli, xy):
    assert cli("cka x.npy y.npy -o r.json").out == ""
    assert cli("cka x.npy y.npy -o r.json --format json").out == Path("r.json").read_text()
    assert cli("cka x.npy y.npy -o r.json --format csv").out.startswith("row,column,score")
    assert cli("heatmap r.json -o r.svg --format json").result["command"] == "cka"
