"""Which axis of a tensor holds its features, or channels.

A shape does not say: (samples, 64, 100) may be 64 tokens or 64 channels. But a convolution always
puts its channels first, and a linear map last. So that axis is followed from there through every
operation of one run.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

Side = Literal["first", "last"]

# The names of the operations that make new features, quantized ones among them.
_MAKES_FIRST = re.compile(r"conv([123]d|_transpose)")
_MAKES_LAST = re.compile(r"linear|embedding|(quantized_)?(gru|lstm|rnn)|multi_head_attention")


@dataclass
class FeatureAxis:
    """Tensors of one layout share this, so what is learnt of one holds for those before it."""

    axis: int | None = None
    age: int = 0  # the lower, the earlier it was learnt

    def side(self, ndim: int) -> Side:
        if self.axis == 1:
            return "first"
        return "last" if self.axis == ndim - 1 else usual_side(ndim)


def usual_side(ndim: int) -> Side:
    """Tokens have their features last, and images their channels first."""
    return "last" if ndim == 3 else "first"


def in_usual_layout(x: Tensor, side: Side) -> Tensor:
    if side == usual_side(x.ndim):
        return x
    return x.movedim(1, -1) if side == "first" else x.movedim(-1, 1)


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [x for member in value for x in _tensors(member)]
    dense = isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested
    return [value] if dense and value.ndim > 1 else []


class AxisTracker(TorchFunctionMode):  # type: ignore[misc]
    """While it is active, it sees every call to PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self._axes, self._clock = WeakIdKeyDictionary(), count()

    def of(self, x: Tensor) -> FeatureAxis:
        return self._axes.setdefault(x, FeatureAxis())

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        inputs, outputs = _tensors([args, list((kwargs or {}).values())]), _tensors(result)
        name = getattr(function, "__name__", "")
        if not inputs or not outputs:
            return result
        if _MAKES_FIRST.match(name):
            self._learn(inputs[0], 1)
            self._axes[outputs[0]] = FeatureAxis(1, next(self._clock))
        elif _MAKES_LAST.match(name):
            self._learn(inputs[0], inputs[0].ndim - 1)
            self._axes[outputs[0]] = FeatureAxis(outputs[0].ndim - 1, next(self._clock))
        else:
            if name == "layer_norm":
                self._learn(inputs[0], inputs[0].ndim - 1)
            for output in outputs:
                self._axes[output] = self._inherited(inputs, output)
        return result

    def _learn(self, x: Tensor, axis: int) -> None:
        """A tensor of unknown layout has the one that its first user takes."""
        if x.is_floating_point() and (known := self.of(x)).axis is None:
            known.axis, known.age = axis, next(self._clock)

    def _inherited(self, inputs: list[Tensor], output: Tensor) -> FeatureAxis:
        """The oldest layout wins, as a residual stream's does over a branch that mixes tokens."""
        known = [x for x in inputs if self.of(x).axis is not None]
        for x in sorted(known, key=lambda x: self.of(x).age):
            if (axis := _followed(x, self.of(x).axis or 0, output)) is not None:
                return FeatureAxis(axis, self.of(x).age)
        x = inputs[0]
        same_layout = x is output or (x.ndim == output.ndim and not _is_view(output, x))
        return self.of(x) if same_layout else FeatureAxis()


def _is_view(view: Tensor, x: Tensor) -> bool:
    return type(view) is type(x) is Tensor and (
        view.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    )


def _followed(x: Tensor, axis: int, output: Tensor) -> int | None:
    """Where an axis of x lies in a tensor that was made from it."""
    if _is_view(output, x):  # strides show any transposing or merging of axes
        spans = enumerate(zip(output.stride(), output.shape, strict=True))
        places = [k for k, (step, size) in spans if step <= x.stride(axis) < step * size]
        if output.ndim > x.ndim:  # features that were split into several axes are in none
            places = [k for k in places if output.shape[k] == x.shape[axis]]
    elif output.ndim == x.ndim:
        places = [axis]
    else:
        places = [k for k in range(1, output.ndim) if output.shape[k] == x.shape[axis]]
    return places[0] if len(places) == 1 else None
