"""Finding the padding mask of a token array."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from topocli.core.arrays import Array
from topocli.errors import InputError
from topocli.sources.collection import (
    Member,
    file_named,
    open_source,
)
from topocli.sources.formats import READERS
from topocli.sources.names import listing
from topocli.sources.stored import Selection, Stored, is_real
from topocli.sources.view import View

_EVERY_CELL = Selection(header=False, label_columns=["none"])  # a mask's row may well be 0,1
_ABOUT_PADDING = re.compile(r"mask|length|(^|[_/])(lens?|n(um)?_?tokens)$", re.IGNORECASE)


def open_masks(source: Any) -> list[Member]:
    """One mask, or one for each file of a glob."""
    members = open_source(source, _EVERY_CELL, "the mask").members
    named = [member for member in members if member.own_name == "attention_mask"] or members
    if len({member.file for member in named}) != len(named) or not named:
        labels = listing([member.label for member in members])
        raise InputError(f"--mask needs one array. Pick one of {labels}.")
    return named


def _read(stored: Stored, label: str) -> Array:
    if stored.fault:
        raise InputError(stored.fault)
    values = stored[...] if is_real(stored.dtype) else np.full(1, np.nan)
    if not ((values == 0) | (values == 1)).all():
        raise InputError(
            f"{label} is not a mask. It must hold 1 for real tokens and 0 for padding."
        )
    return values.astype(bool)


def _files_about_padding(folder: Path, collected: bool) -> dict[str, Stored]:
    """Beside a file that was named alone, only an attention_mask is likely to be its own."""
    paths = (
        sorted(folder.iterdir())
        if collected
        else [file_named(folder, f"{part}attention_mask") for part in ("", "decoder_")]
    )
    found = {}
    for path in filter(None, paths):
        if _ABOUT_PADDING.search(path.stem) and path.suffix.lower() in READERS:
            members = open_source(path, _EVERY_CELL).members
            if len(members) == 1:
                found[path.stem] = members[0].stored
    return found


class DefaultMasks:
    """Applies the attention_mask of each member's container or folder, and reads each once."""

    def __init__(self) -> None:
        self.used: dict[int, Array] = {}
        self._beside = cache(_files_about_padding)

    def apply(self, view: View, member: Member) -> View:
        """Stop if the mask shows that the axes are misread, or if it may have another name."""
        shape = view.shape
        if len(shape) < 3:
            return view
        # A decoder has tokens of its own, and so a mask of its own.
        decodes = "decoder" in (member.key or member.name).lower()
        name = "decoder_attention_mask" if decodes else "attention_mask"
        stored, files = member.sibling(name), {}
        if stored is None and member.path:
            files = self._beside(member.path.parent, bool(member.file))
            stored = files.get(name)
        if (
            stored is None
            and decodes
            and not any("encoder" in key for key in [*member.siblings, *files])
        ):
            stored = member.sibling(name := "attention_mask") or files.get(name)
            if stored and "decoder_" in (member.key or member.name).lower():
                stored = None  # Hugging Face's name for the second half of an encoder and decoder
        if stored is None:
            for key, other in (member.siblings | files).items():
                fits = other.shape == shape[:2] or (len(shape) == 3 and other.shape == shape[:1])
                if fits and _ABOUT_PADDING.search(key):
                    raise InputError(
                        f"{view.label} may be padded, since {key} stands beside it. Give --mask "
                        "SOURCE with 1 for real tokens (or with each row's length), or --mask none."
                    )
            return view
        alone = len(stored.shape) == 1 and view.sample_axis is None
        mask_shape = (1, *stored.shape) if alone else stored.shape
        stacked = len(shape) == 4 and mask_shape in (shape[1:3], shape[::2])
        if mask_shape == shape[:2] and not stacked:
            if id(stored) not in self.used:
                self.used[id(stored)] = _read(stored, f"the {name} beside {view.label}")
            return replace(view, mask=self.used[id(stored)].reshape(mask_shape), mask_name=name)
        if stacked:
            remedy = f"--layer-axis {int(mask_shape != shape[1:3])}"
        elif len(shape) == 3 and mask_shape == shape[1::-1]:
            remedy = "--sample-axis 1"
        elif len(shape) == 3 and mask_shape[:1] in (shape[:1], shape[1:2]):
            remedy = "--layer-axis if it stacks pooled layers, or --mask SOURCE"
        elif len(shape) == 3 and mask_shape[1:] == shape[1:2] and member.file:
            remedy = "--mask SOURCE if it covers all the files together"
        elif len(shape) == 3:
            remedy = "--mask SOURCE"
        else:
            return view  # images
        raise InputError(
            f"{view.label} has the shape {shape}, which is not (samples, tokens, features) for its "
            f"{name} of {stored.shape}. Use {remedy}, or --mask none."
        )


def with_masks(views: Sequence[View], masks: Sequence[Member]) -> list[View]:
    """Apply a mask to each view, or one mask to the rows of several views in turn."""
    if len(masks) == 1:
        return _with_mask(views, masks[0])
    if len(masks) != len(views):
        raise InputError(
            f"--mask names {len(masks)} arrays, but {views[0].label} is one of {len(views)} that "
            "make a layer. Give one mask, or one for each shard."
        )
    return [_with_mask([view], mask)[0] for view, mask in zip(views, masks, strict=True)]


def _with_mask(views: Sequence[View], member: Member) -> list[View]:
    stored, label = member.stored, member.label
    rows = sum(view.shape[0] for view in views)
    tokens = max(view.shape[1] for view in views)
    counted = stored.shape in ((rows,), (rows, 1)) and tokens > 1 and is_real(stored.dtype)
    if counted:
        lengths = stored[...].reshape(-1, 1)
        if ((lengths % 1 != 0) | (lengths > tokens)).any():
            raise InputError(f"{label} is no list of lengths for {tokens} tokens. Give a 0/1 mask.")
        mask = np.arange(tokens) < lengths
    else:
        mask = _read(stored, label)
    if mask.shape != (rows, tokens) or any(view.shape[1] != tokens for view in views):
        raise InputError(
            f"the mask {label} has the shape {mask.shape}, but {views[0].label} has {rows} samples "
            f"of {tokens} tokens. Give the mask that belongs to it, and one --mask for each input."
        )
    ends = np.cumsum([view.shape[0] for view in views])
    return [
        replace(view, mask=part, mask_name=label, lengths=counted)
        for view, part in zip(views, np.split(mask, ends[:-1]), strict=True)
    ]


def require_masks_on_all(sources: Sequence[Sequence[View]]) -> None:
    """Two arrays of the same tokens are padded alike, even if only one was saved with the mask."""
    for with_mask, without in permutations(sources, 2):
        padded = {v.shape[:2]: v for v in with_mask if v.mask is not None and not v.mask.all()}
        for view in without:
            if len(view.shape) == 3 and view.mask is None and view.shape[:2] in padded:
                raise InputError(
                    f"{padded[view.shape[:2]].label} has an attention_mask and {view.label} has "
                    "none, though both have as many tokens. Give --mask SOURCE once for both, or "
                    "twice, with none for an input that has no padding."
                )
