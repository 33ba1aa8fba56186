"""Running cells: plan them, skip what a journal has, and do the rest here or on Dask."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Ints, tiles
from topocli.engine.costs import Costs
from topocli.engine.journal import Journal
from topocli.engine.plan import Grid, Plan, Planner, grids
from topocli.engine.remote import Workers
from topocli.engine.store import Store, Task
from topocli.engine.work import Item, Outcome, Work
from topocli.machine import format_duration
from topocli.scores import Score
from topocli.summaries.summary import FLOPS

_LONG = 5.0  # seconds; a longer job says how long it will take
_KEPT = 2**28  # bytes
_SMALL_ROWS = 2048  # grids of no more rows are better run side by side than one by one
_TASK_SECONDS = 20.0  # at most, on a cluster, so that workers that join late find tasks


class Findings(NamedTuple):
    # By cell: the value, the chance level in closed form, and the value under each shuffle.
    scores: dict[str, Floats]
    others: dict[str, list[Any]]  # the quantities that are no scores


class Sweep:
    """Items whose summaries last from one `run` to the next."""

    def __init__(
        self,
        items: Sequence[Item],
        budget: float,
        reserved: float = 0,
        workers: Workers | None = None,
        journal: Journal | None = None,
    ) -> None:
        """`reserved` is the part of the budget that the caller needs."""
        self._items, self._workers, self._journal = items, workers, journal
        self._budget = min(budget, workers.memory) if workers else budget
        self._reserved = 0 if workers else reserved
        self._threads = 1 if workers else runtime.current().threads
        self._slots = workers.slots if workers else self._threads
        self._store = Store(self._threads)

    def _by_shape(self, cells: Ints) -> list[list[Grid]]:
        """A thousand groups of ten rows need only one plan."""
        shapes: dict[object, list[Grid]] = {}
        for grid in grids(cells):
            sides = (
                tuple((self._items[k].size, self._items[k].nbytes) for k in side)
                for side in grid.sides
            )
            shapes.setdefault((*sides, len(grid.cells), len(grid.members)), []).append(grid)
        return list(shapes.values())

    def appraise(self, cells: Ints, work: Work) -> tuple[float, float]:
        """Refuse a job past a limit. Return its nominal seconds, and the memory it could use."""
        costs = Costs(work, self._threads)
        planner = Planner(self._items, costs, self._budget, self._reserved)
        seconds = memory = 0.0
        for grid, *alike in self._by_shape(cells):
            planner.refuse_if_too_large(grid)
            seconds += planner.plan(grid).seconds * (1 + len(alike))
            sizes = sum(costs.resident(self._items[k], keep=False) for k in grid.members)
            memory = max(memory, planner.least_memory(grid) + sizes)
        return seconds / self._slots, memory

    def run(self, cells: Ints, work: Work, tag: int | None = None) -> Findings:
        """A run with a `tag` keeps its cells in the journal, under that."""
        journal, tag = None if tag is None else self._journal, tag or 0
        found, todo = Findings({}, {}), np.ones(len(cells), bool)
        for each in work.quantities:
            if isinstance(each, Score):
                found.scores[each.name] = np.empty(
                    (len(cells), 2 + work.shuffles.get(each.name, 0))
                )
            else:
                found.others[each.name] = [None] * len(cells)
        notes: dict[str, int] = {}

        def record(number: int, outcome: Outcome) -> None:
            for name, values in found.scores.items():
                values[number] = outcome[name]
            for name, objects in found.others.items():
                objects[number] = outcome[name][0]
            for line in outcome.get("", ()):
                notes[line] = min(number, notes.get(line, number))
            todo[number] = False

        for number, outcome in journal.finished(tag) if journal else ():
            record(number, outcome)
        if not todo.all():
            count = len(cells) - todo.sum()
            runtime.current().observer.announce(
                f"resuming: {count:,} of {len(cells):,} cells are done"
            )
        tasks, side_by_side, shares = self._tasks(cells, todo, work, journal is not None)

        with runtime.stage("Scores", int(todo.sum())) as advance:

            def done(number: int, outcome: Outcome) -> None:
                record(number, outcome)
                if journal:
                    journal.add(tag, number, outcome)
                advance(1)

            def run_all(own: list[Task]) -> None:
                for task in own:
                    self._store.run(task, done)

            try:
                if self._workers:
                    self._workers.run([task for own in tasks for task in own], shares, done)
                elif tasks:
                    # Half of a small set's time is Python's, which threads cannot share.
                    runtime.parallel_map(run_all, tasks, tasks[0][0].plan.seconds / 4, side_by_side)
            finally:
                if journal:
                    journal.flush()
        for line in sorted(notes, key=lambda line: (notes[line], line)):
            runtime.note(line)
        return found

    def _tasks(
        self, cells: Ints, todo: Any, work: Work, resumable: bool
    ) -> tuple[list[list[Task]], int, int]:
        """The tasks of each grid, how many grids run side by side, and each pass's shares."""
        costs, shapes = Costs(work, self._threads), self._by_shape(cells)
        planner = Planner(self._items, costs, self._budget, self._reserved)
        count, side_by_side = sum(map(len, shapes)), 1
        firsts = [self._items[alike[0].sides[0][0]] for alike in shapes]
        if not self._workers and count > 1:
            fixed = self._reserved + min(map(costs.base, firsts))
            largest = max(planner.least_memory(alike[0]) for alike in shapes) - fixed
            serial = costs.cell_seconds(firsts[0]) > costs.pass_seconds(firsts[0])
            if all(item.size.n <= _SMALL_ROWS for item in firsts) or serial:
                side_by_side = int(max(1, min(self._threads, (self._budget - fixed) // largest)))
                share = fixed + (self._budget - fixed) / side_by_side
                planner = Planner(self._items, costs, share, self._reserved)
        shares, pieces = self._spread(shapes[0][0], count, costs)

        tasks = []
        for alike in shapes:
            plan = planner.plan(alike[0], resumable, pieces)
            if count > 1 == plan.down * plan.across:  # little is worth keeping for the next grid
                plan = plan._replace(resident=min(plan.resident * side_by_side, _KEPT))
            tasks += [own for grid in alike if (own := self._blocks(grid, todo, work, plan))]
        return tasks, side_by_side, shares

    def _blocks(self, grid: Grid, todo: Any, work: Work, plan: Plan) -> list[Task]:
        tasks = []
        for places in plan.blocks(grid):
            if len(places := places[todo[grid.numbers[places]]]):
                items = {k: self._items[k] for k in grid.cells[places].ravel().tolist()}
                tasks.append(Task(grid.numbers[places], grid.cells[places], items, work, plan))
        return tasks

    def _spread(self, grid: Grid, count: int, costs: Costs) -> tuple[int, int]:
        """How many shares each pass should have on a cluster, and how many blocks each grid."""
        if not self._workers:
            return 1, 1
        item = self._items[grid.sides[0][0]]
        passing = len(grid.members) * costs.pass_seconds(item)
        scoring = len(grid.cells) * costs.cell_seconds(item)
        enough = math.ceil((passing + scoring) / _TASK_SECONDS)
        if count >= 2 * self._slots:
            return 1, enough
        layer, cell = costs.of(item.size)
        if layer.tiles and not layer.passes and passing > scoring:
            shares = min(-(-enough // self._slots) * self._slots, len(tiles(item.size.n)) // 4)
            if shares > 1:
                return shares, -(-self._slots // shares)
        # Small blocks keep a worker from idling at the end, but may repeat Gram products.
        return 1, max(enough, (4 if cell.tiles or cell.passes else 16) * self._slots)


def announce(seconds: float) -> None:
    """Tell how long a long job will take, going by this machine's speed at matrix products."""
    if seconds < _LONG:
        return
    rows, fastest = np.ones((2, 512, 512), np.float32), np.inf
    with runtime.blas_threads(1):
        for _ in range(3):
            start = time.perf_counter()
            rows[0] @ rows[1].T
            fastest = min(fastest, time.perf_counter() - start)
    seconds *= (1 + FLOPS * fastest / (2 * 512**3)) / 2
    runtime.current().observer.announce(f"this will take about {format_duration(seconds)}")
