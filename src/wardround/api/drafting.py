"""Drafting a study from tables."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from wardround.client.drafting import StudyDraft, Wishes, draft_study
from wardround.client.reading import Entry, Source, find_site_tables, is_dictionary, open_table, read_entries
from wardround.client.reading.frames import cell_text
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing, write_text

Values = str | float | Iterable[str | float]


def init(
    tables: Source | Iterable[Source] | Mapping[str, Source],
    outcome: str,
    out: str | PathLike[str] | None = None,
    *,
    positive: Values = (),
    auxiliary: Values = (),
    id: str | None = None,
    include: Values = (),
    exclude: Values = (),
    missing: Mapping[str, Values] | None = None,
    sheet: str | None = None,
) -> StudyDraft:
    """Draft a runnable study from tables, a folder of them, or a data dictionary, and write it to `out`.

    The result is a Study that also has `notes`, `left_out` and the file's `text`. `include` keeps columns
    that would be left out. `missing` gives codes for missing by column, with "*" for every column.
    """
    if out:
        refuse_existing(Path(out))
    sites, dictionary, names = [], dict[str, Entry](), []
    for name, source in _named(tables):
        site = open_table(source, name, sheet=sheet)
        names.append(site.table.source)
        if is_dictionary(site.table) and outcome not in site.table.cells:
            dictionary |= read_entries(site.table)
        elif names.count(site.table.source) == 1:
            sites.append(site)
    if not names:
        raise InputError("No table was given. Name a file, a folder or a DataFrame.")
    for site in sites:
        site.table.describe({name: e for name, e in dictionary.items() if name not in site.table.entries})
    codes = {cell_text(name): _texts(values) for name, values in (missing or {}).items()}
    wishes = Wishes(
        cell_text(outcome), _texts(positive), _texts(auxiliary), id, _texts(include), _texts(exclude), codes
    )
    draft = draft_study(sites, dictionary, wishes, names[0] + (" or the other tables" if names[1:] else ""))
    if out:
        write_text(Path(out), draft.text)
    return draft


def _named(tables: Source | Iterable[Source] | Mapping[str, Source]) -> Iterable[tuple[str, Source]]:
    if isinstance(tables, Mapping):
        yield from ((str(name), source) for name, source in tables.items())
        return
    for at, source in enumerate([tables] if isinstance(tables, str | PathLike | pd.DataFrame) else tables, 1):
        if isinstance(source, str | PathLike) and Path(source).is_dir():
            yield from find_site_tables(Path(source)).items()
        else:
            yield f"table {at}", source


def _texts(values: Values) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [cell_text(value) for value in (values if several else [values])]  # type: ignore[union-attr]
