"""Data frames that are handed over in Python. Each is read as its Arrow table would be."""

from typing import Any

import numpy as np
import pyarrow as pa

from topocli.sources.formats.arrow_tables import read_table
from topocli.sources.formats.columns import pandas_index
from topocli.sources.stored import InMemory, Listing, Selection, reading


def read_frame(frame: Any, label: str, selection: Selection) -> Listing:
    with reading(label, pa.ArrowException):
        if not hasattr(frame, "iloc"):
            return read_table(label, pa.table(frame), selection, whole=True)
        found = read_table(label, _from_pandas(frame), selection, whole=True)
    index = InMemory.of(pandas_index(frame))
    for stored in found.values():
        stored.beside = stored.beside | {"": index}
    return found


def _from_pandas(frame: Any) -> Any:
    """Its own conversion stops at repeated names, sparse columns and labels of mixed types."""
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        names = [f"{name}.{k}" for k, name in enumerate(names)]
    return pa.table([_arrow_column(column) for _, column in frame.items()], names)


def _arrow_column(column: Any) -> Any:
    values = np.asarray(column)
    try:
        return pa.array(values, from_pandas=values.dtype == object)
    except pa.ArrowException:
        if any(map(np.ndim, values)):  # tensors or matrices
            return pa.array([np.asarray(cell).tolist() for cell in values])
        return pa.array(list(map(str, values)))
