"""Every cell that a finding is about, by the row in which the steward's spreadsheet shows it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wardround.client.quality.findings import Located
from wardround.client.reading import Table
from wardround.client.reading.frames import cell_text

COLUMNS = ["row", "column", "value", "finding", "effect"]


def cells_of(table: Table, located: Located, most: int | None = None) -> pd.DataFrame:
    """The first `most` cells of one finding. A finding on whole rows has no column and no value."""
    name = located.finding.column
    rows = np.flatnonzero(() if located.rows is None else located.rows)[:most]
    values = list(map(cell_text, table.cells[name].array.take(rows).to_pylist())) if name else ""
    facts = [table.row_numbers(name)[rows], name, values, located.label, located.finding.effect]
    return pd.DataFrame(dict(zip(COLUMNS, facts, strict=True)))


def all_cells(table: Table, findings: Sequence[Located], most: int | None = None) -> pd.DataFrame:
    """The first `most` cells of all `findings`, the most serious first."""
    parts = []
    for located in (located for located in findings if located.rows is not None):
        parts.append(cells_of(table, located, most))
        most = None if most is None else most - len(parts[-1])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
