"""heatmap and check: looking at stored results."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from topocli import runtime, scores
from topocli.errors import InputError
from topocli.options.kinds import flag, listed
from topocli.options.parsed import Options
from topocli.results import gate
from topocli.results.document import PARTS, Document, document, label_of, load


def heatmap(options: Options, source: Any) -> Document:
    result, label = load(source), label_of(source)
    scored = (
        "scores" in result
        or options.score
        or not result.keys() & {"bars", "labels", "violations", "arrays"}
    )
    names = scores.stored(result.get("scores", ()), options.score, label) if scored else []
    for part in result.keys() & set(PARTS):
        result[part] = {name: result[part][name] for name in names if name in result[part]}
    result.drawing = {"fit": bool(options.fit), "raw": bool(options.raw)}
    return result


def check(options: Options, source: Any) -> Document:
    result, label = load(source), label_of(source)
    held, inputs = result.get("scores", ()), [{"source": label}]
    tolerances = {rule: _by_score(rule, options[rule], held, label) for rule in ("atol", "rtol")}
    verdicts: list[gate.Verdict] = []
    settings: dict[str, Any] = {}
    for rule in ("min", "max"):
        if options[rule]:
            settings[rule] = _by_score(rule, options[rule], held, label)
            verdicts += gate.against_bounds(result, rule, settings[rule])
    for rule, other, direction in (("min", "max", "distance"), ("max", "min", "similarity")):
        for name in sorted(settings.get(rule, {}).keys() - settings.get(other, {}).keys()):
            if scores.SCORES[name].direction == direction:
                runtime.note(
                    f"--{rule} on {name} passes however much the inputs differ. To hold them "
                    f"together, use --{other}"
                )
    if options.baseline is not None:
        old_label = label_of(options.baseline, "the baseline")
        old = load(options.baseline, old_label)
        wanted = scores.stored(old.get("scores", ()), options.score, old_label)
        names = scores.stored(held, wanted, label)
        verdicts += gate.against_baseline(
            result, old, names, tolerances["atol"], tolerances["rtol"], bool(options.no_worse)
        )
        settings |= {"no_worse": True} if options.no_worse else {}
        inputs.append({"source": old_label})
        settings |= {
            rule: found if found.keys() - {""} else found.get("")
            for rule, found in tolerances.items()
        }
    elif idle := [flag(k) for k in ("score", "atol", "rtol", "no_worse") if k in options.given]:
        runtime.note(f"{idle[0]} has no effect without --baseline")
    if not verdicts:
        raise InputError(
            "there is nothing to check. Give --baseline FILE, --min SCORE=V or --max SCORE=V."
        )
    failed = sorted((v for v in verdicts if v.excess > 0), key=lambda v: -v.severity)
    violations = [{**dict(zip(v._fields[:6], v, strict=False)), "message": str(v)} for v in failed]
    report = document(
        "check", inputs, settings=settings, passed=not failed, checked=len(verdicts),
        violations=violations,
    )  # fmt: skip
    report.drawing = {"verdicts": verdicts, "checked": result}
    return report


def _by_score(rule: str, given: Any, held: Iterable[str], label: str) -> dict[str, float]:
    """Parse SCORE=V. A tolerance may lack the name, and then serves for the rest, under ""."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    found: dict[str, float] = {}
    is_bound = rule in ("min", "max")
    for text in () if given is None else ",".join(map(str, listed(given))).split(","):
        name, _, number = text.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if is_bound and not (name and math.isfinite(value)):
            raise InputError(f"--{rule} {text} is not SCORE=NUMBER. Write it like cka=0.95.")
        if not is_bound and not 0 <= value < math.inf:
            raise InputError(f"--{rule} must be 0 or more, alone or as SCORE=NUMBER, not {text}.")
        name = name and scores.stored(held, name, label)[0]
        found[name] = (max if rule == "min" else min)(value, found.get(name, value))
    return found
