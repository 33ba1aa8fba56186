"""What a stored result must look like, so that one edited by hand gets a message."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any, Required, TypedDict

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


class Head(Axes, total=False):
    command: str
    inputs: list[Input]
    settings: dict[str, Any]
    derived: Derived
    notes: list[str]
    bars: list[Bar]
    sizes: list[Count]


_BY_SCORE = ("scores", "std", "stderr", "chance", "adjusted", "p_value")
_BY_CELL: dict[str, Any] = {"sizes": Count}


def _require(found: Mapping[str, Any], head: Any) -> None:
    msgspec.convert(dict(found), head)
    if "columns" in found and "rows" not in found:
        raise msgspec.ValidationError("it has columns but no rows")
    for key in (*_BY_SCORE, *_BY_CELL):
        kind = _BY_CELL.get(key, Number | None)
        for length in [len(found[axis]) for axis in ("columns", "rows") if axis in found]:
            kind = Annotated[list[kind], msgspec.Meta(min_length=length, max_length=length)]  # type: ignore[valid-type]
        try:
            if key in found:
                msgspec.convert(found[key], kind if key in _BY_CELL else dict[str, kind])  # type: ignore[valid-type]
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"in {key}, {error}") from None


def fault(found: Mapping[str, Any]) -> str:
    try:
        _require(found, Head)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
