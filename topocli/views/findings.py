"""What a result says, in a sentence or two."""

from collections.abc import Iterator

from topocli.lazy import np
from topocli.results.document import Document
from topocli.views.series import Series, all_series
from topocli.views.wording import axis_titles, fixed, short

_UNRELATED = 0.05  # on the adjusted scale


def findings(result: Document) -> list[str]:
    series = (
        [s for s in all_series(result) if np.isfinite(s.values).any()] if "scores" in result else []
    )
    return list(_findings(result, series)) if series else []


def cautions(result: Document) -> list[str]:
    return [note for note in result.get("notes", ()) if " of the variance" in note][:2]


def _findings(result: Document, series: list[Series]) -> Iterator[str]:
    first = series[0]
    if "columns" in result:
        yield from _best_cell(result, series)
    elif "rows" in result:
        order = np.argsort(-first.values if first.rising else first.values, kind="stable")
        order = order[np.isfinite(first.values[order])]
        word = "diverse" if first.score.direction == "diversity" else "alike"
        most, least = (f"{short(result['rows'][k])} ({first.text(k)})" for k in order[[0, -1]])
        if len(order) > 1:
            yield f"By {first.title}, the most {word} is {most}, and the least {least}."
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
    yield f"Best match: {names[0]} and {names[1]} ({'adjusted ' * bool(adjusted)}{figures})."
