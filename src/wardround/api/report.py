"""Redrawing a run's report, and exporting its figures and tables."""

from pathlib import Path

from wardround.common.errors import InputError
from wardround.common.io.files import refuse_used_folder, write_text
from wardround.server.report import render_page
from wardround.server.results.file import damaged, read_results


def report(run: str | Path, export: str | Path | None = None) -> list[Path]:
    """Draw a run's `report.html` again from its `results.json`, and optionally export its figures and tables.

    Parameters
    ----------
    run : path
        The folder of a finished run, or its `results.json`.
    export : path, optional
        A new or empty folder. It gets the figures as SVG and the tables as CSV and Word files.

    Returns
    -------
    list of Path
        The files that were written. The page is first.
    """
    if not isinstance(run, str | Path):
        raise InputError("Give the folder of a finished run, such as `result.folder` of a run with `out`.")
    source = Path(run) if Path(run).is_file() else Path(run) / "results.json"
    results = read_results(source)
    page = source.with_name("report.html")
    if export is not None:
        refuse_used_folder(Path(export))
    try:
        text = render_page(results)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(source, error) from error
    write_text(page, text, overwrite=True)
    if export is None:
        return [page]
    from wardround.server.report.export import export as write_files

    return [page, *write_files(results, Path(export))]
