"""MATLAB's .mat, with rows as MATLAB shows them."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from topocli.errors import InputError
from topocli.sources.formats.sparse import Sparse
from topocli.sources.stored import (
    Deferred,
    InMemory,
    Listing,
    Row,
    Selection,
    Stored,
    reading,
    unreadable,
)


def _faults() -> tuple[type[Exception], ...]:
    from scipy.io.matlab import MatReadError

    return MatReadError, TypeError, IndexError, KeyError, ArithmeticError, UnboundLocalError


def _load(path: Path, name: str) -> Any:
    from scipy.io import loadmat

    with reading(path, *_faults()), warnings.catch_warnings(action="ignore"):
        return loadmat(path, variable_names=[name], appendmat=False)[name]


def _load_real(path: Path, name: str) -> Any:
    """The file's listing calls a complex matrix double."""
    if np.iscomplexobj(value := _load(path, name)):
        raise InputError(f"{path}::{name} is complex. Save its real and imaginary parts.")
    return value


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Stored]]:
    if value is None:
        yield key, unreadable(skip="an empty struct")
    elif hasattr(value, "toarray"):
        yield key, Sparse(value.shape, value.dtype, key, value.tocsr)
    elif value.dtype.names and value.size == 1:
        for name in value.dtype.names:
            yield from _leaves(value.flat[0][name], f"{key}/{name}")
    elif value.dtype.hasobject and not value.dtype.names:
        cells = list(value.flat)
        if all(cell is not None and cell.dtype.kind == "U" for cell in cells):
            yield key, InMemory.of(np.array(["".join(cell) for cell in cells]))
        else:
            for k, cell in enumerate(cells, 1):
                yield from _leaves(cell, f"{key}/{k}")
    else:
        yield key, InMemory.of(np.char.rstrip(value) if value.dtype.kind == "U" else value)


def read_matlab(path: Path, selection: Selection) -> Listing:
    with reading(path), path.open("rb") as file:
        is_hdf5 = file.read(520)[512:] == b"\x89HDF\r\n\x1a\n"
    found: dict[str, Stored] = {}
    if is_hdf5:
        from topocli.sources.formats.hdf5 import read_hdf5

        found = read_hdf5(path, selection)
    else:
        from scipy.io import whosmat

        with reading(path, *_faults()):
            listing = whosmat(path, appendmat=False)
        for name, shape, kind in listing:
            if kind in ("double", "single") and len(shape) == 2 and min(shape) > 1:
                load = partial(_load_real, path.absolute(), name)
                found[name] = Deferred(shape, np.dtype(kind), load, chunk_rows=shape[0])
            else:
                found.update(_leaves(_load(path, name), name))
    for name, stored in found.items():  # MATLAB has no vectors or scalars, only thin matrices
        if stored.shape == (0, 0):
            found[name] = InMemory.of(np.empty(0))
        elif len(stored.shape) == 2 and 1 in stored.shape and not stored.fault:
            found[name] = (Row if stored.shape[0] == 1 else InMemory).of(stored[:].squeeze())
    return Listing(found)
