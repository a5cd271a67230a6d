"""Choosing the study's columns, and the role of each."""

import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import PrivateAttr, ValidationError

from wardround.client.drafting.cautions import (
    FOLLOW_UP,
    find_leaks,
    remark_on_reading,
    suggest_renames,
    unusable,
)
from wardround.client.drafting.columns import draft_variable, reason_to_leave_out
from wardround.client.drafting.follow_up import FollowUpWishes, censoring_remark, draft_survival
from wardround.client.drafting.outcomes import draft_target
from wardround.client.drafting.pooling import Pooled, join_renamed, unite
from wardround.client.drafting.writing import Drafted, write_study
from wardround.client.harmonize.faults import stray_table
from wardround.client.harmonize.harmonize import harmonize_columns
from wardround.client.harmonize.mapping import own_id
from wardround.client.matching import name_key
from wardround.client.quality.names import may_name_a_patient
from wardround.client.quality.patient_ids import patient_column
from wardround.client.reading import Entry, SiteTable
from wardround.client.reading.lookup import no_such_column
from wardround.client.reading.patient_keys import patient_keys
from wardround.common.errors import InputError
from wardround.common.io.files import explain
from wardround.common.study.recipe import Recipe
from wardround.common.study.study import Study
from wardround.common.study.variables import DEFAULT_FLOOR


@dataclass(frozen=True)
class Wishes:
    """What the study's author has said about the columns."""

    outcome: str
    positive: Sequence[str] = ()
    auxiliary: Sequence[str] = ()
    id: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    missing: Mapping[str, Sequence[str]] = field(default_factory=dict)
    one_row: bool = False  # As where a site has several tables.
    follow_up: FollowUpWishes | None = None  # With it, `outcome` is a time.


class StudyDraft(Study):
    """A drafted study. It can be used wherever a `Study` can.

    Attributes
    ----------
    text : str
        The study file, as TOML with comments.
    notes : list of str
        What the author should check before running the study.
    left_out : dict of str to str
        The reason for each column that is not in the study.
    """

    _text: str = PrivateAttr("")
    _notes: list[str] = PrivateAttr([])
    _left_out: dict[str, str] = PrivateAttr({})

    @property
    def text(self) -> str:
        """The study file, as TOML with comments."""
        return self._text

    @property
    def notes(self) -> list[str]:
        """What the author should check before running the study."""
        return self._notes

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each column that is not in the study."""
        return self._left_out


def draft_study(
    sites: Sequence[SiteTable], dictionary: Mapping[str, Entry], wishes: Wishes, source: str
) -> StudyDraft:
    """Draft from the sites' tables or, if there are none, from the dictionary alone."""
    columns = unite(sites) if sites else {name: Pooled(name, entry) for name, entry in dictionary.items()}
    join_renamed(columns)
    floor = max([DEFAULT_FLOOR, *(site.settings.floor for site in sites)])

    def find(name: str, option: str) -> str:
        return _find(columns, name, option, source)

    for name, codes in wishes.missing.items():
        for column in columns.values() if name == "*" else [columns[find(name, "--missing")]]:
            column.missing += codes
    outcome = find(wishes.outcome, "--outcome")
    if strays := _strays(columns, outcome, sites):
        sites = [site for site in sites if site.table.source not in strays]
        draft = draft_study(sites, dictionary, wishes, source)
        draft.notes.extend(map(stray_table, strays))
        return draft
    timed = wishes.follow_up
    event = find(timed.event, "--event") if timed else None
    entry = find(timed.entry, "--entry") if timed and timed.entry else None
    columns[event or outcome].positive = list(wishes.positive)
    auxiliary = list(dict.fromkeys(find(name, "--auxiliary") for name in wishes.auxiliary))
    include = {find(name, "--include") for name in wishes.include}
    exclude = {find(name, "--exclude") for name in wishes.exclude}
    id = find(wishes.id, "--id") if wishes.id else None
    roles = [outcome, *auxiliary, *include, *exclude, *filter(None, [id, event, entry])]
    if twice := [name for name in roles if roles.count(name) > 1]:
        raise InputError(f"Column `{twice[0]}` is named by two options. Give it one role.")

    notes = []
    unnamed = [column for column in columns.values() if column.name not in roles]
    if not id and (id := _repeating_patient(unnamed, sites)):
        notes.append(f"{id}: It seems to be a patient id with repeated values, so it is the study's `id`.")
    if id:
        patients = {site.table.source: patient_keys(site.table, name) for site, name in columns[id].sources}
        for column in columns.values():
            column.patients = patients

    if timed and event:
        targets = {
            outcome: draft_survival(
                columns[outcome], columns[event], entry, list(wishes.positive), timed, floor
            )
        }
    else:
        targets = {outcome: draft_target(columns[outcome], floor, list(wishes.positive))}
    targets |= {name: draft_target(columns[name], floor, [], auxiliary=True) for name in auxiliary}
    variables, left_out = {}, {}
    for name, column in columns.items():
        if name in targets or name in (id, event, entry):
            continue
        reason = "excluded" if name in exclude else name not in include and reason_to_leave_out(column, floor)
        if any(source == own_id(site.table, site.settings) for site, source in column.sources):
            left_out[name] = "a site's patient id"
        elif reason:
            left_out[name] = reason
        else:
            variables[name] = draft_variable(column, floor)

    def as_study() -> StudyDraft:
        if not variables:
            why = "; ".join(f"`{name}`: {reason}" for name, reason in list(left_out.items())[:8])
            raise InputError(f"No column of {source} can be an input. {why}. Keep one with --include.")
        return _load(write_study(outcome, targets, variables, id, left_out, wishes.one_row), source)

    first = as_study()
    with_outcome = {site.table.source for site, _ in columns[outcome].sources}
    trials = []
    for site in sites:
        lacking = site.table.source not in with_outcome
        harmonized = harmonize_columns(
            site.table, Recipe(first.columns, id=id), site.settings, suggesting=lacking
        )
        trials.append((site, harmonized))
    for name, reason in find_leaks(first, trials, variables, include).items():
        left_out[name] = reason
        del variables[name]
    follow_ups = [name for name, reason in left_out.items() if reason == FOLLOW_UP]
    targets[outcome].remarks += filter(
        None, [censoring_remark(columns[outcome], targets[outcome], columns, follow_ups)]
    )
    suggest_renames(columns, variables, len(sites))
    remark_on_reading(first, trials, targets | variables, floor)
    draft = as_study()
    draft._left_out = left_out
    draft._notes = notes + _by_remark(targets | variables) + unusable(draft, trials)
    return draft


def _load(text: str, source: str) -> StudyDraft:
    try:
        draft = StudyDraft.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise explain(error, f"The study drafted from {source}") from None
    draft._text = text
    return draft


def _by_remark(columns: Mapping[str, Drafted]) -> list[str]:
    about: dict[str, list[str]] = {}
    for name, drafted in columns.items():
        for remark in drafted.remarks:
            about.setdefault(remark, []).append(name)
    return [f"{', '.join(names)}: {remark}" for remark, names in about.items()]


def _find(columns: Mapping[str, Pooled], name: str, option: str, source: str) -> str:
    if name in columns:
        return name
    spellings = {
        name_key(spelling): column.name
        for column in columns.values()
        for spelling in (column.name, *(own for _, own in column.sources))
    }
    if name_key(name) in spellings:
        return spellings[name_key(name)]
    raise no_such_column(source, name, option, list(columns))


def _strays(columns: Mapping[str, Pooled], outcome: str, sites: Sequence[SiteTable]) -> list[str]:
    """The tables that share no column, ids aside, with those that hold the outcome."""
    known = {site.table.source for site, _ in columns[outcome].sources}
    strays = {site.table.source for site in sites} - known
    for column in columns.values():
        holders = {site.table.source for site, _ in column.sources}
        if holders & known and holders & strays and not may_name_a_patient(column.name):
            strays -= holders
    return sorted(strays)


def _repeating_patient(columns: Sequence[Pooled], sites: Sequence[SiteTable]) -> str | None:
    """Rows of one patient on both sides of a split make a model seem too good, so a clear patient id is used."""
    found = {
        site.table.source: own_id(site.table, site.settings) or patient_column(site.table) for site in sites
    }
    votes: Counter[str] = Counter()
    for column in columns:
        chosen = [(site.table, name) for site, name in column.sources if found[site.table.source] == name]
        if len(column.sources) == len(sites) and any(
            len(np.unique(patient_keys(*own))) < len(own[0]) for own in chosen
        ):
            votes[column.name] = len(chosen)
    return max(votes, key=votes.__getitem__, default=None)
