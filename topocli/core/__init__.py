"""Arrays in, arrays out. Each module loads on first use, since most of them need Numba."""

from typing import TYPE_CHECKING

from topocli.lazy import submodules

if TYPE_CHECKING:
    from topocli.core import (
        arrays,
        bars,
        cloud,
        copies,
        distinct,
        exchange,
        filtration,
        forest,
        hsic,
        landscape,
        magnitude,
        matrix,
        nearest,
        passes,
        pruning,
        quantile,
        ranking,
        rips,
        shuffled_lists,
        sparse,
        spatial,
        ties,
        tree,
        two_sets,
    )
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "arrays",
    "bars",
    "cloud",
    "copies",
    "distinct",
    "exchange",
    "filtration",
    "forest",
    "hsic",
    "landscape",
    "magnitude",
    "matrix",
    "nearest",
    "passes",
    "pruning",
    "quantile",
    "ranking",
    "rips",
    "shuffled_lists",
    "sparse",
    "spatial",
    "ties",
    "tree",
    "two_sets",
]
