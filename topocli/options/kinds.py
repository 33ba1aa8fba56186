"""The kinds of option, and how each checks a value."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

from topocli.errors import InputError


def flag(name: str) -> str:
    return ("-" if len(name) == 1 else "--") + name.replace("_", "-")


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


@dataclass
class Argument:
    metavar: str
    help: str


@dataclass
class Option:
    """Any value. One that is None counts as not given."""

    typed: ClassVar[Any] = str  # as the shell passes it
    metavar: str
    help: str
    _: KW_ONLY
    default: Any = None
    recorded: bool = False  # it goes into a result's settings where it is not the default
    short: str = ""
    panel: str | None = None

    def parse(self, name: str, value: Any) -> Any:
        return value


@dataclass
class Repeated(Option):
    typed = list[str]


class Texts(Repeated):
    def parse(self, name: str, value: Any) -> list[str]:
        return list(map(str, listed(value)))


class Masks(Repeated):
    def parse(self, name: str, value: Any) -> list[Any]:
        masks = listed(value)  # a list of rows or of lengths is one mask
        return [value] if masks and isinstance(masks[0], list | Real) else masks


@dataclass
class Switch(Option):
    typed = bool
    negatable: bool = False

    def parse(self, name: str, value: Any) -> bool:
        if value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}.")
        return bool(value)


@dataclass
class Choice(Option):
    """Its metavar lists the words, as in a|b. With `each`, two inputs may have one each."""

    each: bool = False

    def parse(self, name: str, value: Any) -> Any:
        known = self.metavar.split("|")
        words = [word.strip() for word in ",".join(map(str, listed(value))).lower().split(",")]
        for word in words:
            if word not in known or (len(words) > 1 and not self.each):
                raise InputError(f"{flag(name)} must be one of {', '.join(known)}, not {word!r}.")
        return words if self.each else words[0]


@dataclass
class Whole(Option):
    least: int = 0
    most: float = math.inf
    word: str = ""  # that may stand for a number

    def parse(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value.isdecimal():
            value = int(value)
        if self.word and value == self.word:
            return value
        if not isinstance(value, Integral) or not self.least <= int(value) <= self.most:
            span = f"from {self.least:,}" + f" to {self.most:,}" * (self.most < math.inf)
            span += f", or {self.word}" * bool(self.word)
            raise InputError(f"{flag(name)} must be a whole number {span}, not {value}.")
        return int(value)


class Wholes(Whole):
    typed = list[str]

    def parse(self, name: str, value: Any) -> list[int]:
        values = listed(value.tolist() if hasattr(value, "tolist") else value)
        return sorted({Whole.parse(self, name, each) for each in values})


@dataclass
class Positive(Option):
    typed = float
    endless: bool = False  # infinity means none

    def parse(self, name: str, value: Any) -> float | None:
        if self.endless and value == math.inf:
            return None
        if not isinstance(value, Real) or not 1e-150 < float(value) < 1e150:
            raise InputError(f"{flag(name)} must be a positive number, not {value}.")
        return float(value)


class Range(Option):
    typed = tuple[float, float]

    def parse(self, name: str, value: Any) -> list[float]:
        ends = listed(value.tolist() if hasattr(value, "tolist") else value)
        numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
        if not numbers or not -1e150 < ends[0] < ends[1] < 1e150:
            raise InputError(f"{flag(name)} needs two finite numbers LO < HI, not {value}.")
        return list(map(float, ends))


class File(Option):
    """An output. In Python, True keeps a table in the result without writing it."""

    def __init__(self, what: str, suffixes: Sequence[str], short: str = "") -> None:
        *others, last = suffixes
        help = f"{what} to {', '.join(others)}{' or ' * bool(others)}{last}."
        super().__init__("FILE", help, short=short, panel="Output")
        self.suffixes = suffixes
