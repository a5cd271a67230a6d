"""What a site's greeting says of how its table was read. Nothing in it may turn on a few patients."""

import numpy as np

from wardround.client.answering.prepared import floored
from wardround.client.harmonize.records import Harmonized
from wardround.client.reading import Table
from wardround.common.protocol.records import Flags, Ints, Words
from wardround.common.protocol.site_steps import ColumnNote, Count
from wardround.common.study.study import Study

ABSENT = ColumnNote(source=None, status="absent", suggestion=None, conversion="", unreadable=0, impossible=0)


def column_notes(table: Table, harmonized: Harmonized, floor: int) -> dict[str, ColumnNote]:
    """Their counts are of all rows, before any rule."""

    def is_rare(source: str | None) -> bool:
        """A measurement's name is a cell too. That a site has it would tell of its few patients."""
        part = table.linked.get(source or "")
        return bool(part and part.is_measurement and len(np.unique(part.patient)) < floor)

    notes = {}
    for name, record in harmonized.columns.items():
        # A formula's results can be aimed at one patient, so a few count as none.
        unreadable: Count = 0
        impossible: Count = int(round(record.impossible, -1)) if record.impossible >= 2 * floor else 0
        if reading := harmonized.readings.get(name):
            part = table.linked.get(record.source or "")
            owners = part.patient if part else harmonized.keys
            unreadable, impossible = (
                _count(rows, owners, floor) for rows in (reading.unreadable, reading.impossible)
            )
        notes[name] = ColumnNote(
            source=record.source,
            status=record.status,
            suggestion=record.suggestion,
            conversion=record.conversion,
            unreadable=unreadable,
            impossible=impossible,
        )
    return notes | {name: ABSENT for name, note in notes.items() if is_rare(note.source or note.suggestion)}


def without_outcome(study: Study, harmonized: Harmonized, floor: int) -> Count:
    """Among the rows that meet the rules. Where those or a formula could decide it, none is told as a few."""
    lacking = np.isnan(harmonized.cohort.values[study.outcome.name])
    count = _count(lacking[harmonized.cohort.kept], harmonized.patients, floor)
    return (
        count or None
        if study.columns[study.outcome.predicted].formula or study.outcome.formula or lacking.any()
        else 0
    )


def _count(rows: Flags, owners: Ints | Words | None, floor: int) -> Count:
    return (
        floored(rows.sum(), floor, None if owners is None else len(np.unique(owners[rows])))
        if rows.any()
        else 0
    )
