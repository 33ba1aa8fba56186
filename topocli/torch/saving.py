"""Writing layers to HDF5, a batch at a time."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from topocli.errors import InputError
from topocli.results.outputs import Outputs
from topocli.torch.pooling import Layers, Pool

Shapes = dict[str, tuple[int, ...]]

_CHUNK_VALUES = 2**13


class BatchRows(NamedTuple):
    """One batch's share of the file."""

    layers: Layers
    ids: Sequence[Any] | None = None  # the samples' names
    rows: Sequence[int] | None = None  # their places in the file, if not in turn


def save(parts: Iterable[BatchRows], path: str | os.PathLike[str], pool: Pool) -> Shapes:
    """The file appears whole or not at all. Return the shape of each layer."""
    shapes: Shapes = {}

    def write(stream: IO[bytes], suffix: str) -> None:
        with h5py.File(stream, "w", track_order=True) as file:
            file.attrs["topocli_pool"] = pool or ""
            _write_parts(parts, file)
            shapes.update({name: data.shape for name, data in file.items() if name != "ids"})

    with Outputs() as outputs:
        outputs.plan("path", Path(path), (".h5", ".hdf5"))
        outputs.write("path", write)
        outputs.commit()
    return shapes


def _arrays(part: BatchRows) -> dict[str, Any]:
    if not part.layers:
        raise InputError("none of the modules that `layers` names has run.")
    arrays = {name: rows.numpy() for name, rows in part.layers.items()}
    if part.ids is not None:
        names = [str(name).replace("\0", "") for name in part.ids]
        arrays["ids"] = np.array(names, h5py.string_dtype())
    return arrays


def _write_parts(parts: Iterable[BatchRows], file: Any) -> None:
    written, count = [], 0
    for part in parts:
        arrays = _arrays(part)
        size = len(next(iter(arrays.values())))
        rows = np.arange(count, count + size) if part.rows is None else np.asarray(part.rows)
        if not count:
            for name, values in arrays.items():
                _create(file, name, values)
        expected = {name: (size, *dataset.shape[1:]) for name, dataset in file.items()}
        if {name: values.shape for name, values in arrays.items()} != expected:
            raise InputError(
                f"the batch from sample {count} on gives other layers or shapes than the "
                "first. Pool its tokens, or pad all batches alike."
            )
        for name, values in arrays.items():
            dataset = file[name]
            dataset.resize(max(len(dataset), rows.max() + 1), 0)
            dataset[np.sort(rows)] = values[rows.argsort()]
        written.append(rows)
        count += size
    if not count or not np.array_equal(np.sort(np.concatenate(written)), np.arange(count)):
        raise InputError("the batches must give each row of the file once, and at least one.")


def _create(file: Any, name: str, values: Any) -> None:
    inner = values.shape[1:]
    chunks = (max(_CHUNK_VALUES // values[:1].size, 1), *inner)
    file.create_dataset(name, (0, *inner), values.dtype, chunks=chunks, maxshape=(None, *inner))
