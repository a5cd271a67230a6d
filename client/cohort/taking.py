"""One value for each patient from their rows. Nothing is sorted, so ten million rows take a second."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.variables import Take

BY_ORDER = ("first", "last", "first_row", "last_row")


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows of one table, or of one measurement."""

    patient: Ints
    time: Floats | None
    source: str
    table: str = ""  # Its name under [tables] in the site's TOML, and "" for the site's main table.
    measured: bool = False

    @cached_property
    def patients(self) -> int:
        return int(np.count_nonzero(np.bincount(self.patient)))

    @property
    def repeat(self) -> bool:
        return self.patients < len(self.patient)


class Series(NamedTuple):
    values: Floats
    visits: Visits


def take(series: Series, how: Take, patients: int, among: Flags | None = None) -> Floats:
    """Undated rows come last, and rows of one time stay in the table's order. `among` limits the rows."""
    values, visits = series
    usable = np.ones(len(values), bool) if how.endswith("_row") else ~np.isnan(values)
    rows = np.flatnonzero(usable if among is None else usable & among)
    patient, taken = visits.patient[rows], np.full(patients, np.nan)
    if how == "mean":
        counts = np.bincount(patient, minlength=patients)
        np.divide(np.bincount(patient, values[rows], patients), counts, taken, where=counts > 0)
        return taken
    pick, start = (np.minimum, np.inf) if how in ("min", "first", "first_row") else (np.maximum, -np.inf)

    def best(keys: Floats) -> Flags:
        bests = np.full(patients, start)
        pick.at(bests, patient, keys)
        return np.asarray(keys == bests[patient])

    if how in BY_ORDER and visits.time is not None:
        chosen = best(np.nan_to_num(visits.time[rows], nan=np.inf))
        rows, patient = rows[chosen], patient[chosen]
    chosen = best(rows.astype(float) if how in BY_ORDER else values[rows])
    taken[patient[chosen]] = values[rows[chosen]]
    return taken


def side_by_side(several: list[Visits]) -> tuple[Visits, list[Ints]]:
    """Rows of one patient and one time become one row. Also gives the place of each table's rows among those."""
    frames = [pd.DataFrame({"patient": visits.patient, "time": visits.time}) for visits in several]
    stacked = pd.concat(
        frame.assign(turn=frame.groupby(["patient", "time"], dropna=False).cumcount()) for frame in frames
    )
    places = stacked.groupby(["patient", "time", "turn"], dropna=False).ngroup().to_numpy()
    first = stacked.iloc[np.unique(places, return_index=True)[1]]
    joined = Visits(first.patient.to_numpy(), first.time.to_numpy(), several[0].source, several[0].table)
    return joined, np.split(places, np.cumsum(list(map(len, frames)))[:-1])
