"""Distances between persistence diagrams: dSK (Tchitchek and Tierny, arXiv:2609.01528) and W2."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from topocli.scores.declaration import distance

if TYPE_CHECKING:
    from topocli.core.arrays import Floats
    from topocli.core.diagrams import DiagramPairs

_NORMALIZING = ("range", "infinite", "dim", "rescale", "max_dim")
on_curve = partial(distance, kind="diagram", also=(*_NORMALIZING, "level"))


@on_curve("dSK", "Sierpiński–Knopp distance")
def dsk(pairs: DiagramPairs) -> Floats:
    return pairs.along_curve(planar=False)


@on_curve("W-gamma", "planar cost of dSK's matching")
def w_gamma(pairs: DiagramPairs) -> Floats:
    return pairs.along_curve(planar=True)


@distance("W2", "2-Wasserstein distance, exact", kind="diagram", also=_NORMALIZING)
def w2(pairs: DiagramPairs) -> Floats:
    return pairs.optimal()
