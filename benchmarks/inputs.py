"""The benchmarks' inputs, made on first use and kept in benchmarks/data."""

import sys
from pathlib import Path

import h5py
import numpy as np

DATA = Path(__file__).parent / "data"


def model(name, rows=5000):
    """Real activations, which need PyTorch to make: see `make bench-data`."""
    folder = DATA if rows <= 5000 else DATA / "10000"
    if not (folder / f"{name}.h5").exists():
        sys.exit(f"{folder / name}.h5 is missing. Run `make bench-data` first.")
    return folder / f"{name}.h5"


def real(name):
    """`tokens`, `sentences` or `million`, from make_embeddings.py."""
    if not (DATA / f"{name}.npy").exists():
        sys.exit(f"{DATA / name}.npy is missing. Run `make bench-data` first.")
    return DATA / f"{name}.npy"


def tied(kind, n, width, seed):
    rng = np.random.default_rng(seed)
    noise, centres = rng.standard_normal((n, width), np.float32), rng.normal(size=(3, width))
    return {
        "Gaussian": lambda: noise,
        "one-hot": lambda: np.eye(width)[rng.integers(width, size=n)],
        "near-duplicates": lambda: centres[rng.integers(3, size=n)] + 1e-6 * noise,
        "dead ReLU": lambda: np.maximum(noise, 0) * (rng.random((n, 1)) > 0.31),
    }[kind]().astype(np.float32)


def layer(name, depth, rows):
    with h5py.File(model(name, rows)) as file:
        return file[f"layer_{depth}"][:rows]


def saved(name, make):
    path = DATA / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, make())
    return path


def embeddings(n, width, seed=0, dtype=np.float32):
    """A layer-like cloud: 50 classes in 32 latent dimensions shared by all seeds, rectified."""
    common, own = np.random.default_rng(n), np.random.default_rng([n, width, seed])
    latent = common.normal(size=(50, 32))[common.integers(50, size=n)] + common.normal(size=(n, 32))
    latent = (latent + 0.3 * own.normal(size=latent.shape)).astype(np.float32)
    rows = latent @ own.standard_normal((32, width), np.float32)
    rows += own.standard_normal((n, width), np.float32)
    return (np.maximum(rows, 0) if width > 3 else rows).astype(dtype)


def cloud(n, width, seed=0, dtype="float32"):
    return saved(f"cloud_{n}_{width}_{seed}_{dtype}", lambda: embeddings(n, width, seed, dtype))


def stack(layers, n, width, first_seed=0):
    path = DATA / f"stack_{layers}_{n}_{width}_{first_seed}.h5"
    if not path.exists():
        with h5py.File(path, "w") as file:
            for k in range(layers):
                file[f"layer_{k}"] = embeddings(n, width, first_seed + k)
    return path


def diagram(points, seed):
    rng = np.random.default_rng(seed)
    birth = rng.beta(2 + seed % 3, 3, points)
    return np.column_stack([birth, birth + rng.exponential(0.03, points)])


def diagrams(count, points):
    for k in range(count):
        path = saved(f"diagrams_{count}_{points}/d{k:04}", lambda k=k: diagram(points, k))
    return path.parent


def digits(n):
    """scikit-learn's 8 × 8 digits, shifted and blurred with noise up to n images."""
    from scipy import ndimage
    from sklearn.datasets import load_digits

    rng, images = np.random.default_rng(0), load_digits().images
    large = ndimage.zoom(images, (1, 3.5, 3.5), order=1)
    shifted = [ndimage.shift(large[k % len(large)], rng.normal(size=2), order=1) for k in range(n)]
    return np.reshape(shifted, (n, -1)).astype(np.float32)


def hard_pairs(n):
    """The kinds of input that could be a cliff for exact SRTD, each as a function."""
    rng = np.random.default_rng(n)

    def projected():
        images = digits(n)
        centred = images - images.mean(0)
        return images, centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]

    def ring_and_line():
        angle = rng.uniform(0, 2 * np.pi, n)
        shapes = (
            np.column_stack([np.cos(angle), np.sin(angle)]),
            np.column_stack([angle, 0 * angle]),
        )
        return tuple(shape + rng.normal(0, 0.05, (n, 2)) for shape in shapes)

    def clusters():
        labels = rng.integers(10, size=n)
        return tuple(
            20 * rng.normal(size=(10, 32))[labels] + rng.normal(size=(n, 32)) for _ in "ab"
        )

    return {
        "different models": lambda: (layer("distilbert", 3, n), layer("distilgpt2", 4, n)),
        "adjacent layers": lambda: (layer("distilbert", 3, n), layer("distilbert", 4, n)),
        "images and their 2-D projection": projected,
        "independent 2-D clouds": lambda: tuple(rng.normal(size=(2, n, 2))),
        "independent 512-D clouds": lambda: tuple(rng.normal(size=(2, n, 512)).astype("f4")),
        "ring and line": ring_and_line,
        "well-separated clusters": clusters,
    }


def real_pair(n):
    return [
        saved(f"{name}_{depth}_{n}", lambda name=name, depth=depth: layer(name, depth, n))
        for name, depth in (("distilbert", 3), ("distilgpt2", 4))
    ]
