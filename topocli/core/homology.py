"""Persistent H1 of a Vietoris–Rips complex, absolute and relative, without listing triangles.

docs/exact-srtd.md gives the method and why it is exact. An *event* is one integer: a float32 time
in the high half, then two 16-bit vertices.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from topocli import runtime
from topocli.core import classes as sums
from topocli.core.arrays import Array, Ints, Pairs, pack, spans
from topocli.core.classes import FULL, Classes, Pool
from topocli.core.jit import helper, kernel, popcount, subroutine, trailing_zeros
from topocli.errors import LimitError

NEVER = 2**63 - 1

_EDGE, _RELATION, _CLASSES, _LIVE = range(4)  # the counters
_BIRTH, _ABSOLUTE_DEATH, _RELATIVE_DEATH = range(3)  # the rows of `bars`
_PARENT, _SIZE, _LINK = range(3)  # the rows of `forest`
_CHUNK = 2**20  # edges between reports of progress
_LARGEST_POOL = 2**30 - 1
_FEW = 6  # vertices, below which asking each for a settled neighbour beats sweeping rows


class Lifetimes(NamedTuple):
    """The events at which classes are born and die. An edge that joins components is no cycle."""

    birth: Ints
    absolute_death: Ints  # in H1(u): NEVER if it lasts, and the birth itself if it is no cycle
    relative_death: Ints  # in H1(u, v)


def event_pairs(events: Ints, sample: Ints) -> Pairs:
    """The pairs of samples of some events, given each vertex's sample."""
    return pack(sample[events >> 16 & 0xFFFF], sample[events & 0xFFFF])


def essential_edges(n: int, bands: Iterable[Ints]) -> Ints:
    """The sorted edges that close no triangle when they enter: the relative neighbourhood graph."""
    present, kept = np.zeros((n, -(-n // 64)), np.int64), [np.empty(0, np.int64)]
    for edges in bands:
        for span in spans(len(edges), _CHUNK):
            kept.append(edges[span][: _keep_essential(edges[span], present)].copy())
        del edges  # before the next are listed
        runtime.stop_if_cancelled()
    return np.concatenate(kept)


def persistent_h1(
    n: int, bands: Iterable[Ints], relations: Ints, memory: float, contracted: int = 0
) -> Lifetimes:
    """Reduce the sorted edges of u, in `bands`, and the sorted essential edges of v as `relations`.

    `memory` bounds the bytes of the stored values, which cannot be known beforehand. The first
    `contracted` vertices are one simplex from the start, whose edges are not listed.
    """
    words = -(-n // 64)
    present, nonzero = np.zeros((2, n, words), np.int64)
    degree = np.zeros(n, np.int32)
    values = np.empty(n * (n - 1) // 2, np.int32)
    forest = np.array([np.arange(n), np.ones(n), np.zeros(n)], np.int32)
    if contracted:
        simplex = np.packbits(np.arange(64 * words) < contracted, bitorder="little").view(np.int64)
        present[:contracted], own = simplex, np.arange(contracted)
        present[own, own >> 6] ^= 1 << (own & 63)
        forest[_PARENT, :contracted], forest[_SIZE, 0] = 0, contracted
    pool = _new_pool(256 * n)
    classes: Array = np.zeros((2, sums.ROWS, 4 * n), np.int32)
    bars: Array = np.empty((3, 4 * n), np.int64)
    counters, stale = np.zeros(4, np.int64), 0  # edges since the flags were refreshed
    lune = np.empty((2, words), np.int64)

    with runtime.stage("Homology", (n * (n - 1) - contracted * (contracted - 1)) / 2) as advance:
        for edges in chain(bands, [np.array([NEVER])]):
            counters[_EDGE] = 0
            while (start := int(counters[_EDGE])) < len(edges):
                flagged = int(degree.sum()) // 2
                stop = min(start + min(flagged + 8 * n, _CHUNK), len(edges))
                _reduce(
                    edges, relations, stop, present, nonzero, degree, values, forest, pool,
                    classes[0], classes[1], bars, counters, lune[0], lune[1],
                )  # fmt: skip
                advance(int(counters[_EDGE]) - start)
                if counters[_CLASSES] + 1 == bars.shape[1]:
                    classes, bars = (
                        np.concatenate([old, np.zeros_like(old)], -1) for old in (classes, bars)
                    )
                elif counters[_EDGE] < stop:
                    pool = _collected(pool, nonzero, values, classes, memory - 2 * bars.nbytes)
                elif (stale := stale + stop - start) >= flagged:
                    _refresh(nonzero, degree, values, pool, classes[0])
                    stale = 0
            del edges  # before the next are listed
    return Lifetimes(*bars[:, : counters[_CLASSES]])


def _collected(pool: Pool, nonzero: Array, values: Pool, classes: Array, memory: float) -> Pool:
    """A new pool with the records still in use, and room for more."""
    target = _new_pool(len(pool))
    _collect(pool, target, nonzero, values, classes)
    used, terms = int(target[sums.TOP]), classes.shape[-1]
    # Collecting visits every non-zero edge, so leave room in proportion.
    flagged = int(np.bitwise_count(nonzero.view(np.uint64)).sum()) // 2
    size = 3 * used + max(flagged, nonzero.size, terms, len(pool) // 2)
    size = int(min(size, _LARGEST_POOL, (memory - 2 * classes.nbytes) / 8))
    if size < 1.25 * used + terms:
        raise LimitError(
            f"the exact barcode of these {len(nonzero):,} samples has outgrown the memory budget. "
            "Use --sample, --lite or a larger --max-memory."
        )
    pool = _new_pool(size)
    pool[:used] = target[:used]
    return pool


def _new_pool(size: int) -> Pool:
    pool = np.empty(size + sums.FIRST_RECORD, np.int32)
    pool[0], pool[sums.TOP] = 0, sums.FIRST_RECORD
    return pool


@helper
def _ends(event: int) -> tuple[int, int]:
    return event >> 16 & 0xFFFF, event & 0xFFFF


@helper
def _slot(i: int, j: int) -> int:
    return i * (i - 1) // 2 + j if i > j else j * (j - 1) // 2 + i


@helper
def _flip(rows: Array, i: int, j: int) -> None:
    rows[i, j >> 6] ^= 1 << (j & 63)
    rows[j, i >> 6] ^= 1 << (i & 63)


@helper
def _meet(first: Array, second: Array) -> bool:
    for w in range(len(first)):  # noqa: SIM110
        if first[w] & second[w]:
            return True
    return False


@kernel
def _keep_essential(edges: Ints, present: Array) -> int:
    count = 0
    for event in edges:
        i, j = _ends(event)
        if not _meet(present[i], present[j]):
            edges[count] = event
            count += 1
        _flip(present, i, j)
    return count


@helper
def _flag(nonzero: Array, degree: Array, i: int, j: int, change: int) -> None:
    _flip(nonzero, i, j)
    degree[i] += change
    degree[j] += change


@subroutine
def _value(
    nonzero: Array, degree: Array, values: Pool, pool: Pool, absolute: Classes, i: int, j: int
) -> int:
    """The current class in H1(u) of the cycle that an earlier edge closes with the tree."""
    if not nonzero[i, j >> 6] >> (j & 63) & 1:
        return 0
    value = sums.current(pool, absolute, np.int64(values[_slot(i, j)]))  # type: ignore[arg-type]
    if value == 0:
        _flag(nonzero, degree, i, j, -1)
    elif value != FULL:
        values[_slot(i, j)] = value
    return value


@subroutine
def _impose(
    pool: Pool, relative: Classes, forest: Array, bars: Ints, cycle: int, i: int, j: int, event: int
) -> bool:
    """Make a cycle plus the tree's path from i to j zero in H1(u, v). False if the pool is full."""
    count = sums.toggle_all(pool, relative, cycle, 0)
    for vertex in (i, j):
        while forest[_PARENT, vertex] != vertex:
            count = sums.toggle(relative, forest[_LINK, vertex], count)
            vertex = forest[_PARENT, vertex]
    value = sums.finish(pool, relative, count)
    if value > 0:
        value = sums.current(pool, relative, value)
    if value > 0:
        value = sums.kill(pool, relative, value)
        if value != FULL:
            bars[_RELATIVE_DEATH, value] = event
    return value != FULL


@subroutine
def _joins(forest: Array, i: int, j: int, born: int) -> bool:
    """Join two components, if they are two, by a class that runs from root to root.

    It differs from the edge's own class by older ones, and any tree path is then a sum of at most
    2 log n classes.
    """
    while forest[_PARENT, i] != i:
        i = forest[_PARENT, i]
    while forest[_PARENT, j] != j:
        j = forest[_PARENT, j]
    if i != j:
        small, large = (i, j) if forest[_SIZE, i] < forest[_SIZE, j] else (j, i)
        forest[_PARENT, small], forest[_LINK, small] = large, born
        forest[_SIZE, large] += forest[_SIZE, small]
    return i != j


@kernel
def _reduce(
    edges: Ints, relations: Ints, stop: int, present: Array, nonzero: Array, degree: Array,
    values: Pool, forest: Array, pool: Pool, absolute: Classes, relative: Classes, bars: Ints,
    counters: Ints, settled: Ints, rest: Ints,
) -> None:  # fmt: skip
    """Add edges up to `stop`, or return early for more room. An edge can always be started over.

    `present` and `nonzero` are bitset rows: the edges so far, and those not known to be 0.
    """
    words = len(settled)
    for index in range(counters[_EDGE], stop):
        counters[_EDGE] = index
        event = edges[index]
        while counters[_RELATION] < len(relations):
            relation = relations[counters[_RELATION]]
            if relation >> 32 >= event >> 32:
                break
            i, j = _ends(relation)
            cycle = _value(nonzero, degree, values, pool, absolute, i, j)
            if cycle == FULL or not _impose(pool, relative, forest, bars, cycle, i, j, relation):
                return
            counters[_RELATION] += 1
        if event == NEVER:
            break

        # The lune: the vertices k that close a triangle with (i, j). It is settled where the
        # triangle's relation is known to hold, as at first where (i, k) and (j, k) are both 0.
        i, j = _ends(event)
        row_i, row_j = present[i], present[j]
        any_settled, left, value = 0, 0, 0
        if counters[_LIVE] == 0 or degree[i] + degree[j] == 0:
            any_settled = int(_meet(row_i, row_j))
        else:
            flags_i, flags_j = nonzero[i], nonzero[j]
            for w in range(words):
                both, flagged = row_i[w] & row_j[w], flags_i[w] | flags_j[w]
                settled[w], rest[w] = both & ~flagged, both & flagged
                any_settled |= both & ~flagged
                left += popcount(both & flagged)

        if not any_settled and not left:
            born = counters[_CLASSES]
            value = sums.create(pool, absolute, born)
            if value == FULL or born + 1 == bars.shape[1]:
                return
            counters[_CLASSES] += 1
            relative[sums.SUBSTITUTE, born] = sums.ALIVE
            bars[_BIRTH, born] = event
            bars[_ABSOLUTE_DEATH, born] = bars[_RELATIVE_DEATH, born] = NEVER
            if _joins(forest, i, j, born):
                bars[_ABSOLUTE_DEATH, born], value = event, 0
            else:
                for k in range(len(degree) if counters[_LIVE] == 0 else 0):
                    if degree[k]:  # with no class alive, every flag is stale
                        degree[k] = nonzero[k, :] = 0
                counters[_LIVE] += 1

        w, pivot = 0, -1
        if left and any_settled:
            while not settled[w]:
                w += 1
            pivot, w = 64 * w + trailing_zeros(settled[w]), 0
        while left:
            if pivot >= 0 and left > _FEW:
                # A neighbour of a settled vertex is settled: the tetrahedron's other faces hold.
                row, left, pivot = present[pivot], 0, -1
                for x in range(words):
                    settled[x] |= rest[x] & row[x]
                    rest[x] &= ~row[x]
                    left += popcount(rest[x])
                continue
            while not rest[w]:
                w += 1
            k = 64 * w + trailing_zeros(rest[w])
            if not (any_settled and _meet(present[k], settled)):
                first = _value(nonzero, degree, values, pool, absolute, i, k)
                second = _value(nonzero, degree, values, pool, absolute, j, k)
                around = sums.add(pool, absolute, first, second)
                if around == FULL:
                    return
                if not any_settled:
                    value, any_settled = around, 1
                elif around != value:
                    boundary = sums.add(pool, absolute, around, sums.current(pool, absolute, value))
                    if boundary == FULL:
                        return
                    if boundary:
                        if len(relations) and not _impose(
                            pool, relative, forest, bars, boundary, i, i, event
                        ):
                            return
                        dead = sums.kill(pool, absolute, boundary)
                        if dead == FULL:
                            return
                        bars[_ABSOLUTE_DEATH, dead] = event
                        counters[_LIVE] -= 1
            settled[w] |= rest[w] & -rest[w]
            rest[w] &= rest[w] - 1
            pivot, left = k, left - 1

        _flip(present, i, j)
        if value:
            values[_slot(i, j)] = value
            _flag(nonzero, degree, i, j, 1)
    counters[_EDGE] = stop


@kernel
def _refresh(nonzero: Array, degree: Array, values: Pool, pool: Pool, absolute: Classes) -> None:
    """Clear the flags of the edges whose classes have died, which spares most lunes a search."""
    for i in range(len(nonzero)):
        for w in range((i >> 6) + 1 if degree[i] else 0):
            word = nonzero[i, w]
            while word:
                j = 64 * w + trailing_zeros(word)
                word &= word - 1
                if j < i and _value(nonzero, degree, values, pool, absolute, i, j) == FULL:
                    return


@kernel
def _collect(pool: Pool, target: Pool, nonzero: Array, values: Pool, classes: Array) -> None:
    """Copy the records still in use to a new pool."""
    for table in range(2):
        substitutes = classes[table, sums.SUBSTITUTE]
        for term in range(len(substitutes)):
            if substitutes[term] > 0:
                substitutes[term] = sums.move(pool, substitutes[term], target)
    for i in range(len(nonzero)):
        for w in range((i >> 6) + 1):
            word = nonzero[i, w]
            while word:
                j = 64 * w + trailing_zeros(word)
                word &= word - 1
                if j < i:
                    values[_slot(i, j)] = sums.move(pool, values[_slot(i, j)], target)
