"""Every binary format gives the same rows, and every damaged file a clear error."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import ml_dtypes
import numpy as np
import pytest
import scipy.io
from safetensors.numpy import save_file

import topocli
from topocli.sources import geometry, layer
from topocli.sources.members import Reading
from topocli.sources.settle import open_layers

X = np.random.default_rng(0).integers(-50, 50, size=(30, 6)).astype("f4")  # exact in every dtype


def rows(source, **options):
    (found,) = open_layers(source, Reading(**options)).layers
    whole = found.read()
    assert np.array_equal(found.read(np.array([7, 2, 29])), whole[[7, 2, 29]])
    return whole


def write_hdf5(path, values=X, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=values, **options)


def write_v73(path, **options):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=X.T, **options).attrs["MATLAB_class"] = np.bytes_("single")
        file.create_dataset("labels_", data=np.ones((1, 30))).attrs["MATLAB_class"] = np.bytes_(
            "double"
        )


def write_linked(path):
    write_hdf5("target.h5")
    with h5py.File(path, "w") as file:
        file["x"] = h5py.ExternalLink("target.h5", "group/x")
        file["loop"] = h5py.SoftLink("/")


def write_anndata(path):
    with h5py.File(path, "w") as file:
        file["obsm/X_pca"], file["varm/PCs"], file["obs/cell"] = (
            X,
            X[:5],
            [f"c{k}" for k in range(30)],
        )
        file["obs"].attrs["_index"] = "cell"
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = [1]


WRITERS = {
    "plain.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "big_endian.npy": lambda path: np.save(path, X.astype(">f8")),
    "int8.npy": lambda path: np.save(path, X.astype("i1")),
    "half.npy": lambda path: np.save(path, X.astype("f2")),
    "bfloat16.npy": lambda path: np.save(path, X.astype(ml_dtypes.bfloat16)),
    "stored.npz": lambda path: np.savez(path, labels=np.arange(30), x=X, name="text"),
    "deflated.npz": lambda path: np.savez_compressed(path, x=X, meta=np.array({}, object)),
    "fortran.npz": lambda path: np.savez_compressed(path, x=np.asfortranarray(X)),
    "plain.h5": write_hdf5,
    "CAPITALS.HDF5": lambda path: write_hdf5(path, X.astype(">i2")),
    "gzip.h5": lambda path: write_hdf5(path, chunks=(4, 4), compression="gzip"),
    "zstd.h5": lambda path: write_hdf5(path, **hdf5plugin.Zstd()),
    "bfloat16.h5": lambda path: write_hdf5(path, X.astype(ml_dtypes.bfloat16).view("V2")),
    "linked.h5": write_linked,
    "cells.h5ad": write_anndata,
    "plain.safetensors": lambda path: save_file({"x": X, "ids": np.arange(30)}, path, {"a": "b"}),
    "bfloat16.safetensors": lambda path: save_file({"x": X.astype(ml_dtypes.bfloat16)}, path),
    "v5.mat": lambda path: scipy.io.savemat(path, {"x": X, "y_": np.arange(30.0), "name": "text"}),
    "struct.mat": lambda path: scipy.io.savemat(
        path, {"s": {"x": X.astype("i2")}, "nothing": {}}, do_compression=True
    ),
    "v73.mat": write_v73,
    "v73_gzip.mat": lambda path: write_v73(path, compression="gzip"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_the_same_rows(here, monkeypatch, name):
    monkeypatch.setattr(layer, "_BLOCK_VALUES", 50)
    WRITERS[name](name)
    assert np.array_equal(rows(name), X)
    assert np.array_equal(
        pickle.loads(pickle.dumps(open_layers(name, Reading()).layers[0])).read(), X
    )


@pytest.mark.parametrize("name", WRITERS)
def test_cut_empty_and_mislabelled_files(refused, name):
    WRITERS[name](name)
    whole = Path(name).read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"a,b\n1,2\n" * 30):
        Path(name).write_bytes(content)
        refused(f"pldiv {name}", name)


@pytest.mark.parametrize("name", ["plain.npy", "stored.npz", "deflated.npz", "plain.safetensors"])
def test_fuzzed_files_are_read_or_refused(here, name):
    WRITERS[name](name)
    whole, rng, refusals = Path(name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        for place in rng.integers(-200, 200, rng.integers(1, 4)):
            damaged[place] = rng.choice([rng.integers(256), *b"09-(,'"])
        Path(name).write_bytes(damaged)
        try:
            topocli.cka(name, name)
        except topocli.InputError:
            refusals += 1
    assert 0 < refusals < 300


def test_absurd_sizes_are_refused_before_allocating(refused):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
    )
    Path("huge.npy").write_bytes(header.getvalue())
    refused("pldiv huge.npy", "huge.npy", "cut short")
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (10**9, 10**4), "f4", chunks=(10, 10))[0, 0] = 1
    refused("pldiv huge.h5", "unfinished")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_pickle_is_never_run(refused):
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", x=np.array([Trap()]))
    Path("objects.pkl").write_bytes(pickle.dumps(Trap()))
    for name in ("objects.npy", "objects.npz", "objects.pkl"):
        refused(f"pldiv {name}", "pickle")
    Path("objects.pt").write_bytes(pickle.dumps(Trap()))
    refused("pldiv objects.pt", "objects.pt")
    assert not Path("ran").exists()


def test_a_missing_filter_names_the_extra(here):
    WRITERS["zstd.h5"]("zstd.h5")
    program = (
        "import sys; sys.modules['hdf5plugin'] = None; from topocli.cli.main import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "pldiv", "zstd.h5"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "topocli[hdf5]" in done.stderr


def test_a_broken_link_is_no_missing_layer(refused):
    write_linked("linked.h5")
    Path("target.h5").unlink()
    refused("pldiv linked.h5", "target.h5")


def test_a_file_that_this_process_has_open(here):
    WRITERS["gzip.h5"]("open.h5")
    with h5py.File("open.h5"):
        assert np.array_equal(rows("open.h5"), X)


def test_arrays_appended_to_one_npy(refused):
    with Path("batches.npy").open("wb") as file:
        np.save(file, X)
        np.save(file, X)
    refused("pldiv batches.npy", "several arrays")


def test_complex_matlab_values_are_refused(refused):
    scipy.io.savemat("z.mat", {"z": X * 1j})
    refused("pldiv z.mat", "complex")


def test_torch_files(here, refused):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).requires_grad_()
    for saved in (
        x,
        x.bfloat16(),
        {"x": x, "step": 3, "tokens": [[1], [2, 3]]},
        (x,),
        list(x),
        list(x.bfloat16()),
    ):
        torch.save(saved, "x.pt")
        assert np.array_equal(rows("x.pt"), X)
    assert np.array_equal(rows(x.bfloat16()), X)
    torch.save(Trap(), "x.pt")
    refused("pldiv x.pt", "never loaded")


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("name", ["d.npy", "d.h5"])
def test_a_large_matrix_is_read_in_blocks(here, monkeypatch, name):
    from clouds import matrix

    d, other = matrix("non-metric", 150), matrix("ties", 150)
    wanted = [
        topocli.nts(d, other, score="nts_e,srtd_lite,cka", **o).scores for o in ({}, {"sample": 70})
    ]
    np.save(name, d) if name == "d.npy" else write_hdf5(name, d, compression="gzip")
    monkeypatch.setattr(geometry, "_SMALL_MATRIX", 100)
    monkeypatch.setattr(layer.Layer, "read", None)
    assert [
        topocli.nts(name, other, score="nts_e,srtd_lite,cka", **o).scores
        for o in ({}, {"sample": 70})
    ] == wanted
