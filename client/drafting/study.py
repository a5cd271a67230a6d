"""Choosing the study's columns, and the role of each."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import PrivateAttr, ValidationError

from wardround.client.drafting.cautions import find_leaks, suggest_renames, try_out
from wardround.client.drafting.columns import draft_target, draft_variable, reason_to_leave_out
from wardround.client.drafting.pooling import Pooled, join_renamed, unite
from wardround.client.drafting.writing import write_study
from wardround.client.harmonize import stray_table
from wardround.client.mapping import no_such_column
from wardround.client.matching import name_key
from wardround.client.patients import patient_keys
from wardround.client.quality.names import may_name_a_patient
from wardround.client.reading import Entry, SiteTable
from wardround.common.errors import InputError
from wardround.common.files import explain
from wardround.common.study import Study
from wardround.common.variables import DEFAULT_FLOOR

LEAK = "all but gives away the outcome"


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


class Draft(Study):
    """A study, with its file's text and what its author should know about it."""

    _text: str = PrivateAttr("")
    _notes: list[str] = PrivateAttr([])
    _left_out: dict[str, str] = PrivateAttr({})

    @property
    def text(self) -> str:
        return self._text

    @property
    def notes(self) -> list[str]:
        return self._notes

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each column that is not in the study."""
        return self._left_out


def draft_study(
    sites: Sequence[SiteTable], dictionary: Mapping[str, Entry], wishes: Wishes, source: str
) -> Draft:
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
        draft = draft_study(
            [site for site in sites if site.table.source not in strays], dictionary, wishes, source
        )
        draft.notes.extend(map(stray_table, strays))
        return draft
    columns[outcome].positive = list(wishes.positive)
    auxiliary = list(dict.fromkeys(find(name, "--auxiliary") for name in wishes.auxiliary))
    include = {find(name, "--include") for name in wishes.include}
    exclude = {find(name, "--exclude") for name in wishes.exclude}
    id = find(wishes.id, "--id") if wishes.id else None
    roles = [outcome, *auxiliary, *include, *exclude, *filter(None, [id])]
    if twice := [name for name in roles if roles.count(name) > 1]:
        raise InputError(f"Column `{twice[0]}` is named by two options. Give it one role.")

    notes = []
    unnamed = [column for column in columns.values() if column.name not in roles]
    if not id and (id := _repeating_patient(unnamed, len(sites))):
        notes.append(f"{id}: It seems to name patients who have several rows, so it is the study's `id`.")
    if id:
        patients = {site.table.source: patient_keys(site.table, name) for site, name in columns[id].sources}
        for column in columns.values():
            column.patients = patients

    targets = {outcome: draft_target(columns[outcome], floor, list(wishes.positive))}
    targets |= {name: draft_target(columns[name], floor, []) for name in auxiliary}
    variables, left_out = {}, {}
    for name, column in columns.items():
        if name in targets or name == id:
            continue
        reason = "excluded" if name in exclude else name not in include and reason_to_leave_out(column, floor)
        if reason:
            left_out[name] = reason
        else:
            variables[name] = draft_variable(column, floor)
    for name in find_leaks(columns, variables, outcome, targets[outcome], include):
        left_out[name] = LEAK
        del variables[name]
    if not variables:
        why = "; ".join(f"`{name}`: {reason}" for name, reason in list(left_out.items())[:8])
        raise InputError(f"No column of {source} can serve as an input. {why}. Keep one with --include.")
    suggest_renames(columns, variables, len(sites))

    text = write_study(outcome, targets, variables, id, left_out)
    try:
        draft = Draft.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise explain(error, f"The study drafted from {source}") from None
    about: dict[str, list[str]] = {}
    for name, drafted in (targets | variables).items():
        for remark in drafted.remarks:
            about.setdefault(remark, []).append(name)
    notes += [f"{', '.join(names)}: {remark}" for remark, names in about.items()]
    draft._text, draft._left_out, draft._notes = text, left_out, notes + try_out(draft, sites)
    return draft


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


def _repeating_patient(columns: Sequence[Pooled], sites: int) -> str | None:
    """Rows of one patient on both sides of a split flatter a model, so a plain patient id is used unasked."""
    sizes = {}
    for column in columns:
        if (
            may_name_a_patient(column.name)
            and len(column.sources) == sites > 0
            and column.kind == "identifier"
        ):
            distinct = sum(len(profile.levels.names) for profile in column.profiles)
            if distinct < sum(int(profile.levels.counts.sum()) for profile in column.profiles):
                sizes[column.name] = distinct
    return min(sizes, key=sizes.__getitem__, default=None)
