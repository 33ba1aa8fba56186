"""Running a model on one batch, and keeping the rows of some of its layers."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from topocli.errors import InputError
from topocli.torch.channels import (
    Side,
    Witness,
    in_usual_layout,
    side_of,
    usual_side,
    witnessed_side,
)
from topocli.torch.pooling import Layers, Pool, pooled

# Patterns of module names, or a function from the model's output to tensors by name.
Wanted = str | Iterable[str] | Callable[[Any], Mapping[str, Tensor]] | None


def first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return next((found for found in map(first_tensor, value) if found is not None), None)
    return value if isinstance(value, Tensor) else None


class Batch(NamedTuple):
    """The arguments of one call to a model."""

    inputs: list[Any]
    keywords: dict[str, Any]
    mask: Tensor | None  # marks the real tokens

    @property
    def size(self) -> int:
        if (first := first_tensor([self.inputs, self.keywords])) is None:
            raise InputError("a batch must be a tensor, or a tuple or a mapping that holds one.")
        return len(first)

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        def changed(value: Any) -> Any:
            return change(value) if isinstance(value, Tensor) else value

        keywords = {key: changed(value) for key, value in self.keywords.items()}
        return Batch(list(map(changed, self.inputs)), keywords, changed(self.mask))


def unwrapped(module: nn.Module) -> nn.Module:
    """The model within torch.compile's or a parallel wrapper."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module


def _chosen_modules(model: nn.Module, patterns: str | Iterable[str] | None) -> dict[nn.Module, str]:
    named = {
        module: name.replace("._orig_mod", "")
        for name, module in model.named_modules()
        if name and not hasattr(module, "_orig_mod")
    }
    if patterns is None and not named:
        return {model: "output"}
    if patterns is None:  # a list of modules never runs itself
        lists = [name for name, child in model.named_children() if isinstance(child, nn.ModuleList)]
        patterns = ["*", *(f"{name}.*" for name in lists)]
    chosen: dict[nn.Module, str] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        glob = re.escape(pattern).replace(r"\*\*", ".+").replace(r"\*", "[^.]*")
        if not (matches := {m: name for m, name in named.items() if re.fullmatch(glob, name)}):
            names = ", ".join(sorted(named.values(), key=lambda name: name.count("."))[:12])
            raise InputError(f"no module matches layers={pattern!r}. The model has {names}.")
        chosen |= matches
    return chosen


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """As plain PyTorch, since compiled code and fused attention pass hooks by."""
    with ExitStack() as undo, torch.no_grad(), torch.compiler.set_stance("force_eager"):
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        attention = torch.backends.mha
        undo.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        model.eval()
        yield


@dataclass
class _Run:
    """What is found during one call to the model."""

    batch: Batch
    layers: Layers = field(default_factory=dict)
    witnesses: list[Witness] = field(default_factory=list)
    real_tokens: Tensor | None = None  # as a transformer layer was told of them

    def witness(self, module: nn.Module, inputs: Any, output: Any) -> None:
        if (side := side_of(module)) and (x := first_tensor(output)) is not None:
            self.witnesses.append(Witness(side, tuple(x.shape)))

    def overhear(self, module: nn.Module, inputs: Any, keywords: Any) -> None:
        given = inspect.signature(module.forward).bind(*inputs, **keywords).arguments
        padding = given.get("src_key_padding_mask")
        if padding is not None and self.real_tokens is None:
            self.real_tokens = padding == 0


class Tap:
    """Gives a batch's layers, in the order in which they ran. The model is left as it was."""

    def __init__(
        self,
        model: nn.Module,
        wanted: Wanted,
        pool: Pool,
        channels: Side | None = None,
        conventional: bool = False,
    ) -> None:
        """A `conventional` model has the usual layout, wherever its modules leave that open."""
        self._model = unwrapped(model)
        self._from_output = wanted if callable(wanted) else None
        self._modules = {} if callable(wanted) else _chosen_modules(self._model, wanted)
        self._pool, self._channels, self._conventional = pool, channels, conventional
        self._sides: dict[str, Side] = {}  # of each layer, from the first batch on

    def __call__(self, batch: Batch) -> Layers:
        if (parameter := next(self._model.parameters(), None)) is not None:
            batch = batch.with_tensors(lambda x: x.to(parameter.device))
        run = self._run(batch)
        if batch.mask is None and run.real_tokens is not None and not run.real_tokens.all():
            run = self._run(batch._replace(mask=run.real_tokens))
        return run.layers

    def _run(self, batch: Batch) -> _Run:
        run = _Run(batch)

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            self._keep(run, self._modules[module], first_tensor(output), side_of(module))

        with _evaluating(self._model), ExitStack() as hooks:
            for module in self._model.modules():
                if side_of(module):
                    hooks.enter_context(module.register_forward_hook(run.witness))
                if isinstance(module, nn.TransformerEncoderLayer):
                    hook = module.register_forward_pre_hook(run.overhear, with_kwargs=True)
                    hooks.enter_context(hook)
            for module in self._modules:
                hooks.enter_context(module.register_forward_hook(keep))
            batch = batch.with_tensors(torch.clone)  # a model may change its input in place
            output = self._model(*batch.inputs, **batch.keywords)
        if self._from_output:
            for name, x in self._from_output(output).items():
                self._keep(run, name, first_tensor(x), None)
        return run

    def _keep(self, run: _Run, name: str, x: Tensor | None, side: Side | None) -> None:
        """`side` is where the module that gave `x` puts its channels, if that is known."""
        if x is None or not x.ndim or len(x) != run.batch.size:
            gives = "no tensor" if x is None else f"the shape {tuple(x.shape)}"
            raise InputError(
                f"{name} gives {gives} for {run.batch.size} samples. Leave it out of `layers`."
            )
        key, turn = name, 1
        while key in run.layers:
            turn += 1
            key = f"{name}#{turn}"
        if x.ndim > 2:
            known = self._channels or side or self._sides.get(key)
            self._sides[key] = known or self._find_side(name, x, run.witnesses)
            x = in_usual_layout(x, self._sides[key])
        run.layers[key] = pooled(name, x, run.batch.mask, self._pool)

    def _find_side(self, name: str, x: Tensor, witnesses: list[Witness]) -> Side:
        if side := witnessed_side(x, witnesses):
            return side
        if self._conventional:
            return usual_side(x)
        raise InputError(
            f"{name} has the shape {tuple(x.shape)}, and nothing shows which axis holds its "
            "features. Give channels='first' or 'last'."
        )
