"""One triangle of a distance matrix as text, as Ripser reads it."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from topocli.core.arrays import Floats
from topocli.sources.formats.sniffing import is_blank, is_comment, is_number


def _rows(lines: Iterable[str]) -> Iterator[list[str]]:
    for line in lines:
        if not is_blank(line) and not is_comment(line):
            cells = re.findall(r"[^\s;]+" if ";" in line else r"[^\s,]+", line)
            if all(map(is_number, cells[:3])):
                yield [cell.replace(",", ".") for cell in cells]


def is_triangle(head: Sequence[str]) -> bool:
    lengths = np.array([len(row) for row in _rows(head[:12])])
    steps = set(np.diff(lengths).tolist())
    return len(lengths) > 1 and (steps == {-1} or (steps == {1} and lengths[0] == 1))


def read_triangle(lines: Iterable[str]) -> Floats:
    rows = [np.array(row, float) for row in _rows(lines)]
    lower = len(rows[0]) == 1
    if [len(row) for row in rows[:: 1 if lower else -1]] != list(range(1, len(rows) + 1)):
        raise ValueError("its rows start as a triangle, but do not end as one")
    diagonal = not any(row[-1 if lower else 0] for row in rows)
    n = len(rows) + (not diagonal)
    matrix = np.zeros((n, n))
    matrix[np.tri(n, k=diagonal - 1, dtype=bool).transpose((0, 1) if lower else (1, 0))] = (
        np.concatenate(rows)
    )
    return matrix + matrix.T
