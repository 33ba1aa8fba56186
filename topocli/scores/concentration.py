"""Whether a few features or rows hold most of a layer's variance, and so decide its scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from topocli import core
from topocli.lazy import np
from topocli.scores.declaration import quantity
from topocli.summaries.subjects import Pair, Representation
from topocli.summaries.summary import Cost, Size, Summary

if TYPE_CHECKING:
    from topocli.core.arrays import Floats

_SAMPLED_VALUES = 2**18


def heaviest(weights: Floats) -> tuple[list[int], float] | None:
    """The hundredth of the entries or fewer that hold over half the total, and their share."""
    most, total = len(weights) // 100, weights.sum()
    if not most or np.partition(weights, -most)[-most:].sum() <= total / 2:
        return None
    order = np.argsort(-weights, kind="stable")[:most]
    shares = weights[order].cumsum() / total
    # Past the half, go on while an entry still holds ten times its due.
    count = max(
        int(shares.searchsorted(0.5, "right")) + 1,
        int((weights[order] > total / most / 10).sum()),
    )
    return order[:count].tolist(), float(shares[count - 1])


@dataclass(frozen=True)
class Loud(Summary[Representation, "dict[str, Any]"]):
    """Under "rows" or "features", the few that hold most of the variance, and their share."""

    eager, lasts = False, True

    def cost(self, size: Size) -> Cost:
        return Cost(compiled=False)

    def finish(self, member: Representation, collector: None) -> dict[str, Any]:
        cloud = member.space
        if not isinstance(cloud, core.cloud.Cloud) or cloud.constant:
            return {}
        if rows := heaviest(cloud.rough_norms()):
            return {"rows": rows}
        for step in (1 + min(cloud.n * cloud.width // _SAMPLED_VALUES, cloud.n // 64), 1):
            spans = core.arrays.spans(cloud.n, step * (1 + _SAMPLED_VALUES // cloud.width))
            blocks = (cloud.centred(slice(span.start, span.stop, step)) for span in spans)
            squares = sum(np.einsum("ij,ij->j", block, block) for block in blocks)
            # A sample of the rows rules most layers out.
            if step > 1 and np.sort(squares)[::-1][: cloud.width // 100].sum() < 0.3 * np.sum(
                squares
            ):
                return {}
        return {"features": features} if (features := heaviest(np.asarray(squares))) else {}


@quantity(needs=[Loud()], ordinal=True)
def concentration(pair: Pair) -> list[dict[str, Any]] | None:
    found = [side[Loud()] for side in pair.members]
    return found if any(found) else None
