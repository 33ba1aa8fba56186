"""The targets of single features, for targets.py."""

import math
import sys
import tempfile
from pathlib import Path

import inputs
import numpy as np
from harness import at_most, contender, faster, in_process, race, report, run, topocli
from inputs import DATA, cloud, model, saved

PYTHON = sys.executable


def ties(peers):
    for n, width in ((5000, 768), (20_000, 64)):
        kinds, commands = ("Gaussian", "one-hot", "near-duplicates", "dead ReLU"), []
        for kind in kinds:
            paths = [DATA / f"tied_{kind}_{n}_{side}.npz" for side in (0, 1)]
            for side, path in enumerate(paths):
                if not path.exists():
                    np.savez(path, *(inputs.tied(kind, n, width, 2 * side + k) for k in (0, 1)))
            commands.append(topocli("layers", *paths))
        plain, *others = race(*commands, rounds=2 if n < 10_000 else 1)
        for kind, ours in zip(kinds[1:], others, strict=True):
            at_most(f"2 × 2 sweep, {n:,} × {width}, {kind}", ours, plain, "Gaussian", 3)


def scores(peers):
    for n in (5000, 20_000):
        files = inputs.real_pair(n) if n == 5000 else [cloud(n, 768, seed) for seed in (0, 1)]
        ours = run(in_process("nts", "mutual_knn", *files, score="mutual_knn"))
        theirs = run(contender(peers, "faiss_mutual_knn", *files, warm=True))
        faster(f"mutual_knn, {n:,} × 768, API", ours, theirs, "faiss", 2, tolerance=1e-2)
    models = model("distilbert"), model("distilgpt2")
    for name, peer in (("rsa", "scipy_rsa"), ("dcor", "dcor"), ("procrustes", "scipy_procrustes")):
        ours = run(topocli("layers", *models, "-s", name, "--permutations", "0"))
        one = run(contender(peers, peer, *inputs.real_pair(5000), warm=name == "procrustes")).json
        assert math.isclose(ours.json["scores"][name][3][4], one["value"], abs_tol=1e-4)
        ratio = 49 * one["seconds"] / ours.seconds
        loop = f"49 × {peer}: {49 * one['seconds']:.0f} s"
        report(
            f"7 × 7 sweep of {name}, 5,000 rows",
            ours,
            loop,
            f"{ratio:.1f} faster",
            "≥ 5",
            ratio >= 5,
        )


def shards(peers):
    import pyarrow as pa
    from pyarrow import parquet

    folder = DATA / "shards"
    for k in range(0 if folder.exists() else 10):
        folder.mkdir(exist_ok=True)
        values = pa.FixedSizeListArray.from_arrays(inputs.embeddings(50_000, 384, k).ravel(), 384)
        parquet.write_table(pa.table({"x": values}), folder / f"{k}.parquet")
    load = (
        "import sys, topocli; from topocli.sources.settle import Reading, open_layers\n"
        "with topocli.runtime.configured(threads=2):\n"
        "    open_layers(sys.argv[1], Reading(members='shards')).layers[0].read()"
    )
    ours, size = run([PYTHON, "-c", load, folder]), 500_000 * 384 * 4 / 2**20
    ratio = ours.megabytes / size
    report(
        "500,000 × 384 in Parquet shards",
        ours,
        f"the array: {size:.0f} MB",
        f"{ratio:.2f}",
        "≤ 1.5 ×",
        ratio <= 1.5,
    )


def drift(peers):
    reference = cloud(1_000_000, 384)
    copy = saved("cloud_half", lambda: np.load(reference).astype("f2").astype("f4"))
    floor, ours = race(
        contender(PYTHON, "loading", reference, copy),
        topocli("drift", reference, copy, "-s", "rms_error,max_error,min_cosine"),
    )
    assert ours.json["cause"] == "diffuse"
    at_most("row errors and cause, 1,000,000 × 384", ours, floor, "reading both", 1.5, 500)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        models = [inputs.stack(33, 5000, 64, seed) for seed in (0, 33)]
        ours = run(topocli("drift", *models, "--ids", DATA / "sentences.txt", "--plot", page))
        size = page.stat().st_size / 1e6
    report(
        "the page of 33 layers of 5,000 samples", ours, "", f"{size:.2f} MB", "≤ 5 MB", size <= 5
    )


def sets(peers):
    def tokens(start, count):
        return saved(
            f"tokens_{start}_{count}", lambda: np.load(inputs.real("tokens"))[start : start + count]
        )

    files = tokens(0, 10_000), tokens(10_000, 1000)
    ours = run(in_process("mtd", "mtd_new", *files, score="mtd_new", permutations=0))
    faster(
        "mtd_new, 1,000 against 10,000, API",
        ours,
        run(contender(peers, "redzed_mtd", *files)),
        "RedZeD",
        5,
        1000,
    )
    balls, files = "precision,recall,density,coverage", (tokens(0, 10_000), tokens(10_000, 10_000))
    ours = run(in_process("mtd", "coverage", *files, score=balls, permutations=0))
    theirs = run(contender(peers, "prdc", *files, warm=True))
    faster("ball scores, 10,000 against 10,000, API", ours, theirs, "prdc", 4, tolerance=1e-2)
    files = tokens(0, 50_000), tokens(50_000, 50_000)
    floor = run(contender(PYTHON, "tiled_gram", inputs.real("tokens")))
    ours = run(topocli("mtd", *files, "-s", balls, "--permutations", "0"))
    at_most("ball scores, 50,000 against 50,000 tokens", ours, floor, "tiled Gram", 0.5, 1500)


def losses(peers):
    files = inputs.real_pair(256)[0], saved("plane_256", lambda: inputs.embeddings(256, 2))
    theirs = run(contender(peers, "redzed", *files, warm=True))
    for lite, pick, bound in ((False, "srtd", 1.5), (True, "srtd_lite", 1)):
        score = run(in_process("srtd", pick, *files, lite=lite, permutations=0)).json
        loss = run(contender(PYTHON, "loss", *files, lite=lite, warm=True)).json
        assert math.isclose(loss["value"], score["value"], rel_tol=1e-4)
        other = f"the score: {score['seconds'] * 1e3:.1f} ms"
        other += f"; RedZeD: {theirs.json['seconds'] * 1e3:.0f} ms" * (not lite)
        ratio = loss["seconds"] / score["seconds"]
        job = f"{pick} as a loss, forward and backward, 256 rows"
        report(
            job,
            f"{loss['seconds'] * 1e3:.1f} ms",
            other,
            f"{ratio:.2f}",
            f"≤ {bound} ×",
            ratio <= bound,
        )


def pruning(peers):
    gaussian = [
        saved(f"gaussian_{k}", lambda k=k: inputs.tied("Gaussian", 50_000, 384, k)) for k in (0, 1)
    ]
    for title, files, metric, bounds in (
        (
            "100,000 × 768 token states",
            list(map(inputs.real, ("tokens", "tokens_3"))),
            "euclidean",
            (0.4, 0.5),
        ),
        (
            "50,000 × 384 sentences, cosine",
            list(map(inputs.real, ("sentences", "sentences_3"))),
            "cosine",
            (0.75, 0.9),
        ),
        ("50,000 × 384 Gaussian rows", gaussian, "euclidean", (1.15, 1.15)),
    ):
        floor = run(contender(PYTHON, "tiled_gram", files[0]))
        at_most(
            f"pldiv, {title}",
            run(topocli("pldiv", files[0], "--metric", metric)),
            floor,
            "tiled Gram",
            bounds[0],
        )
        for name in ("nts_e", "mutual_knn"):
            ours = run(topocli("nts", *files, "-s", name, "--metric", metric))
            at_most(
                f"{name}, two such",
                ours,
                floor._replace(seconds=2 * floor.seconds),
                "twice that",
                bounds[1],
            )


ALL = pruning, ties, scores, shards, drift, sets, losses
