"""A command's declaration, and the checked options of one call to it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from topocli import machine
from topocli.errors import InputError
from topocli.options.declared import DEFAULTS
from topocli.options.kinds import Argument, Choice, File, Masks, Option, flag, listed

_NOT_INHERITED = ("score", "k", "like")


class Command(NamedTuple):
    name: str
    help: str
    panel: str
    examples: Sequence[str]
    arguments: dict[str, Argument]
    options: dict[str, Option]
    defaults: dict[str, Any]
    offered: Sequence[str]  # kinds of score


class Options(dict[str, Any]):
    """Each option by name, also as an attribute: as given, inherited from `like`, or by default."""

    def __init__(
        self, command: Command, given: Mapping[str, Any], like: Mapping[str, Any] | None = None
    ) -> None:
        declared = command.options
        if unknown := sorted(given.keys() - declared.keys()):
            raise TypeError(f"{command.name}() got an unexpected keyword argument {unknown[0]!r}")
        self.command, self.earlier = command, like or {"settings": {}, "derived": {}}
        self.given = {name: value for name, value in given.items() if value is not None}
        inherited = {
            name: value
            for name, value in self.earlier["settings"].items()
            if name not in _NOT_INHERITED and not isinstance(declared.get(name), File | None)
        }
        # What was detected then is detected again. It is forced only if it had to be then.
        if "metric" in inherited and "metric" not in self.earlier["derived"]:
            metrics = listed(inherited["metric"])
            inherited["metric"] = ["auto" if m == "euclidean" else m for m in metrics]
        if self.earlier.get("command") == command.name and "score" in declared:
            inherited["score"] = list(self.earlier.get("scores", ())) or None
        environment = {
            name: os.environ.get(f"TOPOCLI_{name.upper()}") or None
            for name in ("threads", "max_memory")
            if name in declared
        }
        super().__init__(DEFAULTS | command.defaults)
        self.chosen = {
            name for name, value in (inherited | self.given).items() if value is not None
        }
        for name, value in (*environment.items(), *inherited.items(), *self.given.items()):
            if value is not None:
                self[name] = declared[name].parse(name, value)
        if self.trials > 1 and self.sample is None:
            raise InputError("--trials repeats a random draw, so it needs --sample N.")

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self else self.__getattribute__(name)

    @property
    def budget(self) -> int:
        size = self.max_memory
        return machine.available_memory() if size is None else machine.parse_size(size)

    def known(self, name: str) -> Any:
        """An option that can be derived from the data: as given, or as `like` derived it."""
        return self.earlier["derived"].get(name) if self[name] is None else self[name]

    def of_input(self, name: str, side: int) -> Any:
        value = self[name][min(side, len(self[name]) - 1)] if self[name] else None
        return None if name != "mask" and value == "none" else value

    def require_one_value_each(self, inputs: int) -> None:
        for name, option in self.command.options.items():
            if isinstance(option, Masks) or (isinstance(option, Choice) and option.each):
                values = self[name] or []
                same = all(isinstance(value, str) and value == values[0] for value in values)
                if len(values) not in (0, 1, inputs) and not same:
                    raise InputError(f"{flag(name)} takes one value, or one for each input.")

    def recorded(self) -> dict[str, Any]:
        """The options that belong in every result's settings, where they are not the default."""
        found = {
            name: self[name]
            for name, option in self.command.options.items()
            if option.recorded and (name == "mask" or self[name] != option.default)
        }
        masks = found.pop("mask", None) or ()
        names = [os.fspath(m) if isinstance(m, str | os.PathLike) else "array" for m in masks]
        if self.sample is not None or self.permutations or self.seed:
            found["seed"] = self.seed
        return found | ({"mask": names} if names else {})
