"""A site's table in the study's terms: its columns found and read, and the cohort built from them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from wardround.client.cohort.building import SiteCohort, build_cohort
from wardround.client.harmonize.columns import Found, find_columns
from wardround.client.harmonize.faults import blocking_faults
from wardround.client.harmonize.mapping import own_id, withheld
from wardround.client.harmonize.records import FIRST_VALUE, NOT_COMPUTED, ColumnRecord, Harmonized
from wardround.client.harmonize.values.visits import join_visits
from wardround.client.quality.patient_ids import patient_column
from wardround.client.reading import Table
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.redcap import find_visits
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.protocol.records import Floats
from wardround.common.study.recipe import Recipe
from wardround.common.study.study import Study
from wardround.common.study.variables import Target
from wardround.common.survival.times import Span


def harmonize(table: Table, study: Study, settings: SiteSettings) -> Harmonized:
    """Prepare a table for training. The outcome and the id must be there; any other column may be absent."""
    harmonized = harmonize_columns(table, study.recipe, settings)
    if faults := blocking_faults(table, study, harmonized, settings):
        raise InputError(faults[0])
    if harmonized.keys is None and settings.id is None:
        # Nobody has named the patients, but rows that plainly share one must not pass the floor as many.
        source = patient_column(table)
        if source and len(np.unique(keys := patient_keys(table, source))) < len(table):
            return replace(harmonized, keys=keys, id_source=source, id_guessed=True)
    return harmonized


def harmonize_columns(
    table: Table, recipe: Recipe, settings: SiteSettings, *, suggesting: bool = True
) -> Harmonized:
    """Fill the recipe's columns. One that the table lacks, or whose values do not fit, is all missing.

    Without `suggesting`, no match is sought for an absent column, which saves time.
    """
    found = find_columns(table, recipe, settings, suggesting)
    sources = {name: found.assigned[name][0] for name in recipe.columns if found.usable(name)}
    closed = withheld(settings) | found.readings.keys()
    blank = np.full(len(table), np.nan)
    read = {
        name: found.readings[name].values if name in sources else blank
        for name, column in recipe.columns.items()
        if not column.formula or name in closed
    }
    id_source = own_id(table, settings) or found.assigned.get(recipe.id or "", [None])[0]
    guess = None if recipe.is_plain or settings.id is not None else patient_column(table)
    _protect_id(table, recipe, sources, guess)
    recipe, chosen_from = _for_redcap(table, recipe, read)
    named = id_source
    if recipe.cohort.one_row or recipe.criteria:
        id_source = id_source or guess
    keys = patient_keys(table, id_source) if id_source else None

    cohort = build_cohort(table, recipe, read, sources, keys)
    absent = [
        name for name in read if name not in sources and not (cohort.own_times and name == recipe.cohort.time)
    ]
    lost = recipe.lost_with(absent, sources)
    records = {
        name: _record(name, recipe, found, read, cohort, lost, name in chosen_from) for name in recipe.columns
    }
    seen = list(recipe.seen or recipe.columns)
    for span in recipe.timed:
        _keep_whole_follow_up(span, seen, cohort.values, records)
    values = np.array([cohort.values[name] for name in seen])
    frame = pd.DataFrame(
        (values if cohort.kept.all() else values[:, cohort.kept]).T, columns=seen, copy=False
    )
    return Harmonized(frame, records, cohort, keys, id_source, id_source != named, found.readings, lost)


def _keep_whole_follow_up(
    span: Span, names: list[str], values: dict[str, Floats], records: dict[str, ColumnRecord]
) -> None:
    """A time without its event is no outcome, nor the reverse. An entry after the exit is impossible."""
    if span.entry and span.time:
        entry = names[span.entry]
        late = values[entry] > values[names[span.time]]
        values[entry] = np.where(late, np.nan, values[entry])
        records[entry] = replace(records[entry], impossible=records[entry].impossible + int(late.sum()))
    own = [names[place] for place in span.columns]
    lacking = np.isnan([values[name] for name in own]).any(axis=0)
    values |= {name: np.where(lacking, np.nan, values[name]) for name in own}


def _protect_id(table: Table, recipe: Recipe, sources: dict[str, str], id: str | None) -> None:
    """A study could leave out its `id`, and then ask for that column as a source."""
    for term in (*recipe.formulas.values(), *recipe.rules):
        for name in (name for name in term.columns if id and sources.get(name) == id):
            raise InputError(
                f"{table.source}: a formula reads `{name}` from the column `{id}`, which seems to identify the "
                "patient. No formula may read that. If it does not, set `id` in the site's TOML."
            )


def _for_redcap(table: Table, recipe: Recipe, read: dict[str, Floats]) -> tuple[Recipe, list[str]]:
    """Bring REDCap's events together, in `read` or by the recipe. Also gives the columns that had several values."""
    if recipe.cohort.one_row or not (visits := find_visits(table)):
        return recipe, []
    targets = [name for name, column in recipe.columns.items() if isinstance(column, Target)]
    if targets and targets[0] not in read:  # A formula may need several events, so none is the outcome's.
        one_row = recipe.cohort.model_copy(update={"one_row": True, "time": None})
        several = join_visits(visits, {name: values.copy() for name, values in read.items()}, [])
        return replace(recipe, cohort=one_row), several
    read |= {name: values.copy() for name, values in read.items()}
    return recipe, join_visits(visits, read, [name for name in targets if name in read])


def _record(
    name: str,
    recipe: Recipe,
    found: Found,
    read: dict[str, Floats],
    cohort: SiteCohort,
    lost: dict[str, str],
    had_several: bool,
) -> ColumnRecord:
    if reading := found.readings.get(name):
        source, status = found.assigned[name]
        remarks = [reading.conversion, FIRST_VALUE * had_several, NOT_COMPUTED * (name in recipe.formulas)]
        empty = np.isnan(read[name]) if not reading.misfit else True
        return ColumnRecord(
            source,
            "misfit" if reading.misfit else status,
            conversion="; ".join(filter(None, remarks)),
            missing=int(np.count_nonzero(empty & ~reading.unreadable & ~reading.impossible)),
            unreadable=int(np.count_nonzero(reading.unreadable)),
            impossible=int(np.count_nonzero(reading.impossible)),
            reason=reading.misfit,
        )
    impossible = cohort.impossible.get(name, 0)
    missing = max(int(np.isnan(cohort.values[name]).sum()) - impossible, 0)
    if name in lost:
        return ColumnRecord(None, "absent", found.suggestions.get(name), missing=missing)
    return ColumnRecord(None, "derived", missing=missing, impossible=impossible)
