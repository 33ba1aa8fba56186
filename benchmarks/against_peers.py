"""Time every score, as a command and through the API, beside its fastest peer.

Each row checks that the answers agree. A ratio above 1 means that topocli is faster.
"""

import argparse
import json
import math
import re
import subprocess
import sys
from typing import NamedTuple

import inputs
import numpy as np
from contenders import condensed, pick_value
from harness import contender, header, machine, race, row, run, topocli
from inputs import DATA, cloud, saved


class Case(NamedTuple):
    name: str
    function: str
    files: object  # a function that makes them
    pick: str | None  # the number that must agree
    peers: str
    options: dict = {}  # noqa: RUF012
    peer_options: dict = {}  # noqa: RUF012


def pair(n, width, dtype="float32"):
    return lambda: [cloud(n, width, seed, dtype) for seed in (0, 1)]


def one(n, width, dtype="float32"):
    return lambda: [cloud(n, width, 0, dtype)]


def halves(n, width):
    rows = inputs.embeddings
    return lambda: [
        saved(f"half_{n}_{width}_{k}", lambda k=k: rows(2 * n, width)[k::2]) for k in (0, 1)
    ]


def with_noise(n, width):
    def rounded():
        return np.load(cloud(n, width)).astype("f2").astype("f4")

    return lambda: [cloud(n, width), saved(f"rounded_{n}_{width}", rounded)]


def special(kind, count, n=10_000):
    def make(seed):
        rng, x = np.random.default_rng(seed), inputs.embeddings(n, 256, seed)
        if kind == "duplicates":
            return x[np.random.default_rng(0).integers(300, size=n)]
        if kind == "one-hot":
            return inputs.tied(kind, n, 256, seed)
        if kind == "tight":
            return (1e2 * x[rng.integers(5, size=n)] + 1e-3 * x).astype("f4")
        from scipy.spatial.distance import squareform

        return squareform(condensed(x))

    return lambda: [
        saved(f"{kind}_{n}_{seed}", lambda seed=seed: make(seed)) for seed in range(count)
    ]


def diagram_pair(points):
    return lambda: [
        saved(f"diagram_{points}_{k}", lambda k=k: inputs.diagram(points, k)) for k in (0, 1)
    ]


def stored(name, *command):
    def make():
        path = DATA / f"{name}.json"
        if not path.exists():
            run(topocli(*(part() if callable(part) else part for part in command), "-o", path))
        return [path]

    return make


def cases():
    sizes = [(50, 64), (2000, 4096), (10_000, 64), (1000, 100_000), (20_000, 2)]
    cosine = {"metric": "cosine"}
    for function, score, peer in (
        ("nts", "nts_e", "scipy_nts"),
        ("srtd", "srtd_lite", "scipy_lite"),
    ):
        options = {"score": score}
        for n, width in sizes:
            yield Case(
                f"{score}, {n:,} × {width:,}", function, pair(n, width), score, peer, options
            )
        yield Case(
            f"{score}, 8,000 × 512 float16, cosine",
            function,
            pair(8000, 512, "float16"),
            score,
            peer,
            options | cosine,
            cosine,
        )
        yield Case(
            f"{score}, 10,000² precomputed", function, special("matrix", 2), score, peer, options
        )
        shuffles = {"permutations": 99 if function == "nts" else 19}
        yield Case(
            f"{score}, 3,000 × 512, {shuffles['permutations']} permutations",
            function,
            pair(3000, 512),
            score,
            peer,
            options | shuffles,
            shuffles,
        )
    yield Case(
        "srtd_lite, 10,000 × 256, tight clusters",
        "srtd",
        special("tight", 2),
        "srtd_lite",
        "scipy_lite",
        {"lite": True},
    )
    yield Case(
        "srtd_lite, 10,000 × 256, 300 distinct",
        "srtd",
        special("duplicates", 2),
        "srtd_lite",
        "scipy_lite",
        {"lite": True},
    )
    yield Case("nts_m, 8,000 × 512", "nts", pair(8000, 512), "nts_m", "scipy_merge_times")
    yield Case(
        "lite barcode, 5,000 × 64",
        "srtd",
        pair(5000, 64),
        "srtd_lite",
        "scipy_lite_bars",
        {"lite": True, "barcode": str(DATA / "out.csv")},
    )
    stacks = [lambda seed=seed: inputs.stack(100, 200, 256, seed) for seed in (0, 100)]
    yield Case(
        "100 × 100 sweep, 200 × 256",
        "layers",
        lambda: [make() for make in stacks],
        "srtd_lite",
        "scipy_sweep",
    )
    for n in (50, 200):
        yield Case(f"srtd, {n} × 64", "srtd", pair(n, 64), "srtd", "redzed ripser giotto_collapsed")
    for n, width in ((50, 64), (3000, 2), (3000, 4096)):
        yield Case(
            f"barcode, {n:,} × {width:,}",
            "barcode",
            one(n, width),
            "bars",
            "redzed ripser giotto gudhi_ripser",
        )
    for n, width in ((50, 64), (5000, 4096), (1000, 100_000), (50_000, 64), (50_000, 1024)):
        yield Case(
            f"cka, {n:,} × {width:,}",
            "cka",
            pair(n, width),
            "cka",
            "numpy_cka" + " ckatorch" * (n <= 5000),
            {"score": "cka"},
        )
    for score, peer, options in (
        ("cka_debiased", "numpy_cka_debiased", {}),
        ("cka_rbf", "ckatorch", {"kernel": "rbf"}),
    ):
        name = f"{score}, 8,000 × 512"
        yield Case(name, "cka", pair(8000, 512), score, peer, {"score": score}, options)
    for n, width in (*sizes[:4], (50_000, 2), (50_000, 3), (50_000, 64)):
        peers = "scipy_linkage " * (n <= 10_000) + "quitefastmst" * (width <= 64)
        yield Case(f"pldiv, {n:,} × {width:,}", "pldiv", one(n, width), "pldiv", peers)
    yield Case(
        "pldiv, 15,000 × 512 float16, cosine",
        "pldiv",
        one(15_000, 512, "float16"),
        "pldiv",
        "scipy_linkage",
        cosine,
        cosine,
    )
    for kind, name in (
        ("matrix", "10,000² precomputed"),
        ("tight", "10,000 × 256, tight clusters"),
        ("duplicates", "10,000 × 256, 300 distinct"),
    ):
        yield Case(f"pldiv, {name}", "pldiv", special(kind, 1), "pldiv", "scipy_linkage")
    yield Case(
        "pldiv_sparse, 8,000 × 512",
        "pldiv",
        one(8000, 512),
        "pldiv_sparse",
        "numpy_sparse",
        {"score": "pldiv_sparse"},
    )
    for score, peer, n, width, options in (
        ("vendi", "vendi_score", 4000, 512, {}),
        ("vendi", "vendi_score", 50_000, 1024, cosine),
        ("dcscore", "numpy_dcscore", 10_000, 64, {}),
        ("dcscore", "numpy_dcscore", 20_000, 512, cosine),
        ("magarea", "magnipy", 2000, 64, {}),
        ("magarea", "magnipy", 2000, 2, {}),
    ):
        name = f"{score}, {n:,} × {width:,}" + ", cosine" * bool(options)
        yield Case(name, "pldiv", one(n, width), score, peer, {"score": score} | options, options)
    for count, points in ((1000, 8), (30, 50_000)):
        files = lambda count=count, points=points: [inputs.diagrams(count, points)]  # noqa: E731
        yield Case(
            f"dsk, {count:,} diagrams of {points:,}",
            "dsk",
            files,
            "dsk",
            "numpy_dsk",
            {"score": "dsk"},
        )
    yield Case(
        "dsk and w_gamma, 1,000 diagrams, to CSV",
        "dsk",
        lambda: [inputs.diagrams(1000, 8)],
        None,
        "numpy_dsk",
        {"output": str(DATA / "out.csv")},
    )
    yield Case("w2, 4,000 points", "dsk", diagram_pair(4000), "w2", "gudhi_exact", {"score": "w2"})
    yield Case(
        "w2, 150 diagrams of 30",
        "dsk",
        lambda: [inputs.diagrams(150, 30)],
        "w2",
        "gudhi_exact",
        {"score": "w2"},
    )
    square = stored("square", "dsk", lambda: inputs.diagrams(1000, 8), "-s", "dsk")
    yield Case(
        "cluster, 1,000 members",
        "cluster",
        square,
        "labels",
        "sklearn_spectral",
        {"k": 3},
        {"k": 3},
    )
    yield Case(
        "segment, 1,000 members",
        "segment",
        square,
        "boundaries",
        "numpy_segment",
        {"k": 8},
        {"k": 8},
    )
    picture = str(DATA / "out.png")
    yield Case(
        "heatmap, 3 × 100 × 100",
        "heatmap",
        stored("sweep", "layers", *stacks),
        None,
        "pyplot_heatmap",
        {"output": picture},
    )
    yield Case(
        "barcode with plot, 3,000 × 64",
        "barcode",
        one(3000, 64),
        "bars",
        "persim_plot",
        {"plot": picture},
    )


def neighbour_and_set_cases():
    def shape(n, width):
        return f"{n:,} × {width:,}"

    neighbours = "faiss_mutual_knn sklearn_mutual_knn"
    for score, peers, shapes in (
        ("mutual_knn", neighbours, ((200, 64), (2000, 4096), (20_000, 64), (20_000, 3))),
        ("rsa", "scipy_rsa", ((200, 64), (3000, 2048))),
        ("dcor", "dcor", ((200, 64), (3000, 2048))),
        ("procrustes", "numpy_procrustes", ((200, 64), (1000, 4096), (50_000, 256))),
    ):
        for n, width in shapes:
            name = f"{score}, {shape(n, width)}"
            yield Case(name, "nts", pair(n, width), score, peers, {"score": score})
    options = {"score": "mutual_knn"}
    name = "mutual_knn, 10,000 × 256, 300 distinct"
    yield Case(name, "nts", special("duplicates", 2), None, neighbours, options)
    name = "mutual_knn, 10,000 × 256, one-hot"
    yield Case(name, "nts", special("one-hot", 2), None, neighbours, options)
    options = {"score": "cknna", "metric": "cosine"}
    yield Case("cknna, 4,000 × 512", "nts", pair(4000, 512), "cknna", "numpy_cknna", options)
    for score, peer, shapes in (
        ("coverage", "prdc", ((200, 64), (3000, 2048), (8000, 8))),
        ("mtd_new", "redzed_mtd", ((200, 64), (1500, 3), (1500, 2048))),
    ):
        for n, width in shapes:
            name = f"{score}, two of {shape(n, width)}"
            yield Case(name, "mtd", halves(n, width), score, peer, {"score": score})
    for n, width in ((200, 64), (2000, 4096), (200_000, 256)):
        name, options = f"row errors, {shape(n, width)}", {"score": "max_error"}
        yield Case(name, "drift", with_noise(n, width), "max_error", "numpy_errors", options)
    models = [lambda k=k: inputs.stack(6, 1000, 512, 6 * k) for k in range(4)]
    name = "compare, 4 models of 6 × 1,000 × 512"
    yield Case(name, "compare", lambda: [make() for make in models], None, "scipy_compare")
    for n, width in ((150, 3), (600, 32)):
        options, peers = {"max_dim": 2}, "redzed holos gudhi_ripser"
        name = f"H2 barcode, {shape(n, width)}"
        yield Case(name, "barcode", one(n, width), "bars", peers, options, options)


def flags(options):
    for name, value in options.items():
        yield "-k" if name == "k" else f"--{name.replace('_', '-')}"
        if value is not True:
            yield value


def seconds(value):
    return f"{value:.2f} s" if value >= 0.0995 else f"{value * 1000:.2g} ms"


def measure(case, python):
    files, options = case.files(), case.options
    if case.function in ("nts", "srtd", "cka", "layers", "mtd", "compare"):  # no peer gives chance
        options = {"permutations": 0} | options
    peers = {}
    for peer in case.peers.split():
        command = contender(python, peer, *files, **case.peer_options)
        try:
            whole = run(command, timeout=90)
        except subprocess.TimeoutExpired:
            continue
        if whole.seconds < 8:
            whole = min(whole, run(command))
        call = run(contender(python, peer, *files, warm=True, **case.peer_options)).json["seconds"]
        peers[peer] = whole, call
    (ours,) = race(topocli(case.function, *files, *flags(options)), rounds=2)
    api = run(
        contender(
            sys.executable,
            "topocli",
            *files,
            function=case.function,
            pick=case.pick,
            warm=True,
            **options,
        )
    ).json

    by_command = min(peers, key=lambda peer: peers[peer][0])
    by_call = min(peers, key=lambda peer: peers[peer][1])
    (whole, _), (_, call) = peers[by_command], peers[by_call]
    gap = "–"
    if case.pick:
        assert math.isclose(pick_value(json.loads(ours.out), case.pick), api["value"], rel_tol=1e-6)
        error = max(abs(theirs.json["value"] / api["value"] - 1) for theirs, _ in peers.values())
        gap = f"{error:.0e}" + " **differs**" * (error > 1e-3)
    ratios = [
        f"{theirs / mine:.3g}"
        if theirs / mine >= (2 if theirs > 1 else 1)
        else f"**{theirs / mine:.3g}**"
        for theirs, mine in ((whole.seconds, ours.seconds), (call, api["seconds"]))
    ]
    row(
        case.name, " / ".join(dict.fromkeys((by_command, by_call))), seconds(ours.seconds),
        ratios[0],
        seconds(api["seconds"]), ratios[1], f"{ours.megabytes:,.0f} / {whole.megabytes:,.0f}", gap,
    )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has requirements.txt")
    parser.add_argument("--rows", default="", help="a regular expression for the rows to run")
    arguments = parser.parse_args()
    print(machine())
    header("Job", "Fastest peer", "Command", "×", "API", "×", "MB, ours / peer", "Gap")
    for case in (*cases(), *neighbour_and_set_cases()):
        if re.search(arguments.rows, case.name):
            measure(case, arguments.peers)


if __name__ == "__main__":
    main()
