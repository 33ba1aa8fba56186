"""A stored array seen as rows of features: one layer picked, padding masked, tokens pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.stored import Stored, working_dtype


@dataclass(frozen=True)
class View:
    label: str
    stored: Stored
    layer: tuple[int, int] | None = None  # an axis, and the index along it
    sample_axis: int | None = 0  # among the other axes; None if the array is one sample
    pool: str | None = None
    channels_last: bool = False
    mask: Array | None = field(default=None, compare=False)  # True for real tokens
    mask_name: str = ""
    lengths: bool = False  # the mask was made from lengths, as if padding were on the right
    padding: str | None = None
    zeros: str = "ask"  # all-zero tokens are "padding" or "data", or raise the question

    @property
    def shape(self) -> tuple[int, ...]:
        """(samples, …), before pooling."""
        shape = list(self.stored.shape)
        if self.layer:
            del shape[self.layer[0]]
        if self.sample_axis is not None:
            return shape.pop(self.sample_axis), *shape
        while len(shape) > 1 and shape[0] == 1:  # a batch of one
            del shape[0]
        return 1, *shape

    @property
    def pooled(self) -> bool:
        return self.pool is not None and len(self.shape) > 2

    @property
    def is_image(self) -> bool:
        """With a mask, further axes such as heads only split the features."""
        return len(self.shape) > 3 and self.mask is None

    @property
    def width(self) -> int:
        if not self.pooled or not self.is_image:
            return math.prod(self.shape[1 + self.pooled :])
        return self.shape[-1 if self.channels_last else 1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return (
            np.dtype(np.float64)
            if self.pooled and self.pool == "mean"
            else working_dtype(self.stored.dtype)
        )

    def describe(self) -> str:
        how = ""
        if self.pooled:
            how = (
                ", mean over space"
                if self.is_image
                else f", {self.pool} " + ("of tokens" if self.pool == "mean" else "token")
            )
        elif len(self.shape) > 2:
            how = ", flattened"
        return how + (
            f", masked by {by}"
            if (by := "its zeros" if self.zeros == "padding" else self.mask_name)
            else ""
        )

    def rows(self, span: slice) -> Array:
        index: list[Any] = [slice(None)] * (len(self.stored.shape) - bool(self.layer))
        if self.sample_axis is not None:
            index[self.sample_axis] = span
        if self.layer:
            index.insert(*self.layer)
        block = self.stored[tuple(index)]
        block = (
            block.reshape(self.shape)
            if self.sample_axis is None
            else np.moveaxis(block, self.sample_axis, 0)
        )
        if block.ndim > 2:
            with np.errstate(invalid="ignore", over="ignore"):  # the caller reports NaN and ∞
                block = self._reduce(block, span)
        return block.astype(self.dtype, copy=False)

    def _reduce(self, block: Array, span: slice) -> Array:
        if self.is_image:
            if self.pool:
                space = range(1, block.ndim - 1) if self.channels_last else range(2, block.ndim)
                return block.mean(tuple(space), dtype=np.float64)  # type: ignore[no-any-return]
            return block.reshape(len(block), -1)
        block = block.reshape(*block.shape[:2], -1)
        mask = self._real_tokens(block, span)
        if self.pool in ("first", "last"):
            if mask is None:
                return block[:, 0 if self.pool == "first" else -1]
            token = mask.argmax(1) if self.pool == "first" else -1 - mask[:, ::-1].argmax(1)
            return np.asarray(block[np.arange(len(block)), token])
        block = block.astype(working_dtype(block.dtype), copy=False)
        if mask is not None:  # not a product, since padding may hold NaN
            block = np.where(mask[:, :, None], block, 0)
        if self.pool is None:
            return block.reshape(len(block), -1)
        counts = block.shape[1] if mask is None else mask.sum(1, keepdims=True)
        return block.sum(1, dtype=np.float64) / counts  # type: ignore[no-any-return]

    def _real_tokens(self, block: Array, span: slice) -> Array | None:
        mask = None if self.mask is None else self.mask[span]
        if self.zeros == "padding":
            mask = (block != 0).any(2)
        elif mask is not None and self.lengths and not mask.all():
            sides = {"right": mask, "left": mask[:, ::-1]}
            seen = [side for side, real in sides.items() if not (block[~real] != 0).any()]
            if not (side := self.padding if self.padding in seen or not seen else seen[0]):
                raise InputError(
                    f"{self.label} has lengths for a mask, and its padding is not zero, so nothing "
                    "shows which side is padded. Give --padding left or right."
                )
            mask = sides[side]
        elif mask is None and self.zeros == "ask" and self.pool and block.shape[2] > 1:
            for end, inner in {"first": [(0, 1)], "last": [(-1, -2)]}.get(
                self.pool, [(0, 1), (-1, -2)]
            ):
                empty = ~(block[:, end] != 0).any(1)
                twice = (block[:, end] == block[:, inner]).all(1) if block.shape[1] > 2 else empty
                if (padded := empty | twice).any():
                    what = "an all-zero" if empty[padded.argmax()] else "a repeated"
                    zeros = ", or --mask zeros to leave such tokens out" * bool(empty.any())
                    raise InputError(
                        f"{self.label}: row {span.start + padded.argmax()} starts or ends with "
                        f"{what} token, which looks like padding. Give --mask SOURCE{zeros}, or "
                        "--mask none to pool them."
                    )
        if mask is not None and not (filled := mask.any(1)).all():
            raise InputError(
                f"{self.label}: row {span.start + filled.argmin()} has no real token under its "
                "mask. Remove that sample, and check that the mask has 1 for real tokens."
            )
        return mask


def require_same_columns(views: Sequence[View]) -> None:
    """Features are matched by position, so named ones must stand in one order."""
    first = views[0].stored.features
    for view in views:
        if (names := view.stored.features) != first and sorted(names) == sorted(first):
            raise InputError(
                f"{view.label} has the columns of {views[0].label} in another order. Save both "
                "with their columns in one order."
            )
