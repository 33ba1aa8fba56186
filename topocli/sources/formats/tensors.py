"""safetensors, PyTorch's .pt, and arrays handed over in Python."""

import pickle
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.formats.sparse import Sparse
from topocli.sources.stored import (
    Contiguous,
    InMemory,
    Listing,
    Selection,
    Stored,
    reading,
    unreadable,
)

_SAFETENSORS_DTYPES = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "V2", "BOOL": "?", "C64": "<c8",
    "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1",
    "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "u1",
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip


def read_safetensors(path: Path, selection: Selection) -> Listing:
    """The library checks the header. The data is then plain bytes, to be read in blocks."""
    import json

    import ml_dtypes  # noqa: F401  (registers the float8 names)
    from safetensors import SafetensorError, safe_open

    with reading(path, SafetensorError), path.open("rb") as file, safe_open(path, "numpy"):
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    found: dict[str, Stored] = {}
    for name, entry in header.items():
        if (code := _SAFETENSORS_DTYPES.get(entry["dtype"])) is None:
            found[name] = unreadable(
                f"{path}::{name} has the type {entry['dtype']}. Save it as float16."
            )
        else:
            offset = 8 + length + entry["data_offsets"][0]
            found[name] = Contiguous(tuple(entry["shape"]), np.dtype(code), path, offset)
    return Listing(found)


def _from_tensor(tensor: Any) -> Array:
    import torch

    tensor = tensor.detach().cpu().to_dense()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view("V2")
    narrow = tensor.is_floating_point() and tensor.element_size() == 1
    return np.asarray((tensor.float() if narrow else tensor).numpy(force=True))


def _is_array_like(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """What nested dictionaries and lists hold, under names such as hidden_states/3."""
    members: Any = None
    if isinstance(value, Mapping):
        members = value.items()
    elif isinstance(value, list | tuple) and any(
        isinstance(member, Mapping)
        or getattr(member, "ndim", 0) > 1
        or (isinstance(member, list | tuple) and len(member) and _is_array_like(member[0]))
        for member in value[:2]
    ):
        members = enumerate(value)
    if members is None:
        yield key, value
        return
    for name, member in members:
        yield from _leaves(member, f"{key}/{name}" if key else str(name))


def _array(value: Any) -> Array:
    if hasattr(value, "detach"):
        return _from_tensor(value)
    if isinstance(value, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(value.astype(float), np.nan))
    if isinstance(value, list | tuple) and any(hasattr(row, "detach") for row in value):
        return np.stack(list(map(_array, value)))
    return np.asarray(value)


def _stored(value: Any, label: str) -> Stored:
    if hasattr(value, "tocsr"):
        return Sparse(value.shape, value.dtype, label, value.tocsr)
    for kind in ("nested", "meta"):
        if getattr(value, f"is_{kind}", False):
            fault = (
                f"{label} is a {kind} tensor. Save its values as a plain one, padded if need be."
            )
            return unreadable(fault, f"a {kind} tensor")
    try:
        return InMemory.of(_array(value))
    except (ValueError, RuntimeError):
        return unreadable(f"the rows of {label} differ in length.", "rows of different lengths")


def _is_frame(value: Any) -> bool:
    """Of pandas, or of any library with the Arrow interface. A series has that too."""
    convertible = hasattr(value, "iloc") or hasattr(value, "__arrow_c_stream__")
    return convertible and (hasattr(value, "columns") or hasattr(value, "schema"))


def read_object(value: Any, label: str, selection: Selection) -> Listing:
    found = Listing({}, ordered=True)
    for key, leaf in _leaves(value, ""):
        own = f"{label}::{key}" if key else label
        if _is_frame(leaf):
            from topocli.sources.formats.frames import read_frame

            inner = read_frame(leaf, own, selection)
        else:
            inner = Listing({"": _stored(leaf, own)})
        found |= {"/".join(filter(None, (key, name))): stored for name, stored in inner.items()}
    return found


def _load_torch(path: Path) -> Listing:
    try:
        import torch
    except ImportError:
        raise InputError(
            f"reading {path} needs PyTorch. Install it, or save the tensors as .safetensors."
        ) from None
    import zipfile

    try:
        with (
            reading(path, RuntimeError, KeyError, IndexError),
            warnings.catch_warnings(action="ignore"),
        ):
            loaded = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged, or holds pickled objects other than tensors, which are never "
            "loaded. Save plain tensors, such as "
            '{"states": outputs.hidden_states, "attention_mask": batch["attention_mask"]}.'
        ) from None
    return read_object(loaded, str(path), Selection())


def _torch_member(path: Path, key: str) -> Stored:
    return _load_torch(path)[key]


@dataclass
class Reloadable(InMemory):
    """An array in memory that another machine reads from the file again."""

    path: Path
    key: str

    def __reduce__(self) -> Any:
        return _torch_member, (self.path, self.key)


def read_torch(path: Path, selection: Selection) -> Listing:
    found = {
        key: Reloadable(stored.shape, stored.dtype, stored.values, path.absolute(), key)
        if isinstance(stored, InMemory)
        else stored
        for key, stored in _load_torch(path).items()
    }
    return Listing(found, ordered=True)
