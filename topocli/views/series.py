"""A score as it is shown: adjusted for chance where it has a chance level, with its error bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from topocli.lazy import np
from topocli.results.document import Document, document
from topocli.scores import SCORES, Score
from topocli.views.wording import fixed, number, with_error

if TYPE_CHECKING:
    from topocli.core.arrays import Floats

SCALE = "Adjusted for chance: 0 is what unrelated inputs score, and 1 is identical."
_READING = {
    "similarity": "higher is more alike",
    "distance": "lower is more alike",
    "diversity": "higher is more diverse",
}


class Series(NamedTuple):
    score: Score
    adjusted: bool
    values: Floats  # in the result's shape, with NaN for null
    errors: Floats | None
    chance: Floats | None  # if the values are not adjusted for it
    remark: str = ""

    @classmethod
    def of(cls, result: Document, name: str, raw: bool = False) -> Series:
        def part(key: str) -> Any:
            return result.array(name, key) if result.has(name, key) else None

        score, errors, chance = SCORES[name], part("stderr"), part("chance")
        errors = part("std") if errors is None else errors
        if raw or part("adjusted") is None or np.isnan(part("adjusted")).all():
            return cls(score, False, part("scores"), errors, chance)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = errors if errors is None else errors / np.abs(score.best - chance)
        return cls(score, True, part("adjusted"), errors, None)

    @property
    def title(self) -> str:
        return self.score.title + ", adjusted" * self.adjusted + self.remark

    @property
    def reading(self) -> str:
        return _READING["similarity" if self.adjusted else self.score.direction]

    @property
    def rising(self) -> bool:
        """Whether its best values are its greatest."""
        return self.adjusted or self.score.direction != "distance"

    @property
    def bounded(self) -> bool:
        return self.adjusted or self.score.bounds[1] == 1

    def limits(self, fit: bool = False) -> tuple[float, float]:
        """A bounded score's whole range, or from 0 to the greatest value, or just the values'."""
        known = self.values[np.isfinite(self.values)]
        if fit and len(known) and known.min() < known.max():
            return float(known.min()), float(known.max())
        if self.bounded:
            return (0.0, 1.0) if self.adjusted else self.score.bounds
        levels = known if self.chance is None else np.append(known, self.chance)
        return 0.0, float(levels[np.isfinite(levels)].max(initial=0)) or 1.0

    def brief(self, at: Any) -> str:
        value = float(self.values[at])
        return fixed(value) if self.bounded else number(value, 2)

    def text(self, at: Any) -> str:
        value = float(self.values[at])
        error = None if self.errors is None else float(self.errors[at])
        return "null" if np.isnan(value) else with_error(value, error, self.bounded)


def all_series(result: Document) -> list[Series]:
    # In `drift` and `mtd`, scores are read against bounds, which are on their own scale.
    raw = result.drawing.get("raw") or result.get("command") in ("drift", "mtd")
    return [Series.of(result, name, raw) for name in result["scores"] if name in SCORES]


def grids(result: Document) -> list[Document]:
    """The sweep of each pair of models in a `compare` result, as a result of its own."""
    found = []
    for grid in result.get("grids", ()):
        parts = {
            key: {name: value[name] for name in result["scores"] if name in value}
            if isinstance(value, dict)
            else value
            for key, value in grid.items()
        }
        found.append(document("layers", [{"source": name} for name in grid["models"]], **parts))
        found[-1].drawing = result.drawing
    return found


def likeness(grid: Document) -> Floats:
    """The mean of the adjusted scores, or else the first score, rising. Undefined is −∞."""
    series = [each for each in all_series(grid) if np.isfinite(each.values).any()] or all_series(
        grid
    )
    series = [each for each in series if each.adjusted] or series[:1]
    mean = np.mean([each.values if each.rising else -each.values for each in series], 0)
    return np.where(np.isnan(mean), -np.inf, mean)


def ranked(result: Document) -> list[Series]:
    """For sets: each score at equal size where sizes differ, and then without its scale."""
    found, unequal = [], len(set(result.get("sizes", ()))) > 1
    for each in all_series(result):
        name = each.score.name
        if unequal and result.has(name, "equal_size"):
            each = each._replace(
                values=result.array(name, "equal_size"), errors=None, remark=", at equal size"
            )
        found.append(each)
        if result.has(name, "scale_free"):
            free, remark = scale_free(result, name), each.remark + ", scale-free"
            found.append(each._replace(values=free, errors=None, remark=remark))
    return found


def scale_free(result: Document, name: str) -> Floats:
    """At equal size, since the spread that it divides by does not depend on the size."""
    free, whole = result.array(name, "scale_free"), result.array(name)
    equal = result.array(name, "equal_size") if result.has(name, "equal_size") else whole
    return free * equal / np.where(whole > 0, whole, 1)


def closeness(grid: Document) -> float:
    """The mean `likeness` of each layer and its best partner, both ways."""
    values = likeness(grid)
    best = [each[np.isfinite(each)] for each in (values.max(0), values.max(1))]
    return float(np.mean([each.mean() for each in best])) if len(best[0]) else -np.inf
