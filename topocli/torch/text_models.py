"""A Hugging Face text model, from texts to its layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from topocli import runtime
from topocli.errors import InputError
from topocli.torch import pretrained
from topocli.torch.pooling import Layers, Pool
from topocli.torch.tap import Batch, Tap

UNLIMITED = 2**31  # tokens
_TEXTS_AT_ONCE = 4096  # that are tokenized just to be counted


def position_limit(model: Any) -> int:
    """How many tokens a model has positions for. XLNet says −1 for no limit."""
    settings = ("max_position_embeddings", "max_encoder_position_embeddings")
    positions = next(filter(None, (getattr(model.config, key, None) for key in settings)), -1)
    for name, module in model.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None):
            return int(positions - module.padding_idx - 1)  # RoBERTa counts on from its padding
    return positions if positions > 0 else UNLIMITED


def prepare(tokenizer: Any, name: str) -> None:
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:  # it makes one up from no files
        raise InputError(
            f"{name} has no tokenizer files, so every word would be unknown. Save them there, with "
            "tokenizer.save_pretrained."
        )
    # On the right, padding moves no token's position, whatever the tokenizer would prefer.
    tokenizer.padding_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.unk_token


def longest_first(tokenizer: Any, texts: Sequence[str], limit: int) -> list[int]:
    """The order in which batches need the least padding, and run out of memory early if at all."""
    lengths = np.array(
        [
            len(ids)
            for start in range(0, len(texts), _TEXTS_AT_ONCE)
            for ids in tokenizer(list(texts[start : start + _TEXTS_AT_ONCE])).input_ids
        ]
    )
    if cut := np.count_nonzero(lengths > limit):
        runtime.note(f"{cut:,} of the {len(texts):,} texts were truncated to {limit:,} tokens")
    return np.argsort(-lengths, kind="stable").tolist()


def filled(tokenizer: Any, texts: Sequence[str]) -> list[str]:
    """A text without any token has no row, so the padding token stands for it."""
    return [
        text if text.strip() or tokenizer(text).input_ids else tokenizer.pad_token for text in texts
    ]


class TextModel:
    """Each hidden state of a text model, pooled over the real tokens."""

    def __init__(self, name: str, pool: Pool, device: str | None, max_length: int | None) -> None:
        self.model = pretrained.encoder(name, False, device)
        self._tap = Tap(self.model, pretrained.hidden_states, pool, channels="last")
        with pretrained.loading(name, "tokenizer"):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
        prepare(self._tokenizer, name)
        self._full_length = min(self._tokenizer.model_max_length, position_limit(self.model))
        self._limit = min(max_length or UNLIMITED, self._full_length)
        # SigLIP and FNet were trained on texts padded to their full length, and see that padding.
        self._sees_padding = self.model.config.model_type.startswith(("siglip", "fnet"))

    def order(self, texts: Sequence[str]) -> list[int]:
        return longest_first(self._tokenizer, texts, self._limit)

    def batch(self, texts: Sequence[str]) -> Batch:
        tokens = self._tokenizer(
            filled(self._tokenizer, texts),
            truncation=True,
            max_length=self._limit,
            return_attention_mask=True,
        )
        padding = {"padding": "max_length", "max_length": self._full_length}
        padded = self._tokenizer.pad(
            tokens, return_attention_mask=True, **(padding if self._sees_padding else {})
        )
        keywords = {key: torch.tensor(values) for key, values in padded.items()}
        mask = keywords.pop("attention_mask") if self._sees_padding else keywords["attention_mask"]
        return Batch([], keywords | {"output_hidden_states": True}, mask)

    def __call__(self, texts: Sequence[str]) -> Layers:
        return self._tap(self.batch(texts))
