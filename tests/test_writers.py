"""Known rows, ids and masks through each real writer: the right array, or a refusal."""

import json
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
import zarr
from pyarrow import feather, parquet
from safetensors.numpy import save_file
from scipy.spatial.distance import pdist, squareform
from test_layouts import LENGTHS, POOLED, only, padded, read, save

import topocli
from topocli.sources import layer
from topocli.sources.formats import arrow, arrow_columns, arrow_tables
from topocli.sources.members import Reading
from topocli.sources.settle import open_layers

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, here):
    monkeypatch.setattr(layer, "_BLOCK_VALUES", 100)
    monkeypatch.setattr(arrow_columns, "_BATCH_VALUES", 40)
    monkeypatch.setattr(arrow_tables, "_SMALL_TABLE", 150)
    for module in (arrow, arrow_tables):
        monkeypatch.setattr(module, "HEAD", 12)


def frame(x, ids):
    return pd.DataFrame({"id": ids, "weight": np.linspace(0.1, 0.9, len(x)), "vector": list(x)})


def table(x, ids):
    return pa.table({"id": ids, "vector": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])})


def stream(path, x, ids):
    with pa.ipc.new_stream(path, table(x, ids).schema) as writer:
        writer.write_table(table(x, ids), 7)


def cells(show, **options):
    return lambda path, x, ids: (
        frame(x, ids).assign(vector=list(map(show, x))).to_csv(path, **options)
    )


def cell_data(sparse=np.asarray, index=object):
    def write(path, x, ids):
        data = anndata.AnnData(sparse(x), pd.DataFrame(index=pd.Index(ids, dtype=index)))
        with anndata.settings.override(allow_write_nullable_strings=True):
            data.write_zarr(path) if path.endswith("zarr") else data.write_h5ad(path)

    return write


def chunks(version):
    def write(path, x, ids):
        group = zarr.open_group(path, mode="w", zarr_format=version)
        group.create_array("x", data=x, chunks=(7, 3))
        group.create_array("ids", data=np.array(ids, "T"))

    return write


def matlab_73(path, x, ids):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = x.T
        for k, name in enumerate(ids):
            file[f"#refs#/{k}"] = np.array([[ord(c)] for c in name], "u2")
            file[f"#refs#/{k}"].attrs["MATLAB_class"] = np.bytes_("char")
        file["ids"] = np.array([[file[f"#refs#/{k}"].ref for k in range(len(ids))]], h5py.ref_dtype)
        file["X"].attrs["MATLAB_class"], file["ids"].attrs["MATLAB_class"] = (
            np.bytes_("double"),
            np.bytes_("cell"),
        )


def shards(path, x, ids):
    Path(path).mkdir()
    for k in range(0, len(x), 9):
        frame(x, ids)[k : k + 9].to_parquet(f"{path}/part-{k}.parquet", index=False)


def exactly(row):
    return np.array2string(row, floatmode="unique", max_line_width=30)


def nested(x, ids):
    """Vectors two structs deep, beside numbers that must not be scored in their place."""
    rows = [{"last": {"vector": row, "norm": 1.5}} for row in x.tolist()]
    return pa.table({"id": ids, "out": rows, "loss": x[:, 0], "score": x[:, 1]})


def polars_frame(x, ids):
    topics = pl.Series(["p", "q"] * len(x), dtype=pl.Categorical)[: len(x)]
    return pl.DataFrame({"id": ids, "topic": topics, "vector": x})


def mixed(x, ids):
    """Features among columns of every other type, with ids as the index."""
    labels = {
        "label": np.arange(len(x)) % 3,
        "topic": pd.Categorical(np.arange(len(x)) % 2),
        "day": pd.date_range("2020", periods=len(x)).floor("7D"),
        "note": "x",
    }
    return pd.DataFrame(x, ids).add_prefix("f").assign(**labels)


def sharded(path, x, ids):
    group = zarr.open_group(path, mode="w")
    group.create_array("x", data=x + 0, chunks=(4, 3), shards=(16, 6), fill_value=np.nan)
    group.create_array("ids", data=np.array(ids, "T"))


WITH_IDS = {
    "nested.parquet": lambda path, x, ids: parquet.write_table(nested(x, ids), path),
    "nested.feather": lambda path, x, ids: feather.write_feather(nested(x, ids), path, chunksize=5),
    "mixed.parquet": lambda path, x, ids: mixed(x, ids).astype({"topic": str}).to_parquet(path),
    "polars.ipc": lambda path, x, ids: polars_frame(x, ids).write_ipc(path),
    "polars.arrow": lambda path, x, ids: polars_frame(x, ids).write_ipc_stream(path),
    "polars.parquet": lambda path, x, ids: polars_frame(x, ids).write_parquet(path),
    "table.h5": lambda path, x, ids: mixed(x, ids).to_hdf(path, key="df", format="table"),
    "queried.h5": lambda path, x, ids: mixed(x, ids).to_hdf(
        path, key="a/df", format="table", data_columns=["f1", "label"]
    ),
    "fixed.h5": lambda path, x, ids: (
        mixed(x, ids).drop(columns=["topic", "note"]).to_hdf(path, key="df")
    ),
    "target.h5": lambda path, x, ids: (
        pd.DataFrame(x, ids).add_prefix("f").assign(target=0.5).to_hdf(path, key="df")
    ),
    "wrapped.csv": cells(exactly, index=False),
    "sharded.zarr": sharded,
    "lists.parquet": lambda path, x, ids: frame(x, ids).to_parquet(path, row_group_size=11),
    "fixed.parquet": lambda path, x, ids: parquet.write_table(table(x, ids), path),
    "columns.parquet": lambda path, x, ids: pd.DataFrame(x, ids).add_prefix("f").to_parquet(path),
    "file.feather": lambda path, x, ids: feather.write_feather(table(x, ids), path, chunksize=5),
    "stream.arrow": stream,
    "lines.jsonl": lambda path, x, ids: Path(path).write_text(
        "\n".join(
            json.dumps({"id": i, "out": {"v": row}}) for i, row in zip(ids, x.tolist(), strict=True)
        )
    ),
    "json.csv": cells(lambda row: json.dumps(row.tolist()), index=False),
    "scalars.tsv": cells(lambda row: str(list(row)), sep="\t"),
    "printed.csv": cells(exactly, sep=";", lineterminator="\r\n"),
    "dense.h5ad": cell_data(),
    "nullable.h5ad": cell_data(scipy.sparse.csr_matrix, "string"),
    "csc.h5ad": cell_data(scipy.sparse.csc_matrix),
    "cells.zarr": cell_data(scipy.sparse.csr_matrix),
    "v2.zarr": chunks(2),
    "v3.zarr": chunks(3),
    "pandas.h5": lambda path, x, ids: pd.DataFrame(x, ids).to_hdf(path, key="df"),
    "v5.mat": lambda path, x, ids: scipy.io.savemat(path, {"X": x, "ids": np.array(ids, object)}),
    "v73.mat": matlab_73,
    "shards": shards,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WITH_IDS)
def test_rows_and_ids(refused, cli, name, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rng.integers(20, 45), rng.integers(4, 9)))
    x[rng.random(x.shape) < 0.2] = 0
    ids, order = [f"s{k}é" for k in range(len(x))], rng.permutation(len(x))
    WITH_IDS[name](f"a_{name}", x, ids)
    WITH_IDS[name](f"b_{name}", x[order], [ids[k] for k in order])
    role = "shards" if name == "shards" else "layers"
    (found,) = open_layers(f"a_{name}", Reading(members=role)).layers
    assert np.array_equal(found.read(), x)
    assert np.array_equal(found.read(order[:9]), x[order[:9]])
    assert found.ids.names == ids
    line = f"cka a_{name} b_{name} -s cka --members {role}"
    refused(line, "--align ids")
    assert cli(f"{line} --align ids").result["scores"]["cka"] == pytest.approx(1)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_matrices(kind):
    x = scipy.sparse.random_array((30, 20), density=0.2, rng=0).asformat(kind)
    scipy.sparse.save_npz("x.npz", x)
    assert np.array_equal(only("x.npz"), x.toarray())
    assert np.array_equal(only(x), x.toarray())


def save_as(path, arrays):
    if path.endswith("parquet"):
        parquet.write_table(pa.table({name: v.tolist() for name, v in arrays.items()}), path)
    elif path.endswith("safetensors"):
        save_file(arrays, path)
    else:
        (save if path.endswith("h5") else np.savez)(path, **arrays)


@pytest.mark.parametrize("seed", range(40))
def test_tokens_in_any_layout_are_right_or_refused(seed):
    rng = np.random.default_rng(seed)
    side, filler, pool = (
        rng.choice(["left", "right"]),
        rng.choice([0, 9.0]),
        rng.choice(list(POOLED)),
    )
    hidden, mask = padded(side, filler)
    other = padded("left" if side == "right" else "right", 0)[1]
    heads = hidden[..., None]
    layouts = [
        ({"x": hidden, "attention_mask": mask}, {}, True),
        ({"x": heads, "attention_mask": mask}, {}, True),
        ({"x": heads}, {"mask": mask}, True),
        ({"x": hidden}, {"mask": LENGTHS}, filler == 0),
        ({"x": hidden}, {"mask": LENGTHS, "padding": side}, True),
        (
            {"decoder_states": hidden, "decoder_attention_mask": mask, "attention_mask": other},
            {},
            True,
        ),
        ({"decoder_hidden_states": hidden, "attention_mask": other}, {}, False),
        ({"x": hidden, "attention_mask": mask[:, :5]}, {}, False),
        ({"x": hidden}, {}, (side, pool) in (("right", "first"), ("left", "last"))),
    ]
    for k, (arrays, options, readable) in enumerate(layouts):
        path = f"{k}.{rng.choice(['h5', 'npz', 'safetensors', 'parquet'])}"
        arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
        save_as(path, arrays)
        if readable:
            assert only(path, pool=pool, **options) == pytest.approx(POOLED[pool])
        else:
            with pytest.raises(topocli.InputError, match=r"--mask|--padding"):
                only(path, pool=pool, **options)


def test_which_part_of_a_name_is_the_layer():
    layers = np.random.default_rng(0).normal(size=(2, 6, 4))
    for k, rows in enumerate(layers):
        for folder in ("by_layer", "unclear", f"shards/conv{k}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        for path in (f"by_layer/blocks.{k}", f"unclear/{'pq'[k]}"):
            np.savez(path, **{f"image{i}": row for i, row in enumerate(rows)})
        for start in (0, 3):
            np.save(f"shards/conv{k}/features_{start}", rows[start : start + 3])
    assert np.array_equal(list(read("by_layer", members="samples").values()), layers)
    assert np.array_equal(list(read("shards/*/*.npy", members="shards").values()), layers)
    with pytest.raises(topocli.InputError, match="which part is the layer"):
        read("unclear", members="samples")


def test_order_is_as_saved_or_asked_for(cli, refused):
    names = ["conv1", "maxpool", "layer1", "target", "fc"]
    layers = dict(zip(names, np.random.default_rng(0).normal(size=(5, 20, 4)), strict=True))
    np.savez("m.npz", **layers)
    save("plain.h5", **layers)
    with h5py.File("tracked.h5", "w", track_order=True) as file:
        file.update(layers)
    assert list(read("m.npz")) == list(read("tracked.h5")) == list(read(layers)) == names
    assert np.array_equal(only("m.npz::@-1"), layers["fc"])
    refused("pldiv m.npz::@5", "5 layers")
    refused("pldiv plain.h5::@1", "--include", "--order natural")
    cli("layers plain.h5 -o r.json")
    refused("segment r.json -k 2", "alphabet")
    assert cli("pldiv plain.h5 --include maxpool --include fc").result["rows"] == ["maxpool", "fc"]
    np.savez("n.npz", **dict(list(layers.items())[:3]))
    assert np.array_equal(list(read("*.npz::@-1").values()), [layers["fc"], layers["layer1"]])


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("diagonal", [0, 1])
def test_a_triangle_of_distances(lower, diagonal):
    d = squareform(pdist(np.random.default_rng(0).normal(size=(9, 3))))
    rows = (d[i, : i + diagonal] if lower else d[i, i + 1 - diagonal :] for i in range(9))
    Path("d.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert np.array_equal(only("d.txt"), d)


def test_columns_serve_as_groups(cli, xy):
    shards("s", xy[0], ["p", "q"] * 30)
    found = cli("pldiv s --members shards --groups s::id").result
    assert found["scores"] == topocli.pldiv(xy[0], groups=["p", "q"] * 30).scores


def test_what_is_incomplete_is_refused(refused, xy):
    x = xy[0]
    save("half.h5", x=x[:30])
    layout = h5py.VirtualLayout(x.shape, x.dtype)
    layout[:30] = h5py.VirtualSource("half.h5", "x", (30, 12))
    for name in ("gap", "whole"):
        with h5py.File(f"{name}.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
        layout[30:] = h5py.VirtualSource("half.h5", "x", (30, 12))
    refused("pldiv gap.h5", "no source covers")
    assert np.array_equal(only("whole.h5"), np.vstack([x[:30]] * 2))

    Path("raw").write_bytes(x[:30].tobytes())
    with h5py.File("outside.h5", "w") as file:
        file.create_dataset("x", x.shape, x.dtype, external=[("raw", 0, x.nbytes)])
    refused("pldiv outside.h5", "cut short")

    np.savez("x.npz", x=x)
    data = Path("x.npz").read_bytes()
    Path("x.npz").write_bytes(data[:5000] + bytes(64) + data[5064:])
    refused("pldiv x.npz", "CRC")

    zarr.create_array("x.zarr", shape=x.shape, chunks=(10, 12), dtype="f8")[:30] = x[:30]
    refused("pldiv x.zarr", "3 of its 6 chunks")

    pd.DataFrame({"v": [*x[:40], x[40, :5]]}).to_parquet("ragged.parquet")
    refused("pldiv ragged.parquet", "ragged", "row 40")
    frame(np.ones((3, 2000)), [*"abc"]).to_csv("elided.csv")
    refused("pldiv elided.csv", "column vector", "...")
    for kind in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        np.save("small.npy", x.astype(kind))
        refused("pldiv small.npy", "8-bit floats")
    refused("cka x.npy y.npy --align ids", "x.npy has none")


def test_a_file_that_its_writer_holds_open(refused, xy):
    script = (
        "import h5py; f = h5py.File('w.h5', 'w'); f['x'] = [[1.0]]; f.flush(); print(); input()"
    )
    with subprocess.Popen([sys.executable, "-uc", script], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        refused("pldiv w.h5", "open for writing")
        writer.communicate(b"\n")
    with h5py.File("w.h5", "a"):
        refused("pldiv w.h5", "open for writing")


def test_matlabs_whole_numbers_and_ttks_columns(cli, refused):
    x = np.arange(24, dtype="u1").reshape(6, 4) ** 2
    scipy.io.savemat("x.mat", {"x": x})
    data = bytearray(Path("x.mat").read_bytes())
    data[144] = 6  # MATLAB stores a double matrix of whole numbers in bytes
    Path("x.mat").write_bytes(data)
    assert cli("pldiv x.mat").result["scores"] == topocli.pldiv(x).scores

    Path("ttk.csv").write_text("PairType,Persistence,Birth,IsFinite\n0,10,0,0\n0,1,2,1\n")
    Path("ours.csv").write_text("dim,birth,death,run\n0,0,inf,birth_death\n0,2,3,birth death\n")
    Path("empty.csv").write_text("birth,death\n")
    found = cli("dsk ttk.csv ours.csv empty.csv --infinite drop -s w2").result["scores"]["w2"]
    assert found[0] == [0, 0, pytest.approx(0.5**0.5)]
    Path("points.csv").write_text(
        "ttkVertexScalarField,CriticalType,a,b\n" + "1.5,0.5,2.5,3.5\n" * 3
    )
    refused("dsk points.csv ours.csv", "point data")


def test_odd_tensors_beside_plain_ones(cli, xy):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    x = torch.tensor(xy[0])
    odd = {"nested": torch.nested.nested_tensor([x[:2], x[:3]]), "meta": x.to("meta")}
    torch.save({"x": x, **odd}, "x.pt")
    assert "a nested tensor" in cli("pldiv x.pt").err
    save_file({"x": x.to(torch.float8_e4m3fnuz)}, "x.safetensors")
    assert np.array_equal(only("x.safetensors"), x.to(torch.float8_e4m3fnuz).float())


def test_nothing_else_stands_in_for_a_table_that_cannot_be_read(refused, cli, xy):
    x, codes = xy[0], [[1, 2, 3], None] * 30
    parquet.write_table(pa.table({"codes": codes, "p": x[:, 0], "q": x[:, 1]}), "codes.parquet")
    refused("pldiv codes.parquet", "ragged", "--label-column codes")
    assert cli("pldiv codes.parquet --label-column codes").code == 0
    Path("gap.csv").write_text("s0,\n" + "".join(f's,"{row}"\n' for row in x.tolist()))
    refused("pldiv gap.csv", "ragged")

    named = pd.DataFrame(x).add_prefix("f")
    named.to_parquet("part_0.parquet")
    named.iloc[:, ::-1].to_parquet("part_1.parquet")
    for line in (
        "pldiv 'part_*' --members shards",
        "mtd part_0.parquet part_1.parquet",
        "drift part_0.parquet part_1.parquet",
    ):
        refused(line, "another order")

    twice = frame(x, [f"{k // 2:03}" for k in range(60)])
    twice.to_parquet("a.parquet")
    twice[::-1].to_parquet("b.parquet")
    twice.assign(vector=x.tolist()).to_csv("a.csv", index=False)
    refused("cka a.parquet b.parquet", "ids", "differ")
    assert cli("cka a.parquet a.csv").code == 0


@pytest.mark.parametrize("first, cause", [('"0.5"', "numbers as text"), ("NaN", "NaN")])
def test_unreadable_vectors_are_named_and_the_other_columns_not_scored(here, first, cause):
    lines = (f'{{"weight": {k / 7}, "height": {k * k / 3}, "v": [{first}]}}' for k in range(9))
    Path("x.jsonl").write_text("\n".join(lines))
    with pytest.raises(topocli.InputError, match=cause):
        topocli.pldiv("x.jsonl")
