"""Timing whole processes side by side."""

import json
import math
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
TOPOCLI = str(Path(sys.executable).with_name("topocli"))

# A child inherits its parent's peak memory, so a small process starts it.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss / 1024}", end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""
# These would hold OpenBLAS to an older processor's kernel, and flatter every ratio to a floor.
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    out: str

    @property
    def json(self):
        return json.loads(self.out[re.search("^{", self.out, re.M).start() :])

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def run(command, timeout=None, **variables):
    line = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    with subprocess.Popen(
        line, stdout=-1, stderr=-1, text=True, env=ENVIRONMENT | variables, start_new_session=True
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except BaseException:
            os.killpg(process.pid, 9)
            raise
    if process.returncode:
        raise RuntimeError(f"{' '.join(line[4:])} failed:\n{err[-1500:]}")
    out, _, figures = out.rpartition("\n")
    return Run(*map(float, figures.split()), out)


def race(*commands, rounds=3):
    """The best of several rounds for each command, taken in turn."""
    runs = [[run(command) for command in commands] for _ in range(rounds)]
    return [min(each) for each in zip(*runs, strict=True)]


def topocli(*arguments):
    return [TOPOCLI, *arguments]


def contender(python, name, *files, **options):
    """The command that runs one function of contenders.py."""
    return [python, HERE / "contenders.py", name, json.dumps(options), *files]


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def report(job, ours, other, ratio, bound, met):
    row(job, ours, other, ratio, bound, "yes" if met else "**no**")


def at_most(job, ours, floor, name, bound, megabytes=math.inf):
    ratio = ours.seconds / floor.seconds
    limit = f"≤ {bound} ×" + (f", {megabytes:,} MB" if megabytes < math.inf else "")
    met = ratio <= bound and ours.megabytes <= megabytes
    report(job, ours, f"{name}: {floor.seconds:.2f} s", f"{ratio:.2f}", limit, met)


def in_process(function, pick, *files, **options):
    return contender(
        sys.executable, "topocli", *files, function=function, pick=pick, warm=True, **options
    )


def faster(job, ours, theirs, name, bound, megabytes=math.inf, tolerance=1e-4):
    """Both are runs of contenders, which must agree. Only their calls are timed."""
    mine, other = ours.json, theirs.json
    assert math.isclose(mine["value"], other["value"], rel_tol=tolerance), (job, mine, other)
    ratio = other["seconds"] / mine["seconds"]
    limit = f"≥ {bound:,}" + (f", {megabytes:,} MB" if megabytes < math.inf else "")
    shown = f"{mine['seconds']:.3g} s, {ours.megabytes:,.0f} MB"
    met = ratio >= bound and ours.megabytes <= megabytes
    report(job, shown, f"{name}: {other['seconds']:.3g} s", f"{ratio:,.1f} faster", limit, met)
