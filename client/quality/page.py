"""The steward's page: the report, and the paper's colour-coded table of cells (Figure 2)."""

import numpy as np

from wardround.client.quality.report import Marks, Report
from wardround.client.reading import Table
from wardround.client.reading.frames import cell_text
from wardround.common.templates import templates

_MAX_ROWS = 300
_MAX_COLUMNS = 200
_LEGEND = {
    "missing": "missing",
    "unreadable": "not understood",
    "impossible": "impossible",
    "suspected": "may mean missing",
    "extreme": "extreme",
}


def render_page(table: Table, report: Report, marks: Marks) -> str:
    columns = report.columns[:_MAX_COLUMNS]
    # A long table shows its faultiest rows, and then its first.
    faults = marks.outliers.astype(int) + marks.duplicates
    for flags in marks.cells.values():
        faults += 2 * (flags.unreadable | flags.impossible)
    worst = np.argsort(-faults, kind="stable")[: min(np.count_nonzero(faults), 2 * _MAX_ROWS // 3)]
    shown = np.union1d(
        worst, np.setdiff1d(np.arange(min(len(table), _MAX_ROWS)), worst)[: _MAX_ROWS - len(worst)]
    )
    cells = []
    for column in columns:
        texts = [cell_text(cell)[:60] for cell in table.cells[column.name].array.take(shown).to_pylist()]
        masks = [getattr(marks.cells[column.name], fault)[shown] for fault in _LEGEND]
        cells.append(zip(texts, np.select(masks, list(_LEGEND), "").tolist(), strict=True))
    labels = np.select([marks.duplicates[shown], marks.outliers[shown]], ["duplicate", "outlier"], "")
    rows = list(zip((shown + 1).tolist(), labels.tolist(), zip(*cells, strict=True), strict=True))
    template = templates(__package__, html=True).get_template("page.jinja")
    return template.render(report=report, columns=columns, rows=rows, legend=_LEGEND)
