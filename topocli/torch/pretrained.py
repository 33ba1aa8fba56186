"""A Hugging Face model and its inputs, as `record` takes them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from topocli import runtime
from topocli.errors import InputError

Batches = Iterator[dict[str, Any]]


@contextmanager
def quietly() -> Iterator[None]:
    """Without the library's own reports and bars, for a while."""
    settings = transformers.utils.logging
    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels, bars = [logger.level for logger in loggers], settings.is_progress_bar_enabled()
    settings.disable_progress_bar()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if bars:
            settings.enable_progress_bar()


def _load(kind: Any, name: str, what: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, KeyError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        if "trust_remote_code" in str(error) or "custom code" in str(error):
            cause = "it needs code of its own, which is never run. Load it yourself, and use record"
        raise InputError(f"cannot load the {what} of {name}: {cause.rstrip('.')}.") from None


def encoder(name: str, images: bool, device: str | None) -> Any:
    model, report = _load(
        transformers.AutoModel, name, "model", dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{name} lacks weights, such as {missing[0]}, which would be random.")
    model = getattr(model, "vision_model" if images else "text_model", model)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    if model.main_input_name != ("pixel_values" if images else "input_ids"):
        raise InputError(
            f"{name} takes {model.main_input_name}, and not {'images' if images else 'text'}."
        )
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    )
    try:
        return model.to(device or accelerator)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device} cannot be used: {error}") from None


def hidden_states(output: Any) -> dict[str, Any]:
    return {f"layer_{k}": state for k, state in enumerate(output.hidden_states)}


def text_batches(
    name: str, model: Any, texts: Sequence[str], size: int, most: int | None
) -> Batches:
    tokenizer = _load(transformers.AutoTokenizer, name, "tokenizer")
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:  # it makes one up from no files
        raise InputError(
            f"{name} has no tokenizer files, so every word would be unknown. Save them there, with "
            "tokenizer.save_pretrained."
        )
    # On the right, padding moves no token's position, whatever the tokenizer would prefer.
    tokenizer.padding_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.unk_token
    positions = getattr(model.config, "max_position_embeddings", None) or 2**31
    most = min(most or 2**31, tokenizer.model_max_length, positions)
    lengths = np.concatenate(
        [
            list(map(len, tokenizer(list(texts[k : k + 4096])).input_ids))
            for k in range(0, len(texts), 4096)
        ]
    )
    if cut := np.count_nonzero(lengths > most):
        runtime.note(f"{cut:,} of the {len(texts):,} texts were truncated to {most:,} tokens")
    order = np.argsort(-lengths, kind="stable")  # the longest first, so that memory fails early
    for start in range(0, len(texts), size):
        rows = order[start : start + size]
        filled = [texts[k] if lengths[k] else tokenizer.pad_token for k in rows]
        batch = tokenizer(
            filled, padding=True, truncation=True, max_length=most, return_tensors="pt"
        )
        yield {**batch, "ids": np.array([texts[k] for k in rows], object), "rows": rows}


def image_batches(name: str, folder: Path, paths: Sequence[Path], size: int) -> Batches:
    from PIL import Image, ImageOps

    def opened(path: Path) -> Any:
        try:
            with Image.open(path) as image:
                return ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{path} is no readable image ({error}). Remove or replace it."
            ) from None

    processor = _load(transformers.AutoImageProcessor, name, "image processor")
    for start in range(0, len(paths), size):
        own = paths[start : start + size]
        batch = processor(runtime.parallel_map(opened, own), return_tensors="pt")
        yield {**batch, "ids": [path.relative_to(folder).as_posix() for path in own]}
