"""The image files that a model is to run on."""

import re
from collections.abc import Iterator
from pathlib import Path

from topocli import files, runtime
from topocli.errors import InputError
from topocli.sources.names import listing, naturally

_IMAGE = re.compile(r"\.(png|jpe?g|webp|bmp|gif|tiff?|ppm|pgm|avif)", re.IGNORECASE)


def find_images(folder: Path) -> list[Path]:
    """In the folder or below it, in natural order."""
    found = list(_files_below(folder, frozenset()))
    if others := naturally(path.name for path in found if not _IMAGE.fullmatch(path.suffix)):
        runtime.note(f"{folder}: skipped what is not an image: {listing(others)}")
    if len(others) == len(found):
        raise InputError(f"{folder} holds no images. For text, name a file or a table's column.")
    return naturally(files.admit(path) for path in found if _IMAGE.fullmatch(path.suffix))


def _files_below(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, but for one that leads back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if not path.exists():
            raise InputError(f"{path} links to {path.readlink()}, which is missing. Put it back.")
        if path.is_dir():
            yield from _files_below(path, above | {real})
        else:
            yield path
