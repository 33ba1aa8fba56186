"""Collections, stacks, tokens and masks: the right rows, or an error that names the flag."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import reference

import topocli
from topocli.sources import layer
from topocli.sources.members import Reading
from topocli.sources.settle import open_layers

RNG = np.random.default_rng(0)
TOKENS, LENGTHS = RNG.normal(size=(20, 7, 5)), RNG.integers(1, 8, 20)
REAL = [tokens[:length] for tokens, length in zip(TOKENS, LENGTHS, strict=True)]
POOLED = {
    "mean": np.array([tokens.mean(0) for tokens in REAL]),
    "first": np.array([tokens[0] for tokens in REAL]),
    "last": np.array([tokens[-1] for tokens in REAL]),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(layer, "_BLOCK_VALUES", 100)


def padded(side, filler, width=9):
    hidden, mask = np.full((20, width, 5), filler), np.zeros((20, width), int)
    for k, tokens in enumerate(REAL):
        place = slice(len(tokens)) if side == "right" else slice(-len(tokens), None)
        hidden[k, place], mask[k, place] = tokens, 1
    return hidden, mask


def read(source, **options):
    return {each.name: each.read() for each in open_layers(source, Reading(**options)).layers}


def only(source, **options):
    (rows,) = read(source, **options).values()
    return rows


def save(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values


@pytest.mark.parametrize("pool", POOLED)
@pytest.mark.parametrize("filler", [0.0, 9.0, np.nan])
@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_never_reaches_a_score(here, side, filler, pool):
    hidden, mask = padded(side, filler)
    save("t.h5", **{"states/hidden": hidden, "attention_mask": mask, "input_ids": mask})
    assert only("t.h5", pool=pool) == pytest.approx(POOLED[pool])
    assert only(hidden, pool=pool, mask=mask) == pytest.approx(POOLED[pool])
    assert np.array_equal(only("t.h5::states/hidden"), padded(side, 0.0)[0].reshape(20, -1))


def test_padding_without_a_mask(refused):
    hidden, mask = padded("right", 0.0)
    np.save("t.npy", hidden)
    refused("pldiv t.npy --pool mean", "padding", "--mask zeros")
    assert only(hidden, pool="mean", mask="zeros") == pytest.approx(POOLED["mean"])
    assert only(hidden, pool="mean", mask=LENGTHS) == pytest.approx(POOLED["mean"])
    assert only(hidden, pool="mean", mask="none") == pytest.approx(hidden.mean(1))
    save("t.h5", hidden=hidden + 1, padding_mask=1 - mask)
    refused("pldiv t.h5 --pool mean", "padding_mask", "--mask")
    refused("pldiv t.h5 --pool mean --mask t.h5::hidden", "not a mask")


@pytest.mark.parametrize(
    "source", ["f", "f --exclude attention_mask", "'f/layer*'", "f::layer_1", "f/layer_1.npy"]
)
def test_a_folder_is_the_container_of_its_mask(cli, source):
    Path("f").mkdir()
    hidden, mask = padded("left", 9.0)
    np.save("f/layer_1.npy", hidden)
    np.save("f/attention_mask.npy", mask)
    wanted = pytest.approx(topocli.pldiv(POOLED["mean"]).scores)
    assert cli(f"pldiv {source} --pool mean").result["scores"] == wanted
    save("f/layer_2.h5", x=hidden)
    assert cli("pldiv f/layer_2.h5 --pool mean").result["scores"] == wanted


def test_signs_of_padding_are_asked_about(cli, refused):
    hidden, mask = padded("right", 9.0)
    save("a.h5", x=hidden, attention_mask=mask)
    save("b.h5", x=hidden)
    refused("nts a.h5 b.h5 --pool mean", "b.h5::x has none", "--mask")
    assert cli("nts a.h5 b.h5 --pool mean --mask a.h5").result["scores"]["nts_e"] == 1
    refused("pldiv b.h5 --pool mean", "repeated token", "--mask none")
    save("d.h5", x=TOKENS)
    assert "no mask" in cli("pldiv d.h5 --pool mean").err
    save("c.h5", x=hidden, seq_lens=LENGTHS)
    refused("pldiv c.h5 --pool mean", "seq_lens")
    options = {"pool": "mean", "mask": LENGTHS.tolist(), "padding": "right"}
    assert topocli.pldiv(hidden, **options).scores == pytest.approx(
        topocli.pldiv(POOLED["mean"]).scores
    )


def test_a_masks_first_row_is_no_header(here):
    Path("m.csv").write_text("0,1\n" * 20)
    assert only(TOKENS[:, :2], pool="mean", mask="m.csv") == pytest.approx(TOKENS[:, 1])


def test_masks_and_groups_in_shards(cli, refused):
    for k in range(2):
        rows = slice(10 * k, 10 * k + 10)
        hidden, mask = padded("right", 5.0, 7 + k)
        np.save(f"x_{k}.npy", hidden[rows])
        np.save(f"mask_{k}.npy", mask[rows])
        np.save(f"y_{k}.npy", np.arange(20)[rows] % 3)
    line = "pldiv 'x_*.npy' --members shards --pool mean --groups 'y_*.npy'"
    refused(line, "mask_0", "--mask")
    assert cli(f"{line} --mask 'mask_*.npy'").result["scores"]["pldiv"] == pytest.approx(
        topocli.pldiv(POOLED["mean"], groups=np.arange(20) % 3).scores["pldiv"]
    )


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["s.npz", "s.h5"])
def test_a_stack_of_token_layers(refused, name, axis):
    hidden, mask = padded("left", 3.0)
    arrays = {"states": np.stack([hidden, 2 * hidden, 3 * hidden], axis), "attention_mask": mask}
    (np.savez_compressed if name == "s.npz" else save)(name, **arrays)
    refused(f"pldiv {name} --pool mean", f"--layer-axis {axis}")
    found = read(name, pool="mean", layer_axis=axis)
    assert list(found) == ["layer_0", "layer_1", "layer_2"]
    assert found["layer_2"] == pytest.approx(3 * POOLED["mean"])


def test_a_lone_stack_asks_for_its_axis(cli, refused):
    np.save("s.npy", TOKENS)
    refused("layers s.npy", "--layer-axis")
    assert len(cli("layers s.npy --layer-axis 1").result["rows"]) == 7


def test_images(refused):
    maps = RNG.normal(size=(10, 3, 4, 4))
    assert only(maps, pool="mean") == pytest.approx(maps.mean((2, 3)))
    np.save("nhwc.npy", maps.transpose(0, 2, 3, 1))
    refused("pldiv nhwc.npy --pool mean", "--channels")
    refused("pldiv nhwc.npy --pool last", "--pool mean")
    np.save("stack.npy", RNG.normal(size=(3, 10, 7, 64)))
    refused("pldiv stack.npy --pool mean", "--layer-axis", "--channels")
    assert only("nhwc.npy", pool="mean", channels="last") == pytest.approx(maps.mean((2, 3)))


def test_shards_stack_in_natural_order_with_their_own_masks(here):
    Path("shards").mkdir()
    for k in range(10):
        hidden, mask = (part[2 * k : 2 * k + 2] for part in padded("right", 5.0, 7 + k))
        np.savez(f"shards/part_{5 * k}.npz", a=hidden, b=-hidden, attention_mask=mask)
    Path("shards/.hidden.npz").touch()
    found = read("shards", members="shards", pool="mean")
    assert (found["a"], found["b"]) == (
        pytest.approx(POOLED["mean"]),
        pytest.approx(-POOLED["mean"]),
    )


def test_one_member_per_sample_is_aligned_by_name(cli, refused):
    save(
        "a.h5",
        **{str(k): np.stack([t, 2 * t]) for k, t in enumerate(REAL)},
        sentence_to_index=["{}"],
    )
    found = read("a.h5", members="samples", layer_axis=0, pool="mean")
    assert found["layer_1"] == pytest.approx(2 * POOLED["mean"])
    refused("layers a.h5 --members samples --pool mean", "--layer-axis")
    save("b.h5", **{f"layer_0/{k}": t for k, t in enumerate(REAL)})
    assert cli(
        "layers a.h5 b.h5 --members samples --pool mean --layer-axis 0,none -s nts_e"
    ).result["scores"] == {"nts_e": [[1], [1]]}
    refused("layers b.h5", "--members samples")
    save("c.h5", **{f"{k + 1}": t for k, t in enumerate(REAL)})
    refused("nts b.h5 c.h5 --members samples --pool mean", "not the same samples")


def test_rows_in_another_order(cli, refused, xy):
    x, order = xy[0], RNG.permutation(60)
    save("a.h5", x=x, ids=np.arange(60))
    save("b.h5", x=x[order], ids=order)
    pd.DataFrame(x).to_csv("a.csv")
    pd.DataFrame(x).iloc[order].to_csv("b.csv")
    for pair in ("a.h5 b.h5", "a.csv b.csv"):
        refused(f"nts {pair}", "ids", "--align ids")
        assert cli(f"nts {pair} --align ids --sample 30").result["scores"]["nts_e"] == 1
        assert cli(f"nts {pair} --align position").result["scores"]["nts_e"] < 0


def test_ids_in_a_folder(refused, xy):
    for folder, order in (("a", range(60)), ("b", RNG.permutation(60))):
        Path(folder).mkdir()
        np.save(f"{folder}/layer.npy", xy[0][order])
        Path(f"{folder}/ids.txt").write_text("".join(f"s{k}\n" for k in order))
    refused("layers a b", "--align ids")
    refused("nts a/layer.npy b/layer.npy", "--align ids")


def test_samples_may_be_named_like_bookkeeping(here):
    save("w.h5", **dict(zip(["cat", "mask", "label"], REAL, strict=False)), ids=[1, 2, 3])
    assert len(only("w.h5", members="samples", pool="mean")) == 3


@pytest.mark.parametrize(
    "names",
    [["T0.25", "T0.5", "T1.25", "T1.5"], ["layer0.9", "layer0.10"], ["v1.9", "v1.10", "v2"]],
)
def test_natural_order(xy, names):
    assert topocli.pldiv(dict.fromkeys(names[::-1], xy[0])).rows == names


@pytest.mark.parametrize("line", ["layers f -o f/out.csv", "dsk f -o f/out.json"])
def test_a_result_may_be_kept_in_the_source_folder(cli, refused, xy, line):
    Path("f").mkdir()
    for name, values in zip("xy", xy, strict=True):
        np.savetxt(f"f/{name}.csv", values, delimiter=",")
    assert cli(line).code == cli(line).code == 0
    refused("layers f -o f/x.csv", "overwritten")


def test_like_keeps_a_metric_that_had_to_be_given(cli, xy):
    np.save("g.npy", xy[0] @ xy[0].T)
    cli("nts g.npy y.npy --metric euclidean --permutations 3 -o old.json")
    assert cli("nts g.npy y.npy --like old.json").out == Path("old.json").read_text()
    assert cli("pldiv g.npy --like old.json").code == 0


def test_a_transposed_matrix(cli, refused, xy):
    np.save("t.npy", xy[0].T)
    refused("nts x.npy t.npy", "60", "12", "--sample-axis 0,1")
    assert cli("nts x.npy t.npy --sample-axis 0,1").result["scores"]["nts_e"] == 1
    save("t.h5", x=xy[0].T, ids=np.arange(60))
    refused("pldiv t.h5", "--sample-axis 1")


def test_names_groups_and_globs(cli, refused, xy):
    x, y = xy
    for step in (10, 9, 100):
        Path(f"runs/{step}").mkdir(parents=True)
        for path in (f"runs/step_{step}.h5", f"runs/{step}/acts.h5"):
            save(
                path,
                **{"enc/layer_2": x, "enc/layer_10": y * step, "head": y, "labels": np.arange(60)},
            )

    def names(arguments):
        return cli(f"layers {arguments} -s cka").result["rows"]

    assert names("runs/step_9.h5") == ["enc/layer_2", "enc/layer_10", "head"]
    assert names("runs/step_9.h5::enc") == ["layer_2", "layer_10"]
    assert names("'runs/step_9.h5::*_1?'") == ["enc/layer_10"]
    assert names("runs/step_9.h5 --include 'layer_*' --exclude '*10'") == ["enc/layer_2"]
    assert (
        names("'runs/step_*.h5::head'") == names("runs::head") == ["step_9", "step_10", "step_100"]
    )
    assert names("'runs/*/acts.h5::head'") == ["9/acts", "10/acts", "100/acts"]
    assert cli("pldiv y.npy x.npy").result["rows"] == ["y", "x"]
    assert "labels" in cli("layers runs/step_9.h5").err
    refused("nts runs/step_9.h5 y.npy", "enc/layer_10", "::")
    refused("nts runs/step_9.h5::tail y.npy", "tail", "head")
    refused("layers 'runs/*.npy'", "no file matches")
    refused("layers runs/step_9.h5 --include nothing", "--include")


def test_telling_distances_from_activations(cli, refused, xy):
    x = xy[0].astype("f4")
    d, gram = reference.distances(x), x @ x.T
    rounded = np.sqrt(np.maximum((x * x).sum(1)[:, None] + (x * x).sum(1) - 2 * gram, 0))

    def metric(values):
        np.save("m.npy", values)
        return cli("pldiv m.npy").result["settings"]["metric"]

    assert (
        metric(d)
        == metric(rounded)
        == metric(d.astype("f2"))
        == metric(d.round().astype(int))
        == ["precomputed"]
    )
    assert metric(RNG.random((60, 60))) == ["euclidean"]
    for values, cause in (
        (gram, "similarity"),
        (-d, "--metric precomputed"),
        (np.triu(d), "triangle"),
        (d * RNG.uniform(1, 1.01, d.shape), "symmetric"),
    ):
        np.save("m.npy", values)
        refused("pldiv m.npy", cause, "--metric")
    d[41, 7] = d[7, 41] = np.inf
    np.save("m.npy", d)
    refused("pldiv m.npy", "row 7", "infinity")
    refused("pldiv x.npy --metric precomputed", "square")


@pytest.mark.parametrize(
    ("value", "option", "cause"),
    [
        (np.nan, "--sample 5", "NaN"),
        (-np.inf, "", "infinity"),
        (0, "--metric cosine", "zeros"),
        (2, "--metric correlation", "constant"),
    ],
)
def test_bad_rows_are_named(refused, xy, value, option, cause):
    xy[0][37] = value
    np.save("bad.npy", xy[0])
    refused(f"nts y.npy bad.npy {option} -o r.json", "row 37 of bad.npy", cause)
    assert not Path("r.json").exists()


def test_python_objects(xy):
    x, y = xy
    wanted = topocli.nts("x.npy", Path("y.npy")).scores
    before = x.copy()
    assert (
        topocli.nts(x.tolist(), pd.DataFrame(y)).scores
        == topocli.nts(np.asfortranarray(x), y).scores
        == wanted
    )
    assert topocli.layers([x, y], standardize=True, metric="correlation").rows == ["0", "1"]
    assert np.array_equal(x, before)
    found = topocli.nts(
        x, {"y": y, "tokens": [[1], [2, 3]]}, standardize=np.False_, score=np.array(["nts_e"])
    )
    assert '"standardize": false' in found.to_json()
    assert found.scores["nts_e"] == wanted["nts_e"]
    with pytest.raises(topocli.InputError, match="range needs"):
        topocli.dsk(x, y, range=3)
    with pytest.raises(TypeError, match="metrics"):
        topocli.nts(x, y, metrics="cosine")
