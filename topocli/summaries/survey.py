"""The one pass: each tile is computed once, and handed to every summary that wants it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from topocli import core, runtime
from topocli.summaries.summary import Scan, Summary, with_needs

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Tile
    from topocli.core.passes import Share

_LONG_PASS = 8192  # rows

# Some summaries, and the representations or pairs that they are wanted for.
Request = tuple[Sequence[Summary[Any, Any]], Sequence[Any]]
Started = dict[Summary[Any, Any], list[Scan]]


def survey(requests: Sequence[Request], parts: Sequence[list[Any]] = ()) -> None:
    """Find whatever is missing. `parts` are the shares of a first pass that ran elsewhere."""
    # One pass is the rule. Another follows only if a summary asks for it.
    while started := _start(requests, shared=bool(parts)):
        scans = _taking_tiles(started)
        for part in parts:
            for scan, collector in zip(scans, part, strict=True):
                scan.collector.merge(collector)
        if not parts:
            _pass(scans, (0, 1))
        parts, scans = (), []
        for summary, own in started.items():
            _conclude(summary, own)


def survey_part(requests: Sequence[Request], share: Share) -> list[Any]:
    """One share of the first pass, for subjects of which nothing is known yet."""
    scans = _taking_tiles(_start(requests, shared=True))
    _pass(scans, share)
    return [scan.collector for scan in scans]


def _start(requests: Sequence[Request], shared: bool) -> Started:
    lacking: dict[Summary[Any, Any], dict[Any, None]] = {}
    for summaries, subjects in requests:
        layers = dict.fromkeys(member.root for subject in subjects for member in subject.members)
        for summary in with_needs(summaries):
            for subject in subjects if summary.paired else layers:
                if summary not in subject.found and summary.eager:
                    lacking.setdefault(summary, {})[subject] = None
    shared |= any(summary.every_pair for summary in lacking)
    for subject in (subject for subjects in lacking.values() for subject in subjects):
        subject.shares_pass = shared
    started = {}
    for summary in with_needs(list(lacking)):
        if summary in lacking:
            started[summary] = summary.scans(list(lacking[summary]))
            for scan in started[summary]:
                for subject in scan.subjects if scan.collector else ():
                    subject.pending[summary] = scan.collector
    return started


def _taking_tiles(started: Started) -> list[Scan]:
    return [scan for scans in started.values() for scan in scans if scan.collector]


def _conclude(summary: Summary[Any, Any], scans: list[Scan]) -> None:
    def conclude(k: int) -> None:
        scan, scans[k] = scans[k], Scan((), (), None)  # so that its memory goes at once
        for subject, value in zip(scan.subjects, summary.conclude(scan), strict=True):
            subject.pending.pop(summary, None)
            if value is not None:
                subject.found[summary] = value

    # One that makes a long pass of its own has a use for every thread.
    n, own_pass = scans[0].subjects[0].n, not all(scan.collector for scan in scans)
    at_once = 1 if own_pass and n > _LONG_PASS else summary.at_once
    runtime.parallel_map(conclude, range(len(scans)), n * 1e-6, at_once)


def _pass(scans: list[Scan], share: Share) -> None:
    if not scans:
        return
    sums = [scan for scan in scans if hasattr(scan.collector, "measure")]
    members = list(dict.fromkeys(member for scan in sums + scans for member in scan.members))
    slot, spaces = {member: k for k, member in enumerate(members)}, [m.space for m in members]
    summed = len(sums[0].members) if sums else 0
    sifting = [
        (scan.collector, [slot[member] for member in scan.members], core.passes.Turnstile())
        for scan in scans
        if not hasattr(scan.collector, "measure")
    ]
    sifting.sort(key=lambda entry: (entry[1][0] // 3, entry[1][-1]))  # a few tiles stay in cache
    seconds, summing = core.passes.seconds_per_tile(spaces[0]), core.passes.Turnstile()
    runtime.parallel_map(lambda space: space.slack, spaces, seconds)

    def visit(turn: int, tile: Tile, stack: Array) -> None:
        def compute(k: int) -> Array:
            out = stack[k]
            raw: Array = spaces[k].raw(tile, out)
            if k >= summed:
                spaces[k].lower(tile, raw, out)
                return raw
            if raw is out and spaces[k].frame.fine:
                raw = raw.copy()
            spaces[k].gram(tile, raw, out)
            return raw

        def sift(entry: tuple[Any, list[int], Any]) -> None:
            collector, slots, turnstile = entry
            with turnstile(turn):
                collector.add([spaces[k] for k in slots], tile, [stack[k] for k in slots])

        raws = runtime.parallel_map(compute, range(len(spaces)), seconds)
        for scan in sums:
            measured = scan.collector.measure(tile, stack[:summed])
            with summing(turn):
                scan.collector.add(measured)
            runtime.parallel_map(
                lambda k: spaces[k].lower(tile, raws[k], stack[k]), range(summed), seconds
            )
        runtime.parallel_map(sift, sifting, stack[0].size * 2e-9)

    core.passes.for_each_tile("Distances", spaces, visit, share=share)
