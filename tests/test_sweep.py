"""The memory budget, resuming, and Dask."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import reference
from clouds import CLOUDS, cloud
from conftest import COMMAND

import topocli
from topocli import machine, runtime
from topocli.commands import loading
from topocli.core.cloud import Cloud
from topocli.engine import journal, plan, remote
from topocli.engine.journal import Journal
from topocli.engine.store import Store

NAMES = "nts_e,srtd_lite,cka,cka_rbf,mutual_knn,rsa,dcor"


def save_layers(name, count, n, width, seed=0):
    np.savez(name, **{f"l{k}": cloud("float32", n, width, seed + k) for k in range(count)})


def assert_same_scores(found, wanted):
    for name in wanted.scores:
        assert np.array(found.scores[name]) == pytest.approx(
            np.array(wanted.scores[name]), rel=0, abs=1e-6 * ("cka" in name or name == "dcor")
        )


@pytest.mark.parametrize("second", [None, "b.npz"])
def test_the_least_budget_named_gives_the_same_scores(here, monkeypatch, second):
    save_layers("a.npz", 5, 200, 3000)
    save_layers("b.npz", 4, 200, 3000, seed=9)
    wanted = topocli.layers("a.npz", second, score=NAMES)
    with pytest.raises(topocli.LimitError, match="sample=") as refusal:
        topocli.layers("a.npz", second, score=NAMES, max_memory="200M")
    least = machine.parse_size(re.search(r'max_memory="(\w+)', str(refusal.value))[1])
    loaded, run = [], Store.run
    monkeypatch.setattr(
        Store,
        "run",
        lambda store, *rest: (
            run(store, *rest),
            loaded.append(sum(m._space is not None for m in store._members.values())),
        ),
    )
    assert_same_scores(topocli.layers("a.npz", second, score=NAMES, max_memory=least), wanted)
    assert max(loaded) == 2
    roomier = topocli.layers("a.npz", second, score=NAMES, max_memory=least + 12 * 2**20)
    assert_same_scores(roomier, wanted)


def test_each_gram_product_is_computed_once(here, monkeypatch, small_tiles):
    save_layers("a.npz", 4, 480, 20)
    products, gram = [], Cloud._compute
    monkeypatch.setattr(
        Cloud, "_compute", lambda *arguments: products.append(1) or gram(*arguments)
    )
    wanted = topocli.layers("a.npz", permutations=0)
    assert len(products) == 4 * 55
    monkeypatch.setattr(loading, "_WORTH_A_JOURNAL", 0)
    monkeypatch.setattr(plan, "_SAVE_EVERY", 1e-9)  # a block per cell
    assert_same_scores(topocli.layers("a.npz", output="r.json", permutations=0), wanted)
    assert len(products) == 2 * 4 * 55


def test_limits_follow_the_environment(refused, xy, monkeypatch):
    monkeypatch.setenv("TOPOCLI_MAX_MEMORY", "10M")
    for command in (
        "nts x.npy y.npy",
        "cka x.npy y.npy",
        "pldiv x.npy",
        "barcode x.npy",
        "dsk x.npy y.npy",
    ):
        refused(command, "--max-memory")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("srtd big.npy big.npy", "--lite"),
        ("pldiv big.npy -s vendi", "20,000"),
        ("pldiv big.npy -s magarea", "12,000"),
    ],
)
def test_hopeless_jobs_are_refused_at_once(refused, line, words):
    np.save("big.npy", np.full((70_000, 4), np.nan, "f4"))  # never read
    refused(line, words, "--sample")


def test_a_journal_serves_only_the_same_job(cli, monkeypatch):
    save_layers("a.npz", 3, 50, 4)
    monkeypatch.setattr(loading, "_WORTH_A_JOURNAL", 0)
    added, add = [], Journal.add

    def interrupted():
        def fail_late(journal, *cell):
            if len(added) == 4:
                raise OSError(28, "No space left on device")
            added.append(add(journal, *cell))

        added.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", fail_late)
            assert cli("layers a.npz -o r.json").code == 2
        with Path(".r.json.journal").open("a") as file:
            file.write('\n[0, 5, {"nts_e": [0.')

    interrupted()
    assert "4 of 6 cells" in cli("layers a.npz -o r.json").err
    assert Path("r.json").read_text() == cli("layers a.npz").out
    assert not Path(".r.json.journal").exists()
    for change in ("--metric cosine", "--sample 40", "--no-rescale", "-s cka", "--standardize"):
        interrupted()
        assert "resuming" not in cli(f"layers a.npz {change} -o r.json").err
    interrupted()
    save_layers("a.npz", 3, 50, 4, seed=1)
    assert "resuming" not in cli("layers a.npz -o r.json").err


def test_an_input_saved_again_midway_stops_the_sweep(refused, monkeypatch):
    for k in range(3):
        np.save(f"layer_{k}", cloud("gaussian", 50, 4, k))
    monkeypatch.setattr(loading, "_WORTH_A_JOURNAL", 0)
    monkeypatch.setattr(plan, "_SAVE_EVERY", 1e-9)
    monkeypatch.setattr(journal, "_EVERY", 0)
    blocks, run = [], Store.run

    def save_again(*arguments):
        if len(blocks) == 2:
            np.save("layer_2", cloud("gaussian", 50, 4, 9))
        blocks.append(run(*arguments))

    monkeypatch.setattr(Store, "run", save_again)
    refused("layers 'layer_*.npy' -o r.json", "layer_2.npy changed")
    assert Path(".r.json.journal").read_text().count("\n") == 2
    assert not Path("r.json").exists()


@pytest.mark.parametrize("kind", CLOUDS)
def test_blocks_and_parallel_cells_match_the_naive_scores(here, monkeypatch, small_tiles, kind):
    monkeypatch.setattr(loading, "_WORTH_A_JOURNAL", 0)
    monkeypatch.setattr(plan, "_SAVE_EVERY", 0.004)
    monkeypatch.setattr(runtime, "_SHORTEST_TASK", 0)
    layers = [cloud(kind, 110, seed=k) for k in range(3)]
    found = topocli.layers(layers, score="nts_e,srtd_lite,cka", threads=3, output="r.json")
    for i, j in ((0, 1), (2, 1), (0, 2)):
        a, b = (reference.distances(layers[k]) for k in (i, j))
        wanted = reference.nts(a, b) | reference.cka(a, b)
        wanted |= reference.lite(*map(reference.rescaled, (a, b)))
        for name, values in found.scores.items():
            assert values[i][j] == pytest.approx(wanted[name], rel=1e-5, abs=1e-5)


PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); " + (
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


@pytest.mark.parametrize(
    ("count", "n", "width", "outliers", "line"),
    [
        (2, 30_000, 64, 0, "layers a.npz"),
        (2, 30_000, 64, 5, "layers a.npz"),
        (250, 64, 16, 0, "layers a.npz -s cka"),
        (2, 2500, 300, 0, "layers a.npz -s srtd,rsa,dcor,mutual_knn,procrustes"),
    ],
)
def test_peak_memory_stays_within_the_budget_named(cli, count, n, width, outliers, line):
    layers = {f"l{k}": cloud("float32", n, width, k) for k in range(count)}
    layers["l0"][:outliers] *= 1e4
    np.savez("a.npz", **layers)
    least = re.search(r"--max-memory (\w+)", cli(f"{line} --max-memory 50M --threads 2").err)[1]
    command = [
        *COMMAND,
        *line.split(),
        "--max-memory",
        least,
        "--threads",
        "2",
        "-q",
        "-o",
        "r.json",
    ]
    peak = subprocess.run(
        [sys.executable, "-S", "-c", PEAK, *command], capture_output=True, check=True
    )
    assert int(peak.stdout) <= machine.parse_size(least)


def test_diagram_distances_in_a_sweep_face_the_budget(refused):
    save_layers("a.npz", 2, 6000, 2)
    refused("layers a.npz -s w2 --max-dim 0 --max-memory 480M", "diagrams", "--max-memory")


@pytest.mark.parametrize(
    ("membership", "files", "threads", "memory"),
    [
        (
            "0::/job",
            {"job/cpu.max": "50000 100000", "memory.high": "1000", "job/memory.max": "max"},
            0.5,
            800,
        ),
        (
            "1:cpu,cpuacct:/\n2:memory:/",
            {
                "cpu/cpu.cfs_quota_us": "30000",
                "cpu/cpu.cfs_period_us": "10000",
                "memory/memory.limit_in_bytes": "500",
            },
            3,
            400,
        ),
    ],
)
def test_control_groups(here, monkeypatch, membership, files, threads, memory):
    for name, text in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", here)
    monkeypatch.setattr(machine, "_MEMBERSHIP", here / "membership")
    assert (machine._cpu_quota.__wrapped__(), machine.available_memory.__wrapped__()) == (
        threads,
        memory,
    )


def test_resuming_after_kill(here):
    save_layers("a.npz", 16, 1000, 8)
    line = [*COMMAND, "layers", "a.npz", "-s", "srtd", "--permutations", "0", "-o", "r.json"]
    kept = Path(".r.json.journal")
    with subprocess.Popen(line) as process:
        while process.poll() is None and not (kept.exists() and kept.read_text().count("\n") > 60):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming" in subprocess.run(line, capture_output=True, text=True, check=True).stderr
    found = json.loads(Path("r.json").read_text())["scores"]["srtd"]
    assert [row[:4] for row in found[:4]] == topocli.layers("a.npz::l[0-3]", score="srtd").scores[
        "srtd"
    ]
    assert sorted(path.name for path in here.iterdir()) == ["a.npz", "r.json"]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit="4GB",
    ) as local:
        yield local


@pytest.mark.xdist_group("dask")
class TestDask:
    def test_blocks_of_pairs(self, here, cluster):
        save_layers("a.npz", 4, 120, 6)
        options = {"score": f"{NAMES},srtd,dsk", "sample": 100, "trials": 2}
        assert_same_scores(
            topocli.layers("a.npz", scheduler=cluster.scheduler_address, **options),
            topocli.layers("a.npz", **options),
        )
        x = cloud("gaussian", 40)
        assert topocli.nts(
            x, x**2, permutations=3, scheduler=cluster.scheduler_address
        ) == topocli.nts(x, x**2, permutations=3)

    def test_models_copies_and_sets(self, here, cluster):
        x, y = cloud("gaussian", 60), cloud("gaussian", 60, seed=1)
        models = [x, y], [y, x**2]
        assert_same_scores(
            topocli.compare(*models, scheduler=cluster.scheduler_address), topocli.compare(*models)
        )
        for call, data in (
            (topocli.drift, (x, y)),
            (topocli.mtd, (x, y)),
            (topocli.pldiv, (x, y[:40])),
        ):
            assert call(*data, scheduler=cluster.scheduler_address) == call(*data)

    def test_tiles_of_one_set_and_one_pair(self, here, cluster):
        save_layers("a.npz", 2, 4200, 300)
        for call in (
            lambda **o: topocli.pldiv("a.npz::l0", **o),
            lambda **o: topocli.nts("a.npz::l0", "a.npz::l1", score=NAMES, **o),
        ):
            assert_same_scores(call(scheduler=cluster.scheduler_address), call())

    def test_a_worker_that_cannot_see_a_file(self, refused, xy, cluster):
        with Path("x.npy").open("rb") as file:  # this path means another file in another process
            Path("own.npy").symlink_to(f"/dev/fd/{file.fileno()}")
            refused(
                f"pldiv own.npy --scheduler {cluster.scheduler_address}", "cannot see", "own.npy"
            )

    def test_losing_a_worker_changes_nothing(self, here, cluster):
        import os

        save_layers("a.npz", 8, 700, 6)
        killed = []

        def kill_midway():
            while not any(
                task.state == "memory" for task in list(cluster.scheduler.tasks.values())
            ):
                time.sleep(0.005)
            killed.append(os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL))

        threading.Thread(target=kill_midway, daemon=True).start()
        assert topocli.layers(
            "a.npz", score="srtd", scheduler=cluster.scheduler_address
        ) == topocli.layers("a.npz", score="srtd")
        assert killed


def local_cluster(**options):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options,
    )  # fmt: skip


def once_running(local, action):
    def wait():
        while not any(task.state == "memory" for task in list(local.scheduler.tasks.values())):
            time.sleep(0.005)
        action()

    threading.Thread(target=wait, daemon=True).start()


@pytest.mark.xdist_group("dask")
def test_a_cluster_that_loses_every_worker(cli, monkeypatch):
    monkeypatch.setattr(remote, "_NO_WORKER_SECONDS", 0.5)
    save_layers("a.npz", 14, 1000, 6)
    with local_cluster() as local:
        once_running(local, lambda: local.scale(0))
        ran = cli(f"layers a.npz -s srtd -o r.json --scheduler {local.scheduler_address}")
    assert (ran.code, "no Dask worker is left" in ran.err, "lost all" in ran.err) == (2, True, True)
    assert Path(".r.json.journal").exists()


@pytest.mark.xdist_group("dask")
def test_a_worker_that_joins_late_gets_tasks(here, monkeypatch):
    save_layers("a.npz", 14, 1000, 6)
    with local_cluster() as local:
        once_running(local, lambda: local.scale(2))
        topocli.layers("a.npz", score="srtd", scheduler=local.scheduler_address)
        with local.get_client() as client:
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(counts) == 2
    assert all(counts.values())


@pytest.mark.xdist_group("dask")
def test_a_small_worker_is_never_paused(here):
    save_layers("a.npz", 24, 500, 16_384)
    with local_cluster(memory_limit="1GB") as local:
        found = topocli.layers("a.npz", score="cka", scheduler=local.scheduler_address)
    assert np.diag(found.array("cka")) == pytest.approx(1)


def test_an_unreachable_scheduler(refused, xy, monkeypatch):
    monkeypatch.setattr("topocli.engine.remote._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        refused(f"pldiv x.npy --scheduler {address}", address)


def test_a_scheduler_without_topocli(refused, xy):
    script = (
        "import asyncio, sys; sys.modules['topocli'] = None\n"
        "from distributed import Scheduler\n"
        "async def main():\n"
        "    async with Scheduler(host='127.0.0.1', dashboard_address='127.0.0.1:0') as s:\n"
        "        print(s.address, flush=True)\n"
        "        await s.finished()\n"
        "asyncio.run(main())"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            refused(f"pldiv x.npy --scheduler {address}", "scheduler", "cannot run topocli")
        finally:
            scheduler.kill()
