"""Finding the mark that stands between the cells of a text table."""

import csv
import re
from collections import Counter

from wardround.client.reading.header import HEAD
from wardround.client.reading.numbers import parse

TOLD = re.compile(r'"?sep=(.)"?\s*')  # Excel's own first line, which it does not show.
_SEPARATORS = "\t;,|"


def find_separator(lines: list[str]) -> str:
    """The mark that cuts most lines into the same number of cells. Decimal commas spare the header."""
    if lines and (told := TOLD.fullmatch(lines[0])) and told[1] not in '"\r':
        return told[1]
    lines = lines[:HEAD]
    if _stand_apart_by_spaces(lines):
        return " "
    present = [separator for separator in _SEPARATORS if any(separator in line for line in lines)]
    if present == [","] and all(re.fullmatch(r"-?\d*,?\d*\s*", line) for line in lines[1:]):
        return "," if "," in lines[0] else ";"  # One column of decimal commas.
    if len(present) == 1 and present[0] in lines[0]:
        return present[0]
    return max([*present, ","], key=lambda separator: _fit(lines, separator))


def _fit(lines: list[str], separator: str) -> tuple[bool, int]:
    rows = [row for row in _rows(lines, separator) if len(row) > 1]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    named = any(len(row) >= width - 1 and not row[1][:1].isdigit() for row in rows)
    return named and 2 * len(rows) >= sum(bool(line.strip()) for line in lines) / 2, count


def _stand_apart_by_spaces(lines: list[str]) -> bool:
    """As R's write.table leaves them. A column of names or of "70 kg" has spaces too, but no columns of numbers."""
    lines = [line.strip() for line in lines if line.strip()]
    if len(lines) < 2 or re.search(f"[{_SEPARATORS}]", re.sub('"[^"]*"', "", lines[0])):
        return False
    header, *rows = _rows(lines, " ") or [[]]
    if len(header) < 2 or {len(row) - len(header) for row in rows} not in ({0}, {1}):
        return False
    if any(re.search("[\t;|]", line) for line in lines) or all(map(parse, lines[1:])) > all(
        map(parse, rows[0])
    ):
        return False
    return any(parse(cell) for row in rows for cell in row)


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    # Line by line, so that a stray quotation mark spoils one row only.
    try:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    except csv.Error:
        return []
