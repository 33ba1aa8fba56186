"""From each cell's values over trials and shuffles to the scores and statistics of a result."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from topocli.core.arrays import Array, Floats
from topocli.results.document import PARTS
from topocli.scores import SCORES

_MOST_SHUFFLES = 24  # by default

VALUE, CLOSED_FORM, SHUFFLES = 0, 1, slice(2, None)  # along the last axis of the engine's values

Parts = dict[str, dict[str, Floats]]  # by part and score, the values of each cell


def shuffles(names: Sequence[str], n: int, permutations: int | None) -> dict[str, int]:
    """How many each score takes: as asked, or as few as its chance level needs."""
    if permutations is not None:
        return dict.fromkeys(names, permutations)
    return {
        name: min(math.ceil(SCORES[name].shuffled_rows / n), _MOST_SHUFFLES)
        for name in names
        if not SCORES[name].chance
    }


def chance_of(values: Floats) -> Floats:
    nulls = values[..., SHUFFLES]
    if not nulls.shape[-1]:
        return values[..., CLOSED_FORM]
    defined = np.count_nonzero(~np.isnan(nulls), axis=-1)
    mean: Floats = np.nansum(nulls, -1) / np.where(defined, defined, np.nan)
    return mean


def adjusted(name: str, score: Floats, chance: Floats) -> Floats:
    """0 at chance, and 1 for identical inputs."""
    span = SCORES[name].best - chance
    return (score - chance) / np.where(np.abs(span) > 1e-9 * SCORES[name].best, span, np.nan) + 0.0


def p_value(observed: Floats, nulls: Floats, higher_is_rarer: bool) -> Floats:
    gain = (nulls - observed[..., None]) * (1 if higher_is_rarer else -1)
    # A shuffle that ties but for rounding, or has no score, counts against significance.
    as_rare = np.count_nonzero(~(gain < -1e-6 * np.abs(observed[..., None])), axis=-1)
    return np.where(np.isnan(observed), np.nan, (1 + as_rare) / (1 + nulls.shape[-1]))


def error_bars(values: Floats, used: Array | int, total: Array | int) -> dict[str, Floats]:
    """Over the trials on the first axis. They overlap, so the delete-d jackknife gives `stderr`."""
    if len(values) < 2:
        return {}
    std, left_out = np.std(values, 0, ddof=1), np.subtract(total, used)
    ratio = used / np.where(left_out > 0, left_out, np.nan)
    return {"std": std, "stderr": std * np.sqrt(ratio + 1 / len(values))}


def summarized(
    values: Mapping[str, Floats], used: Array | int, total: Array | int, permutations: int | None
) -> Parts:
    """`values` has each score by trial and cell, as the engine gives it."""
    parts: Parts = {}
    for name, each in values.items():
        mean = each.mean(0)
        own = {"scores": mean[:, VALUE], **error_bars(each[..., VALUE], used, total)}
        if permutations != 0 and (SCORES[name].chance or each.shape[-1] > 2):
            own["chance"] = np.where(np.isnan(mean[:, VALUE]), np.nan, chance_of(mean))
            # Shuffling makes a pair unrelated, but makes two sets alike.
            paired = SCORES[name].kind == "pair"
            if paired:
                own["adjusted"] = adjusted(name, mean[:, VALUE], own["chance"])
            if permutations:
                own["p_value"] = p_value(
                    mean[:, VALUE], mean[:, SHUFFLES], bool(SCORES[name].best) == paired
                )
        for part, found in own.items():
            parts.setdefault(part, {})[name] = found
    return parts


def listed(values: Array) -> Any:
    """As nested lists, with None for NaN."""
    missing = np.isnan(values)
    return (np.where(missing, None, values) if missing.any() else values).tolist()  # type: ignore[call-overload]


def laid_out(parts: Parts, places: Array | int) -> dict[str, Any]:
    """`places` has the result's shape, and holds the number of each cell."""
    return {
        part: {name: listed(np.asarray(values[places])) for name, values in parts[part].items()}
        for part in PARTS
        if part in parts
    }
