"""The real process: signals, pipes, full disks, terminals and the compile cache."""

import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from clouds import cloud
from conftest import COMMAND

import topocli


def run(line, **options):
    return subprocess.run(
        [*COMMAND, *line.split()],
        **{"capture_output": "stdout" not in options, "text": True, **options},
    )


def listing():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (signal.SIGINT, "srtd a.npy b.npy -s srtd,rtd,max_rtd"),
        (signal.SIGTERM, "srtd a.npy b.npy --sample 700 --max-dim 2"),
    ],
)
def test_a_signal_keeps_the_older_file(here, number, line):
    for seed, name in enumerate("ab"):
        np.save(name, cloud("gaussian", 10_000, 2, seed))
    Path("r.json").write_text("older")
    before, (terminal, end) = listing(), pty.openpty()
    arguments = [*COMMAND, *line.split(), "-o", "r.json", "--barcode", "b.csv"]
    with subprocess.Popen(arguments, stderr=end, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(end)
        shown = b""
        while b"Homology" not in shown and b"Collapsing" not in shown:  # its progress bar
            shown += os.read(terminal, 4096)
        process.send_signal(number)
        with suppress(OSError):
            while more := os.read(terminal, 4096):
                shown += more
    os.close(terminal)
    assert process.returncode == 128 + number
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
    assert listing() == before


def test_a_full_disk_keeps_the_older_files(xy):
    line = "srtd x.npy y.npy --per-sample s.csv --plot p.png -o r.json"
    assert run(line).returncode == 0
    before = listing()
    done = run(
        f"{line} --lite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert done.returncode == 2
    assert listing() == before


def test_the_main_result_is_the_newest_file(xy):
    topocli.srtd(*xy, barcode="b.csv", output="r.json")
    assert Path("r.json").stat().st_mtime_ns >= Path("b.csv").stat().st_mtime_ns


@pytest.mark.parametrize("format", ["json", "table"])
def test_a_closed_pipe_is_quiet_and_is_no_violation(xy, format):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(f"cka x.npy y.npy --format {format}", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_terminal_gets_a_table(xy):
    terminal, end = pty.openpty()
    assert run("cka x.npy y.npy", stdout=end).returncode == 0
    assert b"linear kernel alignment" in os.read(terminal, 10_000)
    os.close(terminal)
    os.close(end)


def test_shell_completion():
    words = {
        "_TOPOCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "topocli nts -s nts_",
        "COMP_CWORD": "3",
    }
    assert run("", env=os.environ | words).stdout.split() == ["nts_e", "nts_m"]


def test_several_processes_fill_a_cold_cache(xy, here):
    np.save("single.npy", xy[0].astype("f4"))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(here / "cache")}
    names = ["x.npy", "single.npy"] * 2
    racing = [
        subprocess.Popen([*COMMAND, "pldiv", name], env=environment, stdout=subprocess.PIPE)
        for name in names
    ]
    cold = [json.loads(process.communicate()[0]) for process in racing]
    assert (
        cold
        == [json.loads(run(f"pldiv {name}", env=environment).stdout) for name in names]
        == list(map(topocli.pldiv, names))
    )


def test_no_writable_home_or_package(xy, here):
    """A file where each folder would go stops even the superuser."""
    shutil.copytree(
        Path(topocli.__file__).parent, "topocli", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in ("topocli/core/__pycache__", "home"):
        Path(path).touch()
    environment = {"HOME": str(here / "home"), "PATH": os.environ["PATH"]}
    done = run("pldiv x.npy --plot p.png", env=environment)
    assert (json.loads(done.stdout), done.stderr) == (topocli.pldiv("x.npy"), "")


@pytest.mark.parametrize(
    ("line", "heavy"),
    [
        ("--help", "numpy"),
        ("check r.json --min cka=0", "numpy"),
        ("cka x.npy y.npy", "numba"),
        ("info x.npy", "numba"),
        ("nts x.npy y.npy", "matplotlib"),
    ],
)
def test_commands_import_only_what_they_use(xy, line, heavy):
    topocli.cka(*xy, output="r.json")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert heavy not in {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}


def test_a_closed_or_full_stream_is_no_crash(xy):
    assert (
        run(
            "cka x.npy y.npy", stdout=None, stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
        ).returncode
        == 2
    )
    with Path("/dev/full").open("w") as full:
        for line, code in (("cka x.npy y.npy --max-dim 2", 0), ("cka x.npy absent.npy", 2)):
            assert run(line, stdout=subprocess.PIPE, stderr=full).returncode == code
