"""NumPy's .npy and .npz."""

import math
import struct
import tokenize
import warnings
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from topocli.core.arrays import Array, spans
from topocli.errors import InputError
from topocli.sources.formats.sparse import Sparse
from topocli.sources.stored import Contiguous, Listing, Selection, Stored, reading, unreadable

_FAULTS = (SyntaxError, TypeError, tokenize.TokenError, struct.error, RuntimeError)
_DEFLATE_RATIO = 1100  # no stream inflates further


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        try:
            return read(file)
        except ValueError as error:
            if "'<f1'" not in str(error):  # what NumPy writes for float8_e5m2, and cannot read
                raise
            return (1, 1), False, np.dtype("V1")


def _pickled(label: object) -> Stored:
    return unreadable(
        f"{label} holds pickled Python objects, which are never loaded. Save numeric arrays, as "
        "with numpy.savez(path, **layers), and strings with dtype=str.",
        skip="pickled objects",
    )


def read_npy(path: Path, selection: Selection) -> Listing:
    with reading(path, *_FAULTS), path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        if dtype.hasobject:
            return Listing({"": unreadable(_pickled(path).fault)})
        stored = Contiguous(shape, dtype, path, file.tell(), fortran)
        file.seek(math.prod(shape) * dtype.itemsize, 1)
        if file.read(len(npy_format.MAGIC_PREFIX)) == npy_format.MAGIC_PREFIX:
            raise InputError(
                f"{path} holds several arrays, saved one after another. Concatenate them, or save "
                "each to its own file and use --members shards."
            )
    return Listing({"": stored})


@dataclass
class Archived(Contiguous):
    """Plain bytes in a zip file. Their checksum is tested when they are first read."""

    member: str = ""

    def read(self, index: Any, out: Array | None = None) -> Array:
        member, self.member = self.member, ""
        if member:
            with (
                reading(self.path),
                zipfile.ZipFile(self.path) as archive,
                archive.open(member) as file,
            ):
                while file.read(2**18):
                    pass
        return super().read(index, out)


@dataclass
class Deflated(Stored):
    path: Path
    member: str
    offset: int
    fortran: bool

    def __post_init__(self) -> None:
        self._streams: list[IO[bytes]] = []  # kept open, since seeking back inflates again

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_streams": []}

    def read(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if self.fortran or not self.shape:
            flat = self._read_values(0, math.prod(self.shape))
            return np.asarray(flat.reshape(self.shape, order="F")[index])
        if isinstance(first, int):
            return self.read((slice(first, first + 1), *rest))[0]  # type: ignore[no-any-return]
        rows = range(self.shape[0])[slice(None) if first is Ellipsis else first]
        size = math.prod(self.shape[1:])
        whole = all(at == slice(None) for at in rest)
        pieces = []
        for span in spans(len(rows), len(rows) if whole else 2**22 // max(size, 1)):
            block = self._read_values(
                (rows.start + span.start) * size, (span.stop - span.start) * size
            )
            pieces.append(np.ascontiguousarray(block.reshape(-1, *self.shape[1:])[:, *rest]))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _read_values(self, start: int, count: int) -> Array:
        out = np.empty(count, self.dtype)
        with reading(self.path, *_FAULTS):
            try:
                stream = self._streams.pop()
            except IndexError:
                with zipfile.ZipFile(self.path) as archive:
                    stream = archive.open(self.member)
            stream.seek(self.offset + start * self.dtype.itemsize)
            for span in spans(out.nbytes, 2**18):
                out.view(np.uint8)[span] = np.frombuffer(
                    stream.read(span.stop - span.start), np.uint8
                )
        if start + count < math.prod(self.shape):
            self._streams.append(stream)
        return out


def read_npz(path: Path, selection: Selection) -> Listing:
    found: dict[str, Stored] = {}
    with reading(path, *_FAULTS), path.open("rb") as raw, zipfile.ZipFile(raw) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name == member.filename:
                continue
            with archive.open(member) as file:
                shape, fortran, dtype = _header(file)
                offset = file.tell()
            size = min(member.file_size, _DEFLATE_RATIO * path.stat().st_size)
            if dtype.hasobject:
                found[name] = _pickled(f"{path}::{name}")
            elif min(shape, default=0) < 0 or offset + math.prod(shape) * dtype.itemsize > size:
                raise ValueError(f"{name} is too short for the shape {shape}")
            elif member.compress_type == zipfile.ZIP_STORED:
                raw.seek(member.header_offset + 26)  # the lengths of the local header's two tails
                offset += member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
                found[name] = Archived(shape, dtype, path, offset, fortran, member.filename)
            else:
                found[name] = Deflated(
                    shape, dtype, path.absolute(), member.filename, offset, fortran
                )
    if {"format", "shape", "data"} <= found.keys() and found["format"].dtype.kind in "SU":
        from scipy.sparse import load_npz

        shape, load = tuple(found["shape"][...].tolist()), partial(load_npz, path.absolute())
        found = {"": Sparse(shape, found["data"].dtype, str(path), load)}
    return Listing(found, ordered=True)
