"""Which members of a collection count, and which of them make up each layer."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from topocli import runtime
from topocli.errors import InputError
from topocli.sources.collection import Collection, Member
from topocli.sources.names import LAYER_WORD, listing, naturally
from topocli.sources.stored import Selection, Table, dtype_name, is_real

BOOKKEEPING = re.compile(
    r"(.*_)?mask|(.*_)?(input|token_type|position|sample)_ids|offset_mapping|ids|labels?|targets?"
    r"|lengths"
)
LIKE_A_LAYER = re.compile(
    LAYER_WORD.pattern + r"|conv|pool|encoder|decoder|logit|resid|mlp|attn|(?<![a-z])fc", re.I
)


@dataclass(frozen=True)
class Reading:
    """The options that decide how one source's arrays become layers."""

    selection: Selection = field(default_factory=Selection)
    metric: str = "auto"
    pool: str | None = None
    mask: Any = None  # a source, "none" or "zeros"
    layer_axis: int | None = None
    sample_axis: int = 0
    channels: str | None = None
    members: str = "layers"
    padding: str | None = None
    order: str | None = None

    @property
    def mask_word(self) -> str:
        return self.mask if isinstance(self.mask, str) and self.mask in ("none", "zeros") else ""


def why_not_a_layer(member: Member, reading: Reading) -> str:
    stored = member.stored
    if stored.skip or stored.fault:
        return stored.skip
    if not is_real(stored.dtype) and stored.dtype.kind != "c":
        return "text" if stored.dtype.kind in "OSUT" else "not numbers"
    if not stored.shape:
        return "a scalar"
    if BOOKKEEPING.fullmatch(member.own_name) and len(stored.shape) < 3:
        # A layer or a sample may have such a name too, but then it holds fractions.
        start = stored[:64] if stored.dtype.kind not in "biu" else np.zeros(1)
        with np.errstate(invalid="ignore"):
            if not (start.astype(np.float64) % 1 > 0).any():
                return "labels, ids or a mask"
    column = (
        len(stored.shape) == 2
        and stored.shape[1] == 1
        and (stored.dtype.kind != "f" or isinstance(stored, Table))
    )
    if (len(stored.shape) == 1 or column) and reading.members != "samples":
        condensed = reading.metric == "precomputed" and condensed_rows(stored.shape[0])
        return "" if condensed and stored.dtype.kind == "f" else "a vector"
    return ""


def condensed_rows(length: int) -> int:
    """The n for which a vector has n(n − 1)/2 entries, or 0."""
    n = (1 + math.isqrt(1 + 8 * length)) // 2
    return n if n * (n - 1) // 2 == length else 0


def wanted_members(collection: Collection, reasons: Sequence[str], noun: str) -> list[Member]:
    """The members with no reason to be skipped, checked. A lone one is never skipped."""
    members = collection.members
    if len(members) > 1:
        skipped = [
            f"{member.name} ({why})" for member, why in zip(members, reasons, strict=True) if why
        ]
        members = [member for member, why in zip(members, reasons, strict=True) if not why]
        if not members:
            raise InputError(f"{collection.label} holds no {noun}, only {listing(skipped)}.")
        if skipped := [line for line in skipped if line != "ids (text)"]:
            runtime.note(f"{collection.label}: skipped {listing(skipped)}")
    elif not members:
        raise InputError(f"{collection.label} holds no arrays.")
    for member in members:
        stored = member.stored
        if stored.fault:
            raise InputError(stored.fault)
        if stored.dtype == "V1":
            raise InputError(
                f"{member.label} holds 8-bit floats of a kind that its format does not record. "
                "Save it as float16, or as .safetensors."
            )
        if not is_real(stored.dtype):
            raise InputError(
                f"{member.label} holds {dtype_name(stored.dtype)} values. Save real numbers"
                f"{', such as their real and imaginary parts' * (stored.dtype.kind == 'c')}."
            )
    # A file with one member that counts lends it its name.
    per_file: dict[str, int] = defaultdict(int)
    for member in members:
        per_file[member.file] += 1
    return [m._replace(name=m.file) if m.file and per_file[m.file] == 1 else m for m in members]


def _two_levels(members: Sequence[Member]) -> list[tuple[str, str]]:
    """Each member's name as an outer and an inner part, where it has both."""
    if not members[0].file:
        return [member.name.partition("/")[::2] for member in members]
    keys = [member.name[len(member.file) + 1 :] for member in members]
    paths = [member.path.absolute() for member in members if member.path]
    if len(set(keys)) == 1 and len({path.parent for path in paths}) > 1:
        common = os.path.commonpath(paths)
        return [(path.parent.relative_to(common).as_posix(), path.stem) for path in paths]
    return [(member.file, key) for member, key in zip(members, keys, strict=True)]


def _layer_level(
    label: str, members: Sequence[Member], paths: list[tuple[str, str]], role: str
) -> int | None:
    """Which part of the names is the layer: 0, 1, or None if all members make one layer."""
    levels = [set(level) for level in zip(*paths, strict=True)]
    named = [len(level) > 1 and all(map(LIKE_A_LAYER.search, level)) for level in levels]
    # The parts of one layer are equally wide, and mostly its rows or tokens differ.
    widths = [member.stored.shape[-1:] for member in members]
    fits = [
        len({(path[k], w) for path, w in zip(paths, widths, strict=True)}) == len(levels[k])
        for k in (0, 1)
    ]
    in_folders = bool(members[0].file) and members[0].name == members[0].file
    if not any(levels[1]) or (
        in_folders and not any(named) and len(paths) < len(levels[0]) * len(levels[1])
    ):
        return None  # part_0.npy, or monday/a.npy and tuesday/b.npy
    if len(levels[1]) == 1 and in_folders:  # conv1/x.npy, or monday/x.npy
        return 0 if named[0] else None
    if len(levels[1]) == 1:  # image_0/x
        return 1
    if len(levels[0]) == 1:  # features/image_0, or the one shard part_0/conv1
        return int(named[1] and role == "shards")
    for evidence in (fits, named):  # conv1/image_0, or image_0/conv1
        if evidence[0] != evidence[1]:
            return int(evidence[1])
    if members[0].file and not in_folders and role == "shards":
        return 1
    outer, inner = paths[0]
    raise InputError(
        f"in {label}, a name like {outer}/{inner} does not show which part is the layer. Pick one "
        f"layer: only {outer}, or only {inner}, as in '::{'*/' * (not members[0].file)}{inner}'."
    )


def grouped(collection: Collection, members: list[Member], role: str) -> dict[str, list[Member]]:
    """The members that make up each layer."""
    if role == "layers":
        return {member.name: [member] for member in members}
    paths = _two_levels(members)
    level = _layer_level(collection.label, members, paths, role)
    if level is None:
        paths = [(member.name, "") for member in members]
    elif level == 0:
        paths = [(inner, outer) for outer, inner in paths]
    groups: dict[str, list[Member]] = defaultdict(list)
    for member, (part, layer) in zip(members, paths, strict=True):
        groups[layer or Path(collection.label).stem].append(member._replace(name=part))
    if len({tuple(m.name for m in parts) for parts in groups.values()}) > 1:
        raise InputError(
            f"the {role} of {collection.label} do not all hold the same arrays. "
            "Pick one with ::NAME, or leave some out with --exclude."
        )
    return {name: naturally(parts, lambda part: part.name) for name, parts in groups.items()}
