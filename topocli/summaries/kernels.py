"""The sums of kernel matrices that CKA and its relatives need, for all of a block's pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from topocli import core, runtime
from topocli.lazy import np
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import FLOPS, Cost, Scan, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Array, Tile
    from topocli.core.cloud import Cloud
    from topocli.core.hsic import Alignment, KernelSums


@dataclass(frozen=True)
class Kernel(Summary[Pair, "Alignment"]):
    """A subclass says how to fill a tile. It may add any constant to the whole matrix."""

    paired = True
    precise: bool = False  # float64 throughout

    def fill(self, member: Representation, tile: Tile, out: Array) -> None:
        raise NotImplementedError

    def cost(self, size: Size) -> Cost:
        return Cost(seconds=size.n**2 * 5e-11, passes=2, precise=True)

    def scans(self, pairs: Sequence[Pair]) -> list[Scan]:
        members = dict.fromkeys([*(pair.a for pair in pairs), *(pair.b for pair in pairs)])
        return [Scan(pairs, list(members), None)]

    def conclude(self, scan: Scan) -> Sequence[Alignment]:
        sums = scan.collector or self.sums(scan, self.precise, centred=False)
        return [sums.alignment(i, j) for i, j in _cells(scan)]

    def sums(self, scan: Scan, precise: bool, centred: bool) -> KernelSums:
        members, sums, spaces = scan.members, _empty_sums(scan, centred), _spaces(scan.members)
        turnstile, seconds = core.passes.Turnstile(), core.passes.seconds_per_tile(spaces[0])

        def visit(turn: int, tile: Tile, stack: Array) -> None:
            runtime.parallel_map(
                lambda k: self.fill(members[k], tile, stack[k]), range(len(members)), seconds
            )
            measured = sums.measure(tile, stack)
            with turnstile(turn):
                sums.add(measured)

        core.passes.for_each_tile("Kernels", spaces, visit, np.float64 if precise else np.float32)
        return sums


def _empty_sums(scan: Scan, centred: bool) -> KernelSums:
    # Unshuffled layers share one product, so that a layer and its copy score exactly 1.
    shuffled = all(pair.b.root is not pair.b for pair in scan.subjects)
    leading = shuffled * len({pair.a for pair in scan.subjects})
    return core.hsic.KernelSums(len(scan.members), scan.members[0].n, centred, leading)


def _spaces(members: Sequence[Representation]) -> list[Any]:
    return [member.space for member in members]


def _cells(scan: Scan) -> list[tuple[int, int]]:
    index = {member: k for k, member in enumerate(scan.members)}
    return [(index[pair.a], index[pair.b]) for pair in scan.subjects]


def _are_clouds(members: Sequence[Representation]) -> bool:
    return all(isinstance(space, core.cloud.Cloud) for space in _spaces(members))


@dataclass(frozen=True)
class Linear(Kernel):
    """It takes the shared pass if there is one, and else the features where they are cheaper."""

    def cost(self, size: Size) -> Cost:
        n, width = size[:2]
        share = min(1, 3 * width / n) if width else 1
        seconds = n * min(n * 5e-11, 2 * width * width / FLOPS)
        return Cost(0, 0, 8 * min(width, n) ** 2, seconds, passes=share, compiled=False)

    def fill(self, member: Representation, tile: Tile, out: Array) -> None:
        space = member.space
        if not isinstance(space, core.cloud.Cloud):
            np.multiply(space.squares(tile, space.unit, 0), -0.5, out=out)
        elif out.itemsize == 8 or (space.frame.fine and not space.kept):
            out[...] = space.products(tile)
        else:
            space.gram(tile, space.raw(tile, out), out)

    def scans(self, pairs: Sequence[Pair]) -> list[Scan]:
        (scan,) = super().scans(pairs)
        if (
            not self.precise
            and all(m.root.pending for m in scan.members)
            and _are_clouds(scan.members)
        ):
            scan = scan._replace(collector=_empty_sums(scan, centred=True))
        return [scan]

    def conclude(self, scan: Scan) -> Sequence[Alignment]:
        cells, centred = _cells(scan), _are_clouds(scan.members)
        if not scan.collector and centred and _features_are_cheaper(_spaces(scan.members), cells):
            return _from_features(_spaces(scan.members), cells, self.precise)
        # A precomputed matrix is far from centred, so much of it cancels.
        sums = scan.collector or self.sums(scan, self.precise or not centred, centred)
        return [sums.alignment(i, j) for i, j in cells]


def _features_are_cheaper(clouds: Sequence[Cloud], cells: Sequence[tuple[int, int]]) -> bool:
    widths = [cloud.width for cloud in clouds]
    crossed = sum(2 * widths[i] * widths[j] for i, j in cells if i != j)
    per_entry = sum(50 + cloud.width * (not cloud.kept) for cloud in clouds)
    return sum(w * w for w in widths) + crossed < clouds[0].n * per_entry


def _from_features(
    clouds: Sequence[Cloud], cells: Sequence[tuple[int, int]], precise: bool
) -> list[Alignment]:
    """⟨XXᵀ, YYᵀ⟩ = ‖XᵀY‖², which needs no n × n matrix."""

    def inner(cell: tuple[int, int]) -> float:
        product = clouds[cell[0]].cross_product(clouds[cell[1]], precise)
        advance(1)
        return float(np.vecdot(product, product).sum(dtype=np.float64))

    wanted = list(dict.fromkeys([*cells, *((k, k) for k in range(len(clouds)))]))
    with runtime.stage("Kernels", len(wanted)) as advance:
        sums = runtime.parallel_map(inner, wanted, clouds[0].n * clouds[0].width ** 2 * 1e-11)
    diagonals = [cloud.frame.norms if precise else cloud.rough_norms() for cloud in clouds]
    found = {
        (i, j): total - float((diagonals[i] * diagonals[j]).sum())
        for (i, j), total in zip(wanted, sums, strict=True)
    }
    margins = [core.hsic.Margins.of(diagonal, -diagonal) for diagonal in diagonals]
    return [
        core.hsic.Alignment(found[i, j], found[i, i], found[j, j], margins[i], margins[j])
        for i, j in cells
    ]
