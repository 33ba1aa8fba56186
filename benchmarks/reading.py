"""Print the seconds to read and check each format, and those of its own library's bare read."""

import importlib.util
import time

import h5py
import numpy as np
import scipy.io
from inputs import DATA, embeddings
from safetensors.numpy import load_file, save_file

from topocli import machine, runtime
from topocli.sources.geometry import Geometry
from topocli.sources.members import Reading
from topocli.sources.settle import open_layers


def write_hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][:]


FORMATS = {
    "x.npy": (np.save, np.load),
    "x.npz": (lambda path, x: np.savez(path, x=x), lambda path: np.load(path)["x"]),
    "deflated.npz": (
        lambda path, x: np.savez_compressed(path, x=x),
        lambda path: np.load(path)["x"],
    ),
    "x.h5": (write_hdf5, read_hdf5),
    "gzip.h5": (lambda path, x: write_hdf5(path, x, compression="gzip"), read_hdf5),
    "x.safetensors": (lambda path, x: save_file({"x": x}, path), load_file),
    "x.mat": (lambda path, x: scipy.io.savemat(path, {"x": x}), scipy.io.loadmat),
    "x.csv": (
        lambda path, x: np.savetxt(path, x[:13_000], "%.8f", ","),
        lambda path: np.loadtxt(path, delimiter=","),
    ),
}
if importlib.util.find_spec("torch"):
    import torch

    FORMATS["x.pt"] = (lambda path, x: torch.save(torch.from_numpy(x), path), torch.load)


def ours(path):
    with runtime.configured(threads=machine.available_threads()):
        geometry = Geometry.of(open_layers(path, Reading()).layers[0], "auto")
        geometry.check(hold=True, standardize=False, fingerprint=False)
        return geometry.held


def timed(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main():
    folder = DATA / "formats"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (write, read) in FORMATS.items():
        path = folder / name
        if not path.exists():
            write(path, embeddings(50_000, 768))
        rounds = [[timed(reader, path) for reader in (ours, read)] for _ in range(5)]
        print(f"{name}, {path.stat().st_size / 1e6:.0f} MB", *np.min(rounds, 0), sep="\t")


if __name__ == "__main__":
    main()
