"""extract: a Hugging Face model's layers on some texts or images."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from topocli import files
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.sources.collection import is_path
from topocli.sources.images import find_images
from topocli.sources.texts import read_texts


def extract(options: Options, name: Any, inputs: Any) -> Document:
    if not all(map(find_spec, ("torch", "transformers", "PIL"))):
        raise InputError(
            "extract needs PyTorch and transformers. Install the extra topocli[torch]."
        )
    name = os.fspath(name)
    folder = Path(inputs) if is_path(inputs) and Path(inputs).is_dir() else None
    samples: list[Any] = find_images(folder) if folder else read_texts(inputs)
    ids = [path.relative_to(folder).as_posix() for path in samples] if folder else samples
    for path in Path(name).glob("*"):
        files.admit(path)
    from topocli.torch.extraction import save_layers, text_model
    from topocli.torch.image_models import ImageModel
    from topocli.torch.pretrained import quietly

    with quietly():
        model = (
            ImageModel(name, options.pool, options.device)
            if folder
            else text_model(name, options.pool, options.device, options.max_length)
        )
        shapes = save_layers(model, samples, ids, options.output, options.pool, options.batch_size)
    label, how = os.fspath(options.output), f"{options.pool}-pooled"
    return document(
        "extract",
        [{"source": label, "samples": len(samples)}],
        settings={"model": name, "pool": options.pool},
        arrays=[
            {
                "source": label,
                "name": layer,
                "shape": list(shape),
                "dtype": "float32",
                "read_as": "the model's own embedding" if layer == "output" else how,
            }
            for layer, shape in shapes.items()
        ],
    )
