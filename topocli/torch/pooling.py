"""From a layer's tensor to a row for each sample."""

from typing import Literal

import torch
from torch import Tensor

from topocli.errors import InputError

Pool = Literal["mean", "first", "last"] | None
Layers = dict[str, Tensor]  # by name, each with a row for each sample


def pooled(name: str, x: Tensor, mask: Tensor | None, pool: Pool) -> Tensor:
    """`x` is (samples, tokens, features) or (samples, channels, …), and `mask` marks real tokens.

    The result is a copy on the CPU, since later modules may work in place.
    """
    x = x.dequantize() if x.is_quantized else x.detach()
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    if x.ndim == 3:
        x = _over_tokens(name, x, mask, pool)
    elif x.ndim > 3 and pool:
        if pool != "mean" or (mask is not None and mask.shape == x.shape[:2]):
            raise InputError(
                f"{name} has the shape {tuple(x.shape)}, which pool={pool!r} cannot take."
            )
        x = x.flatten(2).mean(2)
    elif x.ndim == 1:
        x = x[:, None]
    return x.to("cpu", copy=True)


def _over_tokens(name: str, x: Tensor, mask: Tensor | None, pool: Pool) -> Tensor:
    if mask is None:
        real = x.new_ones(x.shape[:2], dtype=torch.bool)
    elif mask.shape != x.shape[:2]:
        raise InputError(
            f"{name} has {x.shape[1]} tokens, and the attention_mask has the shape "
            f"{tuple(mask.shape)}, so its padding is unknown. Use record on unpadded batches "
            "without a mask, or on other layers."
        )
    elif not mask.any(1).all():
        raise InputError(f"a sample of {name} has no real token under its mask. Remove it.")
    else:
        real = mask.to(x.device) != 0
    x = torch.where(real[..., None], x, 0)
    if pool is None:
        return x
    if pool == "mean":
        return x.sum(1) / real.sum(1, keepdim=True)
    token = real.int().argmax(1) if pool == "first" else -1 - real.flip(1).int().argmax(1)
    return x[torch.arange(len(x)), token]
