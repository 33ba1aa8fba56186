"""Which members of a collection count, and which of them make up each layer."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topocli import runtime
from topocli.errors import InputError
from topocli.sources.collection import Collection, Member, Selection
from topocli.sources.names import LAYER_WORD, listing, naturally
from topocli.sources.stored import Table, dtype_name, is_real

_BOOKKEEPING = re.compile(
    r"(.*_)?mask|(input|token_type|position|sample)_ids|offset_mapping|ids|labels?|targets?|lengths"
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
    # Samples may be named for words, and "mask" and "label" are words.
    a_word = reading.members == "samples" and stored.dtype.kind == "f" and member.own_name.isalpha()
    if _BOOKKEEPING.fullmatch(member.own_name) and len(stored.shape) < 3 and not a_word:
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
        if skipped:
            runtime.note(f"{collection.label}: skipped {listing(skipped)}")
    elif not members:
        raise InputError(f"{collection.label} holds no arrays.")
    for member in members:
        stored = member.stored
        if stored.fault:
            raise InputError(stored.fault)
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


def grouped(collection: Collection, members: list[Member], role: str) -> dict[str, list[Member]]:
    """The members that make up each layer."""
    if role == "layers":
        return {member.name: [member] for member in members}
    paths = [
        (m.file, m.name[len(m.file) + 1 :]) if m.file else m.name.partition("/")[::2]
        for m in members
    ]
    if not members[0].file and any(inner for _, inner in paths):  # sample/layer, or layer/sample
        outer, inner = zip(*paths, strict=True)
        sides = [
            len(set(side)) == 1 or all(map(LAYER_WORD.search, side)) for side in (outer, inner)
        ]
        if sides[0] == sides[1]:
            raise InputError(
                f"in {collection.label}, a name like {members[0].name} does not show which part is "
                f"the layer. Pick one layer, as in '::*/{inner[0]}' or '::{outer[0]}'."
            )
        paths = [path[::-1] for path in paths] if sides[0] else paths
    groups: dict[str, list[Member]] = defaultdict(list)
    for member, (part, layer) in zip(members, paths, strict=True):
        groups[layer or Path(collection.label).stem].append(member._replace(name=part))
    if len({tuple(m.name for m in parts) for parts in groups.values()}) > 1:
        raise InputError(
            f"the {role} of {collection.label} do not all hold the same arrays. "
            "Pick one with ::NAME, or leave some out with --exclude."
        )
    return {name: groups[name] for name in naturally(groups)}
