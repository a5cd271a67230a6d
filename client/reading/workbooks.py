"""Excel and OpenDocument workbooks, and which of their sheets holds the patients."""

import re
import zipfile
from pathlib import Path

from wardround.client.reading.dictionary import is_dictionary, read_entries
from wardround.client.reading.frames import stored_text
from wardround.client.reading.header import HEAD, find_header
from wardround.client.reading.layout import assemble, from_rows
from wardround.client.reading.limits import check_bytes, check_size, damaged
from wardround.client.reading.table import Table
from wardround.client.reading.words import value_key
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError


def read_workbook(path: Path, settings: SiteSettings, keep_blank_rows: bool) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def rows_of(name: str) -> list[list[str]]:
        merges = path.suffix.lower() != ".ods"  # Calamine cannot read them there.
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        rows = [[stored_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges and rows else []:
            for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else []:
                row[left] = rows[top][left]  # A value that is merged down a column holds for each row.
        return rows

    def table_of(name: str, rows: list[list[str]]) -> Table:
        source = f"{path} (sheet {name})" if len(book.sheet_names) > 1 else str(path)
        at = find_header(rows[: max(HEAD, settings.header_row or 0)], source, settings.header_row)
        return assemble(source, rows[at], from_rows(rows[at + 1 :], len(rows[at])), at, keep_blank_rows)

    try:
        _check_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as book:
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            if settings.sheet:
                names = [name for name in book.sheet_names if value_key(name) == value_key(settings.sheet)]
                if not names:
                    raise InputError(
                        f"{path} has no sheet `{settings.sheet}`. {_name_a_sheet(book.sheet_names)}"
                    )
            if len(names) == 1:
                return table_of(names[0], rows_of(names[0]))
            tables, faults = {}, []
            for name in names:
                rows = rows_of(name)
                try:
                    tables[name] = table_of(name, rows), len(rows)
                except InputError as fault:
                    faults.append((len(rows), fault))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from None
    return _choose_sheet(path, tables, faults)


def _choose_sheet(
    path: Path, tables: dict[str, tuple[Table, int]], faults: list[tuple[int, InputError]]
) -> Table:
    """The one sheet that holds patients, among prose, dictionaries and empty sheets."""
    longest_table = max((len(table) for table, _ in tables.values()), default=0)
    dictionaries = [table for table, _ in tables.values() if is_dictionary(table)]
    data = [
        name
        for name, (table, _) in tables.items()
        if not is_dictionary(table) and not _is_prose(table, longest_table)
    ]
    data = data or list(tables)
    longest, fault = max(faults, key=lambda pair: pair[0], default=(0, None))
    if fault and longest > max((tables[name][1] for name in data), default=-1):
        raise InputError(
            f"{fault} To read another sheet, name it with --sheet or `sheet` in the site's TOML."
        )
    if len(data) != 1:
        raise InputError(f"{path} has {len(data)} sheets that hold a table. {_name_a_sheet(data)}")
    table = tables[data[0]][0]
    table.notes.insert(0, f"The sheet `{data[0]}` was read, as the only one that holds a readable table.")
    for dictionary in dictionaries:
        table.describe(read_entries(dictionary))
    return table


def _is_prose(table: Table, longest: int) -> bool:
    """Whether a sheet is a cover page: a list without numbers, or a short one that lacks real names."""
    columns = list(table.cells.values())
    if len(columns) < 3 and all(cells.plain is None for cells in columns):
        return True
    unnamed = sum(bool(re.fullmatch(r"column \d+|[\d.]+", name)) for name in table.cells)
    return 3 * unnamed >= len(columns) and len(table) < longest


def _name_a_sheet(names: list[str]) -> str:
    return f"Name one with --sheet, or with `sheet` in the TOML named after the table: {', '.join(names)}."


def _check_unpacked_size(path: Path) -> None:
    """A small workbook can unpack to a huge one, and one far-off cell makes a sheet that fills the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            with archive.open(part) as content:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', content.read(2048))
            if corner:
                columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                check_size(str(path), int(corner[2]), columns)
