"""Compare saved neural-network activations by their topology.

Each function takes arrays or sources and the command's options as keywords, and returns the
`Result` that the command prints.
"""

from topocli.api.functions import (
    barcode,
    check,
    cka,
    cluster,
    compare,
    drift,
    dsk,
    extract,
    heatmap,
    info,
    layers,
    mtd,
    nts,
    pldiv,
    segment,
    srtd,
)  # fmt: skip
from topocli.api.result import Result
from topocli.errors import InputError, LimitError, TopocliWarning
from topocli.version import __version__

__all__ = [
    "InputError",
    "LimitError",
    "Result",
    "TopocliWarning",
    "__version__",
    "barcode",
    "check",
    "cka",
    "cluster",
    "compare",
    "drift",
    "dsk",
    "extract",
    "heatmap",
    "info",
    "layers",
    "mtd",
    "nts",
    "pldiv",
    "segment",
    "srtd",
]  # fmt: skip
