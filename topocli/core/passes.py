"""One pass over the tiles of several matrices at once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Tile, shape_of, tile_side, tiles
from topocli.core.space import Graph

Share = tuple[int, int]  # this part's number, and how many parts there are


class Turnstile:
    """Lets threads through in the order of their tiles, so that they never change a result."""

    def __init__(self) -> None:
        self._next, self._changed = 0, threading.Condition()

    @contextmanager
    def __call__(self, turn: int) -> Iterator[None]:
        with self._changed:
            while self._next != turn:
                self._changed.wait(0.1)
                runtime.stop_if_cancelled()
            yield
            self._next += 1
            self._changed.notify_all()


def seconds_per_tile(space: Graph) -> float:
    """A rough time, which decides whether threads are worth starting."""
    return tile_side(space.n) ** 2 * (space.width + 200) * 1e-11


def for_each_tile(
    title: str,
    spaces: Sequence[Graph],
    visit: Callable[[int, Tile, Array], None],
    dtype: type[np.floating[Any]] = np.float32,
    share: Share = (0, 1),
    grid: Sequence[Tile] = (),
) -> None:
    """Call `visit` with each tile's turn, the tile, and a scratch tile for every space.

    Threads take a tile each, or, where tiles are few, `visit` may spread the spaces over them.
    """
    n = spaces[0].n
    grid = (grid or tiles(n))[share[0] :: share[1]]
    scratch = threading.local()

    def run(turn: int) -> None:
        if not hasattr(scratch, "values"):
            scratch.values = np.empty(len(spaces) * tile_side(n) ** 2, dtype)
        height, width = shape_of(grid[turn])
        stack = scratch.values[: len(spaces) * height * width].reshape(-1, height, width)
        visit(turn, grid[turn], stack)
        advance(1)

    with runtime.stage(title, len(grid)) as advance:
        if len(grid) > len(spaces):
            runtime.parallel_map(run, range(len(grid)))
        else:
            for turn in range(len(grid)):
                run(turn)


def sift(graph: Graph, collector: Any) -> None:
    """Hand one graph's lower bounds to one collector."""
    turnstile = Turnstile()

    def visit(turn: int, tile: Tile, stack: Array) -> None:
        out = stack[0]
        graph.lower(tile, graph.raw(tile, out), out)
        with turnstile(turn):
            collector.add([graph], tile, [out])

    for_each_tile("Distances", [graph], visit)
