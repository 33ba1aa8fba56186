"""What every view shares: numbers and names as people read them."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from topocli.results.document import Document
from topocli.results.tables import printable


class TextTable(NamedTuple):
    """A table as plain text, for the terminal, Markdown and the page alike."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: Collection[int] = (0,)  # the columns that hold no numbers


def number(value: float | None, digits: int = 3) -> str:
    """With so many decimals near 1, and about as many significant digits elsewhere."""
    if value is None or math.isnan(value):
        return "null"
    size = abs(value)
    if size == 0 or 10.0 ** (1 - digits) <= size < 10:
        return f"{value:.{digits}f}"
    if 10 <= size < 1e7:
        return f"{value:,.{max(digits + 1 - len(str(int(size))), 0)}f}"
    return f"{value:.{max(digits - 1, 2)}g}"


def fixed(value: float | None, digits: int = 2) -> str:
    """For values on a scale of 1, where a tiny one is just 0."""
    return (
        "null" if value is None or math.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"
    )


def with_error(value: float | None, error: float | None, bounded: bool = False) -> str:
    """Such as 0.52 ± 0.03, to the digit at which the error starts."""
    if value is None or not error or not 1e-6 < error < 1e6:
        return fixed(value, 3) if bounded else number(value)
    decimals = max(math.ceil(-math.log10(error / (0.5 if bounded else 2.5))), 2 * bounded)
    return f"{round(value, decimals) + 0.0:,.{decimals}f} ± {error:,.{decimals}f}"


def short(name: str, most: int = 32) -> str:
    """Names often differ at their ends, and sentences are read from their start."""
    name = printable(name)
    if len(name) <= most:
        return name
    end = 0 if name.count(" ") > 3 else most // 2
    return f"{name[: most - end - 1]}…{name[len(name) - end :]}"


def source_titles(result: Document) -> tuple[str, str]:
    """The shortest names that tell the first input from the last."""
    sources = [entry["source"] for entry in result["inputs"]] or [""]
    names = []
    for source in (sources[0], sources[-1]):
        path, mark, name = source.rstrip("/").partition("::")
        file = path.rpartition("/")[2]
        names.append((file.rpartition(".")[0] or file) + mark + name)
    alike = names[0] == names[1] and sources[0] != sources[-1]
    if alike or any(name.startswith("*") for name in names):
        return sources[0], sources[-1]
    return names[0], names[1]


def axis_titles(result: Document) -> tuple[str, str]:
    first, last = source_titles(result)
    others = {"layers": (first, last), "drift": (f"layers of {first}", "")}
    return others.get(result.get("command", ""), ("", ""))


def span(values: Any, bounded: bool) -> str:
    """From the least to the greatest."""
    known = [value for value in values.ravel().tolist() if not math.isnan(value)] or [math.nan]
    return " to ".join(dict.fromkeys(map(fixed if bounded else number, (min(known), max(known)))))
