"""PLDiv: diversity as the area under the persistence landscapes of a set."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from topocli import core
from topocli.lazy import np
from topocli.scores.declaration import diversity, quantity
from topocli.summaries.homology import Barcode
from topocli.summaries.subjects import Representation
from topocli.summaries.summary import Cost
from topocli.summaries.trees import factor, scale_needs, tree_of

if TYPE_CHECKING:
    from topocli.core.arrays import Floats
    from topocli.core.bars import Bars


def area(lengths: Floats) -> float:
    """Each finite bar is a tent of area length² / 4, and the landscapes only restack the tents."""
    return float(np.square(lengths[lengths < np.inf]).sum()) / 4


@diversity("PLDiv", "area under the landscapes", needs=lambda **options: [Barcode(**options)])
def pldiv(member: Representation, *, rescale: bool, max_dim: int, max_edge: float | None) -> float:
    barcode = Barcode(rescale, max_dim, max_edge)
    if max_dim > 0:
        return area(member[barcode].lengths)
    weights = member[barcode.tree].weights * factor(member, rescale)
    return area(np.minimum(weights, max_edge or math.inf))


@diversity(
    "Sparse PLDiv", "PLDiv of a sparse graph", needs=lambda rescale, **_: scale_needs(rescale),
    cost=lambda size, **_: Cost(working=1200 * size.n, passes=2, precise=True),
)  # fmt: skip
def pldiv_sparse(
    member: Representation, *, rescale: bool, epsilon: float, max_edge: float | None
) -> float:
    weights = tree_of(core.sparse.SparseRips(member.space, epsilon)).weights
    return area(np.minimum(weights * factor(member, rescale), max_edge or math.inf))


@quantity(kind="set", needs=lambda **options: [Barcode(**options)])
def bars(member: Representation, *, rescale: bool, max_dim: int, max_edge: float | None) -> Bars:
    return member[Barcode(rescale, max_dim, max_edge)]
