"""Saving the outputs of any model's modules."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from torch import nn

from topocli.errors import InputError
from topocli.torch import repeatable
from topocli.torch.channels import Side
from topocli.torch.pooling import Layers, Pool
from topocli.torch.saving import BatchRows, Shapes, save
from topocli.torch.tap import Batch, Tap, Wanted


def record(
    model: nn.Module,
    batches: Iterable[Any],
    path: str | os.PathLike[str],
    *,
    layers: Wanted = None,
    pool: Pool = "mean",
    channels: Side | None = None,
    verify: bool = True,
) -> Shapes:
    """Run a model in evaluation mode, and save its layers to HDF5 in the order in which they ran.

    Parameters
    ----------
    model : torch.nn.Module
        Its modes and hooks are left as they were. A compiled or parallel model counts as the one
        that it wraps.
    batches : iterable
        Each is a tensor, a tuple that starts with the input, or a mapping of the model's keywords.
        In a mapping, `attention_mask` also marks the real tokens. `ids` (the samples' names) and
        `rows` (their places in the file, if not in turn) are not passed to the model.
    path : path
        It appears whole or not at all.
    layers : str, list of str or callable, optional
        Names of modules, where `*` matches within one level and `**` across levels. By default,
        the model's children. Of a tuple or a mapping that a module returns, the first tensor
        counts. A module that runs again is saved again, as `name#2`. A callable takes the model's
        output and returns tensors by name.
    pool : {"mean", "first", "last", None}
        Over a sequence's tokens. "mean" also pools images. With None, padding is saved as zeros,
        and all batches need one shape.
    channels : {"first", "last"}, optional
        Whether every layer's features come right after the samples, or on the last axis. By
        default, each layer's are traced from the convolution or linear map that made them.
    verify : bool
        Refuse a model whose rows are random, or depend on the other samples of their batch.

    Returns
    -------
    dict
        The shape of each layer that was saved.
    """
    if pool not in ("mean", "first", "last", None):
        raise InputError(f"pool must be 'mean', 'first', 'last' or None, not {pool!r}.")
    if channels not in ("first", "last", None):
        raise InputError(f"channels must be 'first', 'last' or None, not {channels!r}.")
    tap = Tap(model, layers, pool, channels)

    def parts() -> Iterator[BatchRows]:
        verified = not verify
        for turn, given in enumerate(batches):
            batch, about = _split(given)
            found = tap(batch)
            if not verified and (turn == 0 or batch.size > 1):
                _verify(model, tap, batch, found)
                verified = batch.size > 1
            yield BatchRows(found, **about)

    return save(parts(), path, pool)


def _split(given: Any) -> tuple[Batch, dict[str, Any]]:
    """The model's arguments, and the samples' `ids` and `rows` where they are given."""
    if not isinstance(given, Mapping):
        return Batch([given[0] if isinstance(given, list | tuple) else given], {}, None), {}
    keywords = dict(given)
    about = {key: keywords.pop(key, None) for key in ("ids", "rows")}
    about = {key: np.asarray(value) for key, value in about.items() if value is not None}
    return Batch([], keywords, keywords.get("attention_mask")), about


def _verify(model: nn.Module, tap: Tap, batch: Batch, together: Layers) -> None:
    allowed = repeatable.tolerance(model)
    repeatable.require_same_again(together, tap(batch), allowed)
    if any("quantized.dynamic" in type(module).__module__ for module in model.modules()):
        return  # it rounds by each batch's range, and that is the change to be measured
    if batch.size > 1:
        last = slice(batch.size - 1, None)
        alone = {name: rows[last] for name, rows in tap(_among_its_copies(batch)).items()}
        remedy = "Put the samples on the first axis, or give verify=False if that is intended"
        repeatable.require_same_alone(together, alone, last.start, allowed, remedy)


def _among_its_copies(batch: Batch) -> Batch:
    """With the last sample's input in every place. Other tensors may be shared, so they stay."""
    return batch.with_tensors(lambda x: x[-1:].expand_as(x) if x is batch.samples else x)
