"""Text tables whose cells hold whole vectors, as JSON or as NumPy and PyTorch print them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topocli.errors import InputError
from topocli.sources.formats.columns import LABEL_NAME
from topocli.sources.formats.sniffing import VECTOR_OPENING, is_blank, is_comment, is_vector, split
from topocli.sources.stored import Listing, Selection, reading


def find_vectors(lines: Sequence[str]) -> tuple[str, int, list[str] | None, list[int]] | None:
    """If there are any: the separator, the first line of data, the header, and their columns."""
    filled = [k for k, line in enumerate(lines) if not is_blank(line) and not is_comment(line)]
    for k in (k for k in filled if "[" in lines[k]):
        for separator in sorted("\t;|,", key=lambda mark: mark not in lines[k]):
            cells = split(lines[k], separator)
            columns = [c for c, cell in enumerate(cells) if is_vector(cell)]
            if columns:
                above = [(j, split(lines[j], separator)) for j in filled if j < k]
                top, names = next(
                    (
                        (j, row)
                        for j, row in above
                        if len(row) == len(cells) and sum(map(bool, row)) >= min(len(row) - 1, 2)
                    ),
                    (k - 1, None),
                )
                if names and not all(names[c] for c in columns):  # a sample that lacks its vector
                    top, names = top - 1, None
                return separator, top + 1, names, columns
    return None


def _vectors(column: Any, label: str) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pc.any(pc.match_substring(column, "...")).as_py():
        raise InputError(
            f"the vectors in {label} were printed with ... in place of most values. Save them "
            "whole, as with .tolist(), or as Parquet."
        )
    if pc.any(pc.match_substring_regex(column, r"\(|\[\s*\[")).as_py():
        if pc.any(pc.match_substring_regex(column, r"\]\s*,?\s*\[")).as_py():
            raise InputError(f"each cell of {label} holds several vectors. Pool them first.")
        column = pc.replace_substring_regex(column, r"\][^\]]*$|[\w.]+\(|\)", "")
    spaced = pc.replace_substring(pc.ascii_trim(column, "[], \t\r\n"), ",", " ")
    words = pc.ascii_split_whitespace(spaced)
    decimals = pc.any(pc.match_substring_regex(column, "[.eEnN]")).as_py()
    return words.cast(pa.list_(pa.float64() if decimals else pa.int64()))


def read_vectors(path: Path, lines: Sequence[str], selection: Selection) -> Listing | None:
    if (layout := find_vectors(lines)) is None:
        return None
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    from topocli.sources.formats.arrow_tables import read_table

    separator, first_line, header, columns = layout
    width = len(split(next(line for line in lines[first_line:] if "[" in line), separator))
    names = [name or str(k) for k, name in enumerate(header or [""] * width)]

    as_text = {name: pa.string() for name in names if LABEL_NAME.fullmatch(name)}  # 007 stays 007

    def odd_row(row: Any) -> str:
        return "skip" if is_blank(row.text) or is_comment(row.text) else "error"

    with reading(path, pa.ArrowException):
        table = csv.read_csv(
            path,
            csv.ReadOptions(skip_rows=first_line, column_names=names, block_size=2**24),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=odd_row
            ),
            csv.ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True),
        )
        filled = [column.is_valid().to_numpy() for column in table.columns]
        table = table if all(each.all() for each in filled) else table.filter(sum(filled) > 0)
        for k in columns:
            if pc.mean(pc.match_substring_regex(table[k], VECTOR_OPENING)).as_py() > 0.5:
                table = table.set_column(
                    k, names[k], _vectors(table[k], f"the column {names[k]} of {path}")
                )
    found = read_table(str(path), table, selection)
    return None if "" in found else found
