"""Vendi (Friedman and Dieng), DCScore (Zhu et al.) and MagArea (Limbeck et al.)."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from topocli import core, runtime
from topocli.errors import Undefined
from topocli.lazy import np
from topocli.scores.declaration import Summaries, diversity, quantity
from topocli.summaries.subjects import Representation
from topocli.summaries.summary import Cost, Size
from topocli.summaries.trees import Quantile, factor, scale_needs

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Floats, Tile
    from topocli.core.magnitude import Magnitude

VENDI_LIMIT, MAGAREA_LIMIT = 20_000, 12_000  # rows
_SCALES = 30
_CONVERGED = 0.95


def _scale(rescale: bool, **_: Any) -> Summaries:
    return scale_needs(rescale)


@quantity(kind="set", needs=lambda rescale: [Quantile(0.5), *scale_needs(rescale)])
def median_distance(member: Representation, *, rescale: bool) -> float | None:
    """The median positive distance, if there is one. The default bandwidth comes from these."""
    return member[Quantile(0.5)] * factor(member, rescale) or None


def _kernel_less_one(
    member: Representation, rescale: bool, kernel: str, bandwidth: float | None,
    tile: Tile, tolerance: float,
) -> Array:  # fmt: skip
    """A tile of K − 1, within about `tolerance`."""
    space, by = member.space, factor(member, rescale)
    if kernel == "auto" and space.angular:
        exponent = space.squares(tile, math.sqrt(2 / by), tolerance)
        return np.negative(exponent, out=exponent)
    sigma = (bandwidth or 1.0) / by  # without one, every distance is 0
    if kernel == "laplacian":
        exponent = space.distances(tile) / sigma
    elif space.angular:
        exponent = np.square(space.distances(tile) / sigma) / 2
    else:
        exponent = space.squares(tile, math.sqrt(2) * sigma, tolerance)
    np.exp(np.negative(exponent, out=exponent), out=exponent)
    return np.subtract(exponent, 1, out=exponent)


def _spectrum_cost(size: Size, rescale: bool, kernel: str, **_: Any) -> Cost:
    linear = size.angular and kernel == "auto" and not rescale
    order = min(size.n, size.width) if linear else size.n
    return Cost(
        working=17 * order**2, seconds=order**3 * 1e-10, passes=order / size.n, precise=True,
        most_rows=VENDI_LIMIT if order > VENDI_LIMIT else math.inf, job="vendi, which is cubic,",
        remedy=", --metric cosine" * (not size.angular),
    )  # fmt: skip


@diversity("Vendi", "effective number of samples", needs=_scale, cost=_spectrum_cost)
def vendi(member: Representation, *, rescale: bool, kernel: str, bandwidth: float | None) -> float:
    """exp of the entropy of the eigenvalues of K / n."""
    space, n = member.space, member.n
    linear = kernel == "auto" and space.angular and not rescale
    if linear and isinstance(space, core.cloud.Cloud) and space.width < n:
        gram = np.zeros((space.width, space.width))  # YᵀY has the same spectrum as YYᵀ
        for span in core.arrays.spans(n, 4096):
            rows = space.coordinates(span)
            gram += rows.T @ rows
    else:
        gram = np.zeros((n, n))

        def fill(tile: Tile) -> None:
            np.add(_kernel_less_one(member, rescale, kernel, bandwidth, tile, 0), 1, out=gram[tile])

        runtime.parallel_map(fill, core.arrays.tiles(n))
    with runtime.stage("Eigenvalues", 0):
        eigenvalues = np.linalg.eigvalsh(gram.T) / n  # it reads one triangle
    positive = eigenvalues[eigenvalues > 0]
    return math.exp(-float(positive @ np.log(positive)))


@diversity(
    "DCScore", "trace of the kernel's softmax", needs=_scale,
    cost=lambda size, **_: Cost(passes=2, precise=True),
)  # fmt: skip
def dcscore(
    member: Representation, *, rescale: bool, kernel: str, bandwidth: float | None,
    temperature: float,
) -> float:  # fmt: skip
    """The trace of the row-wise softmax of K / τ. The diagonal of K is 1, its greatest value."""
    spans, tolerance = core.arrays.spans, 5e-6 * temperature * (temperature > 0.05)

    def sums(tile: Tile) -> tuple[Floats, Floats]:
        block = _kernel_less_one(member, rescale, kernel, bandwidth, tile, tolerance)
        np.exp(np.divide(block, temperature, out=block), out=block)
        advance(1)
        columns = sum(block[span].sum(0).astype(np.float64) for span in spans(len(block), 64))
        return block.sum(1), np.asarray(columns)

    total, grid = np.zeros(member.n), core.arrays.tiles(member.n)
    with runtime.stage("Kernel", len(grid)) as advance:
        for batch in spans(len(grid), 256):
            found = runtime.parallel_map(sums, grid[batch])
            for (down, across), (rows, columns) in zip(grid[batch], found, strict=True):
                total[down] += rows
                total[across] += columns * (down != across)
    return float((1 / total).sum())


def _magnitude(member: Representation, rescale: bool) -> Magnitude:
    return core.magnitude.Magnitude(member.space.dense(np.float64, 1 / factor(member, rescale)))


def _solving_cost(size: Size, **_: Any) -> Cost:
    return Cost(
        working=32 * size.n**2, seconds=size.n**3 * 1e-10, precise=True, most_rows=MAGAREA_LIMIT,
        job="magarea, which is cubic,",
    )  # fmt: skip


@quantity(kind="set", needs=_scale, cost=_solving_cost)
def convergence_scale(member: Representation, *, rescale: bool) -> float | None:
    """The scale at which the magnitude reaches 0.95 of the distinct rows, if there are two."""
    from scipy.optimize import brentq

    magnitude = _magnitude(member, rescale)
    if magnitude.n < 2:
        return None

    @cache
    def shortfall(log_t: float) -> float:
        advance(0)
        # On this scale the magnitude is nearly a straight line, so the search takes few steps.
        missing = max(1 - magnitude(math.exp(log_t)) / magnitude.n, 1e-300)
        return math.log(missing / (1 - _CONVERGED))

    with runtime.stage("Magnitude's scale", 0) as advance:
        low = math.log(5 / magnitude.typical_gap())
        step = 0.5 if shortfall(low) > 0 else -0.5
        try:
            while (shortfall(low + step) > 0) == (step > 0):
                low, step = low + step, 1.5 * step
            return math.exp(brentq(shortfall, low, low + step, xtol=1e-5))
        except (np.linalg.LinAlgError, OverflowError):
            return None


@diversity(
    "MagArea", "area under the magnitude function", rtol=1e-3, needs=_scale, cost=_solving_cost
)
def magarea(member: Representation, *, rescale: bool, t_cut: float | None) -> float:
    """The trapezoid integral of the magnitude function, from 0 to the cut."""
    if t_cut is None:
        raise Undefined(member.label, "no set has two distinct rows to find a scale; give --t-cut")
    magnitude = _magnitude(member, rescale)
    scales, values = np.linspace(0, t_cut, _SCALES), np.ones(_SCALES)
    with runtime.stage("Magnitude", _SCALES - 1) as advance:
        for k in range(_SCALES - 1, 0, -1):  # the best conditioned first
            try:
                values[k] = magnitude(scales[k])
            except np.linalg.LinAlgError:
                cause = f"exp(−tD) is singular at t = {scales[k]:g}"
                raise Undefined(member.label, cause) from None
            advance(1)
    return float(np.trapezoid(values, scales))
