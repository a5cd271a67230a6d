"""What a draft's author should be warned of: leaks, renames, units, and what the draft would lose."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np

from wardround.client.drafting.columns import RARE
from wardround.client.drafting.pooling import Pooled, apart, count_patients
from wardround.client.drafting.timing import follows_time, timing
from wardround.client.drafting.units import unit_remarks
from wardround.client.drafting.writing import Drafted
from wardround.client.harmonize.faults import blocking_faults
from wardround.client.harmonize.records import Harmonized
from wardround.client.matching import Term, rank
from wardround.client.quality.leaks import leak_verdict
from wardround.client.reading import SiteTable
from wardround.common.io.formatting import brief
from wardround.common.protocol.site_steps import DOUBT
from wardround.common.study.study import Study

LEAK = "almost fully predicts the outcome, which suggests leakage"
FOLLOW_UP = "follow-up time, which is not known when the prediction is made"
_STRONG = "It predicts the outcome very well alone. Make sure that it is known before the outcome."
_FEW_LOST = "A few cells are not understood or out of range, and would count as missing."

TrialReading = tuple[SiteTable, Harmonized]  # A table, as the draft reads it.


def find_leaks(
    study: Study, trials: Sequence[TrialReading], variables: Mapping[str, Drafted], kept: set[str]
) -> dict[str, str]:
    """Why to leave out each input that comes after the outcome. Those that are `kept` get a remark instead."""
    leaks = {}
    tables = [dict(zip(own.values, own.values.to_numpy().T, strict=True)) for _, own in trials]
    for name, variable in study.variables.items():
        # A table that lacks the column says nothing by its gaps.
        shared = [table for table in tables if not np.isnan(table[name]).all()]
        values, outcome = (
            np.concatenate([np.empty(0), *(table[column] for table in shared)])
            for column in (name, study.outcome.predicted)
        )
        verdict = leak_verdict(values, outcome, name, study)
        if study.outcome.competing and verdict != "leak":  # Such as death from any cause.
            ended = np.concatenate(
                [np.empty(0), *(table[f"{study.outcome.event} (competing)"] for table in shared)]
            )
            verdict = leak_verdict(values, np.maximum(outcome, ended), name, study) or verdict
        events = outcome if study.outcome.outcome_type.has_events else None
        timed = "" if variable.labels else timing(name, variable.description, values, events)
        if (
            study.outcome.event and not variable.labels
        ):  # Such as the time to another event, which ends with this one.
            times = np.concatenate([np.empty(0), *(table[study.outcome.name] for table in shared)])
            timed = "follow-up" if follows_time(values, times) else timed
        if name not in kept and (verdict == "leak" or (timed == "follow-up" and study.outcome.labels)):
            leaks[name] = FOLLOW_UP if timed == "follow-up" else LEAK
        elif timed:
            what = "follow-up time" if timed == "follow-up" else "a length of stay"
            variables[name].remarks.append(f"It seems to be {what}. Remove it unless it is known in advance.")
        elif verdict:
            variables[name].remarks.append(_STRONG)
    return leaks


def suggest_renames(columns: Mapping[str, Pooled], variables: Mapping[str, Drafted], sites: int) -> None:
    partial = [columns[name] for name in variables if len(columns[name].sources) < sites]
    for at, column in enumerate(partial[:100]):
        earlier = [other for other in partial[:at] if apart(other, column)]
        terms = [Term(c.name, c.entry.description, unit=c.entry.unit) for c in (column, *earlier)]
        for match in rank(terms[:1], terms[1:])[0] if earlier else []:
            if match.status != "none":
                remark = f"If it is {match.variable} renamed, move it to the `aliases` of that variable."
                variables[column.name].remarks.append(remark)


def remark_on_reading(
    study: Study, trials: Sequence[TrialReading], drafts: Mapping[str, Drafted], floor: int
) -> None:
    """Say of each drafted column which cells it would lose or change, and which tables have another unit."""
    for name, drafted in drafts.items():
        column = study.columns[name]
        used = [(site, own) for site, own in trials if own.columns[name].status not in ("absent", "misfit")]
        lost = _lost_cells(name, used, floor)
        if lost and not (lost == _FEW_LOST and RARE in drafted.remarks):
            drafted.remarks.append(lost)
        for site, own in used:
            doubts = [part for part in own.columns[name].conversion.split("; ") if part.startswith(DOUBT)]
            where = PurePath(site.table.source).name
            drafted.remarks += [f"In {where}, {doubt.removeprefix(DOUBT)}." for doubt in doubts]
        remarks = (site.table.remarks.get(own.columns[name].source or "") for site, own in used)
        drafted.remarks += dict.fromkeys(filter(None, remarks))
        if not column.labels:
            readings = {site.table.source: own.readings[name] for site, own in used}
            drafted.remarks += unit_remarks(name, column, readings, floor)


def _lost_cells(name: str, trials: Sequence[TrialReading], floor: int) -> str:
    """Counts and values are given only where at least `floor` patients share them."""
    rows = patients = 0
    holders: Counter[str] = Counter()
    for site, own in trials:
        reading = own.readings[name]
        if not (lost := reading.unreadable | reading.impossible).any():
            continue
        rows += int(lost.sum())
        patients += count_patients(own.patients, lost)
        cells = site.table.cells[own.columns[name].source or ""]
        counts = np.bincount(cells.codes[lost])
        for code in np.argsort(-counts)[: min(np.count_nonzero(counts), 5)]:
            holders[cells.texts[code]] += count_patients(own.patients, lost & (cells.codes == code))
    if patients < floor:
        return _FEW_LOST if rows else ""
    shared = [text for text, count in holders.items() if count >= floor]
    such = f", such as {brief(shared, 3)}," if shared else ""
    return (
        f"{rows:,} cells{such} are rare, not understood or out of range, and would count as missing. "
        "`wardround check --study` lists them."
    )


def unusable(study: Study, trials: Sequence[TrialReading]) -> list[str]:
    """The tables and columns that the draft cannot read at all."""
    notes = []
    for site, harmonized in trials:
        notes += blocking_faults(site.table, study, harmonized, site.settings)
        notes += [
            f"{name}: It counts as missing in {site.table.source}, because {record.reason}."
            for name, record in harmonized.columns.items()
            if record.status == "misfit" and name in study.columns and name != study.outcome.predicted
        ]
    return notes
