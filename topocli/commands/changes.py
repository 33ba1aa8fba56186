"""One layer against its copy, told by its samples: the worst, the pairs and the groups."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from topocli.commands.rows import Samples
from topocli.core.arrays import Array, Floats, greatest, unpack
from topocli.core.nearest import Lists
from topocli.core.row_errors import RowErrors
from topocli.scores.srtd import CrossBars

_WORST, _NEAREST, _PAIRS = 10, 5, 6  # that a result lists
_DEPARTS = 0.2  # a row's error, or without those, the mean share of neighbours lost
_SHORTEST_BAR = 0.02  # of the 0.9 quantile of the distances


def _figure(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


class Change:
    def __init__(
        self, rows: RowErrors | None, lists: tuple[Lists, Lists] | None, cross: CrossBars | None,
        samples: Samples,
    ) -> None:  # fmt: skip
        self.rows, self._lists, self._cross, self._samples = rows, lists, cross, samples
        self._unknown = np.broadcast_to(np.nan, len(samples.numbers))
        self._errors = rows.errors if rows else self._unknown

    @cached_property
    def _lost(self) -> Floats:
        return 1 - self._lists[0].matches(self._lists[1]).mean(1) if self._lists else self._unknown

    @property
    def _moves(self) -> Floats:
        return np.nan_to_num(self._errors if self.rows else self._lost)

    @property
    def departs(self) -> bool:
        return bool(not (self._errors.max() if self.rows else self._lost.mean()) <= _DEPARTS)

    def worst(self) -> list[dict[str, Any]]:
        rows = greatest(self._moves, _WORST)
        return [
            {"sample": name, "error": _figure(self._errors[k]), "lost": _figure(self._lost[k])}
            | {
                when: self._samples.called(lists.rows[k, :_NEAREST])
                for when, lists in zip(("before", "after"), self._lists or (), strict=False)
            }
            for k, name in zip(rows, self._samples.called(rows), strict=True)
        ]

    def pairs(self) -> list[dict[str, Any]]:
        """Together in one, and apart in the other."""
        if self._cross is None:
            return []
        bars, closer = self._cross
        long = (bars.lengths >= _SHORTEST_BAR) & (closer >= 0)
        chosen = np.concatenate([np.flatnonzero(long & (closer == k))[:_PAIRS] for k in (0, 1)])
        return [
            {
                "samples": self._samples.called(np.array(unpack(bars.born_at[k]))),
                "change": "joined" if closer[k] else "parted",
                "length": float(bars.lengths[k]),
            }
            for k in chosen
        ]

    def by_group(self, groups: Mapping[str, Sequence[int]]) -> list[dict[str, Any]]:
        label = np.empty(len(self._unknown), np.int64)
        for k, rows in enumerate(groups.values()):
            label[rows] = k
        alike = [(label[each.rows] == label[:, None]).mean(1) for each in self._lists or ()]
        columns = (self._errors, self._lost, *(alike or [self._unknown] * 2))
        figures = dict(zip(("error", "lost", "alike_before", "alike_after"), columns, strict=True))
        return [
            {"label": name, "size": len(rows)}
            | {key: _figure(v[rows].mean()) for key, v in figures.items()}
            for name, rows in groups.items()
        ]

    def per_sample(self) -> dict[str, Array]:
        order = np.argsort(-self._moves, kind="stable")
        cosines = self.rows.cosines if self.rows else self._unknown
        numbers, names = (each[order] for each in self._samples)
        return {
            "sample": names, "number": numbers, "error": self._errors[order],
            "cosine": cosines[order], "lost": self._lost[order],
        }  # fmt: skip
