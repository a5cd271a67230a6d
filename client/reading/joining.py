"""Linking a site's tables of visits and measurements to its table of patients. No row is copied or lost."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells, Entry
from wardround.client.reading.dates import UnsettledDates, read_dates
from wardround.client.reading.limits import MAX_COLUMNS
from wardround.client.reading.lookup import find_column
from wardround.client.reading.numbers import beyond_doubt
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.table import Linked, Table, Timer
from wardround.client.reading.words import value_key
from wardround.client.settings import LinkedSettings, SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.formatting import counted
from wardround.common.protocol.records import Floats, Ints


def join(patients: Table, others: Mapping[str, Table], settings: SiteSettings) -> Table:
    """One table with the columns of all. A name that several have becomes `TABLE.NAME` in each."""
    id = find_column(patients, str(settings.id), "In the site's TOML, id =")
    keys = _patients(patients, id)
    parts: list[Linked] = []
    notes = list(patients.notes)
    for name, table in others.items():
        own = settings.tables[name]
        key = find_column(table, own.id or str(settings.id), f"Under [tables.{name}], id =")
        whole = Linked(
            name, table, _link(table, key, keys, patients.source), _timer(table, name, own, settings)
        )
        parts += _measurements(whole, own, notes) if own.name else [_without(whole, key, own)]
        have = np.count_nonzero(np.bincount(whole.patient))
        notes.append(
            f"{table.source}: {counted(len(table), 'row')} for {have:,} of the {len(keys):,} patients."
        )
        notes += [f"{table.source}: {note}" for note in table.notes]
    tables = [("patients", patients), *((part.name, part.table) for part in parts)]
    uses = Counter(name.casefold() for _, table in tables for name in table.cells)
    repeated = dict(patients.repeated)
    for prefix, table in tables:
        for name in [name for name in table.cells if uses[name.casefold()] > 1]:
            if table is not patients or name != id:
                table.rename(name, f"{prefix}.{name}")
                repeated.setdefault(name.casefold(), []).append(f"{prefix}.{name}")
    return replace(
        patients,
        cells={name: cells for _, table in tables for name, cells in table.cells.items()},
        entries={name: entry for _, table in tables for name, entry in table.entries.items()},
        notes=notes,
        repeated=repeated | {k: v for part in parts for k, v in part.table.repeated.items()},
        linked={name: part for part in parts for name in part.table.cells},
    )


def first_cells(table: Table) -> Table:
    """A joined table with one row for each patient, and their first cell that is not empty in each column."""
    if not table.linked:
        return table
    cells = dict(table.cells)
    for name, part in table.linked.items():
        filled = np.flatnonzero(~cells[name].marks[cells[name].codes])[::-1]
        rows = np.full(len(table), -1)
        rows[part.patient[filled]] = filled
        cells[name] = Cells(cells[name].array.take(pa.array(rows, mask=rows < 0)))
    return replace(table, cells=cells, linked={})


def _patients(table: Table, id: str) -> "pd.Index[int]":
    _require_ids(table, id)
    keys = pd.Index(patient_keys(table, id))
    if not keys.is_unique:
        raise InputError(
            f"{table.source} has {len(keys):,} rows for {keys.nunique():,} patients, so a join would multiply "
            "them. It must have one row for each patient. Name a table of visits under [tables]."
        )
    return keys


def _require_ids(table: Table, id: str) -> None:
    cells = table.cells[id]
    if blank := int(cells.counts[cells.marks].sum()):
        raise InputError(
            f"{table.source}: {blank:,} of {len(table):,} rows have no `{id}`, so a join would lose them. "
            "Fill it in, or remove those rows."
        )


def _link(table: Table, id: str, keys: "pd.Index[int]", home: str) -> Ints:
    """Each row's patient, as a row of the patients' table."""
    _require_ids(table, id)
    cells = table.cells[id]
    own = patient_keys(Table(table.source, {id: Cells(cells.distinct)}), id)
    places = keys.get_indexer(pd.Index(own))
    if (lost := places < 0).any():
        raise InputError(
            f"{table.source}: {len(np.unique(own[lost])):,} of its {len(np.unique(own)):,} patients, with "
            f"{counted(int(cells.counts[lost].sum()), 'row')}, are not among the {len(keys):,} of {home}. A join "
            f"would lose them. Export the same patients in both, and check that `{id}` is the same id."
        )
    return places[cells.codes]


def _timer(table: Table, name: str, own: LinkedSettings, site: SiteSettings) -> Timer | None:
    if not own.time:
        return None
    column = find_column(table, own.time, f"Under [tables.{name}], time =")
    cells, source, missing = table.cells[column], table.source, [*own.missing, *site.missing]

    @cache
    def times(as_dates: bool | None) -> Floats:
        if not as_dates and cells.plain is not None:
            return np.where(cells.among(missing), np.nan, cells.plain) if missing else cells.plain
        try:
            dates = read_dates(cells, own.dates or site.dates, missing)
        except UnsettledDates as doubt:
            raise InputError(f"{source}: in `{column}`, {doubt} under [tables.{name}].") from None
        if (bad := dates.unreadable | dates.impossible).any():
            raise InputError(
                f"{source}: {counted(int(bad.sum()), 'cell')} of `{column}` cannot be read as a date, such as "
                f"{cells.array[int(bad.argmax())]}. Correct them, or list them as `missing` under [tables.{name}]."
            )
        return dates.seconds

    return times


def _without(visits: Linked, id: str, own: LinkedSettings) -> Linked:
    table = visits.table
    cells = {name: column for name, column in table.cells.items() if name != id}
    entries = {name: _with_codes(table.entry(name), own) for name in cells}
    return replace(visits, table=replace(table, cells=cells, entries=entries, dates=own.dates))


def _with_codes(entry: Entry, own: LinkedSettings) -> Entry:
    return replace(entry, missing=(*entry.missing, *own.missing))


def _measurements(whole: Linked, own: LinkedSettings, notes: list[str]) -> Iterator[Linked]:
    """A table of one column for each name that was measured."""
    table = whole.table
    names, values, units = (
        table.cells[find_column(table, column, f"Under [tables.{whole.name}], {key} =")] if column else None
        for key, column in (("name", own.name), ("value", own.value), ("unit", own.unit))
    )
    assert names and values
    spelled = {value_key(other): name for name, others in own.names.items() for other in others}
    titles: dict[str, str] = {}
    for text in names.texts:
        title = spelled.get(value_key(text), " ".join(text.split()))
        titles[text] = titles.setdefault(f"\n{value_key(title)}", title)
    codes, found = pd.factorize(np.array([titles[text] for text in names.texts], object))
    if len(found) > MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(found):,} different names in `{own.name}`, and the limit is "
            f"{MAX_COLUMNS:,}. Export only the measurements that the study needs."
        )
    by_row = codes.astype(np.int16)[names.codes]  # Small numbers sort in linear time.
    order = np.argsort(by_row, kind="stable")
    for name, rows in zip(found, np.split(order, np.cumsum(np.bincount(by_row))[:-1]), strict=True):
        if not name:
            notes.append(f"{table.source}: {counted(len(rows), 'row has', 'rows have')} no `{own.name}`.")
            continue
        cells, unit = _with_units(values.array.take(rows), units, rows)
        entries = {name: _with_codes(Entry(unit=unit), own)}
        lines = rows + 1 if table.lines is None else table.lines[rows]
        part = Table(
            table.source, {name: cells}, entries, [], table.decimal, table.separator, lines, dates=own.dates
        )
        yield Linked(whole.name, part, whole.patient[rows], whole.timer, rows)


def _with_units(values: pa.Array, units: Cells | None, rows: Ints) -> tuple[Cells, str]:
    """The cells and their one unit. Where units differ, each number gets its own, as people write it in a cell."""
    if units is None:
        return Cells(values), ""
    codes = units.codes[rows]
    stated = ["" if mark else text for text, mark in zip(units.texts, units.marks, strict=True)]
    used = {stated[code] for code in np.flatnonzero(np.bincount(codes[np.asarray(values.is_valid())]))}
    if len(used) < 2:
        return Cells(values), next(iter(used), "")
    cells = Cells(values)
    texts = cells.texts if cells.is_text else list(map(beyond_doubt, cells.texts))
    numbers = pa.array(texts, pa.string())
    suffixes = pc.if_else(
        pc.match_substring_regex(numbers, r"\d$").take(cells.codes), pa.array(stated).take(codes), ""
    )
    return Cells(pc.binary_join_element_wise(numbers.take(cells.codes), suffixes, " ")), ""
