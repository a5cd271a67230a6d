"""Redrawing a run's report, and exporting its figures and tables."""

import json
from pathlib import Path
from typing import Any

from wardround.common.errors import InputError
from wardround.common.files import refuse_used_folder, write_text
from wardround.server.report import render_page

FORMAT = 1  # Of the results that the report can draw.


def report(run: str | Path, export: str | Path | None = None) -> list[Path]:
    """Draw report.html in a run's folder anew, from its results.json. Returns what was written, the page first.

    With `export`, also write the figures as SVG and the tables as CSV into that folder, which must be new or empty.
    """
    if not isinstance(run, str | Path):
        raise InputError("Give the folder of a finished run, such as `result.folder` of one that had `out`.")
    source = Path(run) if Path(run).is_file() else Path(run) / "results.json"
    results, page = _read(source), source.with_name("report.html")
    if export is not None:
        refuse_used_folder(Path(export))
    try:
        text = render_page(results)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{source} is incomplete or was edited ({error!r}). Restore it, or run the study again."
        ) from error
    write_text(page, text, overwrite=True)
    if export is None:
        return [page]
    from wardround.server.report.export import export as write_files

    return [page, *write_files(results, Path(export))]


def _read(source: Path) -> dict[str, Any]:
    cure = "Give the folder of a finished run."
    try:
        results = json.loads(source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. {cure}") from None
    except ValueError:
        raise InputError(f"{source} is not valid JSON. {cure}") from None
    if not isinstance(results, dict) or not {"format", "rounds"} <= results.keys():
        raise InputError(f"{source} does not hold a study's results. {cure}")
    if results["format"] != FORMAT:
        raise InputError(
            f"{source} has format {results['format']!r}, and this version reads {FORMAT}. Upgrade wardround."
        )
    return results
