"""What a result says, in a sentence or two."""

from collections.abc import Iterator

from topocli.lazy import np
from topocli.results.document import Document
from topocli.views.series import Series, ranked
from topocli.views.wording import axis_titles, fixed, number, short, source_titles

_UNRELATED = 0.05  # on the adjusted scale
_GAP = 0.03  # from chance, at which a set is said to differ
_MOST = 6  # lines of a kind


_SUMMARIES = {
    "matched": ["A score is the mean over every layer's best partner, and not the outputs' alone."],
    "best": ["A score is that of the two layers that match best, and not the outputs'."],
}
_CAUSES = {
    "rows": "a few rows hold nearly all of the change",
    "scale": "one factor explains the change",
    "offset": "one added vector explains the change",
    "order": "the rows are in another order",
    "rotation": "a rotation explains the change, as when features are permuted",
    "diffuse": "no simple cause explains the change",
}


def findings(result: Document) -> list[str]:
    series = (
        [s for s in ranked(result) if np.isfinite(s.values).any()] if "scores" in result else []
    )
    if "cause" in result:
        return [*_drift(result), *(_regrouping(result) if "groups" in result else ())]
    if not series:
        return []
    return [
        *(_coverage if result.get("command") == "mtd" else _findings)(result, series),
        *_drivers(result),
    ]


def _drift(result: Document) -> Iterator[str]:
    shape = len(result.get("rows") or [0]), -1
    causes = np.array(result.in_cells(result["cause"]), object).reshape(shape).T
    errors = np.array(result.flat("rms_error"), float).reshape(shape).T
    layers, departs = result.get("rows") or [""], result.get("departs")
    firsts = departs if isinstance(departs, list) else [departs] * len(causes)
    copies = list(zip(result.get("columns") or [""], causes, errors, firsts, strict=False))
    copies.sort(key=lambda copy: (copy[3] is None, -np.nan_to_num(copy[2], nan=np.inf).max()))
    for copy, own, error, first in copies[:_MOST]:
        if set(own) == {"none"}:
            line = "Nothing changed."
        else:
            at = (
                layers.index(first)
                if first in layers
                else int(np.nan_to_num(error, nan=-1).argmax())
            )
            line = f"The first layer that departs is {short(first)}." if first else ""
            line = line or ("No layer departs." if "departs" in result else "")
            shifted = [k for k, cause in enumerate(own) if cause in ("scale", "offset", "order")]
            if shifted and not first and "departs" in result:
                at, line = shifted[0], "No layer departs far, but rounding does not look like this."
            if own[at] in _CAUSES:
                where = "There, " if first else f"In {short(layers[at])}, " * bool(layers[at])
                size = "" if np.isnan(error[at]) else f"rms_error {number(error[at])}, "
                cause = f"{where}{_CAUSES[own[at]]} ({size}cause: {own[at]})."
                line += f" {cause[0].upper()}{cause[1:]}"
            steps = np.nan_to_num(np.diff(error, prepend=0))
            if first and steps.argmax() != at and steps.max() > 0.05:
                line += f" The error grows most at {short(layers[steps.argmax()])}."
        if line:
            yield f"{short(copy)}: " * bool(copy) + line.strip()
    if copies[_MOST:]:
        yield f"The other {len(copies) - _MOST} copies changed no more than these."


def _regrouping(result: Document) -> Iterator[str]:
    """The group whose neighbours changed most in kind, in any layer."""
    shifts = [
        (abs(group["alike_after"] - group["alike_before"]), cell, group)
        for cell, groups in zip(result.cells(), result.in_cells(result["groups"]), strict=True)
        for group in groups or ()
        if group["size"] >= 10 and None not in (group["alike_before"], group["alike_after"])
    ]
    if shifts and (greatest := max(shifts, key=lambda shift: shift[0]))[0] >= 0.1:
        _, cell, group = greatest
        before, after = group["alike_before"], group["alike_after"]
        where = " of ".join(short(name) for name in cell if name is not None)
        yield (
            f"The group {short(group['label'])} {'gathers' if after > before else 'scatters'}"
            f"{f' in {where}' * bool(where)}: {after:.0%} of its rows' neighbours belong to it, "
            f"against {before:.0%} before."
        )


def _coverage(result: Document, series: list[Series]) -> Iterator[str]:
    real = short(source_titles(result)[0])
    signs = {"precision": "lies outside", "coverage": "misses parts of"}
    names = result.get("rows") or [source_titles(result)[1]]
    known = {each.score.name: each for each in series if each.chance is not None}
    rows = [entry.get("samples", 1) for entry in result["inputs"]] or [1]
    gap = max(_GAP, 1.7 / max(min(rows), 1) ** 0.5)  # two small draws differ by more
    both_ways = "precision" in known and bool(known.keys() & {"recall", "coverage"})
    for k, name in enumerate(names[:_MOST] if known else ()):
        figures = {key: (each.values.flat[k], each.chance.flat[k]) for key, each in known.items()}  # type: ignore[union-attr]
        # Density may differ either way between two draws, so it decides nothing.
        worse = [
            key
            for key, (value, chance) in figures.items()
            if key != "density"
            and (value < chance - gap if known[key].rising else value > (1 + 2 * gap) * chance)
        ]
        shown = ", ".join(
            f"{key} {number(figures[key][0], 2)} against {number(figures[key][1], 2)}"
            for key in worse
        )
        how = " and ".join(signs[key] for key in signs if key in worse) or "differs from"
        verdict = (
            f"{how} {real}: {shown} by chance"
            if worse
            else f"scores about as another draw of {real} would"
        )
        if copied := result.in_cells(result["copied"])[k] if "copied" in result else 0:
            yield (
                f"{short(name)} copies {real} in {copied:,} of its rows{_how_near(result, k)}, "
                "which flatters it."
            )
        # The other scores can miss a difference, so they reassure no one.
        if worse or (both_ways and not copied):
            yield f"{short(name)} {'partly ' * how.startswith('lies')}{verdict}."


def _how_near(result: Document, cell: int) -> str:
    """The greatest distance that was counted as a copy's, if the result has it."""
    if "copy_distance" not in result:
        return ""
    distance = result.in_cells(result["copy_distance"])[cell]
    return f", at distances of up to {number(distance)}" if distance else ", exactly"


def _drivers(result: Document) -> Iterator[str]:
    if not result.keys() >= {"distinct", "rounded", "drivers"}:
        return
    sizes = result.get("sizes") or [entry.get("samples", 0) for entry in result["inputs"][:1]]
    lines = []
    columns = (result.in_cells(result[key]) for key in ("distinct", "rounded", "drivers"))
    sets = zip(result.cells(), sizes, *columns, strict=False)
    for k, ((name, _), size, distinct, rounded, few) in enumerate(sets):
        of = f" of {short(name)}" if name else ""
        if copies := size - distinct + rounded:
            lines.append(
                f"{copies:,} of the {size:,} rows{of} are copies of others{_how_near(result, k)}."
            )
        if few:
            count = len(few["samples"])
            names = "; ".join(short(each, 40) for each in few["samples"][:12])
            lines.append(
                f"{count} row{'s' * (count > 1)}{of} hold{'s' * (count == 1)} {few['share']:.0%} "
                f"of its PLDiv, which is {number(few['without'])} without them: {names}"
                + "; …"
                * (count > 12)
            )
    yield from lines[:_MOST]


def cautions(result: Document) -> list[str]:
    return [note for note in result.get("notes", ()) if " of the variance" in note][:2]


def _findings(result: Document, series: list[Series]) -> Iterator[str]:
    first = series[0]
    if "columns" in result:
        yield from _best_cell(result, series)
    elif "rows" in result:
        order = np.argsort(-first.values if first.rising else first.values, kind="stable")
        order = order[np.isfinite(first.values[order])]
        # Of several files' layers, only those of one name compare.
        tails = [row.partition("/")[2] for row in result["rows"]]
        if len(result["inputs"]) > 1 and tails[-1] and tails.count(tails[-1]) > 1:
            order = order[[tails[k] == tails[-1] for k in order]]
        if not len(order):
            return
        word = "diverse" if first.score.direction == "diversity" else "alike"
        most, least = (f"{short(result['rows'][k])} ({first.text(k)})" for k in order[[0, -1]])
        if len(order) > 1 and first.values[order[0]] != first.values[order[-1]]:
            yield f"By {first.title}, the most {word} is {most}, and the least {least}."
            for free in (
                each
                for each in series[1:2]
                if "scale-free" in each.remark and not first.remark and len(order) == len(tails)
            ):
                if (best := int(np.nanargmax(free.values))) != order[0]:
                    yield f"Scale decides that: without it, {short(result['rows'][best])} leads."
    elif first.adjusted:
        share = float(first.values)
        if share < _UNRELATED:
            yield f"By {first.score.title}, these are no more alike than unrelated inputs."
        else:
            yield (
                f"By {first.score.title}, these are {share:.0%} of the way from unrelated to "
                "identical."
            )


def _best_cell(result: Document, series: list[Series]) -> Iterator[str]:
    rows, columns, (down, across) = result["rows"], result["columns"], axis_titles(result)
    adjusted = [each for each in series if each.adjusted]
    used = adjusted or series[:1]
    values = np.mean([each.values if each.rising else -each.values for each in used], 0)
    if rows == columns and down == across:
        np.fill_diagonal(values, np.nan)
    if np.isnan(values).all():
        return
    at = np.unravel_index(np.nanargmax(values), values.shape)
    if adjusted and values[at] < _UNRELATED:
        yield f"No pair is more alike than unrelated inputs: the best reaches {fixed(values[at])}."
        return
    names = short(rows[at[0]]), short(columns[at[1]])
    if down != across:
        names = f"{names[0]} of {short(down)}", f"{names[1]} of {short(across)}"
    figures = ", ".join(f"{each.score.title} {each.text(at)}" for each in used)
    best = "Most alike" if "grids" in result else "Best match"
    yield f"{best}: {names[0]} and {names[1]} ({'adjusted ' * bool(adjusted)}{figures})."
    if "grids" in result:
        nearest = np.nan_to_num(values, nan=-np.inf).argmax(1)
        mutual = [
            f"{short(rows[i])} and {short(rows[j])}"
            for i, j in enumerate(nearest)
            if i < j and nearest[j] == i and i not in at and values[i, j] >= _UNRELATED
        ]
        if mutual:
            yield f"Also each other's nearest: {'; '.join(mutual[:_MOST])}."
        yield from _SUMMARIES.get(str(result["settings"].get("summary")), ())
