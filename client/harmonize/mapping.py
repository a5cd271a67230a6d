"""Which site column stands for which study column, and on what grounds."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from wardround.client.harmonize.values.numbers import study_unit
from wardround.client.matching import Match, Term, load_vocabulary, name_key, rank
from wardround.client.reading import Table
from wardround.client.reading.lookup import alike, find_column
from wardround.client.reading.numbers import parse
from wardround.client.reading.units import split_unit
from wardround.client.reading.words import NO_YES, is_missing, meaning
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.study.variables import Target, Variable

ColumnStatus = Literal["exact", "alias", "confirmed", "stringent", "flexible", "derived", "absent", "misfit"]
Columns = Mapping[str, Variable | Target]

_SAMPLE = 500
_LEVELS_SHOWN = 12


def assign(table: Table, columns: Columns, settings: SiteSettings) -> dict[str, tuple[str, ColumnStatus]]:
    """The matches that apply unasked, one to one: confirmed ones, then exact names, then aliases."""
    assigned: dict[str, tuple[str, ColumnStatus]] = {}
    free = dict.fromkeys(offered(table, settings))
    for name, own in settings.columns.items():
        if name in columns and own.source:
            found = [own.source] if own.source in free else alike(own.source, free)
            if len(found) != 1:
                raise InputError(
                    f"{table.source} has no unused column `{own.source}` for `{name}`. "
                    f"Correct `source` under [columns.{name}] in the site's TOML."
                )
            assigned[name] = found[0], "confirmed"
            del free[found[0]]

    def claim(name: str, found: Sequence[str], status: ColumnStatus) -> None:
        found = [
            source for source in found if source in free and source not in settings.column(name).rejected
        ]
        if len(found) == 1:
            assigned[name] = found[0], status
            del free[found[0]]

    for name in open_names(columns, assigned, settings):
        claim(name, [name], "exact")
    if not (left := open_names(columns, assigned, settings)):
        return assigned
    by_key: dict[str, list[str]] = {}
    by_bare_key: dict[str, list[str]] = {}
    by_letters: dict[str, list[str]] = {}
    for source in free:
        by_letters.setdefault(source.casefold(), []).append(source)
        by_key.setdefault(name_key(source), []).append(source)
        by_bare_key.setdefault(name_key(split_unit(source)[0]), []).append(source)

    def named(spelling: str, has_unit: bool) -> list[str]:
        """A unit in a header is no part of the name where the study has a unit to convert it to."""
        bare = by_bare_key.get(name_key(split_unit(spelling)[0]), []) if has_unit else []
        return by_key.get(name_key(spelling), bare)

    for name in left:  # `BL.AA` and `BL..AA` have one key, and are two columns.
        claim(name, by_letters.get(name.casefold(), []), "exact")
    for name in open_names(columns, assigned, settings):
        claim(name, named(name, bool(study_unit(name, columns[name]))), "exact")
    for name in left:
        for alias in columns[name].aliases:
            if name not in assigned:
                claim(name, named(alias, bool(study_unit(name, columns[name]))), "alias")
    for name in open_names(columns, assigned, settings) if table.repeated else []:
        claim(name, _one_of_repeated(table, name, columns[name], free), "exact")
    return assigned


def _one_of_repeated(table: Table, name: str, column: Variable | Target, free: Collection[str]) -> list[str]:
    """The column for a name that the header repeats, if its copies are the same. Otherwise a person must choose."""
    keys = set(map(name_key, [name, *column.aliases]))
    for header, copies in table.repeated.items():
        copies = [copy for copy in copies if copy in free]
        if name_key(split_unit(header)[0]) not in keys or not copies:
            continue
        first = table.cells[copies[0]].array
        if any(copy in table.linked or not table.cells[copy].array.equals(first) for copy in copies[1:]):
            where = "the site's tables have" if table.linked else "the header has"
            raise InputError(
                f"{table.source}: {where} `{header}` twice or more, read as {brief(copies)}. Choose "
                f'one: write, for example, source = "{copies[0]}" under [columns.{name}] in the site\'s TOML.'
            )
        return copies[:1]
    return []


def withheld(settings: SiteSettings) -> set[str]:
    return {name for name, own in settings.columns.items() if own.source == ""}


def offered(table: Table, settings: SiteSettings) -> list[str]:
    """The table's columns, less the site's own id and the withheld ones, which no study may reach."""
    hidden = set(map(name_key, withheld(settings)))
    confirmed = {own.source for own in settings.columns.values()}
    id = own_id(table, settings)
    headers = {copy: header for header, copies in table.repeated.items() for copy in copies}
    return [
        s
        for s in table.cells
        if s != id and (not hidden or s in confirmed or hidden.isdisjoint(_keys(s, headers.get(s, s))))
    ]


def _keys(*names: str) -> set[str]:
    return {name_key(spelling) for name in names for spelling in (name, split_unit(name)[0])}


def own_id(table: Table, settings: SiteSettings) -> str | None:
    """The patient column that the site's settings name, whatever the study says."""
    return find_column(table, settings.id, "In the site's TOML, id =") if settings.id else None


def open_names(columns: Columns, assigned: Collection[str], settings: SiteSettings) -> list[str]:
    """The study's columns that have no site column yet, and that the steward has not withheld."""
    closed = withheld(settings).union(assigned)
    return [name for name in columns if name not in closed]


def suggest(table: Table, wanted: Columns, spare: Sequence[str], settings: SiteSettings) -> dict[str, Match]:
    """For each wanted column, the spare site column that the matchers assign to it, if any."""
    if not wanted or not spare:
        return {}
    known = settings.athena or settings.ontology
    vocabulary = load_vocabulary(settings.athena, settings.ontology) if known else None
    references = [_study_term(name, column) for name, column in wanted.items()]
    sources = {name: _site_term(table, name) for name in spare}
    while True:
        matches = [m for row in rank(list(sources.values()), references, vocabulary) for m in row]
        best = {match.variable: match for match in matches if match.status != "none"}
        refused = {m.source for name, m in best.items() if m.source in settings.column(name).rejected}
        if not refused:
            return best
        sources = {name: term for name, term in sources.items() if name not in refused}


def closest_first(table: Table, name: str, column: Variable | Target, spare: Sequence[str]) -> list[str]:
    """The spare columns in order of their similarity to a study's column, look-alikes too."""
    (matches,) = rank(
        [_study_term(name, column)], [_site_term(table, source) for source in spare], top=len(spare)
    )
    return [match.variable for match in matches]


def _study_term(name: str, column: Variable | Target) -> Term:
    kind = "" if column.value_type == "date" else column.value_type
    return Term(name, column.description, column.aliases, column.levels, kind, study_unit(name, column))


def _site_term(table: Table, name: str) -> Term:
    entry = table.entry(name)
    cells = table.cells[name].array[:_SAMPLE].drop_null().unique().to_pylist()
    texts = list(entry.labels.values()) or [
        text for cell in cells if not is_missing(text := str(cell).strip())
    ]
    words = [text for text in texts if not parse(text)]
    kind = ""  # A few bare codes could be anything.
    if texts and all(meaning(text, NO_YES) is not None for text in texts):
        kind, words = "binary", []
    elif 2 * len(words) > len(texts):
        kind = "binary" if len(texts) == 2 else "category"
    elif len(texts) > _LEVELS_SHOWN:
        kind, words = "number", []
    return Term(name, entry.description, (), words[:_LEVELS_SHOWN], kind, table.unit(name))
