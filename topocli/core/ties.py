"""Equal distances: when two count as equal, and which then comes first.

Each row has a fixed pseudo-random place on a line, and the pair whose places are nearer comes
first. So copies of a row form a chain, and tied edges spread over the rows in any row order.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from topocli.core.arrays import LOW_HALF, Array, Floats, Ints, Pairs, unpack

TIE = 1e-12  # relative; float64 rounding stays well below it

Keys = Callable[[Pairs], Ints]


@lru_cache(maxsize=8)
def places(n: int) -> Ints:
    """The row numbers under SplitMix64's finalizer, to 62 bits."""
    z = np.arange(1, n + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
    return np.array((z ^ z >> np.uint64(31)) >> np.uint64(2), np.int64)


def tie_keys(n: int, pairs: Pairs) -> Ints:
    i, j = unpack(pairs)
    keys: Ints = np.abs(places(n)[i] - places(n)[j])
    return keys


def rises(ordered: Floats) -> Array:
    """Where sorted distances step up by more than rounding."""
    steps: Array = ordered[1:] > ordered[:-1] * (1 + TIE)
    return steps


def edge_order(weights: Floats, pairs: Pairs, keys: Keys) -> Ints:
    """Sort by weight, and among equal weights by key."""
    order = weights.argsort()
    steps = rises(weights[order])
    if not steps.all():
        (tied,) = np.nonzero(~(np.append(steps, True) & np.append(True, steps)))
        ties, level = order[tied], np.append(0, steps.cumsum())[tied]
        by_key = keys(pairs[ties]).argsort()
        ranked = level[by_key] << 32 | np.arange(len(ties))
        ranked.sort()  # much faster than a stable argsort
        order[tied] = ties[by_key[ranked & LOW_HALF]]
    return order


def centred_ranks(values: Floats) -> Floats:
    """Average ranks less their mean, doubled so that they are whole numbers."""
    order, count = values.argsort(), len(values)
    steps, ranks = rises(values[order]), np.empty(count)
    if steps.all():
        ranks[order] = np.arange(1 - count, count, 2)
    else:
        edges = np.concatenate([[0], steps.nonzero()[0] + 1, [count]])
        ranks[order] = (edges[:-1] + edges[1:] - count).repeat(edges[1:] - edges[:-1])
    return ranks
