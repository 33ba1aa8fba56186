"""A guard before the work: a sample's rows must depend on that sample alone."""

import torch
from torch import nn

from topocli.errors import InputError
from topocli.torch.pooling import Layers

# Of the rows' norm. Between batches, rounding moves rows by 1e-6 in float32, and 0.01 in bfloat16.
_FULL_PRECISION, _HALF_PRECISION = 0.01, 0.1


def tolerance(model: nn.Module) -> float:
    half = (torch.float16, torch.bfloat16)
    autocast = any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    narrow = autocast or any(parameter.dtype in half for parameter in model.parameters())
    return _HALF_PRECISION if narrow else _FULL_PRECISION


def require_same_again(first: Layers, second: Layers, allowed: float) -> None:
    """Both are from the same batch."""
    if difference := _difference(first, second, slice(None), allowed):
        raise InputError(
            f"the model is random: in two runs on the same inputs, {difference}. Turn off its "
            "sampling, noise or masking."
        )


def require_same_alone(
    together: Layers, alone: Layers, place: int, allowed: float, remedy: str
) -> None:
    """`alone` is from the sample at that `place` in the batch."""
    if difference := _difference(together, alone, slice(place, place + 1), allowed):
        raise InputError(
            f"the model's rows depend on their batch: alone and among others, {difference}. "
            f"{remedy}."
        )


def _difference(batch: Layers, again: Layers, rows: slice, allowed: float) -> str:
    """Name the first layer whose rows differ by more than rounding, if there is one."""
    for name, x in batch.items():
        if name in again and again[name].shape == x[rows].shape:
            gap = (x[rows] - again[name]).flatten(1).norm(dim=1).max()
            share = gap / x.flatten(1).norm(dim=1).max()
            if share > allowed:
                return f"the rows of {name} differ by {share:.0%} of their norm"
    return ""
