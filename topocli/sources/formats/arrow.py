"""Parquet, Arrow, Feather and JSON Lines files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from topocli.errors import InputError
from topocli.sources.formats.arrow_tables import HEAD, no_rows, read_table, table_listing
from topocli.sources.stored import Listing, Selection, reading


def _parquet_batches(path: Path, names: Sequence[str], rows: int) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    options = {"buffer_size": 2**20, "pre_buffer": False, "page_checksum_verification": True}
    with ParquetFile(path, **options) as file:
        yield from file.iter_batches(rows, columns=names, use_threads=len(names) > 1)


def _arrow_batches(path: Path, names: Sequence[str] | None, rows: int) -> Iterator[Any]:
    with pa.OSFile(str(path)) as file:
        opener = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
        file.seek(0)
        wanted = list(map(opener(file).schema.get_field_index, names or ()))
        file.seek(0)
        reader = opener(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        if opener is pa.ipc.open_file:
            reader = map(reader.get_batch, range(reader.num_record_batches))
        yield from (batch.select(names) if names else batch for batch in reader)


def read_parquet(path: Path, selection: Selection) -> Listing:
    from pyarrow.parquet import read_metadata

    with reading(path, pa.ArrowException):
        metadata, batches = read_metadata(path), partial(_parquet_batches, path.absolute())
        if (head := next(batches(metadata.schema.to_arrow_schema().names, HEAD), None)) is None:
            return no_rows(path)
        return table_listing(str(path), head, metadata.num_rows, batches, selection)


def read_arrow(path: Path, selection: Selection) -> Listing:
    with reading(path, pa.ArrowException):
        batches = partial(_arrow_batches, path.absolute())
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file) if file.read(6) == b"ARROW1" else None
        kinds = [kind for kind in reader.schema.types if pa.types.is_nested(kind)] if reader else []
        if (
            reader
            and kinds
            and all(
                pa.types.is_fixed_size_list(k) and not pa.types.is_nested(k.value_type)
                for k in kinds
            )
        ):
            columns = [pa.nulls(0, kind) for kind in reader.schema.types]  # its types say all
            head = pa.RecordBatch.from_arrays(columns, schema=reader.schema)
        elif (head := next(filter(len, batches(None, 0)), None)) is None:
            return no_rows(path)
        n = _rows_of_file(path) if reader else sum(map(len, batches(head.schema.names[:1], 0)))
        return table_listing(str(path), head[:HEAD], n, batches, selection)


def _rows_of_file(path: Path) -> int:
    from pyarrow import dataset

    return int(dataset.dataset(path, format="ipc").count_rows())  # which decodes no column


def read_json_lines(path: Path, selection: Selection) -> Listing:
    from pyarrow import json

    with reading(path, pa.ArrowException):
        try:
            table = json.read_json(path, json.ReadOptions(block_size=2**24))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{path} is cut short or is not JSON Lines ({error}). Each line must be one object "
                "with the same types as the others, and with no NaN or Infinity."
            ) from None
        return read_table(str(path), table, selection)
