"""Excel and OpenDocument workbooks, and which of their sheets holds the patients."""

import io
import re
import zipfile
from pathlib import Path

from wardround.client.reading.dictionary import is_dictionary, read_entries
from wardround.client.reading.frames import stored_text
from wardround.client.reading.header import HEAD, find_header
from wardround.client.reading.layout import assemble, from_rows
from wardround.client.reading.limits import refusing_damage
from wardround.client.reading.packed import as_percent, is_percent_format, repacked
from wardround.client.reading.table import Table
from wardround.client.reading.words import value_key
from wardround.client.settings import FileSettings
from wardround.common.errors import InputError


def read_workbook(path: Path, settings: FileSettings, keep_blank_rows: bool) -> Table:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def rows_of(name: str) -> list[list[str]]:
        merges = path.suffix.lower() != ".ods"  # Calamine cannot read them there.
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        rows = [[stored_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
        if not is_zip:
            _add_percent_signs(path, name, rows)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges and rows else []:
            for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else []:
                row[left] = rows[top][left]  # A value that is merged down a column holds for each row.
        return rows

    def table_of(name: str, rows: list[list[str]]) -> Table:
        source = f"{path} (sheet {name})" if len(book.sheet_names) > 1 else str(path)
        at = find_header(rows[: max(HEAD, settings.header_row or 0)], source, settings.header_row)
        return assemble(source, rows[: at + 1], from_rows(rows[at + 1 :], len(rows[at])), keep_blank_rows)

    is_zip = zipfile.is_zipfile(path)
    with refusing_damage(path):
        book = CalamineWorkbook.from_filelike(repacked(path)) if is_zip else CalamineWorkbook.from_path(path)
        with book:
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
    return _choose_sheet(path, tables, faults)


def _choose_sheet(
    path: Path, tables: dict[str, tuple[Table, int]], faults: list[tuple[int, InputError]]
) -> Table:
    """The one sheet that holds patients, among prose, dictionaries and empty sheets."""
    longest_table = max((len(table) for table, _ in tables.values()), default=0)
    dictionaries = [table for table, _ in tables.values() if is_dictionary(table)]
    candidates = {name: table for name, (table, _) in tables.items() if not is_dictionary(table)}
    data = [name for name, table in candidates.items() if not _is_prose(table, longest_table)]
    data = data or list(tables)
    # A sheet that repeats names is rather someone's analysis, unless it is the longest.
    tidy = max((tables[name][1] for name in data if not tables[name][0].repeated), default=0)
    data = [name for name in data if not tables[name][0].repeated or tables[name][1] > tidy]
    longest, fault = max(faults, key=lambda pair: pair[0], default=(0, None))
    if fault and longest > max((tables[name][1] for name in data), default=-1):
        raise InputError(
            f"{fault} To read another sheet, name it with --sheet or `sheet` in the site's TOML."
        )
    if len(data) != 1:
        raise InputError(f"{path} has {len(data)} sheets with a table. {_name_a_sheet(data)}")
    table = tables[data[0]][0]
    table.notes.insert(0, f"The sheet `{data[0]}` was read. No other sheet has a readable table.")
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
    return f"Name one with --sheet, or with `sheet` in the table's settings (TOML): {', '.join(names)}."


def _add_percent_signs(path: Path, name: str, rows: list[list[str]]) -> None:
    """In place, for Excel's old format. Only xlrd sees its cell formats, and it is slow, so it is asked last."""
    if not any(map(_are_fractions, zip(*rows, strict=True))):
        return
    import xlrd

    with xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True, on_demand=True) as book:
        formats = {key for key, form in book.format_map.items() if is_percent_format(form.format_str or "")}
        styles = {
            at for at, style in enumerate(book.xf_list) if style.format_key in formats and not style.is_style
        }
        if not styles:
            return
        sheet = book.sheet_by_name(name)
        for row, cells in enumerate(rows[: sheet.nrows]):
            for column, cell in enumerate(sheet.row(row)[: len(cells)]):
                if cell.xf_index in styles and cell.ctype == xlrd.XL_CELL_NUMBER:
                    cells[column] = as_percent(str(cell.value))


def _are_fractions(column: tuple[str, ...]) -> bool:
    return any(cell.startswith(("0.", "-0.")) for cell in column)
