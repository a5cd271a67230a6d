"""The cohort of one site, from the columns that were read in its tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from wardround.client.cohort.deriving import Derivation
from wardround.client.cohort.eligibility import Exclusion, apply_rules
from wardround.client.cohort.taking import Series, Visits
from wardround.client.reading import Table
from wardround.client.reading.table import Linked
from wardround.common.protocol.records import Flags, Floats, Ints, Words
from wardround.common.study.recipe import Recipe


@dataclass(frozen=True)
class SiteCohort:
    """Its arrays have the rows before any rule."""

    values: dict[str, Floats]
    rows: Ints  # The row of the main table that each one stems from, or the patient's first.
    patient: Ints
    kept: Flags
    exclusions: list[Exclusion] = field(default_factory=list)
    impossible: dict[str, int] = field(default_factory=dict)
    conditions: dict[str, list[tuple[Flags, Flags]]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # They quote no cell.
    own_times: bool = False  # Whether the linked tables' own times stand in for the study's `time`.

    def patients(self, rows: Flags) -> int:
        return int(np.count_nonzero(np.bincount(self.patient[rows])))


def build_cohort(
    table: Table, recipe: Recipe, read: Mapping[str, Floats], sources: Mapping[str, str], keys: Words | None
) -> SiteCohort:
    """`read` has a value for each row of the table that holds the column's source. `keys` tell patients apart."""
    everyone = np.arange(len(table))
    if recipe.is_plain and not table.linked:
        return SiteCohort(dict(read), everyone, everyone, np.ones(len(table), bool))
    time = recipe.cohort.time or ""
    as_dates = recipe.columns[time].type == "date" if time in recipe.columns else None

    def visits_of(part: Linked | None) -> Visits:
        here = {name: read[name] for name in sources if table.linked.get(sources[name]) is part}
        times = _times(recipe, time, here) if time in recipe.columns else None
        if part is None:
            return Visits(everyone if keys is None else pd.factorize(keys)[0], times, table.source)
        if part.timer and recipe.cohort.one_row:
            times = part.times(as_dates)
        return Visits(part.patient, times, part.table.source, part.name, part.is_measurement)

    parts = {name: table.linked.get(sources.get(name, "")) for name in read}
    homes = {part: visits_of(part) for part in dict.fromkeys([None, *parts.values()])}
    series = {name: Series(values, homes[parts[name]]) for name, values in read.items()}
    dated = [visits for visits in homes.values() if visits.time is not None]
    if own_times := bool(time in read and time not in sources and dated):
        series[time] = _all_times(dated)
    made = Derivation(recipe, series, homes[None])
    rows = made.patient  # Where tables are linked, the main one has a row for each patient.
    if not table.linked:
        rows = np.unique(homes[None].patient, return_index=True)[1] if recipe.cohort.one_row else everyone
    kept, exclusions = apply_rules(recipe, made.values, made.patient)
    return SiteCohort(
        made.values,
        rows,
        made.patient,
        kept,
        exclusions,
        made.impossible,
        made.conditions,
        made.faults,
        own_times,
    )


def _times(recipe: Recipe, time: str, columns: dict[str, Floats]) -> Floats | None:
    """Each row's time, if the `columns` of its own table give it."""
    behind = recipe.behind([time])
    for name in (name for name in recipe.order if name in behind and name not in columns):
        if name in recipe.formulas and columns.keys() >= set(recipe.formulas[name].columns):
            columns[name] = recipe.formulas[name].compute(columns)
    return columns.get(time)


def _all_times(dated: list[Visits]) -> Series:
    """As one long file would have them in one column."""
    times = np.concatenate([visits.time for visits in dated if visits.time is not None])
    return Series(
        times, replace(dated[0], patient=np.concatenate([each.patient for each in dated]), time=times)
    )
