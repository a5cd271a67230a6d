"""REDCap's exports, in which one patient's events and repeating forms stand on several rows."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from wardround.client.reading.cells import Cells
from wardround.client.reading.table import Table
from wardround.common.protocol.records import Flags, Ints

# REDCap's own columns, as its raw export and its export with labels name them.
_KIND_OF_ROW = re.compile(r"(?i)redcap[_ ](event[_ ]name|repeat[_ ]instrument)|event name|repeat instrument")
_OWN = re.compile(
    r"(?i)redcap[_ ].+|(event name|repeat (instrument|instance)|data access group|survey (identifier|timestamp))"
    r"( \(\d+\))?"
)
_STATUS = re.compile(r"(?i)\w+_complete|(.* )?complete\?( \(\d+\))?")
_INCOMPLETE = ("0", "Incomplete")
_COMPLETE = ("2", "Complete")
_STATUSES = {"", "1", "Unverified", *_INCOMPLETE, *_COMPLETE}
_BOX = re.compile(r".+___\w+|.+\(choice=.*\)")
_BY_CHANCE = 0.01  # Below this probability, it is not chance that no incomplete form has a tick.


@dataclass(frozen=True)
class Visits:
    """Each row's patient, and its kind: which event and repeating form it holds."""

    patients: Ints
    kinds: Ints

    def first_rows(self, known: Flags) -> Ints:
        """For each patient, the first row with a value in the first kind of row that collects it, or -1."""
        collecting = np.flatnonzero(self.collects(known))
        first_kind = self.kinds[self.first_of(collecting)]
        return self.first_of(np.flatnonzero(known & (self.kinds == first_kind[self.patients])))

    def collects(self, known: Flags) -> Flags:
        """The rows of the kinds in which a column ever has a value."""
        return np.isin(self.kinds, self.kinds[known])

    def first_of(self, rows: Ints) -> Ints:
        first = np.full(self.patients.max() + 1, -1)
        found, at = np.unique(self.patients[rows], return_index=True)
        first[found] = rows[at]
        return first


def record_column(table: Table) -> str | None:
    """The column that names the patient, if the table is REDCap's export of events or repeating forms."""
    if table.linked or not any(map(_KIND_OF_ROW.fullmatch, table.cells)):
        return None
    if named := [name for name in table.cells if name.lower().replace(" ", "_") == "record_id"]:
        return named[0]
    first, *others = table.cells
    # REDCap puts it first, and its own columns next.
    return first if others and _OWN.fullmatch(others[0]) and not _OWN.fullmatch(first) else None


def find_visits(table: Table) -> Visits | None:
    """How rows belong together, or None if the table is no such export or has one row a patient."""
    if not (record := record_column(table)) or table.cells[record].marks.any():
        return None
    patients = pd.factorize(table.cells[record].codes)[0]
    kinds = np.zeros(len(table), np.int64)
    for name in filter(_KIND_OF_ROW.fullmatch, table.cells):
        kinds = pd.factorize(kinds * len(table) + table.cells[name].codes)[0]
    return Visits(patients, kinds) if patients.max() + 1 < len(table) and kinds.any() else None


def is_bookkeeping(table: Table, name: str) -> bool:
    """Whether a column is REDCap's own, and says nothing of the patient."""
    return bool(_OWN.fullmatch(name)) or _is_status(table, name)


def _is_status(table: Table, name: str) -> bool:
    """`treatment_complete` may be a real yes or no, but a form's status has the value 2, or no other."""
    if not _STATUS.fullmatch(name):
        return False
    texts = {text.removesuffix(".0") for text in table.cells[name].texts}
    return (
        texts <= _STATUSES and texts - {""} not in ({"0", "1"}, {"1"}) and not table.entry(name).description
    )


def flattened(table: Table) -> Table:
    """One row a patient, as in an export without events, if no patient has two values in any column."""
    if not (visits := find_visits(table)):
        return table
    own = {name for name in table.cells if is_bookkeeping(table, name)}
    cells, lines = {}, {}
    starts = visits.first_of(np.arange(len(table)))
    for name, column in table.cells.items():
        filled = _filled(column)
        rows = visits.first_of(np.flatnonzero(filled))
        rows = np.where(rows < 0, starts, rows)
        if name not in own and (column.codes != column.codes[rows][visits.patients])[filled].any():
            return table
        cells[name] = Cells(column.array.take(rows))
        lines[name] = table.row_numbers()[rows]
    note = f"Its {len(table):,} rows of REDCap events or repeating forms were joined to one row per patient."
    return replace(
        table, cells=cells, lines=table.row_numbers()[starts], own_lines=lines, notes=[*table.notes, note]
    )


def blank_unfilled_boxes(table: Table) -> None:
    """REDCap exports the boxes of a form that nobody filled in as unticked. Make them missing, in place."""
    form: list[str] = []
    for name in list(table.cells):
        if not _is_status(table, name):
            form.append(name)
            continue
        boxes = [field for field in form if _BOX.fullmatch(field)]
        fields = [field for field in form if field not in boxes and not _OWN.fullmatch(field)]
        form = []
        if boxes and (unfilled := _never_filled(table, name, boxes, fields)).any():
            for box in boxes:
                array = table.cells[box].array
                table.cells[box] = Cells(array.take(pa.array(np.arange(len(array)), mask=unfilled)))
                table.remarks[box] = (
                    f"An unticked box counts as missing if its form was never filled in ({name})."
                )


def _never_filled(table: Table, status: str, boxes: list[str], fields: list[str]) -> Flags:
    ticked = np.any([table.cells[box].among(["1", "Checked"]) for box in boxes], axis=0)
    incomplete, complete = (table.cells[status].among(values) for values in (_INCOMPLETE, _COMPLETE))
    # If no incomplete form has a tick, though chance would have given some, they were not opened.
    if (
        complete.any()
        and not ticked[incomplete].any()
        and (1 - ticked[complete].mean()) ** incomplete.sum() < _BY_CHANCE
    ):
        return incomplete
    if not fields:
        return np.zeros(len(table), bool)
    answered = np.any([_filled(table.cells[field]) for field in fields], axis=0)
    return np.asarray(incomplete & ~ticked & ~answered)


def _filled(cells: Cells) -> Flags:
    return np.array([bool(text) for text in cells.texts])[cells.codes]
