"""Splitting clusters, dropping and inventing modes, and whether the statistics hold their word."""

import warnings

import h5py
import ml_dtypes
import numpy as np
from harness import HERE, header, row
from sklearn.datasets import load_digits

import topocli
from topocli.scores import of_kind


def cluster_splitting():
    """300 Gaussian points, whose runs of five go in turn to k centres on a circle of radius 10."""
    points = np.random.RandomState(42).standard_normal((300, 2))
    names = ["nts_e", "nts_m", "srtd_lite", "srtd", "cka"]
    header("Clusters", *(f"`{name}`" for name in names))
    for k in (2, 3, 4, 6, 12):
        centres = 10 * np.exp(2j * np.pi * (np.arange(300) // 5 % k) / k)
        split = points + np.column_stack([centres.real, centres.imag])
        row(k, *(f"{v:.6f}" for v in topocli.nts(points, split, score=names).scores.values()))


def modes():
    digits, names = load_digits(), ["precision", "recall", "mtd_new", "mtd_real"]
    halves = np.split(np.random.default_rng(0).permutation(1796), 2)

    def some(half, classes, most):
        return digits.data[halves[half][digits.target[halves[half]] < classes][:most]]

    for title, most in (("about 90 of each digit", None), ("250 rows in all", 250)):
        header(f"NEW's digits, {title}", *(f"`{name}`" for name in names))
        for classes in (3, 4, 6, 8, 10):
            found = topocli.mtd(some(0, 6, most), some(1, classes, most), score=names).scores
            row(f"0 to {classes - 1}", *(f"{value:.3g}" for value in found.values()))


def unrelated():
    rng, names, worst = np.random.default_rng(0), of_kind(["pair"]), {}
    for n, width, count in (
        (100, 8, 6),
        (100, 4096, 5),
        (500, 64, 4),
        (2000, 8, 2),
        (2000, 4096, 2),
    ):
        a, b = (list(rng.standard_normal((count, n, width), np.float32)) for _ in "ab")
        for group, metric in (
            ([k for k in names if k != "cknna"], "euclidean"),
            (["cknna"], "cosine"),
        ):
            for name, values in topocli.layers(a, b, score=group, metric=metric).adjusted.items():
                worst[name] = max(
                    worst.get(name, (0,)), (abs(np.mean(values)), f"{n:,} × {width:,}")
                )
    header("Score", "Furthest mean `adjusted` from 0", "At")
    for name, (value, size) in worst.items():
        row(f"`{name}`", f"{value:.3f}", size)


def error_bars():
    rng, names = np.random.default_rng(0), ["nts_e", "cka", "mutual_knn", "srtd_lite"]
    weights = rng.normal(size=(8, 12))

    def fresh(n):
        x = rng.normal(size=(n, 8))
        return x, np.tanh(x @ weights / 2) + 0.3 * rng.normal(size=(n, 12))

    header("Rows drawn, of 300", *(f"`{name}`" for name in names))
    for m in (100, 200, 270):
        options = {"score": names, "permutations": 0}
        truth = np.mean(
            [list(topocli.nts(*fresh(m), **options).scores.values()) for _ in range(300)], 0
        )
        runs = [topocli.nts(*fresh(300), sample=m, trials=12, **options) for _ in range(100)]
        scores, errors = (
            np.array([list(run[part].values()) for run in runs]) for part in ("scores", "stderr")
        )
        row(m, *(f"{share:.0%}" for share in (abs(scores - truth) <= 1.96 * errors).mean(0)))


def p_values():
    rng = np.random.default_rng(0)
    header("Layers", "Runs", "`matched`", "`best`")
    for layers, runs in ((2, 300), (30, 60)):
        found = []
        for _ in range(runs):
            models = [list(rng.normal(size=(layers, 40, 6)).cumsum(0)) for _ in "ab"]
            options = {"score": "cka", "permutations": 9}
            found.append(
                [
                    topocli.compare(*models, summary=s, **options).p_value["cka"][0][1]
                    for s in ("matched", "best")
                ]
            )
        row(layers, runs, *(f"{share:.0%}" for share in (np.array(found) <= 0.1).mean(0)))


def last_layer(model):
    with h5py.File(HERE.parent / "sample_data" / f"{model}.h5") as file:
        return file["layer_6"][:].astype(np.float32)


def ties():
    """Each side draws 200 rows from its own few sentences, so the two are independent."""
    rng, layers = np.random.default_rng(0), [last_layer("minilm"), last_layer("distilbert")]
    names = ["mutual_knn", "cknna", "nts_e"]
    header("Distinct sentences", *(f"`{name}`" for name in names))
    for distinct in (2, 10, 100):
        adjusted, p_values = [], []
        for seed in range(1000):
            pair = [rng.choice(rng.permutation(x)[:distinct], 200) for x in layers]
            options = {"score": names, "metric": "cosine", "seed": seed}
            default = topocli.nts(*pair, **options)
            tested = topocli.nts(*pair, permutations=19, **options)
            adjusted.append([default.array(name, "adjusted") for name in names])
            p_values.append([tested.array(name, "p_value") for name in names])
        columns = zip(np.nanmean(adjusted, 0), np.less_equal(p_values, 0.05).mean(0), strict=True)
        row(distinct, *(f"{mean:.3f}, {alarms:.1%}" for mean, alarms in columns))


def copies():
    """The sample files are rounded already, so noise first gives them float32's digits."""
    rng = np.random.default_rng(0)
    header("Last layer of", "no copies", "float16", "bfloat16", "0.5% noise")
    for model in ("minilm", "distilbert", "distilgpt2"):
        x = last_layer(model)
        x *= 1 + 0.004 * rng.standard_normal(x.shape, np.float32)
        noisy = x * (1 + 0.005 * rng.standard_normal(x.shape, np.float32))
        again = (x[:0], x.astype(np.float16), x.astype(ml_dtypes.bfloat16), noisy)
        row(model, *(topocli.pldiv(np.vstack([x, y.astype(np.float32)])).rounded for y in again))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for experiment in (cluster_splitting, modes, unrelated, error_bars, p_values, ties, copies):
        experiment()
