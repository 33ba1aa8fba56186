"""Four jobs on real models: a family tree, a fine-tune, generated text and an autoencoder.

It redraws docs/drift.png, which needs Chromium, and docs/autoencoder.png.
"""

import os
import random
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import numpy as np
import torch
from harness import HERE, header, row
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

import topocli
from topocli.torch import srtd_loss

sys.path.insert(0, str(HERE.parent / "sample_data"))
from make_activations import MODELS, sentences

DOCS = HERE.resolve().parent / "docs"
FIVE = MODELS | {
    "minilm12": "sentence-transformers/all-MiniLM-L12-v2",
    "bert": "google-bert/bert-base-uncased",
}
TEXTS = sentences(3000)


def family():
    for name, model in FIVE.items():
        topocli.extract(model, TEXTS[:600], f"{name}.h5")
    result = topocli.compare(*(f"{name}.h5" for name in FIVE))
    header("Model", *(f"Nearest by `{name}`" for name in result.scores))
    for k, name in enumerate(result.rows):
        lines = [
            np.where(np.arange(5) == k, 0, result.array(score, "adjusted")[k])
            for score in result.scores
        ]
        row(name, *(f"{result.rows[line.argmax()]} ({line.max():.2f})" for line in lines))


def fine_tune():
    """The reviews come from a template, which also gives their labels."""
    subjects = ["The film", "This movie", "The plot", "The acting", "The ending", "The script"]
    good = ["wonderful", "brilliant", "moving", "gripping"]
    bad = ["disappointing", "dull", "awful", "boring"]
    labels = {
        f"{subject} was {negation}{word}.": "positive review"
        if (word in good) != bool(negation)
        else "negative review"
        for subject in subjects
        for word in good + bad
        for negation in ("", "not ")
    } | dict.fromkeys(TEXTS[:500], "other")
    topocli.extract(MODELS["distilbert"], list(labels), "distilbert.h5")
    topocli.extract(MODELS["distilbert"] + "-finetuned-sst-2-english", list(labels), "sst2.h5")
    result = topocli.drift(
        "distilbert.h5", "sst2.h5", groups=list(labels.values()), plot="drift.html"
    )
    header("Layer", "`rms_error`", "`mutual_knn`", "Negative reviews' neighbours that are negative")
    for k, name in enumerate(result.rows):
        share = "{alike_before:.0%} → {alike_after:.0%}".format(**result.groups[k][0])
        row(
            name,
            *(f"{result.scores[score][k]:.2f}" for score in ("rms_error", "mutual_knn")),
            share,
        )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1180, "height": 1010})
        page.goto(Path("drift.html").resolve().as_uri())
        page.screenshot(path=DOCS / "drift.png")


def embedded(texts):
    topocli.extract(MODELS["minilm"], texts, "x.h5")
    with h5py.File("x.h5") as file:
        return file["layer_6"][:]


def curation():
    torch.manual_seed(0)
    rng, tokenizer = random.Random(0), AutoTokenizer.from_pretrained(MODELS["distilgpt2"])
    junk = [
        "asdf qwer zxcv",
        "¯\\_(ツ)_/¯",
        "404 404 404 404",
        "lorem ipsum dolor",
        "Buy cheap watches!!!",
    ]
    texts = TEXTS[:1000] + TEXTS[:100] + [text + ".." for text in TEXTS[100:105]] + junk
    rows = embedded(texts)
    rows[200:210] *= 4  # as after a failed normalization
    found = topocli.pldiv(rows, ids=texts, per_sample=True)
    rank = found.tables["per_sample"]["sample"].tolist().index
    near = sum(any(name.endswith("...") for name in pair["samples"]) for pair in found.closest)
    print(f"\n{len(texts) - found.distinct} copies and {found.rounded} more but for rounding")
    print(f"{len(set(found.drivers['samples']) & set(texts[200:210]))} of 10: {found.drivers}")
    print(f"pldiv {found.scores['pldiv']:.0f}; {near} of the 5 closest pairs are planted")
    print(f"the junk texts rank {sorted(map(rank, junk))}")
    rows[200:210] /= 4

    starts = [ids[:2] for ids in tokenizer(TEXTS[2000:]).input_ids]
    written = AutoModelForCausalLM.from_pretrained(MODELS["distilgpt2"]).generate(
        torch.tensor(starts),
        do_sample=True,
        temperature=0.3,
        max_new_tokens=12,
        pad_token_id=tokenizer.eos_token_id,
    )
    sets = {
        "held out": TEXTS[1000:2000],
        "low temperature": tokenizer.batch_decode(written, skip_special_tokens=True),
        "words shuffled": [
            " ".join(rng.sample(t.split(), len(t.split()))) for t in TEXTS[1000:2000]
        ],
    }
    result = topocli.mtd(
        rows[:1000], *map(embedded, sets.values()), metric="cosine", permutations=19
    )
    header("NEW", *(f"`{name}` (chance, p)" for name in result.scores))
    for k, name in enumerate(sets):
        row(
            name,
            *(
                "{:.2f} ({:.2f}, {:.2f})".format(
                    *(result[part][s][k] for part in ("scores", "chance", "p_value"))
                )
                for s in result.scores
            ),
        )


def autoencoder():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.data))
    train, test = torch.tensor(digits.data[order] / 16, dtype=torch.float32).split(1297)
    figure = Figure(figsize=(8.4, 3.9), layout="constrained")
    header("Loss", "Held-out `srtd`", "`mutual_knn`", "Squared error")
    for axes, weight in zip(figure.subplots(1, 2), (0, 0.003), strict=True):
        found = []
        for seed in range(4, -1, -1):
            torch.manual_seed(seed)
            encoder, decoder = (
                nn.Sequential(nn.Linear(a, 128), nn.ReLU(), nn.Linear(128, b))
                for a, b in ((64, 2), (2, 64))
            )
            optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3)
            for _ in range(800):
                x = train[torch.randperm(len(train))[:128]]
                loss = (decoder(z := encoder(x)) - x).square().mean()
                optimizer.zero_grad()
                (loss + weight * srtd_loss(x, z) if weight else loss).backward()
                optimizer.step()
            z = encoder(test).detach()
            scores = topocli.srtd(test, z, score="srtd,mutual_knn").scores.values()
            found.append([*scores, (decoder(z) - test).square().mean().item()])
        title = f"squared error + {weight} srtd_loss" if weight else "squared error"
        row(
            title,
            *(
                f"{mean:.3g} ± {std:.2g}"
                for mean, std in zip(np.mean(found, 0), np.std(found, 0, ddof=1), strict=True)
            ),
        )
        dots = axes.scatter(
            *z.T, c=digits.target[order][1297:], cmap="tab10", s=10, vmin=-0.5, vmax=9.5
        )
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(dots, ticks=range(10), label="digit")
    figure.savefig(DOCS / "autoencoder.png", dpi=110)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for job in (family, fine_tune, curation, autoencoder):
            if job.__name__ in sys.argv or not sys.argv[1:]:
                job()
