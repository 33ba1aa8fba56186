"""Run the documented gate on good and broken copies of a text model and of a vision model."""

import copy
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch
from harness import header, row
from sklearn.datasets import load_sample_images

import topocli
from topocli.torch import pretrained, record
from topocli.torch.text_models import TextModel

sys.path.insert(0, str(Path(__file__).parent.parent / "sample_data"))
from make_activations import MODELS, sentences

BOUND = {"max_error": 0.2}  # the recipe's, fixed before any of these runs
ROWS = 5000


def with_weights(model, change):
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            module.weight.data = change(module.weight.data)
    return model


def int8(weight):
    """255 levels per output, as weight-only schemes round."""
    step = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-30) / 127
    return (weight / step).round() * step


def damaged(model, name):
    model = copy.deepcopy(model)
    weight = model.get_parameter(name)
    weight.data = weight.data[torch.randperm(len(weight), generator=torch.manual_seed(0))]
    return model


def crops():
    """Of scikit-learn's two photographs, 64 pixels wide."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    for _ in range(ROWS // 100):
        corners = zip(*rng.integers((2, 299, 512), size=(100, 3)).T, strict=True)
        pixels = np.stack([photos[k][y : y + 128 : 2, x : x + 128 : 2] for k, y, x in corners])
        yield {"pixel_values": torch.tensor(pixels).permute(0, 3, 1, 2) / 57.6 - 1.99}


def tokens(text_model):
    texts = sentences(ROWS)
    order = text_model.order(texts)
    for start in range(0, ROWS, 64):
        rows = order[start : start + 64]
        yield text_model.batch([texts[k] for k in rows]).keywords | {"rows": rows}


def layers(model, batches, states=pretrained.hidden_states, pool="mean"):
    with tempfile.TemporaryDirectory() as folder:
        wanted = (batch | {"output_hidden_states": True} for batch in batches())
        record(model, wanted, f"{folder}/x.h5", layers=states, pool=pool)
        with h5py.File(f"{folder}/x.h5") as file:
            return {name: file[name][:] for name in file if name != "ids"}


def gate(title, model, batches, weight, broken_layer, wrong_pooling):
    reference, rng = layers(model, batches), np.random.default_rng(0)
    last = list(reference)[-1]
    x = reference[last]

    def with_rows(rows, values):
        changed = x.copy()
        changed[rows] = values
        return reference | {last: changed}

    copies = {  # each with the cause that it should get, or the layer, or None if it should pass
        "float16 weights": (layers(with_weights(model, lambda w: w.half().float()), batches), None),
        "int8 weights": (layers(with_weights(model, int8), batches), None),
        "negated": (reference | {last: -x}, "scale"),
        "scaled by 10": (reference | {last: 10 * x}, "scale"),
        "features permuted": (reference | {last: x[:, rng.permutation(x.shape[1])]}, "rotation"),
        "two rows swapped": (with_rows([7, 4000], x[[4000, 7]]), "rows"),
        "one corrupt row": (with_rows(123, rng.permutation(x[123])), "rows"),
        "ten rows zeroed": (with_rows(slice(0, ROWS, ROWS // 10), 0), "rows"),
        "wrong pooling": (layers(model, batches, **wrong_pooling), "layer_0"),
        "a damaged layer": (layers(damaged(model, weight), batches), broken_layer),
    }
    for name, (new, expected) in copies.items():
        result = topocli.drift(reference, new, score="rms_error,max_error")
        passed = topocli.check(result, max=BOUND).passed
        cause = result.departs and result.cause[result.rows.index(result.departs)]
        right = passed if expected is None else not passed and expected in (cause, result.departs)
        worst = max(np.inf if value is None else value for value in result.scores["max_error"])
        verdict = "passes" if passed else "fails"
        row(
            title,
            name,
            f"{worst:.3g}",
            verdict,
            result.departs or "",
            cause or "",
            "yes" if right else "**no**",
        )


def greatest(output):
    return {name: x.amax((2, 3)) for name, x in pretrained.hidden_states(output).items()}


def main():
    warnings.simplefilter("ignore")
    header("Model", "Copy", "`max_error`", "Gate", "First layer", "Cause", "Right")
    with pretrained.quietly():
        minilm = TextModel(MODELS["minilm"], "mean", None, None)
        gate(
            "MiniLM",
            minilm.model,
            partial(tokens, minilm),
            "encoder.layer.3.output.dense.weight",
            "layer_4",
            {"pool": "first"},
        )
        model = pretrained.encoder("microsoft/resnet-50", True, None)
        weight = "encoder.stages.2.layers.1.layer.1.convolution.weight"
        gate("ResNet-50", model, crops, weight, "layer_3", {"states": greatest})


if __name__ == "__main__":
    main()
