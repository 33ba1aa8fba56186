"""Which files of a folder are inputs: not our own outputs, nor what a dataset has left behind."""

import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from topocli import files
from topocli.errors import InputError
from topocli.sources.stored import reading

# The first columns of each table in docs/results.md, and those that may follow them.
_BARCODE = "dim,birth,death"
_TABLES = (
    "row,column,score,value",
    "row,label",
    "source,name,shape,dtype,read_as",
    "sample,total",
    "sample,error,cosine,lost",
    "sample,share,nearest,distance",
    "row,sample,copy_of",
    "side,sample,balls_around,rows_within",
    "dim,k,t,value",
    "dim,row_a,birth_a,death_a,row_b,birth_b,death_b,cost",
    "diagram,dim,t,H",
)
_FURTHER = (
    "(,(set|layer|new|rule|limit|std|stderr|chance|adjusted|p_value|scale_free|equal_size"
    "|(birth|death)_[ij]|closer|score))*"
)
_OUR_COLUMNS = re.compile(f"({'|'.join((_BARCODE, *_TABLES))}){_FURTHER}")
_PART = re.compile(r".*-[0-9]+-of-([0-9]+)\.safetensors")


def is_output(path: Path, barcodes_count: bool) -> bool:
    """Whether it is a result or a side table. With `barcodes_count`, a barcode is an input."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".json", ".npz") or not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        start = file.read(256).decode(errors="replace")
        if suffix == ".json":
            return bool(re.match(r'{\s*"schema"', start)) and not re.search('"bar(s|code)"', start)
        header = start.partition("\n")[0].rstrip()
        if suffix == ".npz" and zipfile.is_zipfile(file):
            header = ",".join(zipfile.ZipFile(file).namelist()).replace(".npy", "")
    wanted = barcodes_count and header.startswith(_BARCODE)
    return bool(_OUR_COLUMNS.fullmatch(header)) and not wanted


def refuse_delta_table(folder: Path) -> None:
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, which also keeps the files of deleted rows. Export "
            "its current version as Parquet."
        )


def without_leftovers(paths: Sequence[Path]) -> list[Path]:
    """Hugging Face's datasets keep the results of `map` and `filter` beside their own shards."""
    left: set[Path] = set()
    for folder in {path.parent for path in paths}:
        if (folder / "dataset_info.json").is_file():
            left.update(folder.glob("cache-*.arrow"))
        if shards := _listed(folder / "state.json"):
            left.update(set(folder.glob("*.arrow")) - set(shards))
    return [path for path in paths if path not in left]


def checkpoint_parts(folder: Path) -> list[Path]:
    """The safetensors files among which one set of tensors was split, if the folder has such."""
    indexes = list(folder.glob("*.safetensors.index.json"))
    if len(indexes) == 1:
        return _listed(indexes[0])
    parts = sorted(path for path in folder.glob("*.safetensors") if _PART.fullmatch(path.name))
    totals = {int(_PART.sub(r"\1", path.name)) for path in parts}
    return parts if totals == {len(parts)} else []


def _listed(record: Path) -> list[Path]:
    """The files that a dataset's state or a checkpoint's index names. All must be there."""
    if not record.is_file():
        return []
    with reading(record, KeyError, TypeError, AttributeError):
        entries = json.loads(files.admit(record).read_bytes())
        if "_data_files" in entries:
            names = [entry["filename"] for entry in entries["_data_files"]]
        elif "weight_map" in entries:
            names = sorted(set(entries["weight_map"].values()))
        else:
            return []
        paths = [record.parent / name for name in names]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{record} lists {path.name}, which is missing. Put that file back.")
    return paths
