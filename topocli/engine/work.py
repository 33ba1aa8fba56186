"""What the engine is given: items, and the work to do on each cell of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from topocli.core.space import Space
from topocli.scores import Quantity
from topocli.summaries.summary import Size, Summary


@dataclass(frozen=True)
class Item:
    """A layer that can be loaded anywhere."""

    label: str
    size: Size
    nbytes: int  # that loading it takes
    load: Callable[[], Space]


@dataclass(frozen=True)
class Work:
    """A cell is the index of one item, or of two. A shuffle reorders the rows of its last."""

    quantities: Sequence[Quantity]
    options: Mapping[str, Any]  # their keywords
    shuffles: Mapping[str, int] = field(default_factory=dict)  # how many, by quantity
    closed_forms: bool = False  # whether to find those chance levels
    seed: Sequence[int] = ()

    @classmethod
    def of(cls, quantities: Sequence[Quantity], options: Mapping[str, Any], **more: Any) -> "Work":
        keywords = {name: options[name] for each in quantities for name in each.keywords}
        return cls(quantities, keywords, **more)

    @property
    def turns(self) -> int:
        return max(self.shuffles.values(), default=0)

    def in_turn(self, turn: int) -> list[Quantity]:
        """Turn 0 has the rows as they are, and each later one a shuffle."""
        return [each for each in self.quantities if turn <= self.shuffles.get(each.name, 0)]

    def summaries(self, turn: int = 0) -> list[Summary[Any, Any]]:
        return [s for each in self.in_turn(turn) for s in each.summaries(self.options)]


# By quantity: its value, its chance level in closed form, and its value under each shuffle. What
# has none is NaN, and the key "" lists the notes that say why.
Outcome = dict[str, list[Any]]
