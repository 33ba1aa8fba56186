"""Saving the outputs of a model's modules, a batch at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import h5py
import numpy as np
import torch
from torch import Tensor, nn

from topocli.errors import InputError
from topocli.results.outputs import Outputs

Pool = Literal["mean", "first", "last"] | None
Layers = str | Iterable[str] | Callable[[Any], Mapping[str, Tensor]] | None

_CHUNK_VALUES = 2**13


def record(
    model: nn.Module,
    batches: Iterable[Any],
    path: str | os.PathLike[str],
    *,
    layers: Layers = None,
    pool: Pool = "mean",
) -> dict[str, tuple[int, ...]]:
    """Run a model in evaluation mode, and save its layers to HDF5 in the order in which they ran.

    Parameters
    ----------
    model : torch.nn.Module
        Its modes and hooks are left as they were.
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
        Over the tokens of (samples, tokens, features). "mean" also pools (samples, channels,
        height, width). With None, padding is saved as zeros, and all batches need one shape.

    Returns
    -------
    dict
        The shape of each layer that was saved.
    """
    if pool not in ("mean", "first", "last", None):
        raise InputError(f"pool must be 'mean', 'first', 'last' or None, not {pool!r}.")
    shapes: dict[str, tuple[int, ...]] = {}
    with Outputs() as outputs:
        outputs.plan("path", Path(path), (".h5", ".hdf5"))
        outputs.write("path", partial(_write, _run(model, batches, layers, pool), pool, shapes))
        outputs.commit()
    return shapes


def _modules(model: nn.Module, patterns: str | Iterable[str] | None) -> dict[nn.Module, str]:
    named = {module: name for name, module in model.named_modules() if name}
    if patterns is None:  # a list of modules never runs itself
        lists = [name for name, child in model.named_children() if isinstance(child, nn.ModuleList)]
        return (
            _modules(model, ["*", *(f"{name}.*" for name in lists)]) if named else {model: "output"}
        )
    chosen: dict[nn.Module, str] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        glob = re.escape(pattern).replace(r"\*\*", ".+").replace(r"\*", "[^.]*")
        if not (matches := {m: name for m, name in named.items() if re.fullmatch(glob, name)}):
            names = ", ".join(sorted(named.values(), key=lambda name: name.count("."))[:12])
            raise InputError(f"no module matches layers={pattern!r}. The model has {names}.")
        chosen |= matches
    return chosen


def _first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return value
    members = (
        value.values()
        if isinstance(value, Mapping)
        else value
        if isinstance(value, list | tuple)
        else ()
    )
    return next((found for found in map(_first_tensor, members) if found is not None), None)


def _pooled(name: str, x: Tensor | None, count: int, mask: Tensor | None, pool: Pool) -> Any:
    if x is None or not x.ndim or len(x) != count:
        gives = "no tensor" if x is None else f"the shape {tuple(x.shape)}"
        raise InputError(f"{name} gives {gives} for {count} samples. Leave it out of `layers`.")
    x = x.detach().to(torch.promote_types(x.dtype, torch.float32))
    if x.ndim == 3:
        if mask is not None and (mask.shape != x.shape[:2] or not mask.any(1).all()):
            raise InputError(
                f"the attention_mask of shape {tuple(mask.shape)} does not mark a real token of "
                f"each sample in {name}, of shape {tuple(x.shape)}."
            )
        real = x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask.to(x.device) != 0
        x = torch.where(real[..., None], x, 0)
        if pool == "mean":
            x = x.sum(1) / real.sum(1, keepdim=True)
        elif pool:
            token = real.int().argmax(1) if pool == "first" else -1 - real.flip(1).int().argmax(1)
            x = x[torch.arange(count), token]
    elif x.ndim > 3 and pool:
        if pool != "mean" or (mask is not None and mask.shape == x.shape[:2]):
            raise InputError(
                f"{name} has the shape {tuple(x.shape)}, which pool={pool!r} cannot take."
            )
        x = x.flatten(2).mean(2)
    return np.array(
        x.reshape(count, *x.shape[1:] or [1]).cpu().numpy()
    )  # later modules may work in place


def _run(
    model: nn.Module, batches: Iterable[Any], layers: Layers, pool: Pool
) -> Iterator[dict[str, Any]]:
    """Each batch's layers, with its `ids` and `rows` if it has them."""
    device = next((parameter.device for parameter in model.parameters()), None)
    modules = {} if callable(layers) else _modules(model, layers)

    def moved(value: Any) -> Any:
        return value.to(device) if isinstance(value, Tensor) else value

    def one(batch: Any) -> dict[str, Any]:
        keywords = {key: moved(v) for key, v in batch.items()} if isinstance(batch, Mapping) else {}
        found = {
            key: np.asarray(batch[key])
            for key in ("ids", "rows")
            if keywords.pop(key, None) is not None
        }
        inputs = (
            []
            if isinstance(batch, Mapping)
            else [moved(batch[0] if isinstance(batch, list | tuple) else batch)]
        )
        if (first := _first_tensor([*inputs, keywords])) is None:
            raise InputError("a batch must be a tensor, or a tuple or a mapping that holds one.")

        def keep(name: str, output: Any) -> None:
            own = next(
                key
                for k in range(1, len(found) + 2)
                if (key := name + f"#{k}" * (k > 1)) not in found
            )
            found[own] = _pooled(
                name, _first_tensor(output), len(first), keywords.get("attention_mask"), pool
            )

        with ExitStack() as undo, torch.no_grad():
            for module in model.modules():
                undo.callback(setattr, module, "training", module.training)
            for module in modules:
                undo.enter_context(
                    module.register_forward_hook(lambda m, _, out: keep(modules[m], out))
                )
            output = model.eval()(*inputs, **keywords)
        for name, tensor in layers(output).items() if callable(layers) else ():
            keep(name, tensor)
        return found

    return map(one, batches)


def _write(
    batches: Iterator[dict[str, Any]],
    pool: Pool,
    shapes: dict[str, tuple[int, ...]],
    stream: IO[bytes],
    suffix: str,
) -> None:
    written: list[Any] = []
    count = 0
    with h5py.File(stream, "w", track_order=True) as file:
        file.attrs["topocli_pool"] = pool or ""
        for batch in batches:
            rows = batch.pop("rows", None)
            if not batch.keys() - {"ids"}:
                raise InputError("none of the modules that `layers` names has run.")
            size = len(next(iter(batch.values())))
            rows = np.arange(count, count + size) if rows is None else rows
            if "ids" in batch:
                batch["ids"] = np.array(
                    [str(name).replace("\0", "") for name in batch.pop("ids")], h5py.string_dtype()
                )
            for name, values in batch.items() if not count else ():
                chunks = (max(_CHUNK_VALUES // values[0:1].size, 1), *values.shape[1:])
                file.create_dataset(
                    name,
                    (0, *chunks[1:]),
                    values.dtype,
                    chunks=chunks,
                    maxshape=(None, *chunks[1:]),
                )
            if {k: v.shape for k, v in batch.items()} != {
                k: (size, *v.shape[1:]) for k, v in file.items()
            }:
                raise InputError(
                    f"the batch from sample {count} on gives other layers or shapes than the "
                    "first. Pool its tokens, or pad all batches alike."
                )
            for name, values in batch.items():
                dataset = file[name]
                dataset.resize(max(len(dataset), rows.max() + 1), 0)
                dataset[np.sort(rows)] = values[rows.argsort()]
            written.append(rows)
            count += size
        if not count or not np.array_equal(np.sort(np.concatenate(written)), np.arange(count)):
            raise InputError("the batches must give each row of the file once, and at least one.")
        shapes.update({name: dataset.shape for name, dataset in file.items() if name != "ids"})
