"""Making a table of what stands under a header, without the rows that are no patients."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells, Entry
from wardround.client.reading.header import HEAD, Row, is_word, numeric_columns, pick
from wardround.client.reading.limits import check_shape
from wardround.client.reading.naming import distinct_names, tidy, under_groups
from wardround.client.reading.numbers import parse
from wardround.client.reading.table import Table
from wardround.client.reading.units import is_unit
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Flags, Ints

_TAIL = 12  # rows in which to look for summaries and footnotes
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|sd|std\.?( ?dev\.?)?|count"
    r"|summe|gesamt|mittelwert|moyenne|totale|promedio|σύνολο)( ?\(.*\))?:?",
    re.IGNORECASE,
)


def assemble(source: str, top: Sequence[Row], body: pa.Table, keep_blank_rows: bool) -> Table:
    """Name the columns of text under the header, which is the last of the `top` rows. Drop what is no patient."""
    header = tidy(top[-1])
    above = tidy(top[-2]) if len(top) > 1 else []
    notes = [f"The header is in row {len(top)}. The rows above it were skipped."] if len(top) > 1 else []
    first_line = len(top) + 1
    if lower := _second_header_row(header, body):
        header = under_groups(header, lower)
        above = []
        body = body.slice(1)
        first_line += 1
        notes.append("The header has two rows, which were joined.")
    used = [at for at, name in enumerate(header) if name or not _equals(body.column(at), "").all()]
    names, renamed = distinct_names([name or f"column {at + 1}" for at, name in enumerate(header)], above)
    names = [names[at] for at in used]
    body = body.select(used)
    check_shape(source, names, body.num_rows)
    if renamed:
        notes.append(f"Columns with the same name were renamed: {brief(chain(*renamed.values()))}.")

    blank = _rows_like(body, [""] * len(names))
    filled = np.flatnonzero(~blank)
    drop = blank.copy()
    if keep_blank_rows and len(filled):
        drop[: filled[-1]] = False
    repeated = _rows_like(body, [header[at] for at in used]) if len(names) > 1 else np.zeros_like(blank)
    units = _units(body, filled)
    summaries = _summaries(body, filled)
    drop[repeated] = drop[summaries] = True
    if len(summaries):
        drop[filled[-len(summaries) - 1] + 1 :] = True
        notes.append(f"Summaries or footnotes at the end were skipped: {len(summaries)} row(s).")
    if repeated.any():
        notes.append(f"Repeats of the header were skipped: {repeated.sum()} row(s).")
    if units:
        drop[filled[0]] = True
        notes.append("The row under the header was read as units and labels.")
    if drop.any():
        body = body.filter(~drop)
        check_shape(source, names, body.num_rows)
    cells = dict(zip(names, map(Cells, body.columns), strict=True))
    entries = dict(zip(names, units, strict=False))
    return Table(source, cells, entries, notes, lines=first_line + np.flatnonzero(~drop), repeated=renamed)


def _second_header_row(header: list[str], body: pa.Table) -> list[str]:
    """The names under a header of groups, whose own cells are empty after each group's first column."""
    if all(header) or body.num_rows < 3:
        return []
    row, *below = _rows(body, np.arange(min(body.num_rows, HEAD)))
    unnamed = [at for at in numeric_columns(below) if not header[at]]
    if not unnamed or any(map(parse, row)) or not all(map(is_word, pick(row, unnamed))):
        return []
    if all(is_unit(cell.strip("()[]")) for cell in row if cell):
        return []
    return tidy(row)


def from_rows(rows: Sequence[Row], width: int) -> pa.Table:
    padded = [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]
    columns = list(zip(*padded, strict=True)) or [()] * width
    return pa.table({str(at): pa.array(column, pa.string()) for at, column in enumerate(columns)})


def _equals(column: pa.ChunkedArray, text: str) -> Flags:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), text).fill_null(not text))


def _rows_like(body: pa.Table, cells: Row) -> Flags:
    like = np.ones(body.num_rows, bool)
    for at, cell in enumerate(cells):
        like &= _equals(body.column(at), cell)
        if not like.any():
            break
    return like


def _rows(body: pa.Table, positions: Ints) -> list[Row]:
    if len(positions) < 2:
        return [[(column[at].as_py() or "").strip() for column in body.columns] for at in positions]
    part = body.slice(positions[0], positions[-1] - positions[0] + 1)
    rows = list(zip(*(column.to_pylist() for column in part.columns), strict=True))
    return [[(cell or "").strip() for cell in rows[at - positions[0]]] for at in positions]


def _units(body: pa.Table, filled: Ints) -> list[Entry]:
    """The entries that a row of units or labels under the header gives, if there is one."""
    if len(filled) < 2:
        return []
    (row,) = _rows(body, filled[:1])
    if any(parse(cell) and not is_unit(cell) for cell in row):
        return []
    below = _rows(body, filled[1:HEAD])
    if not "".join(row).strip("-–—=:") and not any((set(row) - {""}) & set(other) for other in below):
        return [Entry()] * len(row)  # Dashes, in a table that does not write them for missing.
    words = [cell for cell in pick(row, numeric_columns(below)) if is_word(cell)]
    if len(set(words)) < 3 and not any(is_unit(cell.strip("()[]")) or cell[0] in "([" for cell in words):
        return []
    bare = [cell.strip("()[]") for cell in row]
    return [Entry(unit=cell) if is_unit(cell) else Entry(description=cell) for cell in bare]


def _summaries(body: pa.Table, filled: Ints) -> Ints:
    """The rows at the end that hold totals or footnotes."""
    if len(filled) < 3:
        return filled[:0]
    (last,) = _rows(body, filled[-1:])
    if sum(map(bool, last)) > max(2, body.num_columns / 2) and not any(map(_SUMMARY.fullmatch, last[:3])):
        return filled[:0]  # The usual case: the last row is a patient.
    positions = filled[-HEAD - _TAIL :]
    rows = _rows(body, positions)
    for start in range(max(2, len(rows) - _TAIL), len(rows)):
        patients = rows[:start]
        apart = bool(positions[start] - positions[start - 1] > 1)
        if all(_is_summary(row, patients, apart) for row in rows[start:]):
            return positions[start:]
    return filled[:0]


def _is_summary(row: Row, patients: Sequence[Row], apart: bool) -> bool:
    at, label = next((at, cell) for at, cell in enumerate(row) if cell)
    above = [patient[at] for patient in patients]
    others = [cell for cell in row[at + 1 :] if cell]
    if _SUMMARY.fullmatch(label):
        recurs = any(cell.casefold() == label.casefold() for cell in above)
        return not recurs and not any(map(is_word, others))
    if len(others) <= (len(row) > 4) and len(row) > 1 and is_word(label):
        sentence = " " in label and not any(" " in cell for cell in above)
        if sentence or label.startswith(("```", "#", "*")) or (apart and not any(map(is_word, above))):
            return not others or apart or label.endswith(":")
    # Unlabelled totals stand apart, and leave empty most of what every patient fills, the first column too.
    always = [column for column in range(len(row)) if all(patient[column] for patient in patients)]
    return (
        apart
        and len(always) > 2
        and not row[always[0]]
        and 2 * sum(map(bool, pick(row, always))) < len(always)
    )
