"""What AnnData means by the groups that it writes into HDF5 or Zarr."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.sources.formats.sparse import Sparse, compressed
from topocli.sources.stored import Deferred, Stored, unreadable

Attributes = Mapping[str, Mapping[str, Any]]  # of each group, by its name
_ANNOTATIONS = ("var/", "varm/", "varp/", "obsp/", "uns/", "raw/var")  # with no row per sample


def _categories(codes: Stored, names: Stored) -> Array:
    return np.append(names[...].astype(object), "")[codes[...]]  # −1 is missing


def _nullable(values: Stored, missing: Stored) -> Array:
    return np.where(missing[...], "", values[...].astype(object))


def _joined(label: str, parts: dict[str, Stored], attributes: Mapping[str, Any]) -> Stored | None:
    """The one array that a group encodes, if it does."""
    if parts.keys() == {"data", "indices", "indptr"}:
        kind = attributes.get("encoding-type", attributes.get("h5sparse_format", ""))
        shape = tuple(map(int, attributes.get("shape", attributes.get("h5sparse_shape", ()))))
        if kind[:3] not in ("csr", "csc") or len(shape) != 2:
            fault = (
                f"{label} is a sparse matrix of no stated layout. Save it with SciPy's save_npz."
            )
            return unreadable(fault, "sparse")
        arrays = parts["data"], parts["indices"], parts["indptr"]
        load = partial(compressed, kind[:3] == "csr", shape, *arrays)
        return Sparse(shape, parts["data"].dtype, label, load, doubt=parts["data"].doubt)
    for keys, join in ((("codes", "categories"), _categories), (("values", "mask"), _nullable)):
        if parts.keys() == set(keys) and "encoding-type" in attributes:
            first, second = (parts[key] for key in keys)
            return Deferred(first.shape, np.dtype(object), partial(join, first, second))
    return None


def apply(label: str, found: dict[str, Stored], groups: Attributes) -> None:
    for group in sorted(groups, key=len, reverse=True):
        prefix = f"{group}/" * bool(group)
        if not groups[group] and f"{prefix}indptr" not in found:
            continue
        parts = {key[len(prefix) :]: s for key, s in found.items() if key.startswith(prefix)}
        if whole := _joined(f"{label}::{group}", parts, groups[group]):
            for key in parts:
                del found[prefix + key]
            found[group] = whole
    if isinstance(index := groups.get("obs", {}).get("_index"), str):
        for key, stored in found.items():
            if key.startswith(_ANNOTATIONS):
                stored.skip = stored.skip or "an annotation"
            elif f"obs/{index}" in found and not key.startswith("obs/"):
                stored.beside = {"": found[f"obs/{index}"]}
