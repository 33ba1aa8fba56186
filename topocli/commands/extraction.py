"""extract: a Hugging Face model's layers on some texts or images."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from topocli import files, runtime
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.sources.collection import is_path
from topocli.sources.names import listing, naturally
from topocli.sources.texts import read_texts

_IMAGES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".avif",
}


def extract(options: Options, name: Any, inputs: Any) -> Document:
    if not all(map(find_spec, ("torch", "transformers", "PIL"))):
        raise InputError(
            "extract needs PyTorch and transformers. Install the extra topocli[torch]."
        )
    name = os.fspath(name)
    folder = Path(inputs) if is_path(inputs) and Path(inputs).is_dir() else None
    paths, texts = (_images(folder), []) if folder else ([], read_texts(inputs))
    for path in Path(name).glob("*"):
        files.admit(path)
    from topocli.torch import pretrained, record

    def watched(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        with runtime.stage("Running the model", len(paths or texts)) as advance:
            for batch in batches:
                yield batch | {"output_hidden_states": True}
                advance(len(batch["ids"]))

    with pretrained.quietly():
        model, size = pretrained.encoder(name, bool(folder), options.device), options.batch_size
        if folder:
            batches = pretrained.image_batches(name, folder, paths, size)
        else:
            batches = pretrained.text_batches(name, model, texts, size, options.max_length)
        shapes = record(
            model,
            watched(batches),
            options.output,
            layers=pretrained.hidden_states,
            pool=options.pool,
        )
    label, how = os.fspath(options.output), f"{options.pool}-pooled"
    return document(
        "extract",
        [{"source": label, "samples": len(paths or texts)}],
        settings={"model": name, "pool": options.pool},
        arrays=[
            {
                "source": label,
                "name": layer,
                "shape": list(shape),
                "dtype": "float32",
                "read_as": how,
            }
            for layer, shape in shapes.items()
        ],
    )


def _images(folder: Path) -> list[Path]:
    found = [
        p
        for p in folder.rglob("*")
        if not p.is_dir() and not any(part.startswith(".") for part in p.relative_to(folder).parts)
    ]
    if others := naturally(path.name for path in found if path.suffix.lower() not in _IMAGES):
        runtime.note(f"{folder}: skipped what is not an image: {listing(others)}")
    if len(others) == len(found):
        raise InputError(f"{folder} holds no images. For text, name a file or a table's column.")
    return naturally(files.admit(path) for path in found if path.suffix.lower() in _IMAGES)
