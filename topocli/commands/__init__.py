"""What each command does: open its sources, compute, and return a document."""

from typing import TYPE_CHECKING

from topocli.lazy import submodules

if TYPE_CHECKING:
    from topocli.commands import (
        coverage,
        diagrams,
        drift,
        extraction,
        grouping,
        info,
        models,
        pairs,
        sets,
        stored,
    )
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "coverage",
    "diagrams",
    "drift",
    "extraction",
    "grouping",
    "info",
    "models",
    "pairs",
    "sets",
    "stored",
]
