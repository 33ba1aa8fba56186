"""An array that a reader has found, and that is read only when indexed."""

from __future__ import annotations

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from topocli.core.arrays import Array
from topocli.errors import InputError

_FAULTS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: Path | str, *also: type[BaseException]) -> Iterator[None]:
    """Turn what a library raises on a damaged file into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
    except _FAULTS + also as error:
        raise InputError(
            f"{path} is damaged, cut short or not what its extension says ({error}). Save it again."
        ) from None


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """NumPy and h5py save bfloat16 as a 2-byte void."""
    return (
        dtype.kind == "V"
        and dtype.itemsize == 2
        and dtype.names is None
        and dtype.name in ("void16", "bfloat16")
    )


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "bfloat16" if is_bfloat16(dtype) else "text" if dtype.kind in "OSUT" else dtype.name


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_bfloat16(dtype) or dtype.name.startswith("float")


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrower of float32 and float64 that holds every value."""
    narrow = dtype.itemsize <= 2 or (dtype.kind == "f" and dtype.itemsize == 4)
    return np.dtype(np.float32 if narrow else np.float64)


@dataclass
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fault: str = field(default="", kw_only=True)  # why it cannot be used, should it be asked for
    skip: str = field(default="", kw_only=True)  # what it is, if it is no layer
    doubt: str = field(default="", kw_only=True)  # why it cannot be read as a layer
    hidden: bool = field(default=False, kw_only=True)  # it is no member unless it is named
    # The columns that the format ties to its rows and that are no features. "" is the index.
    beside: dict[str, Stored] = field(default_factory=dict, kw_only=True)
    features: list[str] = field(default_factory=list, kw_only=True)  # its columns' names, if any
    pooling: str = field(default="", kw_only=True)  # that `record` has applied
    chunk_rows: int = field(default=1, kw_only=True)  # that are decoded together

    random_access = False  # small pieces can be read at little cost

    @property
    def is_vector(self) -> bool:
        """Whether at most one axis is longer than 1."""
        return math.prod(self.shape) == max(self.shape, default=0)

    def read(self, index: Any) -> Array:
        raise InputError(self.fault or self.skip)

    def __getitem__(self, index: Any) -> Array:
        values = self.read(index)
        if is_bfloat16(values.dtype):
            import ml_dtypes

            values = values.view(ml_dtypes.bfloat16)
        return values


class Listing(dict[str, Stored]):
    """A file's arrays by name, and whether they stand in the order in which they were saved."""

    def __init__(self, arrays: Mapping[str, Stored], ordered: bool = False) -> None:
        super().__init__(arrays)
        self.ordered = ordered


@dataclass(frozen=True)
class Selection:
    """The options that decide which arrays a source has."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    header: bool | None = None
    label_columns: Sequence[str] = ()
    # By extension, in place of the usual ones.
    readers: dict[str, Callable[[Path, Selection], Listing]] = field(default_factory=dict)


def unreadable(fault: str = "", skip: str = "") -> Stored:
    return Stored((), np.dtype(object), fault=fault, skip=skip)


@dataclass
class InMemory(Stored):
    values: Array
    random_access = True

    @classmethod
    def of(cls, values: Array) -> InMemory:
        return cls(values.shape, values.dtype, values)

    def read(self, index: Any) -> Array:
        return np.asarray(self.values[index])


class Row(InMemory):
    """A MATLAB matrix of one row, seen as a vector."""


@dataclass
class Table(InMemory):
    """The feature columns of a table, and all its columns by name or number."""

    columns: dict[str, Array] = field(default_factory=dict)
    named: bool = False

    def __post_init__(self) -> None:
        self.beside = {name: InMemory.of(values) for name, values in self.labels.items()}

    @property
    def labels(self) -> dict[str, Array]:
        features = set(self.features)
        return {name: values for name, values in self.columns.items() if name not in features}


@dataclass
class Deferred(Stored):
    """An array that its library gives only whole. `load` is picklable, for other machines."""

    load: Callable[[], Array]

    def read(self, index: Any) -> Array:
        return np.asarray(self.load()[index], self.dtype)


@dataclass
class Contiguous(Stored):
    """Plain bytes in a file."""

    path: Path
    offset: int
    fortran: bool = False
    random_access = True

    def __post_init__(self) -> None:
        needed = self.offset + math.prod(self.shape) * self.dtype.itemsize
        size = self.path.stat().st_size
        if min(self.shape, default=0) < 0 or needed > size:
            raise InputError(
                f"{self.path} is cut short: its header promises the shape {self.shape}, or "
                f"{needed:,} bytes, but it has {size:,}. Save or copy it again."
            )
        self.path = self.path.absolute()

    def read(self, index: Any, out: Array | None = None) -> Array:
        """`out` may receive a span of rows."""
        index = index if isinstance(index, tuple) else (index,)
        if isinstance(index[0], np.ndarray):
            return self._read_entries(
                np.ravel_multi_index(index, self.shape, order="F" if self.fortran else "C")
            )
        while index and index[-1] in (slice(None), Ellipsis):
            index = index[:-1]
        if not math.prod(self.shape):
            return np.asarray(np.empty(self.shape, self.dtype)[index])
        with reading(self.path), self.path.open("rb", buffering=0) as file:
            if self.fortran or len(index) > 2 or not self.shape:
                order: Literal["C", "F"] = "F" if self.fortran else "C"
                return np.array(
                    np.memmap(file, self.dtype, "r", self.offset, self.shape, order)[index]
                )
            return self._read_runs(file.fileno(), index, out)

    def _read_entries(self, places: Array) -> Array:
        size, offsets = self.dtype.itemsize, self.offset + places * self.dtype.itemsize
        with reading(self.path), self.path.open("rb", buffering=0) as file:
            data = b"".join(os.pread(file.fileno(), size, offset) for offset in offsets.tolist())
            return np.frombuffer(data, self.dtype, len(places))

    def _read_runs(self, descriptor: int, index: tuple[Any, ...], out: Array | None) -> Array:
        """Reading, unlike mapping, keeps the file's pages out of this process's memory."""
        picks = [
            range(size)[at] for size, at in zip(self.shape, index or (slice(None),), strict=False)
        ]
        ranges = [range(at, at + 1) if isinstance(at, int) else at for at in picks]
        inner = self.shape[len(ranges) :]
        if out is None:
            out = np.empty((*map(len, ranges), *inner), self.dtype)
        step = math.prod(inner) * self.dtype.itemsize
        starts = [ranges[0].start]
        if len(ranges) == 2:
            starts = [row * self.shape[1] + ranges[1].start for row in ranges[0]]
        for start, run in zip(
            starts, out.reshape(-1).view(np.uint8).reshape(len(starts), -1), strict=True
        ):
            position = self.offset + start * step
            while len(run):
                if not (count := os.preadv(descriptor, [run.data], position)):
                    raise EOFError("it shrank while it was being read")
                run, position = run[count:], position + count
        return out[tuple(0 if isinstance(at, int) else slice(None) for at in picks)]
