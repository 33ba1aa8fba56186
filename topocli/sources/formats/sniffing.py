"""Finding the separator, the header and the numeric columns in the first lines of a text table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topocli.errors import InputError

_NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I)
_INTEGER = re.compile(r"[+-]?[0-9]+")
# A number that no parser takes, such as 1.5%, −0.3 or tensor(0.3), must not pass for a label.
_DRESSED_NUMBER = re.compile(
    r"([\w.]+\(|\W*)[0-9][0-9 \xa0'.,]*[.,][0-9]+([ed].?[0-9]+)?(\W*|,.*\))", re.I
)
VECTOR_OPENING = r"^\s*(?:\w+\()?\["
_VECTOR = re.compile(
    VECTOR_OPENING + r"[\s\[]*(?:np\.\w+\()?[-+]?(?:\.?[0-9]|nan|inf).*[\s,].*\]", re.I | re.S
)
csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # a cell may hold a whole vector
MISSING = {"", "na", "n/a", "#n/a", "null", "none"}


class Layout(NamedTuple):
    separator: str | None  # None for runs of white space
    first_line: int  # of the data, from 0
    names: list[str] | None
    numeric: list[bool]
    decimal_comma: bool
    sample: list[list[str]]  # the first rows of data


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_integer(cell: str) -> bool:
    return _INTEGER.fullmatch(cell) is not None


def is_vector(cell: str) -> bool:
    """As JSON, NumPy or PyTorch print one."""
    return _VECTOR.match(cell) is not None and cell[-1] in "])"


def is_comment(line: str) -> bool:
    """A spreadsheet's #DIV/0! or #N/A is a cell."""
    line = line.lstrip()
    return line.startswith(("#", "%")) and not re.match(r"#(N/A|[A-Z/0]+[!?]|#+[,;\t])", line)


def stem(name: str) -> str | None:
    """What the names of a numbered family of features share, as `f` in f0, f1, f2."""
    match = re.fullmatch(r"(.*?)[0-9]+", name)
    return match[1] if match else None


def split(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    rows = csv.reader(io.StringIO(line), delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)]


def is_blank(line: str) -> bool:
    """Spreadsheets write an empty row as its separators."""
    return not line.strip(' \t\r\n,;|"\xa0')


def _separator(lines: Sequence[str]) -> str | None:
    """The separator under which the last lines hold the most numbers."""

    def numbers(separator: str | None) -> int:
        counts = sorted(sum(map(is_number, split(line, separator))) for line in lines[-5:])
        return counts[len(counts) // 2]

    candidates = [
        mark for mark in "\t;|," if 2 * sum(mark in line for line in lines[-5:]) > len(lines[-5:])
    ]
    best = max(candidates, key=numbers, default=None)
    # In "0,5 1,5" the commas are decimal, and in "a,b 0.5 1.5" one is part of a label.
    return None if best is None or numbers(None) >= max(numbers(best), 2) + (best != ",") else best


def _is_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    if not filled:
        return any(cells)
    numbers = [cell for cell in filled if is_number(cell) or _DRESSED_NUMBER.fullmatch(cell)]
    return 2 * len(numbers) > len(filled) or 2 * sum(not is_integer(c) for c in numbers) >= len(
        filled
    )


def _decimal_comma(label: str, cells: Sequence[str], separator: str | None) -> bool:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if not commas:
        return False
    grouped = all(re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", cell) for cell in commas)
    if any("." in cell for cell in cells) or (grouped and separator != ";"):
        raise InputError(
            f"{label}: the comma in {commas[0]} may separate thousands or decimals. "
            "Save the numbers with decimal points and no thousands separators."
        )
    return True


def _looks_like_header(label: str, rows: Sequence[list[str]], numeric: list[bool]) -> bool:
    """Whether a first row of numbers is the column numbers that pandas writes."""
    first, *rest = ([cell for cell, keep in zip(row, numeric, strict=True) if keep] for row in rows)
    index = [row[0] for row in rows[1:]]
    corner = not rows[0][0] and all(index)  # the empty cell above an index
    if corner and all(map(is_integer, filter(None, first))):
        return True
    # Above decimals, it may as well be a missing value.
    doubtful = corner and (not numeric[0] or all(map(is_integer, index)))
    if all(map(is_integer, first)):
        values = list(map(int, first))
        from_zero = values == list(range(len(values)))
        decimals = bool(rest) and all(not all(map(is_integer, row)) for row in rest)
        if from_zero and decimals and len(values) > 2:
            return True
        whole = sum(is_integer(cell) for row in rest for cell in row)
        stands_out = len(rest) >= 8 and 10 * whole < len(rest) * len(values)
        doubtful |= (stands_out and (any(values) or from_zero)) or (
            len(values) > 1
            and (
                from_zero
                or (decimals and values == list(range(1, len(values) + 1)))
                or (decimals and len(values) > 2 and values == sorted(set(values)))
            )
        )
    if doubtful:
        raise InputError(
            f"{label}: the first row ({', '.join(first[:4])}{', …' * (len(first) > 4)}) may be a "
            "header or data. Say which with --header or --no-header."
        )
    return False


def _is_next_level(names: Sequence[str], rows: Sequence[list[str]]) -> bool:
    """pandas writes a line for each level of its column names, and the upper ones repeat."""
    named = [k for k, name in enumerate(names) if name]
    whole = [all(is_integer(row[k]) for k in named) for row in rows]
    return len({names[k] for k in named}) < len(named) and whole[0] and not all(whole)


def _names_in_comment(line: str, separator: str | None, width: int) -> list[str] | None:
    """The header that numpy.savetxt writes, if it is not just as many words of prose."""
    words = split(line.lstrip("#% "), separator)
    numbered = sum(stem(word) is not None for word in words) > 1
    diagram = {"birth", "death"} <= {word.lower() for word in words}
    plain = not any(" " in word or is_number(word) for word in words)
    return words if len(words) == width and plain and (separator or numbered or diagram) else None


def find_layout(label: str, lines: Sequence[str], header: bool | None) -> Layout | None:
    """The layout of a table from its first lines, or None if they hold no row of numbers."""
    filled = [(k, line) for k, line in enumerate(lines) if not is_blank(line)]
    plain = [(k, line) for k, line in filled if not is_comment(line)]
    separator = _separator([line for _, line in plain]) if plain else None
    rows = {k: split(line, separator) for k, line in plain}
    with_numbers = [row for row in rows.values() if any(map(is_number, row))]
    if 2 * len(with_numbers) < len(rows) - 8 or not with_numbers:
        return None
    width = Counter(map(len, reversed(with_numbers))).most_common(1)[0][0]
    body = [row for row in with_numbers if len(row) == width]
    numeric = [_is_numeric(column) for column in zip(*(body[1:] or body), strict=True)]
    if not any(numeric):
        return None

    def is_data(row: list[str]) -> bool:
        cells = [cell for cell, keep in zip(row, numeric, strict=False) if keep]
        return (
            len(row) == width
            and all(is_number(c) or c.lower() in MISSING for c in cells)
            and any(map(is_number, cells))
        )

    if not numeric[0]:  # a label may start with #, as word pieces do
        rows = {
            k: row
            for k, line in filled
            if (row := rows.get(k) or split(line, separator)) and (k in rows or is_data(row))
        }
    numbers = [k for k, row in rows.items() if is_data(row)]
    if not numbers:
        numbers = [k for k, row in rows.items() if len(row) == width][-len(body[1:] or body) :]
    above = [k for k in rows if k < numbers[0]]

    names = None
    if above and header is not False and len(rows[above[-1]]) in (width, width - 1):
        candidate = rows[above[-1]]
        # R leaves out the name of the row names. A one-cell line above two columns is a title.
        if len(candidate) == width or len(candidate) > 1:
            names = [""] * (width - len(candidate)) + candidate
        if names and sum(map(bool, names)) == 1 and width > 2:  # a title, padded by a spreadsheet
            names = None
    counts = [name for name in names or () if is_number(name)]
    counted = (
        len(counts) > 1
        and all(map(is_integer, counts))
        and (not (names or "")[0] or counts == [str(k) for k in range(len(counts))])
    )
    for k in above[: -1 if names and (header or counted) else None]:
        cells = [cell for cell in rows[k] if cell]
        decimals = sum(is_number(cell) and not is_integer(cell) for cell in cells)
        mostly_numbers = 2 * sum(map(is_number, cells)) > len(cells) > 1
        if (
            mostly_numbers
            or 2 * decimals >= len(cells)
            or (header is False and len(rows[k]) == width)
        ):
            numbers.insert(0, k)  # a damaged row of data, which the reader will report
            names = None
            break
    sample = [rows[k] for k in numbers if is_data(rows[k])]
    if names is None and sample and rows[numbers[0]] is sample[0] and header is not False:
        if header or _looks_like_header(label, sample, numeric):
            names, sample = sample[0], sample[1:]
            numbers[0] += 1
        elif comments := [line for k, line in filled if k < numbers[0] and k not in rows]:
            names = _names_in_comment(comments[-1], separator, width)
    while names and sample and _is_next_level(names, sample):
        names = [
            f"{upper}_{lower}".strip("_") for upper, lower in zip(names, sample[0], strict=True)
        ]
        numbers[0], sample = next(k for k in numbers if rows.get(k) is sample[0]) + 1, sample[1:]
    cells = [cell for row in sample for cell, keep in zip(row, numeric, strict=True) if keep]
    return Layout(
        separator, numbers[0], names, numeric, _decimal_comma(label, cells, separator), sample
    )
