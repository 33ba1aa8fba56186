"""What some work needs in memory and in time: the sum of what its summaries declare."""

from functools import cache
from typing import NamedTuple

from topocli.core.arrays import tile_side
from topocli.engine.work import Item, Work
from topocli.errors import LimitError
from topocli.summaries.summary import Cost, Size, with_needs

MEGABYTE = 2**20
_BATCH_BYTES = 48 * MEGABYTE  # for the shuffles that share a pass


class Totals(NamedTuple):
    layer: Cost  # of each layer
    cell: Cost  # of each cell, in each turn


def _sum(costs: list[Cost]) -> Cost:
    tightest = min(costs, key=lambda cost: (cost.most_rows, not cost.remedy), default=Cost())
    return tightest._replace(
        held=sum(cost.held for cost in costs),
        lasting=sum(cost.lasting for cost in costs),
        working=max((cost.working for cost in costs), default=0),
        seconds=sum(cost.seconds for cost in costs),
        passes=sum(cost.passes for cost in costs),
        tiles=any(cost.tiles for cost in costs),
        precise=any(cost.precise for cost in costs),
        compiled=any(cost.compiled for cost in costs),
    )


class Costs:
    def __init__(self, work: Work, threads: int) -> None:
        self.work, self.threads = work, threads
        self.loading_threads = min(threads, 4)
        self.of = cache(self._totals)

    def _totals(self, size: Size, turn: int = 0) -> Totals:
        work, summaries = self.work, with_needs(self.work.summaries(turn))
        own = [q.bound(q.cost, work.options)(size) for q in work.in_turn(turn)]
        return Totals(
            _sum([s.cost(size) for s in summaries if s.eager and not s.paired]),
            _sum([*(s.cost(size) for s in summaries if s.paired or not s.eager), *own]),
        )

    def base(self, item: Item) -> float:
        """Python, its libraries, Numba's compiler, each thread's buffers and its float64 blocks."""
        (layer, cell), (n, width) = self.of(item.size), item.size[:2]
        side, compiled = tile_side(n), layer.compiled or cell.compiled or not width
        threads = self.threads if n > side else min(self.threads, 2)
        blocks = 3 if layer.precise or cell.precise or not width else 1
        workspace = threads * 8 * side * (blocks * side + 2 * min(width, 4096))
        return ((230 if compiled else 70) + 10 * self.threads) * MEGABYTE + workspace

    def _scratch(self, size: Size) -> int:
        side = tile_side(size.n)
        return side * side * (4 if size.width else 8) * (self.threads if size.n > side else 1)

    def _shuffle(self, size: Size) -> float:
        """One shuffled copy of a layer."""
        layer, cell = self.of(size, 1)
        held = layer.held * (layer.passes > 0) + layer.lasting + 100 * size.n
        return held + self._scratch(size) * (cell.tiles or cell.passes > 0)

    def batch(self, item: Item, layers: int, cells: int) -> int:
        """How many shuffles to take together."""
        each = layers * self._shuffle(item.size) + cells * (self.of(item.size, 1).cell.held + 1500)
        return int(max(1, min(_BATCH_BYTES // each, 64)))

    def resident(self, item: Item, keep: bool) -> float:
        """One layer, while a block uses it."""
        n, width = item.size[:2]
        frame = 4 * n * width
        if keep and width:
            frame = 4 * n * n if self.shuffles_tiles(item) else 2 * n * (n + 2 * tile_side(n))
        shuffle = self._shuffle(item.size) if self.work.turns else 0
        held = self.of(item.size).layer.held + (200 + min(width, 2048)) * n + 4000
        return item.nbytes + frame + self._scratch(item.size) + held + shuffle

    def per_cell(self, item: Item) -> float:
        held = sum(self.of(item.size, turn).cell.held for turn in range(1 + bool(self.work.turns)))
        return held + 2000 + 600 * self.work.turns

    def working(self, item: Item) -> float:
        """One cell, while it is worked on."""
        return max(part.working for part in self.of(item.size))

    def repeats_pass(self, item: Item, turn: int = 0) -> bool:
        """Whether a layer's tiles are needed again for each new partner."""
        cell = self.of(item.size, turn).cell
        return cell.tiles or cell.passes > 0

    def shuffles_tiles(self, item: Item) -> bool:
        return bool(self.work.turns) and self.repeats_pass(item, 1)

    def pass_seconds(self, item: Item) -> float:
        layer, cell = self.of(item.size)
        passes = (layer.tiles or cell.tiles) + layer.passes + cell.passes
        loading = item.size.n * item.size.width * 3e-9 + 3e-4
        return passes * item.size.pass_seconds + layer.seconds + loading

    def cell_seconds(self, item: Item) -> float:
        shuffled = self.work.turns * (1e-4 + self.of(item.size, 1).cell.seconds)
        return 1e-4 + self.of(item.size).cell.seconds + shuffled

    def refuse_hopeless(self, item: Item) -> None:
        """Stop at once if no amount of memory or patience would do."""
        cost = _sum(list(self.of(item.size)))
        if item.size.n > cost.most_rows:
            raise LimitError(
                f"{item.label} has {item.size.n:,} rows, and {cost.job} takes at most "
                f"{cost.most_rows:,}, whatever the --max-memory. "
                f"Use --sample {cost.most_rows // (2 if item.size.first else 1)}{cost.remedy}."
            )
