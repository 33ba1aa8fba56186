"""What `pldiv` says of its sets besides their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topocli.commands.bar_tables import stacked
from topocli.commands.rows import Samples
from topocli.core.arrays import greatest
from topocli.options.parsed import Options
from topocli.results.document import Document
from topocli.scores.shares import Profile

_MOST_SETS = 50  # whose closest pairs and largest shares a result lists
_LARGEST = 5


def explain(result: Document, options: Options, sets: Sequence[tuple[Profile, Samples]]) -> None:
    found = [_counts(*own) | (_examples(*own) if len(sets) <= _MOST_SETS else {}) for own in sets]
    result |= {key: [each[key] for each in found] for key in found[0]} if result.rows else found[0]
    if options.per_sample:
        tables = [_shares(profile, samples.names) for profile, samples in sets]
        table = result.tables["per_sample"] = stacked("samples", tables, result.rows)
        table.numbers = _shares(sets[0][0], sets[0][1].numbers)
    if options.copies:
        tables = [samples.copying(samples, profile.originals()) for profile, samples in sets]
        result.tables["copies"] = stacked("copies", tables, result.rows)


def _counts(profile: Profile, samples: Samples) -> dict[str, Any]:
    drivers = None
    if len(profile.drivers):
        drivers = {
            "samples": samples.called(profile.drivers),
            "share": float(profile.shares[profile.drivers].sum() / profile.shares.sum()),
            "without": profile.without,
        }
    between_copies = profile.tree.weights[profile.copies.edges]
    return {
        "distinct": profile.distinct,
        "rounded": int(np.count_nonzero(between_copies)),
        "copy_distance": float(between_copies.max()) if len(between_copies) else None,
        "drivers": drivers,
    }


def _examples(profile: Profile, samples: Samples) -> dict[str, Any]:
    shares = profile.shares
    rows = greatest(shares, _LARGEST)
    return {
        "closest": [
            {"samples": samples.called(ends), "distance": gap} for ends, gap in profile.closest()
        ],
        "largest": [
            {"sample": name, "share": share}
            for name, share in zip(
                samples.called(rows), (shares[rows] / shares.sum()).tolist(), strict=True
            )
        ],
    }


def _shares(profile: Profile, names: Any) -> dict[str, Any]:
    order, (nearest, gaps) = np.argsort(-profile.shares, kind="stable"), profile.nearest()
    return {
        "sample": names[order], "share": profile.shares[order],
        "nearest": names[nearest[order]], "distance": gaps[order],
    }  # fmt: skip
