"""How far a copy's stored values lie from its reference's. Unlike the others, these see scale."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from topocli.lazy import np
from topocli.scores.declaration import distance, similarity

if TYPE_CHECKING:
    from topocli.core.row_errors import RowErrors

error = partial(distance, kind="rows", atol=1e-6, symmetric=False)


@error("RMS error", "typical move of a row, over the spread of all")
def rms_error(rows: RowErrors) -> float:
    return float(np.sqrt(np.square(rows.errors).mean()))


@error("Max error", "greatest move of a row, over the spread of all")
def max_error(rows: RowErrors) -> float:
    return float(rows.errors.max())


@similarity(
    "Min cosine", "least cosine of a row and its copy", kind="rows", bounds=(-1, 1), atol=1e-6
)
def min_cosine(rows: RowErrors) -> float:
    return float(rows.cosines.min())
