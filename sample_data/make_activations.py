"""Save the mean-pooled hidden states of pretrained models on the same sentences.

    python sample_data/make_activations.py               # the files in this folder
    python sample_data/make_activations.py --rows 5000 --float32 \\
        --models distilbert distilgpt2 --folder benchmarks/data

The sentences come from the docstrings of Python's standard library, so the models are the
only download. Needs the extra `torch`.
"""

import argparse
import ast
import random
import re
import sysconfig
from pathlib import Path

import h5py
import ml_dtypes

import topocli

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
    "distilgpt2": "distilbert/distilgpt2",
}
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
SENTENCE = re.compile(r"[A-Z][\w ,'()-]{20,160}\.")


def sentences(count):
    """Return `count` distinct sentences, the same ones for one Python version."""
    library = Path(sysconfig.get_path("stdlib"))
    found = set()
    for path in library.rglob("*.py"):
        if {"site-packages", "test", "tests"} & set(path.relative_to(library).parts):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, DOCUMENTED):
                text = " ".join((ast.get_docstring(node) or "").split())
                found.update(filter(SENTENCE.fullmatch, re.split(r"(?<=\.) ", text)))
    return random.Random(0).sample(sorted(found), count)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=224)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--float32", action="store_true", help="full precision, uncompressed")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent)
    options = parser.parse_args()

    texts = sentences(options.rows)
    options.folder.mkdir(parents=True, exist_ok=True)
    (options.folder / "sentences.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
    for name in options.models:
        topocli.extract(MODELS[name], texts, path := options.folder / f"{name}.h5")
        with h5py.File(path) as file:
            layers = {key: file[key][:] for key in file if key.startswith("layer_")}
        with h5py.File(path, "w") as file:
            for key, rows in layers.items():
                if options.float32:
                    file[key] = rows
                else:  # bfloat16's precision compresses well, and float16 holds it
                    rows = rows.astype(ml_dtypes.bfloat16).astype("f2")
                    file.create_dataset(key, data=rows, compression="gzip", shuffle=True)


if __name__ == "__main__":
    main()
