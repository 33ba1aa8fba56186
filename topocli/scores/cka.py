"""Centred kernel alignment (Kornblith et al., 2019): the cosine between centred kernel matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from topocli import core
from topocli.errors import Undefined
from topocli.lazy import np
from topocli.scores.declaration import similarity
from topocli.summaries.kernels import Kernel, Linear
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Summary
from topocli.summaries.trees import Quantile

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Floats, Tile
    from topocli.core.quantile import Bracket

# The share of its terms that a norm must keep after centring, to be trusted in each precision.
_SURVIVES_FLOAT32, _SURVIVES_FLOAT64, _SURVIVES_AT_ALL = 0.02, 1e-6, 1e-13


def alignment(pair: Pair, kernel: Kernel, debiased: bool = False) -> tuple[float, float]:
    """The cosine, and for the biased form its mean over all shuffles."""
    pair.require_variation()
    attempts = [(kernel, _SURVIVES_FLOAT32), (replace(kernel, precise=True), _SURVIVES_AT_ALL)]
    if debiased:  # a far outlier drags the mean along, which U-centring must then cancel
        attempts[1:] = (attempts[1][0], _SURVIVES_FLOAT64), (AboutCentre(True), _SURVIVES_AT_ALL)
    for attempt, share in attempts:
        ab, aa, bb, a, b = pair[attempt]
        norms = core.hsic.hsic(aa, a, a, debiased), core.hsic.hsic(bb, b, b, debiased)
        lost = [
            side
            for side, (norm, size) in zip(pair.members, norms, strict=True)
            if not norm > share * size
        ]
        if not lost:
            both = math.sqrt(norms[0][0] * norms[1][0])
            cosine = min(core.hsic.hsic(ab, a, b, debiased)[0] / both, 1.0)
            return cosine, a.centred_trace * b.centred_trace / (pair.n - 1) / both
    raise Undefined(lost[0].label, "its centred kernel matrix is 0")


@dataclass(frozen=True)
class Centre(Summary[Representation, "Floats"]):
    """A point that outliers do not move. For a matrix, the squared distances to a central row."""

    eager = False

    def finish(self, member: Representation, collector: None) -> Floats:
        space, some = member.space, np.arange(0, member.n, 1 + member.n // 256)
        if isinstance(space, core.cloud.Cloud):
            return np.asarray(np.median(space.coordinates(some), axis=0))
        pivot = some[np.median(space.cross_bounds(some, some), axis=1).argmin()]
        distances = space.lengths(core.arrays.pack(np.arange(member.n), pivot))
        distances[pivot] = 0
        return np.square(distances / space.unit)


@dataclass(frozen=True)
class AboutCentre(Kernel):
    def fill(self, member: Representation, tile: Tile, out: Array) -> None:
        space, centre = member.space, member[Centre()]
        if isinstance(space, core.cloud.Cloud):
            left, right = (space.coordinates(span) - centre for span in tile)
            np.matmul(left, right.T, out=out)
        else:
            rows, columns = centre[tile[0], None], centre[tile[1]]
            # The two large terms first, whose difference is exact.
            np.subtract(np.maximum(rows, columns), space.squares(tile, space.unit, 0), out=out)
            out += np.minimum(rows, columns)


@dataclass(frozen=True)
class MedianWidth(Quantile):
    """The root of the median of all n² squared Euclidean distances."""

    fraction: float = 0.5

    def needs(self) -> Sequence[Summary[Any, Any]]:
        return ()

    def start(self, member: Representation) -> Bracket:
        fraction = 0.5 - 0.5 / max(member.n - 1, 1)
        return core.quantile.Bracket.sampled(member.space, fraction, positive=False)

    def rank(self, member: Representation) -> float:
        n = member.n  # zeros on the diagonal, and then each pair twice
        return max((((n * n - 1) // 2 - n) // 2 + (n * n // 2 - n) // 2) / 2, 0)

    def between(self, member: Representation, below: float, above: float, share: float) -> float:
        if member.space.angular:
            return math.sqrt(below + above)
        return math.hypot(below, above) / math.sqrt(2)


@dataclass(frozen=True)
class Gaussian(Kernel):
    def needs(self) -> Sequence[Summary[Any, Any]]:
        return [MedianWidth()]

    def fill(self, member: Representation, tile: Tile, out: Array) -> None:
        width = math.sqrt(2) * (member[MedianWidth()] or 1.0)
        squares = member.space.squares(tile, width, 0 if self.precise else 2e-5)
        np.exp(np.negative(squares, out=squares), out=squares)
        # Taking the median entry away now leaves less to cancel.
        np.subtract(squares, math.exp(-0.5), out=out, casting="same_kind")


kernel_alignment = partial(similarity, atol=1e-5, needs=[Linear()])


@kernel_alignment(
    "CKA", "linear kernel alignment", chance=lambda pair: alignment(pair, Linear())[1]
)
def cka(pair: Pair) -> float:
    return alignment(pair, Linear())[0]


@kernel_alignment("Debiased CKA", "CKA with unbiased HSIC", chance=lambda pair: 0.0)
def cka_debiased(pair: Pair) -> float:
    if pair.n < 4:
        raise Undefined(pair.label, "it needs at least 4 rows")
    return alignment(pair, Linear(), debiased=True)[0]


@kernel_alignment(
    "RBF CKA", "Gaussian kernel alignment", needs=[Gaussian()],
    chance=lambda pair: alignment(pair, Gaussian())[1],
)  # fmt: skip
def cka_rbf(pair: Pair) -> float:
    pair.require_variation()
    for side in pair.members:
        if side[MedianWidth()] == 0:
            raise Undefined(side.label, "its median distance is 0")
    return alignment(pair, Gaussian())[0]
