"""HDF5, with the conventions of AnnData, pandas and MATLAB v7.3."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from topocli import files
from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.stored import Contiguous, InMemory, Stored, is_real, reading, unreadable

_FAULTS = (KeyError, RuntimeError, TypeError, OverflowError)


def _open(path: Path) -> Any:
    """Without locking, which read-only and network disks refuse."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")  # this process has it open already, and the flags must agree


def _missing_filter(dataset: Any) -> int | None:
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(k)[0] for k in range(properties.get_nfilters())]
    if all(map(h5py.h5z.filter_avail, filters)):
        return None
    try:  # noqa: SIM105
        import hdf5plugin  # noqa: F401  (importing it registers its filters)
    except ImportError:
        pass
    return next((code for code in filters if not h5py.h5z.filter_avail(code)), None)


@dataclass
class Dataset(Stored):
    path: Path
    key: str
    reversed_axes: bool

    def read(self, index: Any) -> Array:
        if self.reversed_axes:
            index = index if isinstance(index, tuple) else (index,)
            index = (Ellipsis, *(at for at in index[::-1] if at is not Ellipsis))
        with reading(self.path, *_FAULTS), _open(self.path) as file:
            dataset = file[self.key]
            _missing_filter(dataset)
            if h5py.check_string_dtype(dataset.dtype):
                dataset = dataset.asstr("utf-8", "backslashreplace")
            values = np.asarray(dataset[index])
        return values.T if self.reversed_axes else values


def _fault(dataset: Any) -> str:
    """Why reading it would fail, or would give fill values in place of data."""
    if code := _missing_filter(dataset):
        return f"is compressed with HDF5 filter {code}. Install the extra topocli[hdf5]"
    if dataset.is_virtual:
        folder = Path(dataset.file.filename).parent
        for source in dataset.virtual_sources():
            if not ((folder / source.file_name).exists() or Path(source.file_name).exists()):
                return f"is drawn from {source.file_name}, which is missing. Put that file back"
    elif dataset.size and not dataset.external:
        if dataset.chunks:
            total = math.prod(
                -(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)
            )
            if (written := dataset.id.get_num_chunks()) < total:
                return f"is unfinished, with {written:,} of its {total:,} chunks. Save it again"
        elif not dataset.id.get_storage_size():
            return "was created but never written. Save it again"
    return ""


def _describe(dataset: Any, path: Path, key: str) -> Stored:
    if dataset.shape is None:
        return unreadable(skip="empty")
    shape, dtype = dataset.shape, dataset.dtype
    kind = dataset.attrs.get("MATLAB_class")  # MATLAB is column-major, so HDF5 shows it transposed
    if kind in (b"char", "char", b"cell", "cell"):
        return unreadable(skip="text or a cell array")
    if "MATLAB_empty" in dataset.attrs:
        return InMemory.of(np.empty(0))
    if isinstance(element := h5py.check_vlen_dtype(dtype), np.dtype):
        fault = f"{path}::{key} is ragged. Pad it and give a --mask, or pool it first."
        return unreadable(fault, "" if element.kind == "f" else "lists of whole numbers")
    files.admit(os.fsdecode(dataset.file.filename))
    if fault := _fault(dataset):
        return Stored(shape, dtype, fault=f"{path}::{key} {fault}.")
    if kind is not None:
        shape = shape[::-1]
    offset = dataset.id.get_offset()
    plain = dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    if offset is not None and plain and is_real(dtype):
        file = Path(os.fsdecode(dataset.file.filename))  # another file, behind an external link
        return Contiguous(shape, dtype, file, offset, fortran=kind is not None)
    chunk = (dataset.chunks or (1,))[0 if kind is None else -1]
    modest = chunk * math.prod(shape[1:]) <= 2**25
    return Dataset(
        shape, dtype, path.absolute(), key, kind is not None, chunk_rows=chunk if modest else 1
    )


def _walk(
    group: Any, path: Path, prefix: str, ancestors: list[Any]
) -> Iterator[tuple[str, Stored]]:
    for name in group:
        if isinstance(name, bytes):
            raise ValueError("a name is not UTF-8")
        key = prefix + name
        node = group.get(name)
        if node is None:
            link = group.get(name, getlink=True)
            target = f"{getattr(link, 'filename', '')}::{getattr(link, 'path', '')}".lstrip(":")
            yield (
                key,
                unreadable(
                    f"{path}::{key} links to {target or 'an object'}, which is missing or damaged."
                ),
            )
        elif isinstance(node, h5py.Dataset):
            yield key, _describe(node, path, key)
        elif not isinstance(node, h5py.Group) or name.startswith("#") or node in ancestors:
            continue
        elif "MATLAB_sparse" in node.attrs or {"data", "indices", "indptr"} <= set(node):
            yield key, unreadable(f"{path}::{key} is a sparse matrix. Save it dense.", "sparse")
        else:
            yield from _walk(node, path, f"{key}/", [*ancestors, node])


def read_hdf5(path: Path) -> dict[str, Stored]:
    with reading(path, *_FAULTS), _open(path) as file:
        found = dict(_walk(file, path, "", [file]))
        if "obs" in file and isinstance(index := file["obs"].attrs.get("_index"), str):
            # AnnData: only X, obsm and layers have a row per observation.
            for key, stored in found.items():
                if key.startswith(("var/", "varm/", "varp/", "obsp/", "uns/", "raw/var")):
                    stored.skip = stored.skip or "an annotation"
            if f"obs/{index}" in found:
                found["obs/_index"] = found.pop(f"obs/{index}")
    if any(key.endswith("block1_values") and f"{key[:-6]}items" in found for key in found):
        raise InputError(
            f"{path} is a pandas table with columns of several types. Save its features alone."
        )
    return found
