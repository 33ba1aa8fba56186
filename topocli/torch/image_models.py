"""A Hugging Face image model, from image files to its layers."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from topocli import runtime
from topocli.errors import InputError
from topocli.torch import pretrained
from topocli.torch.pooling import Layers, Pool
from topocli.torch.tap import Batch, Tap

_WHITE = {"I": 65535, "F": 1}  # by the first letter of Pillow's modes of more than 8 bits


def open_image(path: Path) -> Any:
    """Upright, in 8-bit RGB."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            colours = _in_eight_bits(image, path).convert("RGB")
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is no readable image ({error}). Remove or replace it.") from None
    if image.mode != "RGB" and _is_blank(colours) and not _is_blank(image):
        raise InputError(
            f"{path} is blank in 8-bit RGB, since its picture lies only in its transparency. Save "
            "it on a background."
        )
    return colours


def _is_blank(image: Any) -> bool:
    pixels = np.asarray(image)
    return bool((pixels == pixels[0, 0]).all())


def _in_eight_bits(image: Any, path: Path) -> Any:
    """Pillow's own conversion would clip every value above 255."""
    if not (white := _WHITE.get(image.mode[0])):
        return image
    pixels = np.asarray(image)
    least, largest = pixels.min(), pixels.max()
    if not 0 <= least <= largest <= white:
        raise InputError(
            f"{path} has values from {least:g} to {largest:g}, so nothing shows which "
            f"is white. Scale them to lie from 0 to {white}."
        )
    if 0 < largest < white / 256:
        raise InputError(
            f"{path} uses only its lowest bits, up to {largest:g} of {white}, so it would be "
            "black. Save it in 8 bits, or scale it to its whole range."
        )
    if 0 < largest < white / 16:
        runtime.note(
            "some images use under a sixteenth of their range, so the model sees them dark"
        )
    return Image.fromarray(np.rint(pixels * (255 / white)).astype(np.uint8))


class ImageModel:
    """Each hidden state of an image model, pooled over the image."""

    def __init__(self, name: str, pool: Pool, device: str | None) -> None:
        self.model = pretrained.encoder(name, True, device)
        self._tap = Tap(self.model, pretrained.hidden_states, pool)
        with pretrained.loading(name, "image processor"):
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
        self._keywords = inspect.signature(self.model.forward).parameters
        self._masks = self.model.config.model_type == "vit_mae"
        if self._masks:  # it would hide most patches, at random
            self.model.config.mask_ratio = 0.0

    def order(self, paths: Sequence[Path]) -> list[int]:
        return list(range(len(paths)))

    def __call__(self, paths: Sequence[Path]) -> Layers:
        given = self._processor(runtime.parallel_map(open_image, paths), return_tensors="pt")
        keywords = {key: value for key, value in given.items() if key in self._keywords}
        if self._masks:  # it still sorts its patches by this
            patches = self.model.embeddings.patch_embeddings.num_patches
            keywords["noise"] = torch.arange(patches).float().expand(len(paths), -1)
        return self._tap(Batch([], keywords | {"output_hidden_states": True}, None))
