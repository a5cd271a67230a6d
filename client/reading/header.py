"""Finding the header among the titles and notes at the top of a sheet."""

from collections.abc import Sequence

from wardround.client.reading.limits import check_shape
from wardround.client.reading.numbers import parse
from wardround.client.reading.units import is_unit
from wardround.client.reading.words import is_missing
from wardround.common.errors import InputError

HEAD = 60  # rows in which to look for the header

Row = Sequence[str]


def find_header(head: Sequence[Row], source: str, header_row: int | None = None) -> int:
    """The position of the header among a sheet's first rows."""
    if head and not header_row and _is_plain_header(head):
        return 0
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(head) if "".join(row).strip()}
    if not rows:
        check_shape(source, [], 0)
    if header_row:
        if header_row - 1 not in rows:
            raise InputError(f"{source}: row {header_row} is empty. Correct `header_row` in its settings.")
        return header_row - 1
    first = min(rows)
    width = len({at for row in rows.values() for at, cell in enumerate(row) if cell})
    wide = [at for at, row in rows.items() if sum(map(bool, row)) > width / 2] or [first]
    numeric = numeric_columns([rows[at] for at in wide[len(wide) // 2 :]])
    headings: list[int] = []
    for at in wide:
        if 2 * sum(is_word(cell) for cell in pick(rows[at], numeric)) > len(numeric):
            headings.append(at)
        elif headings and at - 1 in rows:
            break
    if headings:
        return max(headings, key=lambda at: _header_score(rows[at], at + 1 in rows))
    top, below = rows[wide[0]], [rows[at] for at in wide[1:]]
    words = [(at, cell) for at, cell in enumerate(top) if is_word(cell)]
    recurs = any(cell in pick(row, [at]) for at, cell in words for row in below)
    if numeric and (not words or recurs):
        raise InputError(
            f"{source} seems to have no header: row {wide[0] + 1} has values. Add a row of column names. "
            f"If these are the names, write header_row = {wide[0] + 1} in the table's settings (TOML)."
        )
    return wide[0]


def _is_plain_header(head: Sequence[Row]) -> bool:
    """The usual case: the first row is a full row of distinct names."""
    names = {cell.strip() for cell in head[0]} - {""}
    return len(names) == max(map(len, head)) > 3 and not any(map(parse, names))


def _header_score(row: Row, followed: bool) -> tuple[int, ...]:
    """Group names repeat themselves, a title has a gap below it, and labels are sentences."""
    units = sum(is_unit(cell.strip("()[]")) for cell in row)
    return len(set(row) - {""}), followed, -units, -sum(" " in cell for cell in row)


def pick(row: Row, columns: Sequence[int]) -> list[str]:
    return [row[at] for at in columns if at < len(row)]


def is_word(cell: str) -> bool:
    return bool(cell) and not parse(cell) and not is_missing(cell)


def numeric_columns(rows: Sequence[Row]) -> list[int]:
    votes = [0] * max(map(len, rows), default=0)
    for row in rows:
        for at, cell in enumerate(row):
            votes[at] += 1 if parse(cell) else -is_word(cell)
    return [at for at, vote in enumerate(votes) if vote > 0]
