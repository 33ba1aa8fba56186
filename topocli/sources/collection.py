"""From a source, such as `runs/*.h5::layer_6`, to the stored arrays that it names."""

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.names import listing, naturally
from topocli.sources.stored import Stored, reading

# Each reader is imported when it is needed, and maps a path to its arrays by name.
READERS = {
    ".npy": "npy.read_npy",
    ".npz": "npy.read_npz",
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".h5ad"), "hdf5.read_hdf5"),
    ".safetensors": "tensors.read_safetensors",
    **dict.fromkeys((".pt", ".pth"), "tensors.read_torch"),
    ".mat": "matlab.read_matlab",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), "text.read_text"),
}


@dataclass(frozen=True)
class Selection:
    """The options that decide which arrays a source has."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    header: bool | None = None
    label_columns: Sequence[str] = ()
    # By extension, in place of the usual ones.
    readers: dict[str, Callable[[Path], dict[str, Stored]]] = field(default_factory=dict)


class Member(NamedTuple):
    name: str  # within its collection
    label: str  # for messages: a source that names it alone
    stored: Stored
    file: str  # its file's name in a collection of files, or else ""
    key: str  # its name in its file
    siblings: dict[str, Stored]  # all that its container holds, wanted or not
    path: Path | None

    @property
    def own_name(self) -> str:
        """The last part of its name, which tells labels and masks from layers."""
        return (self.key or self.name).rpartition("/")[2].lower()

    def sibling(self, name: str) -> Stored | None:
        """The nearest array of that name in its container: in its group, or in one above."""
        groups = self.key.split("/")[:-1]
        keys = ("/".join([*groups[:depth], name]) for depth in range(len(groups), -1, -1))
        return next((self.siblings[key] for key in keys if key in self.siblings), None)


class Collection(NamedTuple):
    label: str
    members: list[Member]
    single: bool  # one array, named outright


def file_named(folder: Path, name: str) -> Path | None:
    """A folder is the container of its files, so its attention_mask.npy counts as a sibling."""
    paths = (folder / (name + suffix) for suffix in READERS)
    return next((path for path in paths if path.is_file()), None)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def split_source(source: Any) -> tuple[str, str]:
    text = os.fspath(source)
    path, _, name = (text, "", "") if os.path.exists(text) else text.partition("::")  # noqa: PTH110
    return os.path.expanduser(path), name.strip("/")  # noqa: PTH111


def open_file(path: Path, selection: Selection) -> dict[str, Stored]:
    suffix = files.admit(path).suffix.lower()
    if suffix in selection.readers:
        return selection.readers[suffix](path)
    if suffix in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path} is a pickle, and pickles are never loaded. Save it as .npz.")
    if suffix not in READERS:
        raise InputError(f"{path} is of no known format. Use one of {', '.join(READERS)}.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Save it again.")
    module, _, function = READERS[suffix].partition(".")
    options = (selection.header, selection.label_columns) if module == "text" else ()
    reader: Callable[..., dict[str, Stored]] = getattr(
        import_module(f"topocli.sources.{module}"), function
    )
    return reader(path, *options)


def _select(found: dict[str, Stored], name: str, label: str) -> tuple[dict[str, str], bool]:
    """The keys that NAME picks, each with its name as a member, and whether it named just one."""
    if name in found:
        return {name: name}, True
    if not name:
        return {key: key for key in found}, False
    inside = {key: key[len(name) + 1 :] for key in found if key.startswith(f"{name}/")}
    matches = inside or {key: key for key in found if _matches(key, [name])}
    if not matches:
        held = listing(naturally(filter(None, found))) or "one unnamed array"
        raise InputError(f"{label} has no array named {name}. It holds {held}.")
    return matches, False


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(
        name == glob or fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}/*")
        for glob in patterns
    )


def _members(
    found: dict[str, Stored], name: str, label: str, path: Path | None
) -> tuple[list[Member], bool]:
    picked, single = _select(found, name, label)
    stem = path.stem if path else label
    return [
        Member(
            member or stem, f"{label}::{key}" if key else label, found[key], "", key, found, path
        )
        for key, member in picked.items()
    ], single


def _file_names(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell files apart: stems, or else paths from their common folder."""
    common = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    relative = [path.absolute().relative_to(common) for path in paths]
    for names in ([p.stem for p in relative], [p.with_suffix("").as_posix() for p in relative]):
        if len(set(names)) == len(names):
            return names
    return [path.as_posix() for path in relative]


def _is_result(path: Path) -> bool:
    """A folder of inputs may hold an earlier result, which may then be written again."""
    if path.suffix.lower() not in (".csv", ".json"):
        return False
    with reading(path), path.open("rb") as file:
        start = file.read(64)
    scored = start.startswith(b'{\n  "schema"') and b'"barcode"' not in start
    return scored or start.startswith(b"row,column,score,value")


def _from_files(label: str, paths: list[Path], name: str, selection: Selection) -> list[Member]:
    known = [
        p
        for p in paths
        if p.is_file() and p.suffix.lower() in {*READERS, *selection.readers} and not _is_result(p)
    ]
    if others := naturally({p.name for p in paths} - {p.name for p in known}):
        runtime.note(f"{label}: skipped what is not an array file: {listing(others)}")
    if not known:
        raise InputError(
            f"{label} holds no array files ({', '.join(READERS)}). For files in its subfolders, "
            "quote a glob such as 'runs/*/layers.h5'."
        )
    paths_by_name = dict(zip(_file_names(known), known, strict=True))
    by_file = [file for file in paths_by_name if _matches(file, [name])] if name else []
    members: list[Member] = []
    for file, path in paths_by_name.items():
        if _matches(file, selection.exclude) or _matches(path.name, selection.exclude):
            continue
        if by_file and file not in by_file:
            continue
        found = open_file(path, selection)
        for member in _members(found, "" if by_file else name, str(path), path)[0]:
            full = f"{file}/{member.name}" if member.key else file
            members.append(member._replace(name=full, file=file))
    return members


def open_source(source: Any, selection: Selection, placeholder: str = "array") -> Collection:
    """Find a source's members, in natural order. `placeholder` labels one given in Python."""
    single = False
    if not is_path(source):
        from topocli.sources.tensors import read_object

        label = placeholder
        members, single = _members(
            read_object(source, label, selection.label_columns), "", label, None
        )
    else:
        label = os.fspath(source)
        text, name = split_source(source)
        path = Path(text)
        if text and path.is_dir():
            paths = sorted(p for p in path.iterdir() if not p.name.startswith("."))
            members = _from_files(label, paths, name, selection)
        elif text and path.exists():
            members, single = _members(open_file(path, selection), name, text, path)
        elif matches := sorted(glob.glob(text, recursive=True)):  # noqa: PTH207
            members = _from_files(label, list(map(Path, matches)), name, selection)
        else:
            cause = "no file matches" if glob.has_magic(text) else "there is no file"
            raise InputError(f"{cause} {text or repr(text)}. Check the path.")

    def picked(member: Member, patterns: Sequence[str]) -> bool:
        names = (
            member.name,
            member.key,
            member.key.rpartition("/")[2],
            member.path.name if member.file and member.path else "",
        )
        return any(_matches(name, patterns) for name in names if name)

    if not single:
        kept = [
            member
            for member in members
            if (not selection.include or picked(member, selection.include))
            and not picked(member, selection.exclude)
        ]
        if members and not kept:
            held = listing([member.name for member in members])
            raise InputError(f"--include and --exclude leave nothing of {label}. It holds {held}.")
        members = kept
    return Collection(label, naturally(members, lambda member: member.name), single)
