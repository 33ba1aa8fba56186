"""The main tables of each kind of result."""

from collections import defaultdict
from collections.abc import Iterator

from topocli.lazy import np
from topocli.results.document import Document
from topocli.results.tables import tidy
from topocli.views.series import Series, all_series, ranked, scale_free
from topocli.views.wording import TextTable, fixed, number, short

TOP = 5  # pairs of each kind that a table names


def listings(result: Document) -> Iterator[TextTable]:
    if "scores" in result and "columns" not in result:
        yield _list(result) if "rows" in result else _numbers(result)
    for key, tables in (
        ("bars", _bars),
        ("labels", _groups),
        ("violations", _violations),
        ("arrays", _arrays),
    ):
        if key in result:
            yield from tables(result)
    if "closer" in result.tables.get("barcode", ()):
        yield _longest_bars(result)


def _statistics(result: Document, name: str) -> dict[str, list[str]]:
    """A score's columns: its value with its error bar, and what puts it in scale."""
    raw, scaled = Series.of(result, name, raw=True), Series.of(result, name)
    places = list(np.ndindex(raw.values.shape))
    columns = {"value": list(map(raw.text, places))}
    if raw.chance is not None:
        columns["chance"] = list(map(raw._replace(values=raw.chance, errors=None).text, places))
    if scaled.adjusted:
        columns["adjusted"] = list(map(scaled.text, places))
    if result.has(name, "p_value"):
        columns["p_value"] = [fixed(value, 3) for value in result.flat(name, "p_value")]
    unequal = result.has(name, "equal_size") and len(set(result.get("sizes", ()))) > 1
    if unequal:
        columns["equal_size"] = list(map(number, result.flat(name, "equal_size")))
    if result.has(name, "scale_free"):
        heading = "scale-free at equal size" if unequal else "scale_free"
        columns[heading] = list(map(number, scale_free(result, name).flat))
    return columns


def _numbers(result: Document) -> TextTable:
    counts = [f"{entry['samples']:,}" for entry in result["inputs"] if "samples" in entry]
    title = " against ".join(entry["source"] for entry in result["inputs"])
    title += f", {' and '.join(dict.fromkeys(counts))} samples" * bool(counts)
    scores = [each.score for each in all_series(result)]
    found = [_statistics(result, score.name) for score in scores]
    keys = list(dict.fromkeys(key for columns in found for key in columns))
    rows = [
        [score.name, *(columns.get(key, [""])[0] for key in keys), score.about]
        for score, columns in zip(scores, found, strict=True)
    ]
    return TextTable(title, ["score", *keys, ""], rows, (0, len(keys) + 1))


def _list(result: Document) -> TextTable:
    columns = {"": result["rows"]}
    for key, heading in (("sizes", "samples"), ("distinct", "distinct"), ("copied", "copied")):
        if any(counts := result.get(key, ())):
            if key == "distinct":
                counts = np.subtract(counts, result.get("rounded", 0))
            columns[heading] = [f"{count:,}" for count in counts]
    for each in all_series(result):
        for key, cells in _statistics(result, name := each.score.name).items():
            if key in ("value", "p_value") or "cause" not in result:
                columns[name if key == "value" else f"{name} {key}"] = cells
    rows = list(zip(*columns.values(), strict=True))
    if "cause" in result:
        causes = [(*row, cause or "") for row, cause in zip(rows, result["cause"], strict=True)]
        return TextTable("", [*columns, "cause"], causes, (0, len(columns)))
    if "sizes" in result and (series := ranked(result)):
        rows = [rows[k] for k in np.argsort(-series[0].values, kind="stable")]
    return TextTable("", list(columns), rows)


def _bars(result: Document) -> Iterator[TextTable]:
    by_dim = defaultdict(list)
    for dim, birth, death in zip(*tidy(result).values(), strict=True):
        by_dim[dim].append((birth, death))
    rows = [
        [str(dim), f"{len(bars):,}", "  ".join(f"[{number(b)}, {number(d)})" for b, d in bars[:3])]
        for dim, bars in by_dim.items()
    ]
    yield TextTable(result["inputs"][0]["source"], ["dim", "bars", "longest"], rows, (0, 2))


def _longest_bars(result: Document) -> TextTable:
    bars = result.tables["barcode"]
    lengths = bars["death"] - bars["birth"]
    order = np.argsort(-lengths, kind="stable")
    rows = [
        [
            *(short(str(bars[end][k]), 70) for end in ("birth_i", "birth_j")),
            str(bars["closer"][k]),
            number(lengths[k]),
            f"{lengths[k] / lengths.sum():.1%}",
        ]
        for side in ("A", "B", "neither")
        for k in order[bars["closer"][order] == side][:TOP]
    ]
    headings = ["sample", "and", "close in", "bar", "share"]
    return TextTable("The pairs they disagree on most", headings, rows, (0, 1, 2))


def _groups(result: Document) -> Iterator[TextTable]:
    members = defaultdict(list)
    for row, label in zip(result["rows"], result["labels"], strict=True):
        members[label].append(row)
    runs = "boundaries" in result
    rows = [
        [
            str(label),
            str(len(names)),
            f"{names[0]} … {names[-1]}" if runs and names[2:] else ", ".join(names),
        ]
        for label, names in members.items()
    ]
    yield TextTable(
        f"By {result['settings']['score']}", [result["command"], "size", "members"], rows, (0, 2)
    )
    if (scatter := result["derived"].get("scatter")) and scatter[0]:
        shares = [[str(k), f"{value / scatter[0]:.0%}"] for k, value in enumerate(scatter, 1)]
        yield TextTable("", ["k", "scatter left within the runs"], shares[-8:])
    if keys := [key for key in ("ari", "boundary_error") if key in result]:
        yield TextTable("Against the labels", keys, [[number(result[key]) for key in keys]], ())


def _violations(result: Document) -> Iterator[TextTable]:
    table = tidy(result)
    kept = [key for key in table if key not in ("row", "column") or any(table[key])]
    columns = (
        [number(cell, 5) if key in ("value", "limit") else cell or "" for cell in table[key]]
        for key in kept
    )
    if result["violations"]:
        texts = [k for k, key in enumerate(kept) if key not in ("value", "limit")]
        yield TextTable("", kept, list(zip(*columns, strict=True)), texts)


def _arrays(result: Document) -> Iterator[TextTable]:
    for entry in result["inputs"]:
        rows = [
            [array["name"], " × ".join(map(str, array["shape"])), array["dtype"], array["read_as"]]
            for array in result["arrays"]
            if array["source"] == entry["source"]
        ]
        yield TextTable(entry["source"], ["name", "shape", "dtype", "read as"], rows, range(4))
