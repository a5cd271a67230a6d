"""The steward's check of one table."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from wardround.client.quality.checking import Marks, check_table
from wardround.client.quality.report import Report
from wardround.client.reading import Source, Table, open_table
from wardround.client.settings import SiteSettings, settings_path
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing, write_text
from wardround.common.study.study import Study, StudySource

_PRIVATE = 0o600  # The page and the list of cells quote patients' values.


def check(
    table: Source,
    study: StudySource | None = None,
    *,
    sheet: str | None = None,
    settings: SiteSettings | str | Path | None = None,
    html: str | PathLike[str] | None = None,
    cells: str | PathLike[str] | None = None,
    confirm: Callable[[str], str] | None = None,
) -> Report:
    """Report on a table's quality and, given a `study`, on whether it can take part. The report quotes cells.

    `table` is a path, a DataFrame, or a site's TOML that names its `data`. `sheet` is a workbook's sheet.
    `settings` replaces the TOML beside the table. `html` is a page to write, also for a table that is refused;
    it may replace an earlier check's page. `cells` is a new CSV file for every cell with a finding.
    `confirm`, such as `input`, is asked about each open match; answers are saved.
    """
    if html:
        from wardround.client.quality import page

        if not page.is_own_page(Path(html)):
            refuse_existing(Path(html))
    if cells:
        refuse_existing(Path(cells))
    loaded = None
    try:
        loaded = None if study is None else Study.load(study)
        read, report, marks = _examine(table, loaded, sheet, settings, confirm)
    except InputError as fault:
        if html:  # Or an earlier page would stay, and speak of another table.
            source = str(table) if isinstance(table, str | PathLike) else "the table"
            name = loaded.name if loaded else None if study is None else str(study)[:200]
            refused = Report(source, 0, [], [], [str(fault)], study=name)
            write_text(Path(html), page.render_refusal(refused), overwrite=True, mode=_PRIVATE)
        raise
    if html:
        text = page.render_page(read, report, marks)
        write_text(Path(html), text, overwrite=True, mode=_PRIVATE)
    if cells:
        from wardround.client.quality.cell_list import all_cells
        from wardround.common.io.spreadsheet import write_csv

        write_csv(all_cells(read, marks.located), Path(cells), mode=_PRIVATE)
    return report


def _examine(
    table: Source,
    study: Study | None,
    sheet: str | None,
    settings: SiteSettings | str | Path | None,
    confirm: Callable[[str], str] | None,
) -> tuple[Table, Report, Marks]:
    """The table as read, what was found in it, and where."""
    home = None
    if isinstance(table, str | PathLike) and Path(table).suffix.lower() == ".toml":
        home = Path(table)
        table, settings = SiteSettings.with_table(home)
    elif isinstance(settings, str | Path):
        home = Path(settings)
        settings = SiteSettings() if confirm and not home.exists() else SiteSettings.load(home)
    elif settings is None and isinstance(table, str | PathLike):
        home = settings_path(Path(table))
    site = open_table(table, sheet=sheet, settings=settings)
    own, saved = site.settings, 0
    if confirm:
        from wardround.client.harmonize.confirm import Walk

        if not study or not home:
            raise InputError("--confirm needs a study and a TOML for the answers. Give --study, and a file.")
        walk = Walk(site.table, study, home, confirm, sheet)
        walk.run()
        if saved := walk.saved:
            own = SiteSettings.load(home)
    report, marks = check_table(site.table, study, own)
    report.settings = str(home) if home else None
    if saved:
        report.notes.append(f"{saved} answer(s) were saved in {home}.")
    elif home and home.is_file() and own != SiteSettings():
        report.notes.append(f"Settings were read from {home}. The floor is {own.floor}.")
    return site.table, report, marks
