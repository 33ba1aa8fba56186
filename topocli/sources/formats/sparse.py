"""Sparse matrices, which are made dense a block of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.sources.stored import Stored, reading


@dataclass
class Sparse(Stored):
    """`load` gives a SciPy matrix, and is picklable, for other machines."""

    label: str
    load: Callable[[], Any]

    @cached_property
    def _rows(self) -> Any:
        with reading(self.label, KeyError, IndexError):
            matrix = self.load()
            if hasattr(matrix, "check_format"):
                matrix.check_format()  # SciPy's conversions trust the indices
            return matrix.tocsr()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_rows"}

    def read(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        return np.asarray(
            self._rows[slice(None) if first is Ellipsis else first].toarray()[:, *rest]
        )


def compressed(by_rows: bool, shape: tuple[int, ...], *parts: Stored) -> Any:
    """From its data, indices and indptr."""
    from scipy.sparse import csc_array, csr_array

    return (csr_array if by_rows else csc_array)(tuple(part[...] for part in parts), shape=shape)
