"""Zarr 2 and 3."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topocli import files
from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats import conventions
from topocli.sources.stored import Listing, Selection, Stored, reading

_FAULTS = (KeyError, RuntimeError, TypeError)


@dataclass
class Chunked(Stored):
    path: Path
    array: Any

    def read(self, index: Any) -> Array:
        with reading(self.path, *_FAULTS):
            return np.asarray(self.array[index])


def _describe(array: Any, path: Path, key: str) -> Stored:
    # Zarr also leaves out a chunk that holds only the fill value, as a mask's well may.
    if array.dtype.kind == "f" and array.ndim > 1 and array.nchunks_initialized < array.nchunks:
        fault = (
            f"{path}{'::' * bool(key)}{key} is unfinished, with {array.nchunks_initialized:,} of "
            f"its {array.nchunks:,} chunks. Save it again, with write_empty_chunks if some are 0."
        )
        return Stored(array.shape, array.dtype, fault=fault)
    rows = (array.chunks or (1,))[0]
    return Chunked(array.shape, array.dtype, path, array, chunk_rows=rows * 4)


def read_zarr(path: Path, selection: Selection) -> Listing:
    try:
        import zarr
    except ImportError:
        raise InputError(f"reading {path} needs Zarr. Install the extra topocli[zarr].") from None
    for file in path.rglob("*"):
        files.admit(file)
    with reading(path, *_FAULTS):
        root = zarr.open(path.absolute(), mode="r")
        nodes = {"": root} | dict(root.members(None) if isinstance(root, zarr.Group) else ())
        groups = {
            key: dict(node.attrs) for key, node in nodes.items() if isinstance(node, zarr.Group)
        }
        found = {
            key: _describe(node, path, key) for key, node in nodes.items() if key not in groups
        }
    conventions.apply(str(path), found, groups)
    return Listing(found)
