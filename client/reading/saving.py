"""Writing part of a table so that it reads to the same values as the whole."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardround.client.reading.cells import Cells
from wardround.client.reading.table import Table
from wardround.client.reading.words import number_text

# What a spreadsheet would run. It gets an apostrophe in front, which reading takes off again.
_FORMULA = r"^(\s*(?:[=@]|[-+].*[A-DF-Za-df-z(=|]))"


def with_plain_numbers(table: Table) -> Table:
    """Respell numbers such as 1,234 and 5,3, since part of a column may lack the cells that decide them."""
    cells = dict(table.cells)
    for name, column in table.cells.items():
        if not column.is_text or (column.plain is not None and table.separator == "," and not table.decimal):
            continue
        spellings = column.spellings
        read = ~np.isnan(spellings.values)
        if not (spellings.undecided or "," in spellings.marks) or spellings.unreadable.sum() > read.sum():
            continue
        values = np.empty(len(read))
        values[column.codes] = table.written_numbers(name).values
        unit = f" {spellings.unit}" if spellings.unit else ""
        found = zip(column.texts, values.tolist(), read, strict=True)
        texts = [number_text(value) + unit if number else text for text, value, number in found]
        cells[name] = Cells(pa.array(texts, pa.string()).take(column.codes))
    return replace(table, cells=cells, separator=",", decimal=None)


def as_text(table: Table) -> pa.Table:
    columns = {}
    for name, cells in table.cells.items():
        text = cells.array.cast(pa.string())
        if cells.plain is None:
            text = pc.replace_substring_regex(text, _FORMULA, r"'\1")
        columns[name] = text
    return pa.table(columns)


def write_rows(path: Path, text: pa.Table, rows: NDArray[np.intp]) -> None:
    body = zip(*(column.to_pylist() for column in text.take(rows).columns), strict=True)
    # A row of empty cells would be read as no row at all.
    _write(path, text.column_names, (row if any(row) else ("NA", *row[1:]) for row in body))


def write_dictionary(path: Path, table: Table) -> None:
    rows = []
    for name, entry in table.entries.items():
        labels = "".join(f"{code}, {label.replace('|', '/')} | " for code, label in entry.labels.items())
        low, high = map(number_text, entry.range) if entry.range else ("", "")
        row = [name, entry.description, entry.type, entry.unit, labels, low, high, "|".join(entry.missing)]
        rows.append([re.sub(_FORMULA, r"'\1", cell) for cell in row])
    path.parent.mkdir(exist_ok=True)
    _write(path, ["name", "description", "type", "unit", "values", "min", "max", "missing"], rows)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(re.sub(_FORMULA, r"'\1", name) for name in header)
        writer.writerows(rows)
