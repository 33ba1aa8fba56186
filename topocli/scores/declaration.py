"""How a score declares itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

from topocli.summaries.summary import Cost, Summary

F = TypeVar("F", bound=Callable[..., Any])

# What its function takes: a Pair, the Representation of one set or of the union of two, a layer's
# RowErrors, or DiagramPairs.
Kind = Literal["pair", "set", "sets", "rows", "diagram"]
Summaries = Sequence[Summary[Any, Any]]


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """Something to compute for each subject.

    The keyword-only parameters of its function are its options. The other functions of its
    declaration get the same keywords.
    """

    function: Callable[..., Any]
    kind: Kind = "pair"
    needs: Summaries | Callable[..., Summaries] = ()  # found for a whole block, in one pass
    cost: Callable[..., Cost] = lambda size, **options: Cost(
        compiled=False
    )  # besides that of its needs
    chance: Callable[..., float] | None = None  # its mean over all shuffles, in closed form
    ordinal: bool = False  # only the order of the distances matters, so some may be negative
    also: tuple[str, ...] = ()  # options that change its input

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        code = self.function.__code__
        return code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]

    @property
    def options(self) -> tuple[str, ...]:
        return self.also + self.keywords

    def bound(self, function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
        return partial(function, **{name: options[name] for name in self.keywords})

    def summaries(self, options: Mapping[str, Any]) -> Summaries:
        return self.bound(self.needs, options)() if callable(self.needs) else self.needs

    def __reduce__(self) -> Any:
        return _declared, (self.name,)


@dataclass(frozen=True, kw_only=True)
class Score(Quantity):
    title: str
    about: str
    direction: Literal["similarity", "distance", "diversity"]
    bounds: tuple[float, float] = (0, math.inf)
    symmetric: bool = True
    # Its accuracy.
    rtol: float = 0.0
    atol: float = 0.0
    atol_per_sample: float = 0.0
    shuffled_rows: int = 500  # in all, over the shuffles that give its chance level to about 0.03

    __reduce__ = Quantity.__reduce__

    @property
    def best(self) -> float:
        """Its value for identical inputs."""
        return float(self.direction == "similarity")


QUANTITIES: dict[str, Quantity] = {}
SCORES: dict[str, Score] = {}


def _declared(name: str) -> Quantity:
    return QUANTITIES[name]


def quantity(**fields: Any) -> Callable[[F], F]:
    """Declare something that a command needs besides its scores, such as a barcode."""

    def declare(function: F) -> F:
        QUANTITIES[function.__name__] = Quantity(function=function, **fields)
        return function

    return declare


def score(title: str, about: str, **fields: Any) -> Callable[[F], F]:
    """Declare a score. Its function returns a float, or raises `Undefined`."""

    def declare(function: F) -> F:
        declared = Score(function=function, title=title, about=about, **fields)
        QUANTITIES[declared.name] = SCORES[declared.name] = declared
        return function

    return declare


similarity = partial(score, direction="similarity", bounds=(0, 1), atol=1e-4)
distance = partial(score, direction="distance", rtol=1e-5)
diversity = partial(score, kind="set", direction="diversity", rtol=1e-5)
