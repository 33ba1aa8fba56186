"""Loading a Hugging Face model, without running any code of its own."""

import inspect
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from topocli.errors import InputError

_LONGEST_CAUSE = 600  # characters; some messages go on to list every architecture


@contextmanager
def quietly() -> Iterator[None]:
    """Without the libraries' own reports and bars, for a while."""
    settings = transformers.utils.logging
    libraries = ("transformers", "huggingface_hub", "sentence_transformers")
    loggers = [logging.getLogger(name) for name in libraries]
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


def own_code(name: str) -> InputError:
    return InputError(
        f"{name} needs code of its own, which is never run. Load it yourself, and use record."
    )


@contextmanager
def loading(name: str, what: str) -> Iterator[None]:
    """Turn what the library raises into a message of whole sentences."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, ImportError) as error:
        if "trust_remote_code" in str(error) or "custom code" in str(error):
            raise own_code(name) from None
        cause, *further = re.split(r"(?<=\.) ", " ".join(str(error).split()))
        while further and len(cause) + len(further[0]) < _LONGEST_CAUSE:
            cause += f" {further.pop(0)}"
        raise InputError(f"cannot load the {what} of {name}: {cause.rstrip('.')}.") from None


def _with_weights(kind: Any, name: str) -> tuple[Any, list[str]]:
    """The model, and the weights that its files lack."""
    with loading(name, "model"):
        model, report = kind.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    return model, sorted(key for key in report["missing_keys"] if "pooler" not in key)


def whole_model(name: str) -> Any:
    model, missing = _with_weights(transformers.AutoModel, name)
    # A checkpoint of one half, such as T5's encoder, loads only as the class that saved it.
    saved_as = getattr(transformers, (model.config.architectures or [""])[0], None)
    if missing and hasattr(saved_as, "from_pretrained"):
        model, missing = _with_weights(saved_as, name)
    if missing:
        raise InputError(f"{name} lacks weights, such as {missing[0]}, which would be random.")
    return model


def encoder(name: str, images: bool, device: str | None) -> Any:
    """The part of a model that takes images, or text."""
    model = whole_model(name)
    for tower in ("vision_model", "vision_encoder") if images else ("text_model",):
        model = getattr(model, tower, model)
    if model.config.is_encoder_decoder and hasattr(model, "get_encoder"):
        model = model.get_encoder()
    taken = inspect.signature(model.forward).parameters
    if ("pixel_values" if images else "input_ids") not in taken:
        raise InputError(
            f"{name} has no encoder that takes {'images' if images else 'text'}. Its own takes "
            f"{next(iter(taken))}."
        )
    return on_device(model, device)


def on_device(model: Any, device: str | None) -> Any:
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    )
    try:
        return model.to(device or accelerator)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device} cannot be used: {error}") from None


def hidden_states(output: Any) -> dict[str, Any]:
    return {f"layer_{k}": state for k, state in enumerate(output.hidden_states)}
