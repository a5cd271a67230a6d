"""Writing part of a table so that it reads to the same values as the whole."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells
from wardround.client.reading.table import Table
from wardround.client.reading.words import number_text
from wardround.common.spreadsheet import FORMULA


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


def as_lines(table: Table) -> pa.Array:
    """Each row as a line of CSV."""
    columns = [cells.array.cast(pa.string()) for cells in table.cells.values()]
    columns = [
        _safe(text) if cells.plain is None else text
        for text, cells in zip(columns, table.cells.values(), strict=True)
    ]
    return _join(columns)


def write_rows(path: Path, names: Sequence[str], lines: pa.Array) -> None:
    header = ",".join(_safe(pa.array(names)).to_pylist())
    path.write_text("\n".join([header, *lines.to_pylist(), ""]), encoding="utf-8", newline="")


def write_dictionary(path: Path, table: Table) -> None:
    rows = []
    for name, entry in table.entries.items():
        labels = "".join(f"{code}, {label.replace('|', '/')} | " for code, label in entry.labels.items())
        low, high = map(number_text, entry.range) if entry.range else ("", "")
        rows.append(
            [name, entry.description, entry.type, entry.unit, labels, low, high, "|".join(entry.missing)]
        )
    path.parent.mkdir(exist_ok=True)
    lines = _join([_safe(pa.array(column)) for column in zip(*rows, strict=True)])
    write_rows(path, ["name", "description", "type", "unit", "values", "min", "max", "missing"], lines)


def _safe(texts: pa.Array) -> pa.Array:
    """Escape formulas and add quotation marks, once for each distinct cell."""
    encoded = texts.dictionary_encode()
    cells = pc.replace_substring_regex(encoded.dictionary, FORMULA, r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;|\t\r\n]'), quoted, cells).take(encoded.indices)


def _join(columns: Sequence[pa.Array]) -> pa.Array:
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    return pc.replace_substring_regex(lines, r"^([\s,]*)$", r"NA\1")  # Empty cells alone would be no row.
