"""The steward's page: the verdict, each finding with its cells, and the paper's coloured table (Figure 2)."""

import base64
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from wardround.client.quality.cell_list import all_cells, cells_of
from wardround.client.quality.checking import Marks
from wardround.client.quality.findings import Located
from wardround.client.quality.report import Report
from wardround.client.reading import Table
from wardround.client.reading.frames import cell_text
from wardround.common.io.spreadsheet import csv_bytes
from wardround.common.io.templates import templates
from wardround.common.protocol.records import Ints

_MAX_ROWS = 1000  # in the coloured table, of which
_FIRST_ROWS = 100  # so many are the table's first, if there is room
_MAX_COLUMNS = 200
_MAX_GRID = 60_000  # cells, beyond which a browser gets slow
_MAX_LISTED = 5000  # cells under one finding
_MAX_VALUES = 40  # that are listed each with its rows
_MAX_IN_FILE = 100_000  # cells in the CSV file that the page holds
_CELL_WIDTH = 60  # characters
_LEGEND = {
    "missing": "missing",
    "unreadable": "not understood",
    "impossible": "impossible",
    "suspected": "may mean missing",
    "extreme": "extreme",
}
_HEADINGS = {
    "lost": "What will be lost",
    "doubt": "What may be wrong",
    "note": "Good to know",
    "unused": "In columns that the study does not use",
}


def is_own_page(path: Path) -> bool:
    """Whether a file is a page that `check` wrote, and so may be replaced."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return b"content=\"default-src 'none'" in start and b"<title>Check of " in start


def render_refusal(report: Report) -> str:
    """The page of a table that could not be read, whose `report` has nothing but its faults."""
    return _render(report, readable=False)


def render_page(table: Table, report: Report, marks: Marks) -> str:
    """The page of a `table` that was read, from what `check_table` returned for it."""
    order = dict.fromkeys(
        [*filter(None, [report.id, *(match["source"] for match in report.mapping)]), *table.cells]
    )
    by_name = {column.name: column for column in report.columns}
    columns = [by_name[name] for name in order if name in by_name]
    names = [name for name in order if name not in table.linked][:_MAX_COLUMNS]
    shown, faulty = _rows_to_show(table, marks, min(_MAX_ROWS, _MAX_GRID // len(names)))
    cells = []
    for name in names:
        texts = [cell_text(cell)[:_CELL_WIDTH] for cell in table.cells[name].array.take(shown).to_pylist()]
        masks = [getattr(marks.cells[name], fault)[shown] for fault in _LEGEND]
        cells.append(zip(texts, np.select(masks, list(_LEGEND), "").tolist(), strict=True))
    labels = np.select([marks.duplicates[shown], marks.outliers[shown]], ["duplicate", "outlier"], "")
    numbers = table.row_numbers()[shown].tolist()
    listed = all_cells(table, marks.located, _MAX_IN_FILE)
    return _render(
        report,
        readable=True,
        columns=columns,
        grid=[by_name[name] for name in names],
        rows=list(zip(numbers, labels.tolist(), zip(*cells, strict=True), strict=True)),
        linked=set(numbers),
        faulty=faulty,
        faulty_shown=min(faulty, len(shown)),
        legend=_LEGEND,
        headings=_HEADINGS,
        findings=[_with_cells(table, located) for located in marks.located],
        as_in_spreadsheet=table.lines is not None,
        in_file=len(listed),
        all_cells=sum(int(one.rows.sum()) for one in marks.located if one.rows is not None),
        # The mark at its start makes Excel read the file as UTF-8.
        file=base64.b64encode("\ufeff".encode() + csv_bytes(listed)).decode(),
    )


def _render(report: Report, **content: Any) -> str:
    template = templates(__package__, html=True).get_template("page.jinja")
    return template.render(report=report, today=date.today().isoformat(), **content)


def _rows_to_show(table: Table, marks: Marks, most: int) -> tuple[Ints, int]:
    """The rows with a finding, the most serious first, then the table's first rows. Also counts the former."""
    found = [
        one.rows for one in marks.located if one.rows is not None and one.finding.column not in table.linked
    ]
    found.sort(key=lambda rows: np.count_nonzero(rows) > most)  # These would crowd out all others.
    places = np.full(len(marks.outliers), len(found))
    for place, rows in reversed(list(enumerate(found))):
        places[rows] = place
    faulty = int(np.count_nonzero(places < len(found)))
    return np.sort(np.argsort(places, kind="stable")[: min(most, faulty + _FIRST_ROWS)]), faulty


def _with_cells(table: Table, located: Located) -> dict[str, Any]:
    """A finding, with the rows of each value."""
    if located.rows is None:
        return {"finding": located.finding, "total": 0}
    cells = cells_of(table, located, _MAX_LISTED)
    if cells["value"].nunique() > _MAX_VALUES:
        cells["value"] = ""  # Then the rows alone make a shorter list.
    by_value = cells["row"].groupby(cells["value"].str[:_CELL_WIDTH], sort=False)
    file = table.home(name).source if (name := located.finding.column) in table.linked else ""
    runs = {value: _runs(rows.to_numpy()) for value, rows in by_value}
    return {
        "finding": located.finding,
        "total": int(located.rows.sum()),
        "listed": len(cells),
        "rows": runs,
        "file": file,
    }


def _runs(rows: Ints) -> list[tuple[int, int]]:
    """Rising row numbers as the first and last of each unbroken run."""
    parts = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    return [(int(part[0]), int(part[-1])) for part in parts]
