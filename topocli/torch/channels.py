"""Which axis of a tensor holds its features, or channels.

A shape does not say: (samples, 64, 100) may be 64 tokens or 64 channels. But a convolution always
puts its channels first, and a linear layer last. So the modules that ran before a tensor was made
are witnesses to its layout.
"""

from typing import Literal, NamedTuple

from torch import Tensor, nn

Side = Literal["first", "last"]

_CHANNELS_FIRST = (
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.InstanceNorm1d,
    nn.GroupNorm,
    nn.MaxPool1d,
    nn.AvgPool1d,
    nn.AdaptiveMaxPool1d,
    nn.AdaptiveAvgPool1d,
    nn.Upsample,
)
_CHANNELS_LAST = (nn.Linear, nn.Embedding, nn.RNNBase)


def side_of(module: nn.Module) -> Side | None:
    """Where this kind of module puts its channels, if always in one place."""
    if isinstance(module, _CHANNELS_FIRST):
        return "first"
    # Subclasses of LayerNorm are often for channels that come first.
    over_features = type(module) is nn.LayerNorm and len(module.normalized_shape) == 1
    return "last" if over_features or isinstance(module, _CHANNELS_LAST) else None


class Witness(NamedTuple):
    """The output of a module whose layout is known."""

    side: Side
    shape: tuple[int, ...]

    def swapped(self) -> "Witness":
        """With its channels moved to the other side."""
        count, *inner = self.shape
        if self.side == "first":
            return Witness("last", (count, *inner[1:], *inner[:1]))
        return Witness("first", (count, *inner[-1:], *inner[:-1]))

    def resembles(self, shape: tuple[int, ...]) -> bool:
        """Whether only its channels, or only its other axes, have changed in size."""
        if self.side == "first":
            return shape[1] == self.shape[1] or shape[2:] == self.shape[2:]
        return shape[-1] == self.shape[-1] or shape[:-1] == self.shape[:-1]


def usual_side(x: Tensor) -> Side:
    """Tokens have their features last, and images their channels first."""
    return "last" if x.ndim == 3 else "first"


def witnessed_side(x: Tensor, witnesses: list[Witness]) -> Side | None:
    """As the latest of the best witnesses has it, or None if a swap of axes could go unseen."""
    shape = tuple(x.shape)
    witnesses = [witness for witness in witnesses if len(witness.shape) == len(shape)]
    best = (
        [witness for witness in witnesses if witness.shape == shape]
        or [witness for witness in map(Witness.swapped, witnesses) if witness.shape == shape]
        or [witness for witness in witnesses if witness.resembles(shape)]
    )
    if not (sides := [witness.side for witness in best]):
        return usual_side(x)
    swap_would_not_show = len(set(shape[1:])) == 1 and shape[1] > 1
    looks_swapped = sides[-1] != usual_side(x) and not x.is_contiguous()
    if swap_would_not_show and (len(set(sides)) > 1 or looks_swapped):
        return None
    return sides[-1]


def in_usual_layout(x: Tensor, side: Side) -> Tensor:
    if side == usual_side(x):
        return x
    return x.movedim(1, -1) if side == "first" else x.movedim(-1, 1)
