"""Zarr 2 and 3."""

import math
from collections.abc import Iterator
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


def _chunks_in_shard(array: Any, file: Path) -> int:
    """A shard's index has an offset and a length for each chunk, or all ones for a missing one."""
    sharding = array.metadata.codecs[0].to_dict()["configuration"]
    count = math.prod(array.shards) // math.prod(array.chunks)
    checksums = sum(codec["name"] == "crc32c" for codec in sharding["index_codecs"])
    start = file.stat().st_size - 16 * count - 4 * checksums
    if sharding["index_location"] == "start":
        start = 0
    offsets = np.fromfile(file, np.int64, 2 * count, offset=start)[::2]
    return int(np.count_nonzero(offsets != -1))


def _written_chunks(array: Any, folder: Path) -> int:
    if array.shards is None:
        return int(array.nchunks_initialized)
    # The library counts every chunk of a shard that exists.
    grid = np.ndindex(*_grid(array.shape, array.shards))
    shards = (folder / array.metadata.encode_chunk_key(place) for place in grid)
    return sum(_chunks_in_shard(array, file) for file in shards if file.is_file())


def _grid(shape: tuple[int, ...], piece: tuple[int, ...]) -> list[int]:
    return [-(-size // step) for size, step in zip(shape, piece, strict=True)]


def _describe(array: Any, path: Path, key: str) -> Stored:
    rows = (array.chunks or (1,))[0]
    stored = Chunked(array.shape, array.dtype, path, array, chunk_rows=rows * 4)
    written, total = _written_chunks(array, path / key), math.prod(_grid(array.shape, array.chunks))
    if written < total:
        why = (
            f"{path}{'::' * bool(key)}{key} is unfinished, with {written:,} of its {total:,} "
            "chunks. Save it again, with write_empty_chunks if some are 0."
        )
        if array.dtype.kind == "f" and array.ndim > 1:
            stored.fault = why
        else:  # Zarr also leaves out a chunk of zeros, which a mask or a vector of labels may have
            stored.doubt = why
    return stored


def _nodes(zarr: Any, path: Path, key: str) -> Iterator[tuple[str, Any]]:
    """From each folder's own metadata, since a consolidated copy of it may be stale."""
    try:
        group = zarr.open_group(path.absolute(), path=key, mode="r", use_consolidated=False)
    except (zarr.errors.ContainsArrayError, zarr.errors.GroupNotFoundError):
        yield key, zarr.open_array(path.absolute(), path=key, mode="r")
        return
    yield key, group
    for name in group:
        yield from _nodes(zarr, path, f"{key}/{name}" if key else name)


def read_zarr(path: Path, selection: Selection) -> Listing:
    try:
        import zarr
    except ImportError:
        raise InputError(f"reading {path} needs Zarr. Install the extra topocli[zarr].") from None
    for file in path.rglob("*"):
        files.admit(file)
    with reading(path, *_FAULTS):
        nodes = dict(_nodes(zarr, path, ""))
        groups = {
            key: dict(node.attrs) for key, node in nodes.items() if isinstance(node, zarr.Group)
        }
        found = {
            key: _describe(node, path, key) for key, node in nodes.items() if key not in groups
        }
    conventions.apply(str(path), found, groups)
    return Listing(found)
