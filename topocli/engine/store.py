"""The representations of a job, of which only as many as fit stay loaded."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from topocli import runtime
from topocli.core.arrays import Ints, Singles
from topocli.core.passes import Share
from topocli.engine.block import Block
from topocli.engine.costs import Costs
from topocli.engine.plan import Plan
from topocli.engine.work import Item, Outcome, Work
from topocli.summaries.subjects import Representation

Done = Callable[[int, Outcome], None]  # takes a cell's number


class Task(NamedTuple):
    """One block of cells, with all that a thread or another machine needs to run it."""

    numbers: Ints
    cells: Ints
    items: Mapping[int, Item]
    work: Work
    plan: Plan


class Store:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._members: dict[int, Representation] = {}
        self._loaded: dict[int, float] = {}  # sizes, the least recently used first
        self._total = 0.0
        self._users: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._costs: Costs | None = None

    @contextmanager
    def _block(self, task: Task, shared: bool) -> Iterator[Block]:
        with self._lock:
            if self._costs is None or self._costs.work is not task.work:
                self._costs = Costs(task.work, self._threads)
            costs = self._costs
            self._users.update(task.items.keys())
            for k, item in task.items.items():
                if k not in self._members:
                    self._members[k] = Representation(
                        item.label, item.size.n, item.load, item.size.first
                    )
                self._total -= self._loaded.pop(k, 0)
                self._loaded[k] = costs.resident(item, task.plan.keep)
                self._total += self._loaded[k]
            self.make_room(task.plan.resident)
        members, last = {k: self._members[k] for k in task.items}, set(task.cells[:, -1].tolist())
        spare: list[Singles] = []

        def load(k: int) -> None:
            space = members[k].space
            if task.plan.keep and not shared:
                space.keep(spare, mirrored=k in last and costs.shuffles_tiles(task.items[k]))
            if shared:  # every share must start alike, whatever this process has found before
                members[k] = Representation(members[k].label, space.n, lambda: space)
            advance(1)

        try:
            largest = max(item.size.n * item.size.width for item in task.items.values())
            with runtime.stage("Preparing", len(members)) as advance:
                runtime.parallel_map(load, members, largest * 3e-9, costs.loading_threads)
            spare.clear()
            yield Block(members, task.cells.tolist(), task.work, task.plan)
        finally:
            with self._lock:
                self._users.subtract(task.items.keys())

    def make_room(self, room: float) -> None:
        for k in list(self._loaded) if self._total > room else ():
            if self._total > room and not self._users[k]:
                self._members[k].release()
                self._total -= self._loaded.pop(k)

    def part(self, task: Task, share: Share) -> Any:
        with self._block(task, shared=True) as block:
            return block.part(share)

    def run(self, task: Task, done: Done, parts: Sequence[Any] = ()) -> None:
        with self._block(task, shared=bool(parts)) as block:
            block.evaluate(lambda k, outcome: done(int(task.numbers[k]), outcome), parts)
