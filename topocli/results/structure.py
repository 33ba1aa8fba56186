"""What a stored result must look like, so that one edited by hand gets a message."""

import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, Required, TypedDict

import msgspec

Number = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Names = Annotated[list[str], msgspec.Meta(min_length=1)]


class Input(TypedDict, total=False):
    source: Required[str]
    samples: Count
    sampled_from: Count


class Derived(TypedDict, total=False):
    range: tuple[Number, Number]
    bandwidth: Number | None
    t_cut: Number | None
    sample: Count
    scatter: list[Number]


class Bar(TypedDict):
    dim: Count
    birth: Number
    death: Number | None


class Axes(TypedDict, total=False):
    rows: Names
    columns: Names


class Moved(TypedDict):
    sample: str
    error: Number | None
    lost: Number | None
    before: NotRequired[list[str]]
    after: NotRequired[list[str]]


class Parted(TypedDict):
    samples: tuple[str, str]
    change: str
    length: Number


class Labelled(TypedDict):
    label: str
    size: Count
    error: Number | None
    lost: Number | None
    alike_before: Number | None
    alike_after: Number | None


class Drivers(TypedDict):
    samples: list[str]
    share: Number
    without: Number


class Close(TypedDict):
    samples: tuple[str, str]
    distance: Number


class Share(TypedDict):
    sample: str
    share: Number


class Gap(TypedDict):
    side: str
    sample: str


class Layered(TypedDict):
    models: tuple[str, str]
    ordered: bool
    rows: Names
    columns: Names
    scores: dict[str, Any]


class Head(Axes, total=False):
    command: str
    inputs: list[Input]
    settings: dict[str, Any]
    derived: Derived
    notes: list[str]
    bars: list[Bar]
    sizes: list[Count]
    grids: list[Layered]
    departs: str | list[str | None] | None


_BY_CELL: dict[str, Any] = {
    "sizes": Count, "labels": Count, "distinct": Count, "rounded": Count,
    "drivers": Drivers | None, "closest": list[Close], "cause": str | None,
    "worst": list[Moved] | None, "pairs": list[Parted] | None, "groups": list[Labelled] | None,
    "largest": list[Share], "copied": Count, "gaps": list[Gap], "copy_distance": Number | None,
}  # fmt: skip


def _require(found: Mapping[str, Any], head: Any, parts: Sequence[str]) -> None:
    msgspec.convert(dict(found), head)
    if "columns" in found and "rows" not in found:
        raise msgspec.ValidationError("it has columns but no rows")
    for key in (*parts, *_BY_CELL):
        kind = _BY_CELL.get(key, Number | None)
        for length in [len(found[axis]) for axis in ("columns", "rows") if axis in found]:
            kind = Annotated[list[kind], msgspec.Meta(min_length=length, max_length=length)]  # type: ignore[valid-type]
        try:
            if key in found:
                msgspec.convert(found[key], kind if key in _BY_CELL else dict[str, kind])  # type: ignore[valid-type]
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"in {key}, {error}") from None


def fault(found: Mapping[str, Any], parts: Sequence[str]) -> str:
    """`parts` are the keys that hold values by score."""
    try:
        _require(found, Head, parts)
        for grid in found.get("grids", ()):
            _require(grid, Axes, parts)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
