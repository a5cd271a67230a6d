"""A site's table in the study's terms, with a record of how each column got there."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from wardround.client.harmonize.mapping import (
    Columns,
    ColumnStatus,
    assign,
    offered,
    open_names,
    own_id,
    suggest,
    withheld,
)
from wardround.client.harmonize.values import read_column
from wardround.client.harmonize.values.reading import Reading
from wardround.client.harmonize.values.visits import gather, outcome_rows
from wardround.client.matching.guards import contradict
from wardround.client.quality.patient_ids import patient_column
from wardround.client.reading import Table
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.redcap import find_visits
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.protocol.records import Floats, Words
from wardround.common.protocol.site_steps import DOUBT
from wardround.common.study.study import Study
from wardround.common.study.variables import ColumnPlan, Target, Variable

_APPLIED = {"exact": (), "stringent": ("exact", "stringent"), "flexible": ("exact", "stringent", "flexible")}
_ID = Variable(type="number")
OTHER_LABEL = "its label contradicts the study's description; if it is right, confirm it as `source`"
FIRST_VALUE = f"{DOUBT}patients have it in several REDCap events or forms, and the first is used"


@dataclass(frozen=True)
class ColumnRecord:
    """How one study column was filled. It holds no cell's text. No cell is in two of its counts."""

    source: str | None
    status: ColumnStatus
    suggestion: str | None = None
    conversion: str = ""
    missing: int = 0
    unreadable: int = 0
    impossible: int = 0
    reason: str = ""  # Why a misfit does not fit.


@dataclass(frozen=True)
class Harmonized:
    """`columns` has all that was read. `values` is what a model sees, coded as common/study/variables.py says."""

    values: pd.DataFrame
    columns: dict[str, ColumnRecord]
    patients: Words | None = None
    id_source: str | None = None
    readings: dict[str, Reading] = field(default_factory=dict, repr=False)  # These quote cells.
    id_guessed: bool = False  # Whether neither the study nor the site's settings named `id_source`.


def harmonize(table: Table, study: Study, settings: SiteSettings) -> Harmonized:
    """Prepare a table for training. The outcome and the id must be there; any other column may be absent."""
    harmonized = harmonize_columns(table, study.column_plan, settings)
    if faults := blocking_faults(table, study, harmonized, settings):
        raise InputError(faults[0])
    if harmonized.patients is None and settings.id is None:
        # Nobody has named the patients, but rows that plainly share one must not pass the floor as many.
        source = patient_column(table)
        if source and len(np.unique(keys := patient_keys(table, source))) < len(table):
            return replace(harmonized, patients=keys, id_source=source, id_guessed=True)
    return harmonized


def harmonize_columns(
    table: Table, plan: ColumnPlan, settings: SiteSettings, *, suggesting: bool = True
) -> Harmonized:
    """Fill the plan's columns. One that the table lacks, or whose values do not fit, is all missing.

    Without `suggesting`, no match is sought for an absent column, which saves time.
    """
    columns, seen, matching, id = plan
    assigned = assign(table, {**columns, id: _ID} if id and not settings.id else columns, settings)
    readings = {
        name: read_column(table, assigned[name][0], name, column, settings)
        for name, column in columns.items()
        if name in assigned
    }
    for name, reading in readings.items():
        source, status = assigned[name]
        label = table.entry(source).description
        if status != "confirmed" and _labels_contradict(label, columns[name].description):
            readings[name] = replace(reading, misfit=OTHER_LABEL)
    wanted = {name: columns[name] for name in open_names(columns, assigned, settings) if suggesting}
    taken = {source for source, _ in assigned.values()}
    spare = [source for source in offered(table, settings) if source not in taken]
    suggestions = suggest(table, wanted, spare, settings)
    for name, match in suggestions.items():
        # A wrong outcome spoils a whole study, so only a person may match one.
        if match.status in _APPLIED[matching] and isinstance(columns[name], Variable):
            reading = read_column(table, match.source, name, columns[name], settings)
            if not reading.misfit:
                assigned[name] = match.source, "flexible" if match.status == "flexible" else "stringent"
                readings[name] = reading

    values = np.full((len(columns), len(table)), np.nan)
    for row, name in zip(values, columns, strict=True):
        if name in readings and not readings[name].misfit:
            row[:] = readings[name].values
    chosen_from = _join_visits(table, columns, values)
    records = {}
    for row, name in zip(values, columns, strict=True):
        if name not in readings:
            suggestion = suggestions[name].source if name in suggestions else None
            records[name] = ColumnRecord(None, "absent", suggestion, missing=len(row))
            continue
        reading = readings[name]
        source, status = assigned[name]
        remarks = [reading.conversion, FIRST_VALUE if name in chosen_from else ""]
        records[name] = ColumnRecord(
            source,
            "misfit" if reading.misfit else status,
            conversion="; ".join(filter(None, remarks)),
            missing=int(np.count_nonzero(np.isnan(row) & ~reading.unreadable & ~reading.impossible)),
            unreadable=int(np.count_nonzero(reading.unreadable)),
            impossible=int(np.count_nonzero(reading.impossible)),
            reason=reading.misfit,
        )
    id_source = own_id(table, settings) or (assigned[id][0] if id in assigned and id else None)
    patients = patient_keys(table, id_source) if id_source else None
    frame = pd.DataFrame(values.T, columns=list(columns), copy=False)
    return Harmonized(frame[list(seen)] if seen else frame, records, patients, id_source, readings)


def _join_visits(table: Table, columns: Columns, values: Floats) -> list[str]:
    """Fill the rows of the outcome from the patient's other rows, in place, or all rows if there is no outcome.

    `values` has a row for each of `columns`. Returns those in which some patient had several values.
    """
    if not (visits := find_visits(table)):
        return []
    by_name = dict(zip(columns, values, strict=True))
    targets = [name for name, column in columns.items() if isinstance(column, Target)]
    inputs = [by_name[name] for name in columns if name not in targets]
    rows = outcome_rows(visits, by_name[targets[0]], inputs) if targets else np.ones(len(table), bool)
    if rows is None:
        return []
    chosen_from = [
        name for name in columns if name not in targets[:1] and gather(visits, by_name[name], rows)
    ]
    spare = ~rows & np.isin(visits.patients, visits.patients[rows])
    for name in targets:
        by_name[name][spare] = np.nan  # Or the patient would count again on these rows.
    return chosen_from


def blocking_faults(table: Table, study: Study, harmonized: Harmonized, settings: SiteSettings) -> list[str]:
    """What keeps this table out of a study. The messages may quote cells."""
    name = study.outcome.name
    faults = []
    record = harmonized.columns[name]
    if needed := [column for column in (name, study.id) if column in withheld(settings)]:
        return [
            f"{table.source} cannot take part without `{needed[0]}`, which the site's TOML withholds. "
            f'To take part, remove source = "" under [columns.{needed[0]}].'
        ]
    if all(other.status == "absent" for other in harmonized.columns.values()) and not record.suggestion:
        return [stray_table(table.source)]
    if record.status == "absent":
        hint = f" Is it `{record.suggestion}`?" if record.suggestion else ""
        faults.append(f"{table.source} has no outcome column `{name}`.{hint} {_name_it(name)}")
    elif record.status == "misfit":
        seen = ", ".join(list(harmonized.readings[name].levels)[:8])
        faults.append(
            f"{table.source}: the outcome column `{record.source}` cannot be understood: {record.reason}"
            f"{f' (its values are {seen})' if seen else ''}. {_outcome_cure(name, study.outcome)}"
        )
    elif _in_different_rows(study, harmonized):
        cure = (
            "Export only the event whose outcome counts, with the inputs' events"
            if find_visits(table)
            else "Export one row a patient"
        )
        faults.append(
            f"{table.source}: the inputs and the outcome `{record.source}` are in different rows, for example "
            f"of different visits or events. No row has both. {cure}."
        )
    if study.id and harmonized.patients is None:
        faults.append(f"{table.source} has no id column `{study.id}`. {_name_it(study.id)}")
    return faults


def _in_different_rows(study: Study, harmonized: Harmonized) -> bool:
    labelled = harmonized.values[study.outcome.name].notna().to_numpy()
    if labelled.all() or not labelled.any():
        return False
    inputs = harmonized.values[list(study.variables)].notna().to_numpy()
    return bool(inputs.any() and not inputs[labelled].any())


def stray_table(source: str) -> str:
    return (
        f"{source} has none of the study's columns. If it is not a site's table, move it out of the sites folder. "
        "If it is one, match its columns with `wardround check --study FILE --confirm`."
    )


def _labels_contradict(own: str, wanted: str) -> bool:
    """Even one name can mean two things, such as `bp` labelled systolic here and diastolic in the study."""
    return bool(own and wanted) and own != wanted and contradict(own, wanted)


def _name_it(name: str) -> str:
    return f"Add it, or give your name for it as `source` under [columns.{name}] in the site's TOML."


def _outcome_cure(name: str, outcome: Target) -> str:
    if not outcome.labels:
        return f"Correct it, or give its `unit` or `missing` codes under [columns.{name}] in the site's TOML."
    declare = " and ".join(f"`{key}`" for key in outcome.outcome_type.keys)
    return (
        f"Declare the outcome's {declare} in the study, or say what each value means as `levels` "
        f"under [columns.{name}] in the site's TOML."
    )
