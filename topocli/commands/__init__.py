"""What each command does: open its sources, compute, and return a document."""

from typing import TYPE_CHECKING

from topocli.lazy import submodules

if TYPE_CHECKING:
    from topocli.commands import diagrams, grouping, info, pairs, sets, stored
else:
    __getattr__ = submodules(__name__)

__all__ = ["diagrams", "grouping", "info", "pairs", "sets", "stored"]
