"""Imports that wait until they are used, so that `--help` can read every declaration."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        value = self.__dict__[name] = getattr(import_module(self.__name__), name)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Deferred("numpy")

__all__ = ["np", "submodules"]


def submodules(package: str) -> Callable[[str], ModuleType]:
    """A package's `__getattr__`, for the modules in its `__all__`."""

    def load(name: str) -> ModuleType:
        if name not in sys.modules[package].__all__:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return load
