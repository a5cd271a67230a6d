"""Writing part of a table so that it reads to the same values as the whole."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells
from wardround.client.reading.table import Table
from wardround.client.reading.words import number_text
from wardround.common.io.spreadsheet import csv_fields, csv_header, csv_lines, joined, write_csv
from wardround.common.protocol.records import Ints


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
        units = {index: f" {unit}" for unit, indices in spellings.units.items() for index in indices}
        texts = list(column.texts)
        for index, value in enumerate(table.distinct_numbers(name).tolist()):
            if read[index]:
                texts[index] = number_text(value) + units.get(index, "")
        cells[name] = Cells(pa.array(texts, pa.string()).take(column.codes))
    return replace(table, cells=cells, separator=",", decimal=None)


def write_parts(table: Table, parts: Mapping[Path, Ints]) -> None:
    """A CSV file for each set of rows."""
    lines = csv_lines(
        csv_fields(cells.array) if cells.plain is None else cells.array.cast(pa.string())
        for cells in table.cells.values()
    )
    lines = pc.replace_substring_regex(lines, r"^([\s,]*)$", r"NA\1")  # Empty cells alone are not a row.
    header = csv_header(table.cells)
    for path, rows in parts.items():
        path.write_bytes(header + joined(lines.take(rows)))


def write_dictionary(table: Table, path: Path) -> None:
    rows = []
    for name, entry in table.entries.items():
        labels = "".join(f"{code}, {label.replace('|', '/')} | " for code, label in entry.labels.items())
        low, high = map(number_text, entry.range) if entry.range else ("", "")
        rows.append(
            [name, entry.description, entry.type, entry.unit, labels, low, high, "|".join(entry.missing)]
        )
    header = ["name", "description", "type", "unit", "values", "min", "max", "missing"]
    write_csv(pd.DataFrame(rows, columns=header).replace("", None), path)
