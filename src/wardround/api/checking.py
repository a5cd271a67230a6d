"""The steward's check of one table."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from wardround.client.quality.checking import Marks, check_table
from wardround.client.quality.report import Report
from wardround.client.reading import Source, Table, open_table
from wardround.client.settings import SiteSettings, settings_path
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, refuse_existing, write_text
from wardround.common.study.study import Study, StudySource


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
    """Check the quality of one table, and whether it can take part in a study.

    The result and the files show patients' values, so they must stay at the site.

    Parameters
    ----------
    table : path or DataFrame
        The table, or a site's TOML that names it in `data`.
    study : Study, path or dict, optional
        With a study, the result also shows how the columns match its variables.
    sheet : str, optional
        The sheet to read, if the table is a workbook.
    settings : path or SiteSettings, optional
        The site's settings. By default, the TOML beside the table.
    html : path, optional
        A page to write, even if the table is refused. It may replace the page of an earlier check.
    cells : path, optional
        A new CSV file that lists every cell with a finding.
    confirm : callable, optional
        A function such as `input`. It is called with a question about each unconfirmed match, and returns the
        answer. Answers are saved in the site's TOML.

    Returns
    -------
    Report
        The verdict and the findings. `faults` lists what must be corrected before the table can be used.

    Raises
    ------
    InputError
        If the table, the study or the settings cannot be read.

    Examples
    --------
    >>> import pandas as pd
    >>> import wardround
    >>> report = wardround.check(pd.DataFrame({"age": [61, 47, None, 80], "died": [0, 0, 1, 1]}))
    >>> report.verdict
    'The table can be read.'
    >>> report.frame["missing"].to_dict()
    {'age': 1, 'died': 0}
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
        if html:  # Otherwise an earlier page about another table would stay.
            source = str(table) if isinstance(table, str | PathLike) else "the table"
            name = loaded.name if loaded else None if study is None else str(study)[:200]
            refused = Report(source, 0, [], [], [str(fault)], study=name)
            write_text(Path(html), page.render_refusal(refused), overwrite=True, mode=PRIVATE)
        raise
    if html:
        write_text(Path(html), page.render_page(read, report, marks), overwrite=True, mode=PRIVATE)
    if cells:
        from wardround.client.quality.cell_list import all_cells
        from wardround.common.io.spreadsheet import write_csv

        write_csv(all_cells(read, marks.located), Path(cells), mode=PRIVATE)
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
    saved = 0
    if confirm:
        from wardround.client.harmonize.confirm import Walk

        if not study or not home:
            raise InputError("--confirm needs a study, and a TOML for the answers. Give --study and a file.")
        walk = Walk(site.table, study, home, confirm, sheet)
        walk.run()
        saved = walk.saved
    own = SiteSettings.load(home) if home and saved else site.settings
    report, marks = check_table(site.table, study, own)
    report.settings = str(home) if home else None
    if saved:
        report.notes.append(f"{saved} answer(s) were saved in {home}.")
    elif home and home.is_file() and own != SiteSettings():
        report.notes.append(
            f"Settings were read from {home}. The floor is {own.floor} (the minimum cell size)."
        )
    return site.table, report, marks
