"""Running a model on one batch, and keeping the rows of some of its layers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from topocli.errors import InputError
from topocli.torch import padding
from topocli.torch.channels import AxisTracker, FeatureAxis, Side, in_usual_layout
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
        return len(self.samples)

    @property
    def samples(self) -> Tensor:
        """Its first tensor."""
        if (first := first_tensor([self.inputs, self.keywords])) is None:
            raise InputError("a batch must be a tensor, or a tuple or a mapping that holds one.")
        return first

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
    """What is known before one call to the model, and found during it."""

    batch: Batch
    known_masks: list[Tensor]  # of its attention layers, from an earlier run of the same batch
    tracker: AxisTracker | None
    layers: Layers = field(default_factory=dict)
    masks: list[Tensor] = field(default_factory=list)
    masks_before: dict[nn.Module, int] = field(default_factory=dict)  # when each was last entered
    axes: dict[str, tuple[FeatureAxis, int]] = field(default_factory=dict)  # with the layer's ndim

    def enter(self, module: nn.Module, inputs: Any) -> None:
        self.masks_before[module] = len(self.masks)

    def attend(self, attention: nn.MultiheadAttention, inputs: Any, keywords: Any) -> None:
        if (mask := padding.real_tokens(attention, inputs, keywords)) is not None:
            self.masks.append(mask)


class Tap:
    """Gives a batch's layers, in the order in which they ran. The model is left as it was."""

    def __init__(
        self, model: nn.Module, wanted: Wanted, pool: Pool, channels: Side | None = None
    ) -> None:
        self._model = unwrapped(model)
        self._from_output = wanted if callable(wanted) else None
        self._modules = {} if callable(wanted) else _chosen_modules(self._model, wanted)
        if any(isinstance(module, torch.jit.ScriptModule) for module in self._modules):
            raise InputError("TorchScript hides its layers. Give the model before it is scripted.")
        self._pool, self._channels = pool, channels
        self._sides: dict[str, Side] = {}  # of each layer, as the first batch shows them
        self._tracker = None if channels else AxisTracker()

    def __call__(self, batch: Batch) -> Layers:
        """The batch runs again if it shows, too late, how one of its layers is to be pooled."""
        if (parameter := next(self._model.parameters(), None)) is not None:
            batch = batch.with_tensors(lambda x: x.to(parameter.device))
        tracker, self._tracker = self._tracker, None
        run = self._run(_Run(batch, [], tracker))
        sides = self._sides | {key: axis.side(ndim) for key, (axis, ndim) in run.axes.items()}
        padded = batch.mask is None and not all(mask.all() for mask in run.masks)
        if padded or sides != self._sides:
            self._sides = sides
            run = self._run(_Run(batch, run.masks if padded else [], None))
        return run.layers

    def _run(self, run: _Run) -> _Run:
        def leave(module: nn.Module, inputs: Any, output: Any) -> None:
            own_masks = run.masks[run.masks_before[module] :]
            self._keep(run, self._modules[module], output, own_masks)

        with _evaluating(self._model), ExitStack() as undo:
            for module in self._modules:
                undo.enter_context(module.register_forward_pre_hook(run.enter))
                undo.enter_context(module.register_forward_hook(leave))
            for module in self._model.modules():
                if isinstance(module, nn.MultiheadAttention):
                    undo.enter_context(
                        module.register_forward_pre_hook(run.attend, with_kwargs=True)
                    )
            batch = run.batch.with_tensors(torch.clone)  # a model may change its input in place
            if run.tracker:
                undo.enter_context(run.tracker)
            output = self._model(*batch.inputs, **batch.keywords)
            for name, value in self._from_output(output).items() if self._from_output else ():
                self._keep(run, name, value, [])
        return run

    def _keep(self, run: _Run, name: str, output: Any, own_masks: list[Tensor]) -> None:
        x, mask = first_tensor(output), run.batch.mask
        if x is None or not x.ndim or len(x) != run.batch.size:
            gives = "no tensor" if x is None else f"the shape {tuple(x.shape)}"
            raise InputError(
                f"{name} gives {gives}, and not a row for each of {run.batch.size} samples. In "
                "`layers`, name only modules that have the samples on their first axis."
            )
        key, turn = name, 1
        while key in run.layers:
            turn += 1
            key = f"{name}#{turn}"
        if x.ndim > 2 and run.tracker:
            axis = run.tracker.of(x)
            run.axes[key] = axis, x.ndim
            self._sides[key] = axis.side(x.ndim)
        if x.ndim > 2 and (side := self._channels or self._sides.get(key)):
            x = in_usual_layout(x, side)
        if x.ndim == 3 and run.known_masks:
            mask = padding.mask_of(name, x, run.known_masks, own_masks)
        run.layers[key] = pooled(name, x, mask, self._pool)
