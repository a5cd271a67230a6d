"""The command `check`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wardround.cli.tables import Sheet
from wardround.cli.terminal import plain, say, show, show_table
from wardround.common.errors import InputError

if TYPE_CHECKING:
    from wardround.client.quality.report import Report


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="The table, or a site's TOML that names it.")],
    study: Annotated[Path | None, Option(help="Also show how the table maps to this study.")] = None,
    sheet: Sheet = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    html: Annotated[Path | None, Option(help="Write a page with the colour-coded cells.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="Answer the open matches, and save them.")] = False,
    settings: Annotated[Path | None, Option(help="The site's TOML, if not beside the table.")] = None,
) -> None:
    """Show what is wrong with one table and how it maps to a study. Nothing leaves this computer."""
    from wardround.api import checking

    report = checking.check(
        file, study, sheet=sheet, settings=settings, html=html, confirm=_ask if confirm else None
    )
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        _show(report)
    if html:
        say(f"Wrote {html}. It shows patients' cells, so it must not leave your site.")
    if report.faults:
        raise InputError("\n".join(report.faults))


def _ask(question: str) -> str:
    print(f"\n{plain(question)}: ", end="", file=sys.stderr, flush=True)
    return input()


def _show(report: "Report") -> None:
    ranks = [column.rank for column in report.columns]
    tally = ", ".join(f"{ranks.count(rank)} {rank}" for rank in ("good", "fair", "poor"))
    show(f"{report.source}: {report.rows:,} rows, {len(ranks)} columns ({tally})")
    show_table(
        ["Column", "Type", "Quality", "Missing", "Values", "Findings"],
        [
            (
                c.name,
                c.type,
                c.rank,
                f"{c.missing:,} ({c.missing / report.rows:.0%})" if c.missing else "0",
                c.summary,
                "; ".join(c.findings),
            )
            for c in report.columns
        ],
    )
    if report.mapping:
        show_table(
            ["Study", "Your column", "Match", "Remarks"],
            [(m["variable"], m["source"] or "", m["status"], m["advice"]) for m in report.mapping],
        )
    for line in report.notes + report.findings():
        show(line)
    if report.mapping and not report.faults:
        unused = sum(match["status"] in ("absent", "misfit") for match in report.mapping)
        gaps = f" {unused} of its {len(report.mapping)} columns will count as missing here." if unused else ""
        show(f"The table can take part in the study.{gaps}")
