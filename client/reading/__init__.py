"""Reading a hospital's table as people really save it."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wardround.client.reading.cells import Cells, Entry
from wardround.client.reading.delimited import read_delimited
from wardround.client.reading.dictionary import is_dictionary, read_entries
from wardround.client.reading.folder import (
    ARCHIVE_SUFFIXES,
    LABELLED_SUFFIXES,
    TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    find_dictionary,
    find_site_tables,
)
from wardround.client.reading.formats import read_labelled, read_parquet
from wardround.client.reading.limits import check_bytes
from wardround.client.reading.redcap import blank_unfilled_boxes, flattened
from wardround.client.reading.table import AmbiguousNumber, Table
from wardround.client.reading.workbooks import read_workbook
from wardround.client.settings import FileSettings, SiteSettings
from wardround.client.settings_files import is_toml_name
from wardround.common.errors import InputError

__all__ = [
    "TABLE_SUFFIXES",
    "AmbiguousNumber",
    "Cells",
    "Entry",
    "SiteTable",
    "Source",
    "Table",
    "find_dictionary",
    "find_site_tables",
    "is_dictionary",
    "open_table",
    "read_entries",
    "read_table",
]


Source = str | PathLike[str] | pd.DataFrame


class SiteTable(NamedTuple):
    """A table, with the settings by which it was read."""

    table: Table
    settings: SiteSettings


def open_table(
    source: Source,
    name: str = "the table",
    *,
    sheet: str | None = None,
    settings: SiteSettings | None = None,
    keep_blank_rows: bool = False,
) -> SiteTable:
    """Whatever a user gives as a table, read with the settings given or else those beside it.

    A site's TOML stands for the tables that it names.
    """
    if not isinstance(source, str | PathLike):
        settings = settings or SiteSettings()
        table = replace(Table.from_frame(source, name), decimal=settings.decimal)
        return SiteTable(_with_others(table, Path(name), settings, keep_blank_rows), settings)
    if is_toml_name(Path(source).name):
        source, settings = SiteSettings.with_table(Path(source))
    settings = settings or SiteSettings.beside(Path(source))
    if sheet:
        settings = settings.model_copy(update={"sheet": sheet})
    return SiteTable(read_table(Path(source), settings, keep_blank_rows=keep_blank_rows), settings)


def read_table(
    path: Path | str, settings: SiteSettings | None = None, *, keep_blank_rows: bool = False
) -> Table:
    """Read a table and its dictionary. Without `settings`, those beside the table apply.

    A row of missing marks is a patient. A row of empty cells is not, unless `keep_blank_rows` is set and it
    stands before the last patient: scoring sets it, so that its output lines up with its input. For the same
    reason it keeps the rows of REDCap's events apart, which are otherwise joined where nothing is lost.
    """
    path = Path(path)
    settings = settings or SiteSettings.beside(path)
    table = None if settings.query else _described(path, settings, keep_blank_rows and not settings.tables)
    return _with_others(table, path, settings, keep_blank_rows)


def _described(path: Path, settings: FileSettings, keep_blank_rows: bool = False) -> Table:
    table = _read_file(path, settings, keep_blank_rows)
    table.decimal = settings.decimal
    return _with_labels(table, settings.dictionary or find_dictionary(path))


def _with_labels(table: Table, dictionary: Path | None) -> Table:
    if dictionary:
        table.describe(read_entries(_read_file(dictionary, FileSettings(), False)))
        table.notes.append(f"Labels were read from {dictionary}.")
    return table


def _with_others(table: Table | None, path: Path, settings: SiteSettings, keep_rows: bool) -> Table:
    """The site's main table, which is None if a query gives it, joined with its further ones."""
    places = {name: f"{path} [tables.{name}]" for name in settings.tables}
    queries = {str(path): settings.query} if settings.query and table is None else {}
    queries |= {places[name]: own.query for name, own in settings.tables.items() if own.query}
    fetched = {}
    if settings.database and queries:
        from wardround.client.reading.database import read_queries

        fetched = read_queries(settings.database, queries, str(path))
    table = _with_labels(fetched[str(path)], settings.dictionary) if table is None else table
    if not settings.tables:
        return _as_patients(table, keep_rows)
    from wardround.client.reading.joining import join

    others = {
        name: _described(own.data, own.model_copy(update={"decimal": own.decimal or settings.decimal}))
        if own.data
        else _with_labels(fetched[places[name]], own.dictionary)
        for name, own in settings.tables.items()
    }
    return join(_as_patients(table, False), others, settings)


def _as_patients(table: Table, keep_rows: bool) -> Table:
    blank_unfilled_boxes(table)
    return table if keep_rows else flattened(table)


def _read_file(path: Path, settings: FileSettings, keep_blank_rows: bool) -> Table:
    suffix = path.suffix.lower()
    try:
        check_bytes(path, path.stat().st_size)
        if suffix in ARCHIVE_SUFFIXES:
            raise InputError(f"{path} is an archive. Unpack it, and give the table inside it.")
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(path, settings, keep_blank_rows)
        if suffix in LABELLED_SUFFIXES:
            return read_labelled(path, settings)
        if suffix == ".parquet":
            return read_parquet(path)
        return read_delimited(path, settings, keep_blank_rows)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of one table."
        ) from None
