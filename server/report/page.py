"""The report as one HTML page, and its first screen by itself for a notebook."""

import logging
from pathlib import Path

from wardround.common.io.files import write_text
from wardround.common.io.templates import templates
from wardround.server.report.blocks import ReportTable, cell_text
from wardround.server.report.contents import outline
from wardround.server.report.drawing.row_plots import ruler, strip
from wardround.server.report.drawing.svg import printable
from wardround.server.report.sections import summary
from wardround.server.report.sections.curves import curves
from wardround.server.results.file import Json


def _styles(table: ReportTable) -> list[str]:
    """Each column's CSS classes."""
    return [
        "strip" if column is table.axis else "w" if i in table.words else "n"
        for i, column in enumerate(table.columns)
    ]


def _render(name: str, results: Json, **more: object) -> str:
    helpers = {"cell_text": cell_text, "styles_of": _styles, "strip": strip, "ruler": ruler}
    template = templates(__package__, html=True).get_template(name, globals=helpers)
    figure = curves(results)
    text = template.render(
        name=results["study"]["name"],
        about=summary.about(results),
        facts=summary.facts(results),
        is_external=results["validation"]["scheme"] == "external",
        answers=summary.answers(results),
        attention=results["attention"],
        floor=" to ".join(map(str, sorted({results["privacy"][key] for key in ("floor", "pooled_floor")}))),
        glance=figure.panels if figure else [],
        **more,
    )
    return printable(text)


def render_page(results: Json) -> str:
    version = results["versions"]["wardround"]
    return _render("page.jinja", results, version=version, **outline(results)._asdict())


def render_summary(results: Json) -> str:
    return _render("summary.jinja", results)


def write_after_run(results: Json, path: Path) -> None:
    """A fault in drawing must not cost the user a finished run."""
    try:
        write_text(path, render_page(results), overwrite=True)
    except Exception as error:
        logging.getLogger(__name__).warning(
            "The model and results are saved, but %s could not be drawn: %r. `wardround report` tries again.",
            path,
            error,
        )
