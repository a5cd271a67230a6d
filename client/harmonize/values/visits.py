"""Bringing a patient's inputs to the row of the outcome, in an export of REDCap's events and repeating forms."""

import numpy as np

from wardround.client.reading.redcap import Visits
from wardround.common.protocol.records import Flags, Floats


def join_visits(visits: Visits, columns: dict[str, Floats], targets: list[str]) -> list[str]:
    """Fill the rows of the outcome from the patient's other rows, in place, or all rows if there is no outcome.

    Returns the columns in which some patient had several values.
    """
    inputs = [values for name, values in columns.items() if name not in targets]
    rows = (
        outcome_rows(visits, columns[targets[0]], inputs) if targets else np.ones(len(visits.patients), bool)
    )
    if rows is None:
        return []
    chosen_from = [
        name for name in columns if name not in targets[:1] and gather(visits, columns[name], rows)
    ]
    spare = ~rows & np.isin(visits.patients, visits.patients[rows])
    for name in targets:
        columns[name][spare] = np.nan  # Or the patient would count again on these rows.
    return chosen_from


def outcome_rows(visits: Visits, outcome: Floats, inputs: list[Floats]) -> Flags | None:
    """The rows that stand for the patients, or None if it cannot be told which outcome goes with the inputs."""
    labelled = ~np.isnan(outcome)
    if any(not np.isnan(values[labelled]).all() for values in inputs):
        return labelled
    first = visits.first_of(np.flatnonzero(labelled))
    if (outcome != outcome[first[visits.patients]])[labelled].any():
        return None
    return np.asarray(np.arange(len(outcome)) == first[visits.patients])


def gather(visits: Visits, values: Floats, rows: Flags) -> bool:
    """Give `rows` their patient's first value, in place. Returns whether some patient had several to choose from.

    Where a patient has several such rows, each keeps the values of its own event.
    """
    known = ~np.isnan(values)
    first = visits.first_rows(known)[visits.patients]
    firsts = np.where(first < 0, np.nan, values[first])
    if np.bincount(visits.patients[rows], minlength=1).max() > 1:
        rows = rows & ~visits.collects(known)
    several = rows.any() and (values != firsts)[known].any()
    values[rows] = firsts[rows]
    return bool(several)
