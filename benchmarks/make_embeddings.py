"""Save large real inputs: token states of DistilBERT and MiniLM, and MiniLM's sentences."""

import ast
import random
import re
import site
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import numpy as np
import torch
from inputs import DATA
from transformers import AutoModel, AutoTokenizer

import topocli

sys.path.insert(0, str(Path(__file__).parent.parent / "sample_data"))
from make_activations import DOCUMENTED, MODELS, SENTENCE, sentences


def many_sentences(count):
    """From the docstrings of the installed packages, since the standard library has too few."""
    found = set()
    for path in sorted(Path(site.getsitepackages()[0]).rglob("*.py"), key=lambda p: p.name):
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(path.read_bytes())) if "test" not in str(path) else ()
        for node in (node for node in nodes if isinstance(node, DOCUMENTED)):
            text = " ".join((ast.get_docstring(node) or "").split())
            found.update(filter(SENTENCE.fullmatch, re.split(r"(?<=\.) ", text)))
        if len(found) >= count:
            break
    return random.Random(0).sample(sorted(found), count)


@torch.inference_mode()
def token_states(name, texts, count, depths):
    model, tokenizer = (auto.from_pretrained(MODELS[name]) for auto in (AutoModel, AutoTokenizer))
    texts.sort(key=len)
    found = []
    for start in range(0, len(texts), 64):
        batch = tokenizer(texts[start : start + 64], padding=True, return_tensors="pt")
        states = model(**batch, output_hidden_states=True).hidden_states
        found.append([states[k][batch["attention_mask"] == 1].numpy() for k in depths])
    layers = [np.concatenate(parts) for parts in zip(*found, strict=True)]
    rows = np.random.default_rng(0).choice(len(layers[0]), count, replace=False)
    return [layer[rows] for layer in layers]


def million():
    np.save(DATA / "million", *token_states("minilm", many_sentences(70_000), 1_000_000, [6]))


def main():
    million()
    layers = token_states("distilbert", sentences(7500), 100_000, (3, 6))
    for name, rows in zip(("tokens_3", "tokens"), layers, strict=True):
        np.save(DATA / name, rows)
    with tempfile.TemporaryDirectory() as folder:
        topocli.extract(MODELS["minilm"], many_sentences(50_000), f"{folder}/x.h5", batch_size=128)
        with h5py.File(f"{folder}/x.h5") as file:
            np.save(DATA / "sentences_3", file["layer_3"])
            np.save(DATA / "sentences", file["layer_6"])


if __name__ == "__main__":
    main()
