"""The threads and memory that this process may use, and sizes and times as people write them."""

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from topocli.errors import InputError

_UNITS = "KMGT"
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in some control-group files, for this process's group and each one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        base, relative = _CGROUPS / (controllers and controller), Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            files = [base / folder / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = [word for file in files for word in file.read_text().split()]
                if all(map(str.isdigit, words)):  # no limit reads max or −1
                    yield list(map(int, words))


@cache
def _cpu_quota() -> float:
    versions = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    found = (limit for names in versions for limit in _cgroup_limits("cpu", *names))
    return min((quota / period for quota, period in found), default=math.inf)


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


@cache
def available_memory() -> int:
    """Four fifths of the machine's memory, or of the container's or the shell's limit."""
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in _cgroup_limits("memory", name)]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        limits.append(address_space)
    return int(0.8 * min(limits))


def parse_size(size: str | int | float) -> int:
    """Bytes, from a number or from text such as 700M or 1.5GiB. Units are powers of 1,024."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([KMGT])I?)?B?", str(size).strip().upper())
    if not match or not float(match[1]):
        raise InputError(f"--max-memory {size} is not a size. Write it like 700M or 4G.")
    return int(float(match[1]) * 1024 ** (_UNITS.index(match[2]) + 1 if match[2] else 0))


def format_size(size: float) -> str:
    """Rounded up, so that a suggested --max-memory is enough."""
    power = min(max(int(math.log(max(size, 1), 1024)), 1), len(_UNITS))
    value = size / 1024**power
    return f"{math.ceil(value * 10) / 10 if value < 10 else math.ceil(value):g}{_UNITS[power - 1]}"


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
