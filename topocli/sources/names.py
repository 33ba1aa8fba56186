"""Ordering and listing the names of members."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")

LAYER_WORD = re.compile(r"layer|block|hidden|stage", re.IGNORECASE)


def naturally(items: Iterable[T], name: Callable[[T], str] = str) -> list[T]:
    """Sorts layer_2 before layer_10, layer3.5 before layer3.11, and T0.25 before T0.5."""
    items = list(items)
    fractions = any(
        re.search(r"(?<![0-9.])0\.[0-9]", text) and not LAYER_WORD.search(text)
        for text in map(name, items)
    )
    number = re.compile(r"([0-9]+(?:\.[0-9]+)?)" if fractions else r"([0-9]+)")

    def key(item: T) -> tuple[list[Any], str]:
        parts: list[Any] = number.split(name(item).casefold())
        parts[1::2] = map(float if fractions else int, parts[1::2])
        return parts, name(item)

    return sorted(items, key=key)


def _skeleton(name: str) -> list[str]:
    return re.split(r"([0-9]+)", name.casefold())


def numbered(names: Sequence[str]) -> bool:
    """Whether it is always a number that tells each name from the next."""
    return all(
        next((k for k, (x, y) in enumerate(zip(*pair, strict=False)) if x != y), 1) % 2
        for pair in pairwise(map(_skeleton, names))
    )


def in_order(items: Sequence[T], name: Callable[[T], str], saved: bool) -> tuple[list[T], bool]:
    """As `saved`, unless the names differ only in their numbers. Also whether that settles it."""
    # In layer1.0 the point parts two numbers, and in T0.5 it belongs to one.
    words = {
        re.sub(r"[0-9]+" if LAYER_WORD.search(text) else r"[0-9]+(\.[0-9]+)?", "#", text.casefold())
        for text in map(name, items)
    }
    if saved and len(words) > 1:
        return list(items), True
    items = naturally(items, name)
    return items, saved or numbered(list(map(name, items)))


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
