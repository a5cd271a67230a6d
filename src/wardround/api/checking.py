"""The steward's check of one table."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from wardround.client.quality.report import Report, check_table
from wardround.client.reading import Source, open_table
from wardround.client.settings import SiteSettings, settings_path
from wardround.common.errors import InputError
from wardround.common.files import refuse_existing, write_text
from wardround.common.study import Study, StudySource


def check(
    table: Source,
    study: StudySource | None = None,
    *,
    sheet: str | None = None,
    settings: SiteSettings | str | Path | None = None,
    html: str | PathLike[str] | None = None,
    confirm: Callable[[str], str] | None = None,
) -> Report:
    """Report on a table's quality and, given a study, on how it maps. The report quotes cells.

    `table` may be a site's TOML that names its `data`. `settings` replaces the TOML beside the table.
    `html` is a page to write. `confirm`, such as `input`, is asked about each open match; answers are saved.
    """
    if html:
        refuse_existing(Path(html))
    study = None if study is None else Study.load(study)
    if isinstance(table, str | PathLike) and Path(table).suffix.lower() == ".toml":
        settings = Path(table)
        if not (data := SiteSettings.load(settings).data):
            raise InputError(
                f"{settings} names no table. Give its path as `data`, or check the table itself."
            )
        table = data
    home = Path(settings) if isinstance(settings, str | Path) else None
    if settings is None and isinstance(table, str | PathLike):
        home = settings_path(Path(table))
    if isinstance(settings, str | Path):
        settings = SiteSettings() if confirm and not Path(settings).exists() else SiteSettings.load(settings)
    site = open_table(table, sheet=sheet, settings=settings)
    own, saved = site.settings, 0
    if confirm:
        from wardround.client.confirm import Walk

        if not study or not home:
            raise InputError("--confirm needs a study and a TOML for the answers. Give --study, and a file.")
        walk = Walk(site.table, study, home, confirm, sheet)
        walk.run()
        if saved := walk.saved:
            own = SiteSettings.load(home)
    report, marks = check_table(site.table, study, own)
    if saved:
        report.notes.append(f"{saved} answer(s) were saved in {home}.")
    if html:
        from wardround.client.quality.page import render_page

        write_text(Path(html), render_page(site.table, report, marks), mode=0o600)
    return report
