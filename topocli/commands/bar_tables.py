"""Barcodes and their landscapes as tables."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from topocli.core.arrays import Array, Ints, unpack
from topocli.core.bars import Bars
from topocli.core.landscape import landscapes
from topocli.errors import LimitError
from topocli.results.tables import SideTable
from topocli.scores.srtd import CrossBars

LANDSCAPE_LIMIT = 20_000_000  # corners


def bar_table(bars: Bars) -> dict[str, Any]:
    return {"dim": bars.dim, "birth": bars.birth, "death": bars.death}


def bar_ends(bars: Bars) -> dict[str, Ints]:
    samples = (*unpack(bars.born_at), *unpack(bars.dies_at))
    return dict(zip(("birth_i", "birth_j", "death_i", "death_j"), samples, strict=True))


def cross_table(cross: CrossBars, numbers: Ints, ids: Array) -> SideTable:
    """`numbers` are the rows that were used, and `ids` the names of all rows."""
    ends = {key: numbers[end] for key, end in bar_ends(cross.bars).items()}
    names = {key: ids[end] for key, end in ends.items()}
    closer = {"closer": np.array(["A", "B", "neither"])[cross.closer]}
    return SideTable(
        "bars", bar_table(cross.bars) | names | closer, ends | {"closer": cross.closer}
    )


def stacked(key: str, tables: Sequence[dict[str, Any]], names: Sequence[str] | None) -> SideTable:
    table = {column: np.concatenate([each[column] for each in tables]) for column in tables[0]}
    if names:
        table["set"] = np.repeat(names, [len(next(iter(each.values()))) for each in tables])
    return SideTable(key, table)


def landscape_table(bars: Bars, depth: int | None) -> dict[str, Any]:
    keys, parts, total = [(0, 0)], [np.empty((0, 2))], 0
    for dim in np.unique(bars.dim).tolist():
        finite = bars.select((bars.dim == dim) & (bars.death < np.inf))
        for k, corners in enumerate(islice(landscapes(finite.birth, finite.death), depth), 1):
            if (total := total + len(corners)) > LANDSCAPE_LIMIT:
                raise LimitError(
                    f"the landscapes have over {LANDSCAPE_LIMIT:,} corners. Use --depth {k - 1}."
                )
            keys.append((dim, k))
            parts.append(corners)
    columns = (*np.repeat(keys, list(map(len, parts)), axis=0).T, *np.concatenate(parts).T)
    return dict(zip(("dim", "k", "t", "value"), columns, strict=True))
