"""A sentence-transformers model, run by its own library, from texts to its layers and `output`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers.utils import cached_file

from topocli.errors import InputError
from topocli.torch import pretrained, text_models
from topocli.torch.pooling import Layers, Pool, pooled


def _settings(name: str, file: str) -> Any:
    """One of a model's JSON files, or None if it has no such file."""
    with pretrained.loading(name, "model"):
        path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else None


def is_sentence_model(name: str) -> bool:
    """The library's rerankers and sparse encoders give no vector for a text, and do not count."""
    if not _settings(name, "modules.json"):
        return False
    about = _settings(name, "config_sentence_transformers.json") or {}
    return bool(about.get("model_type", "SentenceTransformer") == "SentenceTransformer")


def _load(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            f"{name} is a sentence-transformers model, and needs that library. Install the extra "
            "topocli[torch]."
        ) from None
    modules = _settings(name, "modules.json")
    # Before version 6, the library runs a local folder's code unasked.
    if not all(module["type"].startswith("sentence_transformers.") for module in modules):
        raise pretrained.own_code(name)
    if modules[0]["type"].endswith(".Transformer") and not modules[0]["path"]:
        pretrained.whole_model(name)  # the library would leave missing weights random
    with pretrained.loading(name, "model"):
        return SentenceTransformer(
            name,
            device="cpu",
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32},
            config_kwargs={"output_hidden_states": True},
        )


def _drop_states(module: Any, inputs: Any, features: dict[str, Any]) -> None:
    """`encode` would take their tuple for one with an entry for each sample."""
    features.pop("all_layer_embeddings", None)


class SentenceModel:
    """The hidden states and the `output` come from one run, so both see the same tokens."""

    def __init__(self, name: str, pool: Pool, device: str | None, max_length: int | None) -> None:
        self.model, self._pool = pretrained.on_device(_load(name), device), pool
        self._states: Sequence[torch.Tensor] = ()  # of an encoder, on the batch under way
        self._tokenizer = None
        if transformer := getattr(self.model[0], "auto_model", None):  # a table of words has none
            if transformer.config.is_encoder_decoder:  # the library does not pass its states on
                transformer.get_encoder().register_forward_hook(self._note_states)
            self.model[0].register_forward_hook(self._add_layers)
            self.model[-1].register_forward_hook(_drop_states)
            self._tokenizer = self.model.tokenizer
            text_models.prepare(self._tokenizer, name)
            wanted = max_length or self.model.max_seq_length or text_models.UNLIMITED
            self.model.max_seq_length = min(wanted, text_models.position_limit(transformer))

    def _note_states(self, module: Any, inputs: Any, output: Any) -> None:
        self._states = output.hidden_states

    def _add_layers(self, module: Any, inputs: Any, features: dict[str, Any]) -> None:
        for k, state in enumerate(features.get("all_layer_embeddings") or self._states):
            name = f"layer_{k}"
            features[name] = pooled(name, state, features["attention_mask"], self._pool)

    def order(self, texts: Sequence[str]) -> list[int]:
        if self._tokenizer is None:
            return list(range(len(texts)))
        return text_models.longest_first(self._tokenizer, texts, self.model.max_seq_length)

    def __call__(self, texts: Sequence[str]) -> Layers:
        if self._tokenizer is not None:
            texts = text_models.filled(self._tokenizer, texts)
        samples = self.model.encode(
            list(texts), batch_size=len(texts), output_value=None, show_progress_bar=False
        )
        keys = {key: key for key in samples[0] if key.startswith("layer_")}
        keys["output"] = "sentence_embedding"
        return {
            name: torch.stack([sample[key] for sample in samples]).float().cpu()
            for name, key in keys.items()
        }
