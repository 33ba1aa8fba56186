"""Rows that repeat. The tree of the distinct rows gives that of them all, ties included."""

from functools import cached_property

import numpy as np

from topocli.core import ties
from topocli.core.arrays import LOW_HALF, Ints, Pairs, pack
from topocli.core.jit import kernel
from topocli.core.space import Overlay, Space
from topocli.core.tree import Tree, spanning_tree


class Distinct(Overlay):
    """One vertex for all the copies of a row. An edge stands for the first of its pairs."""

    def __init__(self, space: Space, first: Ints) -> None:
        """`first` gives each sample's first copy."""
        self._places = ties.places(space.n)
        self._samples = np.lexsort((self._places, first))
        self._starts = np.flatnonzero(np.diff(first[self._samples], prepend=-1, append=-1))
        super().__init__(space.take(first[self._samples[self._starts[:-1]]]))

    @cached_property
    def places(self) -> Ints:
        alone = np.diff(self._starts) == 1
        return np.where(alone, self._places[self._samples[self._starts[:-1]]], -1)

    def tie_keys(self, pairs: Pairs) -> Ints:
        return ties.tie_keys(len(self._samples), self._lift(pairs))

    def _lift(self, pairs: Pairs) -> Pairs:
        ends = np.empty((2, len(pairs)), np.int64)
        _nearest_places(self._places[self._samples], self._starts, pairs, ends)
        return pack(*self._samples[ends])

    def whole(self, tree: Tree) -> Tree:
        """The tree of all the rows, from that of the distinct ones."""
        # Different rows may be at distance 0 too, as parallel ones are under the angular metrics.
        zeros = int(tree.weights.searchsorted(0, "right"))
        labels = tree.clusters(zeros).repeat(np.diff(self._starts))
        order = np.lexsort((self._places[self._samples], labels))
        samples, labels = self._samples[order], labels[order]
        chains = pack(samples[:-1], samples[1:])[labels[:-1] == labels[1:]]

        pairs = np.concatenate([chains, self._lift(tree.pairs[zeros:])])
        weights = np.concatenate([np.zeros(len(chains)), tree.weights[zeros:]])
        return spanning_tree(len(samples), pairs, weights)


@kernel
def _nearest_places(places: Ints, starts: Ints, pairs: Pairs, ends: Ints) -> None:
    """For each two sorted runs of places, the entries that are nearest to each other."""
    for k in range(len(pairs)):
        few, many = pairs[k] >> 32, pairs[k] & LOW_HALF
        if starts[few + 1] - starts[few] > starts[many + 1] - starts[many]:
            few, many = many, few
        least = 2**63 - 1
        for p in range(starts[few], starts[few + 1]):
            low, high = starts[many], starts[many + 1] - 1
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if places[middle] < places[p] else (low, middle)
            for q in (low, high):
                if abs(places[p] - places[q]) < least:
                    least, ends[0, k], ends[1, k] = abs(places[p] - places[q]), p, q
