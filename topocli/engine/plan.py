"""Cutting cells into blocks that fit in memory and recompute little."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from topocli.core.arrays import Ints, tile_side
from topocli.engine.costs import Costs
from topocli.engine.work import Item
from topocli.errors import LimitError
from topocli.machine import format_size

_SAVE_EVERY = 5.0  # seconds between finished blocks, where more blocks cost nothing
_SAVE_AT_LEAST_EVERY = 600.0  # and where they cost Gram products


class Grid(NamedTuple):
    """Cells that hang together by the items they share."""

    numbers: Ints  # among all the cells
    cells: Ints
    sides: Sequence[Sequence[int]]  # the items that come first in a cell, and those that come last

    @property
    def members(self) -> list[int]:
        return sorted({k for side in self.sides for k in side})


def grids(cells: Ints) -> list[Grid]:
    if len(set(cells.ravel().tolist()[: 2**16])) == cells.size:
        return [
            Grid(np.array([k]), cells[k : k + 1], [[i] for i in cell])
            for k, cell in enumerate(cells.tolist())
        ]
    label = np.arange(cells.max() + 1)
    while (label[cells[:, 0]] != label[cells[:, -1]]).any():
        np.minimum.at(label, cells, label[cells].min(1, keepdims=True))
    order = label[cells[:, 0]].argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(label[cells[order, 0]])) + 1)
    return [Grid(k, cells[k], [sorted(set(side)) for side in cells[k].T.tolist()]) for k in groups]


class Plan(NamedTuple):
    seconds: float  # on one thread
    down: int  # chunks of rows
    across: int  # chunks of columns
    keep: bool  # whether Gram matrices stay in memory
    resident: float  # the bytes that loaded layers may take
    at_once: int = 1  # cells worked on together
    spare: float = 0  # the bytes by which each of them may grow
    batch: int = 1  # shuffles that share a pass
    cell_seconds: float = 0

    def blocks(self, grid: Grid) -> list[Ints]:
        """The places of each block's cells in the grid."""
        if self.down * self.across == 1:
            return [np.arange(len(grid.cells))]
        row, column = (
            ((np.searchsorted(side, ends) + 1) * count - 1) // len(side)
            for side, ends, count in zip(grid.sides, grid.cells.T, self[1:3], strict=True)
        )
        # Back and forth, so that each block starts with what the last one loaded.
        block = column * self.down + np.where(column % 2, self.down - 1 - row, row)
        order = block.argsort(kind="stable")
        return np.split(order, np.flatnonzero(np.diff(block[order])) + 1)


def _largest_chunk(sizes: Sequence[float], count: int) -> float:
    ends = np.arange(count + 1) * len(sizes) // count
    return float(np.diff(np.cumsum([0, *sizes])[ends]).max())


def _counts(limit: int) -> list[int]:
    """Numbers of chunks to try: every small one, and fewer as they grow."""
    return sorted({min(int(1.1**k), limit) for k in range(150)})


class Planner:
    def __init__(self, items: Sequence[Item], costs: Costs, budget: float, reserved: float) -> None:
        """`reserved` is the part of the budget that is needed for something else."""
        self._items, self._costs, self._budget = items, costs, budget
        self._reserved = reserved + sum(costs.of(item.size).layer.lasting for item in items)

    def _size(self, item: Item) -> float:
        return self._costs.resident(item, keep=False)

    def _largest_cell(self, grid: Grid) -> list[Item]:
        sides = grid.sides[: len(grid.members)]
        return [max((self._items[k] for k in side), key=self._size) for side in sides]

    def _least(self, cell: Sequence[Item]) -> float:
        costs = self._costs
        overhead = max(costs.base(item) + costs.working(item) for item in cell)
        return self._reserved + overhead + sum(map(self._size, cell)) + costs.per_cell(cell[0])

    def least_memory(self, grid: Grid) -> float:
        """What the largest single cell needs."""
        return self._least(self._largest_cell(grid))

    def refuse_if_too_large(self, grid: Grid) -> None:
        largest = self._largest_cell(grid)
        for item in largest:
            self._costs.refuse_hopeless(item)
        if (needed := self._least(largest)) <= self._budget:
            return
        n = largest[0].size.n

        def fits(rows: int) -> bool:
            fewer = [
                replace(
                    item, size=(size := item.size.sampled(rows)), nbytes=item.nbytes * size.n // n
                )
                for item in largest
            ]
            return self._least(fewer) <= self._budget

        most = (
            min(largest[0].size.first, n - largest[0].size.first) + 1
            if largest[0].size.first
            else n
        )
        round_numbers = (k * 10**power for power in range(9, -1, -1) for k in range(99, 9, -1))
        rows = next((rows for rows in round_numbers if rows < most and fits(rows)), None)
        sample = f"--sample {rows}" if rows else "--sample N with more memory"
        raise LimitError(
            f"{largest[0].label} has {n:,} rows, for which this job needs {format_size(needed)} of "
            f"memory, but the budget is {format_size(self._budget)}. Use {sample}"
            f"{self._costs.of(largest[0].size).cell.remedy} or --max-memory {format_size(needed)}."
        )

    def plan(self, grid: Grid, resumable: bool = False, pieces: int = 1) -> Plan:
        """`pieces` is the least number of blocks wanted, where the grid has that many cells."""
        costs, count, turns = self._costs, len(grid.cells), self._costs.work.turns
        members = [self._items[k] for k in grid.members]
        working, slack = max(map(costs.working, members)), self._budget - self.least_memory(grid)
        # Cells running side by side may take half of what the smallest block leaves over.
        at_once = int(min(costs.threads, count * (1 + turns), 1 + slack / 2 // max(working, 1)))
        room = self._budget - self._reserved - max(map(costs.base, members)) - at_once * working
        each = sum(map(costs.cell_seconds, members)) / len(members)
        seconds = count * each + sum(map(costs.pass_seconds, members))

        at_stake = seconds / costs.threads * resumable
        whole = count == 1 or (pieces == 1 and at_stake < _SAVE_EVERY)
        plan = whole and self._whole(members, count, room)
        plan = plan or self._cheapest_cut(grid, members, room, at_stake, pieces)
        left = max(plan.resident - sum(costs.resident(item, plan.keep) for item in members), 0)
        batch = costs.batch(members[0], len(grid.sides[-1]), count) if left > 2**27 and turns else 1
        return plan._replace(
            seconds=plan.seconds + count * each, at_once=at_once, batch=batch,
            spare=working * 0.3 + left / at_once, cell_seconds=each / (1 + turns),
        )  # fmt: skip

    def _frames(self, members: Sequence[Item]) -> int:
        """The bytes of the rows being loaded, where only their products are kept."""
        return self._costs.loading_threads * max(4 * m.size.n * m.size.width for m in members)

    def _whole(self, members: Sequence[Item], count: int, room: float) -> Plan | None:
        """The grid as one block, if it fits."""
        costs, first = self._costs, members[0]
        room -= costs.per_cell(first) * count
        streamed = sum(map(self._size, members))
        kept = sum(costs.resident(item, True) for item in members) + self._frames(members)
        # Kept products give pairs exact scales and spare shuffles their own, and those of wide
        # layers are smaller than frames.
        cheap = tile_side(first.size.n) == first.size.n
        cheap |= costs.shuffles_tiles(first) and first.size.n < 16 * first.size.width
        wanted = costs.of(first.size).cell.tiles or costs.shuffles_tiles(first)
        keep = wanted and (kept < streamed or (cheap and kept <= room))
        if (kept if keep else streamed) > room and count > 1:
            return None
        visits = 1 + costs.work.turns * costs.shuffles_tiles(first) * (0.2 if keep else 0.5)
        return Plan(visits * sum(map(costs.pass_seconds, members)), 1, 1, keep, room)

    def _cheapest_cut(
        self, grid: Grid, members: Sequence[Item], room: float, at_stake: float, pieces: int
    ) -> Plan:
        """`at_stake` is the seconds that a crash would cost if there were only one block."""
        costs, first, count = self._costs, members[0], len(grid.cells)
        rows, columns = ([self._items[k] for k in side] for side in grid.sides)
        row_pass, column_pass, once = (
            sum(map(costs.pass_seconds, side)) for side in (rows, columns, members)
        )
        rereading = min(150 / (first.size.width + 40), 0.5)  # a kept product, against computing it
        repeats, turns = costs.repeats_pass(first), costs.work.turns * costs.shuffles_tiles(first)
        options = []
        for keep in {False, repeats}:
            sizes = [[costs.resident(item, keep) for item in side] for side in (rows, columns)]
            everything_stays = sum(costs.resident(item, keep) for item in members) < 0.9 * room
            free = not repeats or (keep and everything_stays)
            every = _SAVE_EVERY if free else _SAVE_AT_LEAST_EVERY
            wanted = min(max(pieces, at_stake / every), count)
            usable = room - keep * self._frames(members)
            heights = {down: _largest_chunk(sizes[0], down) for down in _counts(len(rows))}
            for across in _counts(len(columns)):
                width = _largest_chunk(sizes[1], across)
                for down, height in heights.items():
                    cells = math.ceil(len(rows) / down) * math.ceil(len(columns) / across)
                    resident = usable - costs.per_cell(first) * cells
                    if height + width > resident or down * across < wanted:
                        continue
                    visits = row_pass * across + column_pass * down * (1 + turns)
                    computed = once if free else row_pass * across + column_pass if keep else visits
                    seconds = computed + rereading * visits * (free or keep)
                    plan = Plan(seconds, down, across, keep, resident)
                    options.append((at_stake > 0 and not free, plan))
                    break
        cell_by_cell = Plan(2 * count * once / len(members), len(rows), len(columns), False, room)
        return min(options)[1] if options else cell_by_cell
