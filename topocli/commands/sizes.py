"""Ranking sets of different sizes fairly, on draws of one size."""

from collections.abc import Sequence

import numpy as np

from topocli import runtime
from topocli.commands.rows import Rows, drawn
from topocli.core.arrays import Floats
from topocli.sources.names import listing

_ENOUGH = 20  # rows; a smaller set is tiny if it has under a fifth of the median
_ROWS, _SETS = 1500, 100  # in all, over the draws, which are at least three unless rows suffice


class EqualSize:
    """Tiny sets are left out, since at their size every set looks alike."""

    def __init__(self, members: Sequence[Rows], sizes: Sequence[int], names: Sequence[str]) -> None:
        self._members, self.size, self.count = members, min(sizes), 0
        self._tiny = np.zeros(len(sizes), bool)
        if len(set(sizes)) == 1:
            return
        self._tiny = np.less(sizes, np.clip(np.median(sizes) / 5, 2, _ENOUGH))
        self.size = int(np.compress(~self._tiny, sizes).min())
        self.count = min(-(-_ROWS // self.size), max(_SETS // len(sizes), 3))
        tiny = listing([names[k] for k in np.flatnonzero(self._tiny).tolist()], 5)
        runtime.note(
            f"the sets have from {min(sizes):,} to {max(sizes):,} rows, and diversity grows with "
            f"the number of rows, so rank them by equal_size, on draws of {self.size:,}"
            + f". Too small to rank: {tiny}"
            * bool(tiny)
        )

    def draws(self, seed: int) -> list[list[Rows]]:
        return drawn(self._members, self.size, self.count, seed)

    def mean(self, values: Sequence[Floats]) -> Floats:
        return np.where(self._tiny, np.nan, np.mean(values, 0))
