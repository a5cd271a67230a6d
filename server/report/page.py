"""The report as one HTML page, and its first screen by itself for a notebook."""

import logging
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from wardround.common.files import write_text
from wardround.server.report import strips, summary
from wardround.server.report.blocks import Json, Table, cell_text
from wardround.server.report.curves import curves
from wardround.server.report.outline import outline
from wardround.server.report.svg import printable


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("wardround.server.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(cell_text=cell_text, styles_of=_styles, strip=strips.strip, ruler=strips.ruler)
    return environment


def _styles(table: Table) -> list[str]:
    """Each column's CSS classes."""
    return [
        ("strip" if column is table.axis else "w" if i in table.words else "n")
        + " minor" * (i in table.minor)
        for i, column in enumerate(table.columns)
    ]


def _render(template: str, results: Json, **more: object) -> str:
    figure = curves(results)
    text = (
        _templates()
        .get_template(template)
        .render(
            name=results["study"]["name"],
            facts=summary.facts(results),
            answers=summary.answers(results),
            attention=results["attention"],
            floor=results["privacy"]["floor"],
            glance=figure.panels if figure else [],
            **more,
        )
    )
    return printable(text)


def render_page(results: Json) -> str:
    return _render(
        "page.jinja", results, version=results["versions"]["wardround"], **outline(results)._asdict()
    )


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
