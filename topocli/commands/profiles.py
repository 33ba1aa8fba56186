"""What `pldiv` says of its sets besides their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli.commands.bar_tables import stacked
from topocli.commands.rows import Rows
from topocli.core.arrays import Array
from topocli.results.tables import SideTable
from topocli.scores.shares import Profile

_MOST_SETS = 50  # whose closest pairs a result lists


def explained(profiles: Sequence[Profile], names: Sequence[Array]) -> dict[str, list[Any]]:
    """Keys of the result, by set. `names` are those of the rows that each set used."""
    found: dict[str, list[Any]] = {"distinct": [each.distinct for each in profiles]}
    found["rounded"] = [each.copies - (each.tree.n - each.distinct) for each in profiles]
    found["drivers"] = [
        {
            "samples": list(map(str, own[each.drivers])),
            "share": float(each.shares[each.drivers].sum() / each.shares.sum()),
            "without": each.without,
        }
        if len(each.drivers)
        else None
        for each, own in zip(profiles, names, strict=True)
    ]
    if len(profiles) <= _MOST_SETS:
        found["closest"] = [
            [
                {"samples": list(map(str, own[ends])), "distance": gap}
                for ends, gap in each.closest()
            ]
            for each, own in zip(profiles, names, strict=True)
        ]
    return found


def per_sample(
    profiles: Sequence[Profile],
    sets: Sequence[Rows],
    names: Sequence[Array],
    labels: Sequence[str] | None,
) -> SideTable:
    tables = []
    for each, own in zip(profiles, names, strict=True):
        order, (nearest, gaps) = np.argsort(-each.shares, kind="stable"), each.nearest()
        tables.append(
            {
                "sample": own[order],
                "share": each.shares[order],
                "nearest": own[nearest[order]],
                "distance": gaps[order],
            }
        )
    table = stacked("samples", tables, labels)
    table.numbers = {"sample": sets[-1].numbers[order], "nearest": sets[-1].numbers[nearest[order]]}
    return table
