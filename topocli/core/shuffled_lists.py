"""How often a shuffle puts one row in another's list of neighbours, exactly.

Without ties that is k / (n − 1) for every pair. But ties follow the row numbers, which a shuffle
leaves in place. So a row that comes early in another's order of ties is listed more often, and two
unrelated inputs with many ties share neighbours.
"""

import numpy as np

from topocli.core import ties
from topocli.core.arrays import Floats, Ints
from topocli.core.nearest import Lists


def tie_ranks(lists: Lists) -> Ints:
    """For each neighbour, how many rows would come before it if all distances were equal."""
    places = ties.places(len(lists.rows))
    line = np.sort(places)
    centres = places[:, None]
    gaps = np.abs(places[lists.rows] - centres)
    within = line.searchsorted(centres + gaps) - line.searchsorted(centres - gaps, "right")
    ranks: Ints = within - 1  # the row itself is within too
    return ranks


def listing_odds(lists: Lists) -> Floats:
    """By tie rank, the chance that a row is in another's list once the rows are shuffled."""
    n, k = lists.rows.shape
    seats = np.count_nonzero(lists.distances * (1 + ties.TIE) >= lists.distances[:, -1:], axis=1)
    contests = np.column_stack([seats, seats + lists.left_out])[lists.left_out > 0]
    log_factorials = np.append(0, np.log(np.arange(1, n)).cumsum())

    odds = np.full(n - 1, k / (n - 1))
    for (seats, rivals), count in zip(
        *np.unique(contests, axis=0, return_counts=True), strict=True
    ):
        wins = _wins_by_rank(seats, rivals, log_factorials)
        # Those seats go to the rivals that win, and not to any row alike.
        odds += count / n * (rivals * wins - seats) / (n - 1)
    return odds


def _wins_by_rank(seats: int, rivals: int, log_factorials: Floats) -> Floats:
    """By tie rank, the chance that one of some tied `rivals` gets one of their `seats`.

    The other rivals lie at random among the other rows. It wins if the one that would take the
    last seat comes after it, and that one's rank is negative hypergeometric.
    """

    def log_choose(total: Ints | int, chosen: int) -> Floats:
        logs: Floats = log_factorials[total] - log_factorials[total - chosen]
        return logs - float(log_factorials[chosen])

    others = len(log_factorials) - 2
    before, after = seats - 1, rivals - 1 - seats
    ranks = np.arange(before, others - after)
    ways = log_choose(ranks, before) + log_choose(others - 1 - ranks, after)
    fills_last_seat = np.zeros(others + 1)
    fills_last_seat[ranks + 1] = np.exp(ways - log_choose(others, rivals - 1))
    wins: Floats = 1 - fills_last_seat.cumsum()
    return wins
