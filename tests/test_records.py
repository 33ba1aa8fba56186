"""What a format or a folder records about its own contents is followed."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
import zarr
from clouds import cloud
from pyarrow import feather, parquet
from safetensors.numpy import save_file
from scipy.spatial.distance import squareform
from test_layouts import only

import topocli

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]
X = cloud("gaussian", 40, 4)
FRAME = pd.DataFrame(X, columns=[*"abcd"])
ORDER = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, name: frame.to_parquet(f"{name}.parquet"),
        lambda frame, name: frame.to_feather(f"{name}.feather"),
        lambda frame, name: frame.to_hdf(f"{name}.h5", key="df", format="table"),
        lambda frame, name: frame.to_hdf(f"{name}.h5", key="df"),
    ],
)
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(40),
        pd.Index(np.linspace(0.5, 99, 40), name="time"),
        pd.MultiIndex.from_product([range(8), range(5)], names=["run", "step"]),
    ],
)
def test_a_pandas_index_orders_the_rows_and_is_no_feature(refused, write, index):
    frame = FRAME.set_index(index)
    for name, each in (("a", frame), ("b", frame.iloc[ORDER]), ("c", frame.iloc[::-1])):
        write(each, name)
    a, *others = sorted(map(str, Path().iterdir()))
    assert np.array_equal(only(a), X)
    for other in others:
        refused(f"cka {a} {other}", "--align ids")
        assert topocli.cka(a, other, align="ids").scores["cka"] == pytest.approx(1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_neither_a_fresh_index_nor_a_lone_column_of_text_hides_a_shuffle(refused, suffix):
    named = FRAME.assign(text=[f"text {k}" for k in range(40)])
    moved = named.iloc[ORDER]
    for name, each in (
        ("a", named),
        ("b", moved.reset_index(drop=True)),
        ("c", FRAME),
        ("d", moved),
    ):
        getattr(each, f"to_{suffix}")(f"{name}.{suffix}")
    refused(f"cka a.{suffix} b.{suffix}", "--align ids")
    refused(f"cka c.{suffix} d.{suffix}", "--align ids")


def test_the_same_names_match_as_a_column_and_as_an_index(refused):
    named = FRAME.assign(text=[f"text {k}" for k in range(40)])
    named.to_parquet("a.parquet")
    named.set_index("text").rename_axis(None).iloc[ORDER].to_hdf("b.h5", key="df")
    refused("cka a.parquet b.h5", "--align ids")
    assert topocli.cka("a.parquet", "b.h5", align="ids").scores["cka"] == pytest.approx(1)


def test_a_default_index_is_no_evidence_of_order(refused):
    FRAME.to_parquet("a.parquet")
    FRAME.iloc[ORDER].reset_index(drop=True).to_parquet("b.parquet")
    refused("cka a.parquet b.parquet --align ids", "needs ids")
    pd.DataFrame({"id": ORDER, "label": ORDER % 3}).to_csv("labels.csv", index=False)
    refused("pldiv b.parquet --groups labels.csv::label", "reset")


@pytest.mark.parametrize("suffix", ["csv", "parquet", ""])
def test_labels_follow_their_tables_index(suffix):
    def given(frame, name, column=""):
        if not suffix:
            return frame[column] if column else frame
        getattr(frame, f"to_{suffix}")(f"{name}.{suffix}")
        return f"{name}.{suffix}" + f"::{column}" * bool(column)

    labels = pd.DataFrame({"label": np.arange(40) // 15})
    wanted = topocli.pldiv(X, groups=labels["label"].tolist()).scores["pldiv"]
    shuffled = given(FRAME.iloc[ORDER], "x")
    for same in (labels.iloc[ORDER], labels.iloc[::-1]):
        found = topocli.pldiv(shuffled, groups=given(same, "y", "label"))
        assert found.scores["pldiv"] == pytest.approx(wanted)
    with pytest.raises(topocli.InputError, match="reset"):
        topocli.pldiv(shuffled, groups=given(labels, "y", "label"))


def test_an_index_shows_other_filters_and_shuffles_of_repeats(refused):
    twice = pd.concat([FRAME[:25], FRAME[25:].reset_index(drop=True)])
    for a, b in ((FRAME.drop(3), FRAME.drop(30)), (twice, twice.iloc[ORDER])):
        a.to_parquet("a.parquet")
        b.to_parquet("b.parquet")
        refused("cka a.parquet b.parquet", "--align position")
    parted_otherwise = pd.concat([FRAME[:15], FRAME[15:].reset_index(drop=True)])
    for a, b in ((twice, parted_otherwise), (FRAME.drop(3), FRAME.drop(3).reset_index(drop=True))):
        assert topocli.cka(a, b).scores["cka"] == pytest.approx(1)


@pytest.mark.parametrize("step", ["D", "h"])
def test_dates_match_across_formats(step):
    dated = FRAME.set_axis(pd.date_range("2020", periods=40, freq=step))
    dated.to_csv("a.csv")
    dated[::-1].to_parquet("b.parquet")
    dated[::-1].to_hdf("c.h5", key="df")
    dated[::-1].to_hdf("d.h5", key="df", format="table")
    for other in ("b.parquet", "c.h5", "d.h5", dated[::-1]):
        assert topocli.cka("a.csv", other, align="ids").scores["cka"] == pytest.approx(1)


def test_neither_intervals_nor_an_index_become_features():
    spans = pd.interval_range(0.5, 40.5)
    FRAME.set_axis(spans).assign(span=spans).to_parquet("x.parquet")
    assert np.array_equal(only("x.parquet"), X)
    FRAME.iloc[ORDER].to_csv("x.csv")
    assert topocli.pldiv("x.csv", label_column="none").scores == pytest.approx(
        topocli.pldiv(X).scores
    )


@pytest.mark.parametrize("cells", [list(map(str, X)), list(map(str, X[:, 0]))])
def test_data_that_was_saved_as_text_is_not_passed_over(refused, cells):
    FRAME.assign(v=cells).to_parquet("x.parquet")
    refused("pldiv x.parquet", "as text", "--label-column v")
    assert topocli.pldiv("x.parquet", label_column="v").scores == topocli.pldiv(X).scores


def test_decimals_are_numbers():
    x = X.round(6)
    cells = [[Decimal(f"{value:.6f}") for value in row] for row in x]
    ids = [Decimal(10**17 + k) for k in range(40)]
    columns = pd.DataFrame(cells).add_prefix("f").assign(id=ids)
    columns.to_parquet("columns.parquet")
    parquet.write_table(pa.table({"v": cells, "loss": X[:, 0], "score": X[:, 1]}), "lists.parquet")
    for source in ("columns.parquet", "lists.parquet", columns):
        assert only(source) == pytest.approx(x, abs=1e-12)
    assert topocli.pldiv(columns).largest[0]["sample"] in map(str, ids)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[{"value": 0.5}]] * 40),
        pa.array([[(3, 0.5)]] * 40, pa.map_(pa.int32(), pa.float64())),
    ],
)
def test_other_columns_are_not_scored_in_place_of_an_unread_one(refused, column):
    parquet.write_table(pa.table(FRAME).append_column("v", column), "x.parquet")
    refused("pldiv x.parquet", "--label-column v")
    assert topocli.pldiv("x.parquet", label_column="v").scores == topocli.pldiv(X).scores


def test_any_frame_keeps_its_labels_out():
    labelled = FRAME.assign(label=np.arange(40) % 3 * 100)
    table = pa.table(labelled)
    for frame in (labelled, table, table.to_batches()[0], pl.from_arrow(table)):
        assert np.array_equal(only(frame), X)
    labels = pl.from_arrow(table)["label"]
    assert topocli.pldiv(X, groups=labels).rows == ["0", "100", "200"]
    assert np.array_equal(only(FRAME.assign(kind=[1, "two"] * 20)), X)
    assert np.array_equal(only(pd.DataFrame({"out": [{"v": row} for row in X], "loss": 0.5})), X)


@pytest.mark.parametrize("source", ["parts", "parts::v", "parts/*.parquet::v"])
def test_an_empty_part_is_passed_over(refused, source):
    Path("parts").mkdir()
    table = pa.table({"v": X.tolist()})
    for k, part in enumerate((table[:15], table[:0], table[15:])):
        parquet.write_table(part, f"parts/part-{k}.parquet")
    assert np.array_equal(only(source, members="shards"), X)
    refused("pldiv parts/part-1.parquet", "no rows")


def test_a_dataset_has_the_shards_that_its_state_lists(refused):
    Path("set").mkdir()
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    for name, rows in zip(
        [*names, "cache-1f.arrow", "old.arrow"], [X[:9], X[9:], X, X], strict=True
    ):
        feather.write_feather(pa.table({"v": rows.tolist()}), f"set/{name}")
    state = {"_data_files": [{"filename": name} for name in names]}
    Path("set/state.json").write_text(json.dumps(state))
    for source in ("set", "set/*.arrow"):
        assert np.array_equal(only(source, members="shards"), X)
    Path("set", names[1]).unlink()
    refused("pldiv set --members shards", names[1], "missing")
    Path("set/state.json").rename("set/dataset_info.json")  # as in the library's own cache
    Path("set/old.arrow").unlink()
    assert np.array_equal(only("set", members="shards"), X[:9])


def test_a_delta_table_is_refused(refused):
    Path("table/_delta_log").mkdir(parents=True)
    FRAME.to_parquet("table/part-0.parquet")
    refused("pldiv table --members shards", "Delta")


@pytest.mark.parametrize("indexed", [False, True])
def test_a_split_checkpoint_is_one_container(refused, indexed):
    Path("net").mkdir()
    names = {f"layer_{k}": f"model-0000{k // 2 + 1}-of-00002.safetensors" for k in range(3)}
    for file in set(names.values()):
        save_file({key: X * int(key[-1]) for key in names if names[key] == file}, f"net/{file}")
    if indexed:
        Path("net/model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    assert np.array_equal(only("net::layer_2"), 2 * X)
    assert topocli.pldiv("net").rows == list(names)
    refused("pldiv net::layer_3", "no array named layer_3")


def test_safetensors_that_split_the_rows_stay_shards():
    Path("rows").mkdir()
    for k, rows in enumerate((X[:9], X[9:]), 1):
        save_file({"x": rows}, f"rows/part-{k}-of-2.safetensors")
    assert np.array_equal(only("rows::x", members="shards"), X)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2},
        {},
        {"shards": (32, 4)},
        {"shards": {"shape": (32, 4), "index_location": "start"}},
    ],
)
def test_a_half_written_zarr_array(refused, layout, dtype):
    x = (100 * X).astype(dtype)
    array = zarr.create_array("x.zarr", shape=x.shape, chunks=(4, 4), dtype=dtype, **layout)
    array[:36] = x[:36]
    refused("pldiv x.zarr", "unfinished", "9 of its 10 chunks")
    array[36:] = x[36:]
    assert np.array_equal(only("x.zarr"), x)


@pytest.mark.parametrize("version", [2, 3])
def test_stale_consolidated_metadata_hides_nothing(version):
    root = zarr.open_group("x.zarr", mode="w", zarr_format=version)
    inner = root.create_group("net")
    inner.create_array("layer_0", data=X)
    root.create_array("labels", data=np.arange(40) // 20, chunks=(20,))  # one chunk is left out
    zarr.consolidate_metadata("x.zarr")
    inner.create_array("layer_1", data=X)
    assert topocli.pldiv("x.zarr").rows == ["net/layer_0", "net/layer_1"]
    assert topocli.pldiv("x.zarr::net/layer_1", groups="x.zarr::labels").sizes == [20, 20]


@pytest.mark.parametrize("form", [lambda d: d, squareform])
def test_negative_distances_take_the_scores_of_their_order(refused, small_tiles, form):
    x = cloud("duplicates", 70)
    a, b = reference.distances(x), reference.distances(x + cloud("gaussian", 70))
    for name, d in (("a", a), ("b", b)):
        np.save(name, form((d - 3) * (1 - np.eye(70))))
    names = "rsa,nts_e,nts_m,mutual_knn"
    for options in ({"permutations": 2}, {"sample": 50}):
        wanted = topocli.nts(a, b, score=names, **options)
        found = topocli.nts("a.npy", "b.npy", score=names, metric="precomputed", **options)
        assert found.scores == pytest.approx(wanted.scores, abs=1e-6)
        assert found.chance == pytest.approx(wanted.chance, abs=1e-6)
    assert topocli.drift("a.npy", "a.npy", score="rsa", metric="precomputed").scores == {"rsa": 1}
    refused("nts a.npy b.npy -s rsa", "--metric precomputed")
    for line in ("cka a.npy b.npy", "srtd a.npy b.npy", "pldiv a.npy", "barcode a.npy"):
        refused(f"{line} --metric precomputed", "negative", "rsa")


def test_a_diagram_of_superlevel_sets(refused):
    np.save("down", [[2.0, 1.0], [3.0, 0.5], [4.0, np.inf]])
    np.save("both", [[2.0, 1.0], [0.0, 0.5]])
    refused("dsk down.npy down.npy", "superlevel")
    refused("dsk both.npy both.npy", "dies before its birth")


@pytest.mark.parametrize("suffix", ["csv", "npz", "json"])
def test_no_side_output_is_taken_for_an_input(cli, suffix):
    Path("sets").mkdir()
    np.save("sets/a", X)
    np.save("sets/b", X**2)
    pair = "sets/a.npy sets/b.npy"
    writers = {
        f"srtd {pair}": ["per-sample"],
        f"drift {pair} sets/a.npy": ["per-sample"],
        f"mtd {pair} sets/a.npy": ["per-sample", "copies"],
        "pldiv sets": ["per-sample", "copies", "landscape"],
        f"dsk {pair}": ["matching", "signature"],
    }
    for k, (line, options) in enumerate([*writers.items()] * 2):
        outputs = " ".join(f"--{name} sets/{name}_{k % 5}.{suffix}" for name in options)
        assert cli(f"{line} {outputs} -o sets/result_{k % 5}.csv").code == 0
    assert cli("dsk sets").result["scores"] == cli(f"dsk {pair}").result["scores"]
    for k, line in enumerate((f"srtd {pair}", f"mtd {pair}", "pldiv sets")):
        assert cli(f"{line} --barcode sets/bars_{k}.{suffix}").code == 0
    assert cli("pldiv sets").result["rows"] == ["a", "b"]


@pytest.mark.parametrize("source", ["sets", "'sets/*'", "'**/*.*'"])
def test_bare_numbers_are_not_written_among_the_inputs(refused, cli, source):
    Path("sets/out").mkdir(parents=True)
    for k in range(3):
        np.save(f"sets/{k}", X**k + X)
    refused(f"layers {source} -s cka -o sets/r.npy", "the next time")
    refused(f"dsk {source} --kernel sets/k.csv", "the next time")
    assert cli(f"layers {source} -s cka -o sets/out/r.npy").code == (2 if "**" in source else 0)


def test_a_folders_ids_name_no_array_that_they_may_not_belong_to():
    def named(result):
        return (result.get("largest") or result.worst)[0]["sample"].startswith("s")

    np.save("ids", [f"s{k}" for k in range(40)])
    np.save("labels", np.arange(40) % 2)
    np.save("real", X)
    assert named(topocli.pldiv("real.npy"))
    np.save("generated", X**2)
    assert not named(found := topocli.pldiv("generated.npy"))
    assert "--ids" in found.notes[0]
    assert named(topocli.drift("real.npy", "generated.npy"))  # both hold the same samples
    Path("real.npy").rename("layer_0.npy")
    Path("generated.npy").rename("layer_1.npy")
    assert named(topocli.pldiv("layer_1.npy"))
