"""The gate: a result against bounds and against a baseline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from topocli.errors import InputError
from topocli.options.kinds import listed
from topocli.results.document import Document
from topocli.results.tables import printable
from topocli.scores import SCORES


class Verdict(NamedTuple):
    row: str | None
    column: str | None
    score: str
    value: float | None
    rule: str  # "min", "max", "baseline" or "no_worse"
    limit: float | None
    tolerance: float
    excess: float  # by how much it misses; above 0 for a violation

    @property
    def severity(self) -> float:
        """The excess on a scale that scores share: relative, but for similarities."""
        bounded = self.score in SCORES and SCORES[self.score].direction == "similarity"
        return self.excess / (1 if bounded or not self.limit else abs(self.limit))

    @property
    def where(self) -> str:
        names = [name for name in (self.row, self.column) if name is not None]
        return printable(self.score + (f" at {' / '.join(names)}" if names else ""))

    def __str__(self) -> str:
        value, limit = ("null" if x is None else f"{x:.8g}" for x in (self.value, self.limit))
        wanted = {"min": "at least", "max": "at most", "baseline": "the baseline"}.get(
            self.rule, "no worse than"
        )
        within = f" ± {self.tolerance:.2g}" * (
            self.rule not in ("min", "max") and self.limit is not None
        )
        return f"{self.where} is {value}, but must be {wanted} {limit}{within}"


def against_bounds(result: Document, rule: str, bounds: Mapping[str, float]) -> Iterator[Verdict]:
    for name, limit in bounds.items():
        for cell, value in zip(result.cells(), result.flat(name), strict=True):
            if "grids" in result and cell[0] == cell[1]:  # a model against itself says nothing
                continue
            excess = (
                math.inf if value is None else limit - value if rule == "min" else value - limit
            )
            yield Verdict(*cell, name, value, rule, limit, 0.0, excess)


def against_baseline(
    result: Document,
    baseline: Document,
    names: Sequence[str],
    atol: Mapping[str, float],
    rtol: Mapping[str, float],
    no_worse: bool,
) -> Iterator[Verdict]:
    _require_same_settings(result, baseline, names)
    rows, columns = (_matched(result, baseline, axis) for axis in ("rows", "columns"))
    _require_same_counts(result, baseline, rows)
    places = [row * len(columns) + column for row in rows for column in columns]
    yield from _derived_alike(result, baseline, names)
    samples = max((entry.get("samples", 0) for entry in result["inputs"]), default=0)
    for name in names:
        score = SCORES[name]
        absolute = atol.get(name, atol.get("", 2 * (score.atol + score.atol_per_sample * samples)))
        relative = rtol.get(name, rtol.get("", 2 * score.rtol))
        olds = baseline.flat(name)
        for cell, value, place in zip(result.cells(), result.flat(name), places, strict=True):
            old = olds[place]
            tolerance = absolute + relative * abs(old or 0)
            if value is None or old is None:
                excess = 0.0 if value is old or (no_worse and old is None) else math.inf
            else:
                loss = value - old if score.direction == "distance" else old - value
                excess = (loss if no_worse else abs(loss)) - tolerance
            rule = "no_worse" if no_worse else "baseline"
            yield Verdict(*cell, name, value, rule, old, tolerance, excess)


def _matched(result: Document, baseline: Document, axis: str) -> list[int]:
    """The place in the baseline of each name. One that is an input file's goes by its position."""

    def by_file(each: Document, names: Sequence[str]) -> list[tuple[int, str]]:
        """Names with their file's part replaced by its turn among the files that occur."""
        paths = [PurePath(entry["source"].partition("::")[0]) for entry in each["inputs"]]
        files = {text for path in paths for text in (path.stem, path.parent.name)}
        parts = [name.partition("/") for name in names]
        turns = list(dict.fromkeys(file for file, _, _ in parts if file in files))
        return [
            (turns.index(file), rest) if file in files else (-1, name)
            for name, (file, _, rest) in zip(names, parts, strict=True)
        ]

    now, before = result.get(axis, [""]), baseline.get(axis, [""])
    if now == before:
        return list(range(len(now)))
    place = {name: k for k, name in enumerate(before)}
    new = [name for name in now if name not in place]
    old = [name for name in before if name not in now]
    keys, was = by_file(result, new), dict(zip(by_file(baseline, old), old, strict=True))
    if len(now) == len(before) and set(keys) == was.keys():
        renamed = dict(zip(new, map(was.__getitem__, keys), strict=True))
        return [place[renamed.get(name, name)] for name in now]
    raise InputError(
        f"the result and the baseline differ in the layer names of their {axis} "
        f"({', '.join(sorted(set(now) ^ set(before))[:8])}). Compare the same layers, or renew "
        "the baseline."
    )


def _derived_alike(result: Document, baseline: Document, names: Sequence[str]) -> Iterator[Verdict]:
    """A score is in the units of its range, bandwidth or cut, so those must not move either."""
    users = {option: SCORES[name] for name in names for option in SCORES[name].options}
    for option, score in users.items():
        new, old = (each["derived"].get(option) for each in (result, baseline))
        if new is not None and old is not None:
            ends = (
                {
                    f"{option}'s {end}": pair
                    for end, *pair in zip(("start", "end"), new, old, strict=True)
                }
                if isinstance(new, list)
                else {option: [new, old]}
            )
            tolerance = 2 * score.rtol * (old[1] - old[0] if isinstance(old, list) else old)
            for what, (value, limit) in ends.items():
                excess = abs(value - limit) - tolerance
                yield Verdict(
                    None, None, f"the {what}", value, "baseline", limit, tolerance, excess
                )


def _require_same_settings(result: Document, baseline: Document, names: Sequence[str]) -> None:
    def options(scores: Any) -> set[str]:
        return {option for name in scores for option in SCORES[name].options}

    # Which layers there are is checked below, and chance levels are not checked at all.
    unused = options(SCORES) - options(names) | {"include", "exclude", "order", "permutations"}
    unused |= set() if "sample" in result["settings"] else {"seed"}
    new, old = (dict(each["settings"]) for each in (result, baseline))
    for settings in (new, old):  # a mask's file may be renamed like any other
        if "mask" in settings:
            settings["mask"] = [
                m if m in ("none", "zeros") else "a file" for m in listed(settings["mask"])
            ]
    if keys := [key for key in new | old if key not in unused and new.get(key) != old.get(key)]:
        details = "; ".join(f"{key} is {new.get(key)}, and was {old.get(key)}" for key in keys)
        raise InputError(
            f"the result and the baseline differ in settings: {details}. "
            "Compute the result with --like BASELINE."
        )


def _require_same_counts(result: Document, baseline: Document, rows: Sequence[int]) -> None:
    counts = [
        sorted({e["samples"] for e in each["inputs"] if "samples" in e})
        for each in (result, baseline)
    ]
    if result.get("command") == "mtd":  # REAL's, and then each NEW's
        new, old = ([e.get("samples") or 0 for e in each["inputs"]] for each in (result, baseline))
        counts = [new[:1] + sorted(new[1:]), old[:1] + sorted(old[1:])]
    if "rows" in baseline and "sizes" in result and "sizes" in baseline:
        counts = [result["sizes"], [baseline["sizes"][row] for row in rows]]
    if counts[0] != counts[1]:
        now, before = (", ".join(map(str, each[:8])) for each in counts)
        raise InputError(
            f"the result and the baseline differ in sample count ({now} against {before}), and "
            "scores change with it. Use the same samples, or renew the baseline."
        )


def write_junit(verdicts: Sequence[Verdict], suite_name: str, file: IO[bytes]) -> None:
    from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

    counts = {"tests": str(len(verdicts)), "failures": str(sum(v.excess > 0 for v in verdicts))}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", {"name": printable(suite_name), **counts, "errors": "0"})
    for verdict in verdicts:
        case = SubElement(
            suite, "testcase", classname=f"topocli.{verdict.rule}", name=verdict.where
        )
        if verdict.excess > 0:
            SubElement(case, "failure", message=str(verdict)).text = str(verdict)
    indent(root)
    ElementTree(root).write(file, "utf-8", xml_declaration=True)
