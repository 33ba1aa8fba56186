"""Measure topocli against its floors: speed, scaling, memory, reading and start-up.

With no names, it runs everything but `huge` and `dask`, which take a quarter of an hour each.
"""

import argparse
import math
import os
import signal
import sys
import tempfile
import threading
import time

import features
import inputs
import numpy as np
from harness import (
    ENVIRONMENT,
    HERE,
    at_most,
    contender,
    faster,
    header,
    in_process,
    machine,
    race,
    report,
    run,
    topocli,
)
from inputs import DATA, cloud, model, real_pair, saved

PYTHON = sys.executable
BARE = ("--permutations", "0")  # without the chance level, which no floor or peer computes


def sweep(peers):
    models = model("distilbert"), model("distilgpt2")
    floor, chance, ours, small, shuffled = race(
        contender(PYTHON, "gram", *models),
        topocli("layers", *models),
        topocli("layers", *models, *BARE),
        topocli("layers", *models, *BARE, "--max-memory", "700M"),
        topocli("layers", *models, "-s", "nts_e,cka", "--permutations", "49"),
    )
    at_most("7 × 7 sweep, 5,000 × 768", chance, floor, "load and Gram", 2.5)
    at_most("its nts_e and cka, 49 shuffles", shuffled, floor, "load and Gram", 12)
    at_most("7 × 7 sweep without chance", ours, floor, "load and Gram", 1.8)
    for name, values in ours.json["scores"].items():
        assert np.allclose(values, small.json["scores"][name], rtol=0, atol=1e-6 * (name == "cka"))
    at_most("the same under 700M", small, ours, "unbounded", 3, 1000)
    models = *models, model("minilm")
    floor, ours = race(contender(PYTHON, "gram", *models), topocli("compare", *models))
    at_most("compare, 3 models of 7 layers", ours, floor, "load and Gram", 2.5)
    models = [inputs.stack(33, 2000, 4096, seed) for seed in (0, 33)]
    floor, ours = race(
        contender(PYTHON, "gram", *models),
        topocli("layers", *models, *BARE, "-o", DATA / "out.json"),
        rounds=2,
    )
    at_most("33 × 33 sweep, 2,000 × 4,096, without chance", ours, floor, "load and Gram", 2.5)


def homology(peers):
    files = real_pair(500)
    ours = run(in_process("srtd", "srtd", *files, permutations=0))
    theirs = run(contender(peers, "redzed", *files, warm=True))
    faster("srtd, 500 rows, API", ours, theirs, "RedZeD", 100)
    for n, max_dim, bound in ((1000, 1, 2), (5000, 1, 2), (400, 2, 1)):
        file, names = real_pair(n)[0], ["redzed", *["holos", "gudhi_ripser"] * (n <= 1000)]
        runs = {
            name: run(contender(peers, name, file, max_dim=max_dim, warm=True)) for name in names
        }
        best = min(runs, key=lambda name: runs[name].json["seconds"])
        ours = run(in_process("barcode", "bars", file, max_dim=max_dim))
        faster(f"H{max_dim} barcode, {n:,} rows, API", ours, runs[best], best, bound)
    (ours,) = race(topocli("barcode", real_pair(1500)[0], "--max-dim", "2"), rounds=1)
    report("H2 barcode, 1,500 rows", ours, "", "", "accepted", True)
    srtd_memory(real_pair(10_000), 10_000)


def srtd_memory(files, n):
    """Beyond a small job's memory and the rows themselves, as stored and centred."""
    small, large = (run(topocli("srtd", *each, *BARE)) for each in (real_pair(500), files))
    rows = 2 * sum(file.stat().st_size for file in files)
    each = ((large.megabytes - small.megabytes) * 2**20 - rows) / n**2
    report(f"srtd, {n:,} rows", large, "", f"{each:.1f} n² bytes", "≤ 12", each <= 12)


def huge(peers):
    files = [
        saved(f"{name}_30000", lambda name=name: np.load(inputs.real(name))[:30_000])
        for name in ("sentences", "sentences_3")
    ]
    srtd_memory(files, 30_000)
    ours = run(topocli("pldiv", inputs.real("million")))
    report(
        "pldiv, 1,000,000 × 384 token states", ours, "", "", "≤ 6,000 MB", ours.megabytes <= 6000
    )


def cliffs(peers):
    for n in (2000, 5000):
        runs = {}
        for k, (name, make) in enumerate(inputs.hard_pairs(n).items()):
            made = make()
            files = [
                saved(f"hard_{n}_{k}_{side}", lambda side=side, made=made: made[side])
                for side in (0, 1)
            ]
            (runs[name],) = race(topocli("srtd", *files, *BARE), rounds=1)
        slowest = max(runs, key=runs.get)
        at_most(
            f"srtd, {n:,} rows: {slowest}, the slowest of 7",
            runs[slowest],
            runs["different models"],
            "different models",
            3,
        )


def diversity(peers):
    for n, width in ((40_000, 2048), (100_000, 768)):
        floor, ours = race(
            contender(PYTHON, "tiled_gram", cloud(n, width)),
            topocli("pldiv", cloud(n, width)),
            rounds=1,
        )
        at_most(f"pldiv, {n:,} × {width:,}", ours, floor, "tiled Gram", 1.3, 1500)
    commands = [
        topocli(
            "pldiv",
            cloud(10 * count, 768),
            "--groups",
            saved(f"groups_{count}", lambda count=count: np.arange(10 * count) // 10),
        )
        for count in (1000, 1)
    ]
    at_most("pldiv, 1,000 groups of 10", *race(*commands, rounds=5), "one group", 2)


def diagrams(peers):
    folder = inputs.diagrams(200, 15_000)
    ours, both = race(topocli("dsk", folder, "-s", "dsk"), topocli("dsk", folder))
    baseline = run(contender(PYTHON, "numpy_dsk", folder))
    assert math.isclose(np.sum(ours.json["scores"]["dsk"]), baseline.json["value"], rel_tol=1e-6)
    at_most("dsk, 200 diagrams of 15,000", ours, baseline, "NumPy", 0.25)
    at_most("the same with w_gamma", both, ours, "dsk alone", 3)


def reading(peers):
    for line in run([PYTHON, HERE / "reading.py"]).out.splitlines():
        name, ours, theirs = line.split("\t")
        ratio = float(ours) / float(theirs)
        report(
            f"reading {name}",
            f"{float(ours):.3f} s",
            f"its library: {float(theirs):.3f} s",
            f"{ratio:.2f}",
            "≤ 1.3 ×",
            ratio <= 1.3,
        )


def scale(peers):
    commands = {"nts": ["nts"], "srtd --lite": ["srtd", "--lite"], "cka": ["cka"]}
    files = {n: [cloud(n, 768, seed) for seed in (0, 1)] for n in (5000, 50_000)}
    floor, *large = race(
        contender(PYTHON, "tiled_gram", *files[50_000]),
        *(topocli(*c, *BARE, *files[50_000]) for c in commands.values()),
        rounds=1,
    )
    small = race(*(topocli(*command, *BARE, *files[5000]) for command in commands.values()))
    for name, bound, big, little in zip(commands, (1.5, 3, 1), large, small, strict=True):
        at_most(f"{name}, 50,000 × 768", big, floor, "two Gram products", bound, 2000)
        time_growth, memory_growth = big.seconds / little.seconds, big.megabytes / little.megabytes
        report(
            f"{name}, from 5,000 to 50,000 rows",
            big,
            little,
            f"{time_growth:.1f}, {memory_growth:.1f}",
            "≤ 100 ×, 10 ×",
            time_growth <= 100 and memory_growth <= 10,
        )


def dask(peers):
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    from distributed import LocalCluster

    jobs = {
        "6 × 6 sweep, 20,000 × 768": [
            "layers",
            *BARE,
            *(inputs.stack(6, 20_000, 768, seed) for seed in (0, 6)),
        ],
        "7 × 7 sweep of srtd, 5,000 × 768": [
            "layers",
            model("distilbert"),
            model("distilgpt2"),
            "-s",
            "srtd",
            *BARE,
        ],
        "pldiv, 100,000 × 768": ["pldiv", cloud(100_000, 768)],
    }
    runs = {}
    for workers in (1, 2):
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit="8GB",
            silence_logs=60,
        ) as cluster:
            on_cluster = ["--scheduler", cluster.scheduler_address]
            run(
                topocli(
                    "layers",
                    HERE.parent / "sample_data/minilm.h5",
                    "-s",
                    "srtd,srtd_lite",
                    *on_cluster,
                )
            )
            for name, job in jobs.items():
                (runs[name, workers],) = race(topocli(*job, *on_cluster), rounds=2)
            for name, job in jobs.items() if workers == 2 else ():
                victim = next(iter(cluster.workers.values())).pid
                threading.Timer(
                    runs[name, 2].seconds / 2, os.kill, (victim, signal.SIGKILL)
                ).start()
                runs[name, "killed"] = run(topocli(*job, *on_cluster))
                time.sleep(2)
    for name in jobs:
        one, two, killed = (runs[name, key] for key in (1, 2, "killed"))
        ratio = one.seconds / two.seconds
        report(
            f"{name}, two Dask workers",
            f"{two.seconds:.1f} s",
            f"one worker: {one.seconds:.1f} s",
            f"{ratio:.2f} faster",
            "≥ 1.6",
            ratio >= 1.6,
        )
        same = killed.json["scores"] == two.json["scores"]
        report(
            "the same, one worker killed midway",
            f"{killed.seconds:.1f} s",
            "",
            "same scores" if same else "other scores",
            "the same",
            same,
        )


def startup(peers):
    files = real_pair(300)
    unit, helped, warm = race(
        [PYTHON, "-c", "import scipy.stats"], topocli("--help"), topocli("nts", *files), rounds=7
    )
    with tempfile.TemporaryDirectory() as folder:
        cold = min(run(topocli("nts", *files), NUMBA_CACHE_DIR=f"{folder}/{k}") for k in range(3))
    for job, ours, bound in (
        ("--help", helped, 0.5),
        ("nts, 300 rows", warm, 1.25),
        ("the same, empty compile cache", cold, 8),
    ):
        at_most(job, ours, unit, "import scipy.stats", bound)


TARGETS = {
    f.__name__: f
    for f in (
        sweep,
        homology,
        cliffs,
        diversity,
        diagrams,
        reading,
        scale,
        startup,
        *features.ALL,
        huge,
        dask,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has requirements.txt")
    parser.add_argument("names", nargs="*", help=", ".join(TARGETS))
    arguments = parser.parse_args()
    print(machine())
    header("Job", "topocli", "Against", "Ratio", "Target", "Met")
    for name in arguments.names or list(TARGETS)[:-2]:
        TARGETS[name](arguments.peers)


if __name__ == "__main__":
    main()
