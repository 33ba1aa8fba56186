"""The scores. Each file here declares its own, and nothing else needs to know of them."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module

from topocli.errors import InputError
from topocli.scores.declaration import QUANTITIES, SCORES, Quantity, Score

__all__ = ["QUANTITIES", "SCORES", "Quantity", "Score", "chosen", "of_kind", "stored"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def of_kind(kinds: Iterable[str]) -> list[str]:
    return [name for kind in kinds for name, score in SCORES.items() if score.kind == kind]


def chosen(names: str | Iterable[str], available: Iterable[str], owner: str) -> list[str]:
    """Parse score names, which may be comma-separated, against those that `owner` has."""
    known = list(available)
    words = ",".join([names] if isinstance(names, str) else map(str, names)).split(",")
    found = list(dict.fromkeys(word.strip().lower().replace("-", "_") for word in words))
    for name in found:
        if name not in known:
            raise InputError(f"{owner} has no score {name!r}. Choose from {', '.join(known)}.")
    return found


def stored(held: Iterable[str], names: str | Iterable[str] | None, label: str) -> list[str]:
    """The named scores of a stored result, or all of them."""
    known = [name for name in held if name in SCORES]
    if not known:
        raise InputError(f"{label} holds no scores. Give the JSON result of a scoring command.")
    return chosen(names or known, known, label)
