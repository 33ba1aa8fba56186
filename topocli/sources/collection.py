"""From a source, such as `runs/*.h5::layer_6`, to the stored arrays that it names."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.folders import (
    checkpoint_parts,
    is_output,
    refuse_delta_table,
    without_leftovers,
)
from topocli.sources.formats import READERS
from topocli.sources.names import in_order, listing, naturally, numbered
from topocli.sources.stored import Listing, Selection, Stored

_NTH = re.compile(r"(?:(.*)/)?@(-?[0-9]+)")


class Member(NamedTuple):
    name: str  # within its collection
    label: str  # for messages: a source that names it alone
    stored: Stored
    file: str  # its file's name in a collection of files, or else ""
    key: str  # its name in its file
    siblings: Listing  # all that its container holds, wanted or not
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
    nth: int | None = None  # the one layer that is wanted of each file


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


def _suffix(path: Path) -> str:
    is_zarr = path.is_dir() and any(
        (path / m).exists() for m in ("zarr.json", ".zgroup", ".zarray")
    )
    return ".zarr" if is_zarr else "" if path.is_dir() else path.suffix.lower()


def open_file(path: Path, selection: Selection) -> Listing:
    suffix = _suffix(files.admit(path))
    if suffix in selection.readers:
        return selection.readers[suffix](path, selection)
    if suffix in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path} is a pickle, and pickles are never loaded. Save it as .npz.")
    if suffix not in READERS:
        raise InputError(f"{path} is of no known format. Use one of {', '.join(READERS)}.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Save it again.")
    module, _, function = READERS[suffix].partition(".")
    found: Listing = getattr(import_module(f"topocli.sources.formats.{module}"), function)(
        path, selection
    )
    return found


def _select(found: Listing, name: str, label: str) -> dict[str, str]:
    """The keys that NAME picks, each with its name as a member."""
    if name and name in found:
        return {name: name}
    shown = [key for key, stored in found.items() if not stored.hidden]
    if not name:
        return {key: key for key in shown}
    inside = {key: key[len(name) + 1 :] for key in shown if key.startswith(f"{name}/")}
    matches = inside or {key: key for key in shown if _matches(key, [name])}
    if not matches:
        held = listing(naturally(filter(None, found))) or "one unnamed array"
        raise InputError(f"{label} has no array named {name}. It holds {held}.")
    return matches


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(
        name == glob or fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}/*")
        for glob in patterns
    )


def _members(found: Listing, name: str, label: str, path: Path | None) -> list[Member]:
    stem = path.stem if path else label
    members = [
        Member(
            member or stem, f"{label}::{key}" if key else label, found[key], "", key, found, path
        )
        for key, member in _select(found, name, label).items()
    ]
    return members if found.ordered else naturally(members, lambda member: member.name)


def _file_names(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell files apart: stems, or else paths from their common folder."""
    common = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    relative = [path.absolute().relative_to(common) for path in paths]
    for names in ([p.stem for p in relative], [p.with_suffix("").as_posix() for p in relative]):
        if len(set(names)) == len(names):
            return names
    return [path.as_posix() for path in relative]


def _open_checkpoint(folder: Path, selection: Selection) -> Listing | None:
    """The folder as one container, if its files split the tensors of one between them."""
    parts = [open_file(path, selection) for path in checkpoint_parts(folder)]
    found = {key: stored for part in parts for key, stored in part.items()}
    # Files that repeat their names are shards of rows, or versions.
    return Listing(found) if parts and len(found) == sum(map(len, parts)) else None


def _from_folder(label: str, folder: Path, name: str, selection: Selection) -> list[Member]:
    if checkpoint := _open_checkpoint(folder, selection):
        return _members(checkpoint, name, str(folder), folder / folder.name)
    files.refuse_bare_outputs(label, lambda output: output.parent == folder.resolve())
    refuse_delta_table(folder)
    paths = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
    return _from_files(label, without_leftovers(paths), name, selection)


def _from_glob(label: str, pattern: str, name: str, selection: Selection) -> list[Member]:
    if not (matches := sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207
        cause = "no file matches" if glob.has_magic(pattern) else "there is no file"
        raise InputError(f"{cause} {pattern or repr(pattern)}. Check the path.")

    def would_match(output: Path) -> bool:
        resolved = os.path.realpath(pattern)
        if "**" in pattern:
            return fnmatchcase(str(output), resolved.replace("**/", "*"))
        return output.match(resolved)

    files.refuse_bare_outputs(label, would_match)
    paths = without_leftovers(list(map(Path, matches)))
    return _from_files(label, paths, name, selection)


def _from_files(label: str, paths: list[Path], name: str, selection: Selection) -> list[Member]:
    suffixes, for_diagrams = {*READERS, *selection.readers}, bool(selection.readers)
    known = [p for p in paths if _suffix(p) in suffixes and not is_output(p, for_diagrams)]
    if others := naturally({p.name for p in paths} - {p.name for p in known}):
        runtime.note(f"{label}: skipped what is no array file, or is an output: {listing(others)}")
    if not known:
        raise InputError(
            f"{label} holds no array files ({', '.join(READERS)}). For files in its subfolders, "
            "quote a glob such as 'runs/*/layers.h5'."
        )
    paths_by_name = dict(naturally(zip(_file_names(known), known, strict=True), lambda f: f[0]))
    by_file = [file for file in paths_by_name if _matches(file, [name])] if name else []
    members: list[Member] = []
    for file, path in paths_by_name.items():
        if _matches(file, selection.exclude) or _matches(path.name, selection.exclude):
            continue
        if by_file and file not in by_file:
            continue
        found = open_file(path, selection)
        # A file that is to be skipped as a whole, such as an empty part, need not hold the name.
        whole = by_file or (found.keys() == {""} and found[""].skip)
        for member in _members(found, "" if whole else name, str(path), path):
            full = f"{file}/{member.name}" if member.key else file
            members.append(member._replace(name=full, file=file))
    return members


def _picked(member: Member, patterns: Sequence[str]) -> bool:
    names = (
        member.name,
        member.key,
        member.key.rpartition("/")[2],
        member.path.name if member.file and member.path else "",
    )
    return any(_matches(name, patterns) for name in names if name)


def open_source(source: Any, selection: Selection, placeholder: str = "array") -> Collection:
    """Find a source's members. `placeholder` labels one given in Python."""
    name, nth = "", None
    if not is_path(source):
        from topocli.sources.formats.tensors import read_object

        label = placeholder
        members = _members(read_object(source, label, selection), "", label, None)
    else:
        label = os.fspath(source)
        text, name = split_source(source)
        if match := _NTH.fullmatch(name):
            name, nth = match[1] or "", int(match[2])
        path = Path(text)
        if text and path.is_dir() and not _suffix(path):
            members = _from_folder(label, path, name, selection)
        elif text and path.exists():
            members = _members(open_file(path, selection), name, text, path)
        else:
            members = _from_glob(label, text, name, selection)

    if [(member.file, member.key) for member in members] != [("", name)]:  # not named outright
        kept = [
            member
            for member in members
            if (not selection.include or _picked(member, selection.include))
            and not _picked(member, selection.exclude)
        ]
        if members and not kept:
            held = listing([member.name for member in members])
            raise InputError(f"--include and --exclude leave nothing of {label}. It holds {held}.")
        members = kept
    return Collection(label, members, nth)


def arranged(members: Sequence[Member], include: Sequence[str]) -> tuple[list[Member], bool]:
    """The members in order, and whether anything settles that order but the alphabet."""
    by_file: dict[str, list[Member]] = {}
    for member in members:
        by_file.setdefault(member.file, []).append(member)
    ordered, settled = [], numbered(list(by_file))
    for own in by_file.values():
        own, known = in_order(own, lambda member: member.name, own[0].siblings.ordered)
        ordered += own
        settled &= known
    if not settled and include:
        turn = [next(k for k, glob in enumerate(include) if _picked(m, [glob])) for m in ordered]
        runs = [
            [m for m, own in zip(ordered, turn, strict=True) if own == k]
            for k in range(len(include))
        ]
        if all(numbered([member.name for member in run]) for run in runs):
            return [member for run in runs for member in run], True
    return ordered, settled
