"""HDF5, also as MATLAB v7.3 writes it."""

import errno
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from topocli import files
from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats import conventions
from topocli.sources.formats.pandas_hdf5 import stored_frame
from topocli.sources.stored import (
    Contiguous,
    Deferred,
    InMemory,
    Listing,
    Selection,
    Stored,
    is_real,
    reading,
    unreadable,
)

_FAULTS = (KeyError, RuntimeError, TypeError, OverflowError)


def _open(path: Path) -> Any:
    """A writer holds a lock, and what it has yet to write would read as zeros."""
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        if "lock" not in str(error) and "already open" not in str(error):
            raise
        # Some network disks have no locks at all.
        file = (
            None
            if error.errno == errno.EAGAIN or "already" in str(error)
            else h5py.File(path, "r", locking=False)
        )
    if file is None or file.id.get_intent() & h5py.h5f.ACC_RDWR:
        raise InputError(f"{path} is still open for writing. Close it, or wait for its writer.")
    return file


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
    folder = Path(os.fsdecode(dataset.file.filename)).parent
    if dataset.is_virtual:
        covered = h5py.h5s.create_simple(dataset.shape)
        covered.select_none()
        for source in dataset.virtual_sources():
            places = (folder / source.file_name, Path(source.file_name))
            path = (
                Path(dataset.file.filename)
                if source.file_name == "."
                else next(filter(Path.exists, places), None)
            )
            if path is None:
                return f"is drawn from {source.file_name}, which is missing. Put that file back"
            with _open(files.admit(path)) as file:
                part, wanted = file.get(source.dset_name), source.vspace.get_select_npoints()
                if not isinstance(part, h5py.Dataset) or part.size < wanted or _fault(part):
                    return (
                        f"is drawn from {path}::{source.dset_name}, which is missing or unfinished"
                    )
            if wanted == dataset.size:
                covered.select_all()
            elif covered.get_select_type() == h5py.h5s.SEL_NONE:
                covered = source.vspace
            elif covered.get_select_npoints() < dataset.size:
                covered = covered.combine_select(source.vspace)
        if gap := dataset.size - covered.get_select_npoints():
            return f"is virtual, and no source covers {gap:,} of its values. Save it again"
    elif dataset.external:
        left = dataset.nbytes
        for name, offset, size in dataset.external:
            path, needed = files.admit(name), min(size, left)
            if needed and (not path.is_file() or path.stat().st_size < offset + needed):
                return f"keeps its values in {name}, which is missing or cut short. Put it back"
            left -= needed
    elif dataset.size:
        if dataset.chunks:
            total = math.prod(
                -(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)
            )
            if (written := dataset.id.get_num_chunks()) < total:
                return f"is unfinished, with {written:,} of its {total:,} chunks. Save it again"
        elif not dataset.id.get_storage_size():
            return "was created but never written. Save it again"
    return ""


def _matlab_text(path: Path, key: str) -> Array:
    """A matrix of characters, or a cell of strings."""
    with reading(path, *_FAULTS), _open(path) as file:
        codes = file[key][...]
        rows = codes.T if codes.dtype.kind == "u" else [file[cell][...] for cell in codes.flat]
    return np.array(
        [row.astype("<u2").tobytes().decode("utf-16-le").rstrip(" \0") for row in rows], object
    )


def _describe(dataset: Any, path: Path, key: str) -> Stored:
    if dataset.shape is None:
        return unreadable(skip="empty")
    shape, dtype = dataset.shape, dataset.dtype
    kind = dataset.attrs.get("MATLAB_class")  # MATLAB is column-major, so HDF5 shows it transposed
    if kind in (b"char", "char", b"cell", "cell") and "MATLAB_empty" not in dataset.attrs:
        is_text = kind in (b"char", "char") or all(
            dataset.file[cell].attrs.get("MATLAB_class") in (b"char", "char")
            for cell in dataset[...].flat[:8]
        )
        if not is_text or len(shape) != 2:
            return unreadable(skip="a cell array")
        count = shape[1] if dtype.kind == "u" else dataset.size
        return Deferred((count,), np.dtype(object), partial(_matlab_text, path.absolute(), key))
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
    group: Any, path: Path, prefix: str, ancestors: list[Any], groups: dict[str, Any]
) -> Iterator[tuple[str, Stored]]:
    groups[prefix[:-1]] = group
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
        elif "MATLAB_sparse" in node.attrs:
            yield key, unreadable(f"{path}::{key} is sparse. Save full({name}) instead.", "sparse")
        else:
            yield from _walk(node, path, f"{key}/", [*ancestors, node], groups)


def _join_frame(
    label: str, name: str, group: Any, found: dict[str, Stored], selection: Selection
) -> None:
    """Put a pandas frame in the place of the arrays that it is stored in."""
    keys = [key for key in found if key.startswith(f"{name}/")]
    parts = {key.removeprefix(f"{name}/"): found[key] for key in keys}
    if keys and (frame := stored_frame(label, group, parts, selection)):
        for key in keys:
            del found[key]
        found[name] = frame


def read_hdf5(path: Path, selection: Selection) -> Listing:
    known = ("encoding-type", "shape", "h5sparse_format", "h5sparse_shape", "_index")
    with reading(path, *_FAULTS), _open(path) as file:
        groups: dict[str, Any] = {}
        found = dict(_walk(file["/"], path, "", [file], groups))
        if isinstance(pooling := file.attrs.get("topocli_pool"), str):
            for stored in found.values():
                stored.pooling = pooling
        ordered = all(
            len(group) < 2 or group.id.get_create_plist().get_link_creation_order()
            for group in groups.values()
        )
        attributes = {
            name: {key: group.attrs[key] for key in known if key in group.attrs}
            for name, group in groups.items()
        }
        for name, group in groups.items():
            if "pandas_type" in group.attrs and name:
                _join_frame(f"{path}::{name}", name, group, found, selection)
    conventions.apply(str(path), found, attributes)
    return Listing(found, ordered)
