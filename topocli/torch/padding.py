"""The padding that a model's own attention layers are told of, where a batch has no mask."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from topocli.errors import InputError

_ARGUMENTS = list(inspect.signature(nn.MultiheadAttention.forward).parameters)[1:]  # after self


def real_tokens(attention: nn.MultiheadAttention, inputs: Any, keywords: Any) -> Tensor | None:
    """The mask of one call to self-attention, or None if it attends to another sequence."""
    given = dict(zip(_ARGUMENTS, inputs, strict=False)) | keywords
    query, padding = given.get("query"), given.get("key_padding_mask")
    if query is None or query is not given.get("key") or query.ndim != 3:
        return None
    if padding is not None:
        return padding == 0
    samples_first = query if attention.batch_first else query.transpose(0, 1)
    return query.new_ones(samples_first.shape[:2], dtype=torch.bool)


def mask_of(name: str, x: Tensor, masks: list[Tensor], own: list[Tensor]) -> Tensor | None:
    """Among the `masks` of a whole run, the one of a layer. Its module made the `own` ones."""
    own, masks = ([mask for mask in each if mask.shape == x.shape[:2]] for each in (own, masks))
    if own:
        return own[-1]
    if not all(mask.equal(masks[0]) for mask in masks):
        raise InputError(
            f"the model pads several sequences in different ways, and nothing shows which one "
            f"{name} holds. Name only its attention blocks in `layers`, or give unpadded batches."
        )
    return masks[0] if masks else None
