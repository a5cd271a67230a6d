"""The command `check`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import wardround
from wardround.cli.tables import Sheet
from wardround.cli.terminal import plain, say, show, show_table
from wardround.common.errors import InputError

if TYPE_CHECKING:
    from wardround.client.quality.findings import Finding
    from wardround.client.quality.report import Report

_MOST_FINDINGS = 30


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="The table, or a site's TOML that names it.")],
    study: Annotated[Path | None, Option(help="Also show how the table maps to this study.")] = None,
    sheet: Sheet = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    html: Annotated[Path | None, Option(help="Write a page with the verdict, findings and cells.")] = None,
    cells: Annotated[Path | None, Option(metavar="CSV", help="Write every cell that has a finding.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="Confirm suggested matches, and save them.")] = False,
    settings: Annotated[Path | None, Option(help="The site's TOML, if not beside the table.")] = None,
) -> None:
    """Show what is wrong with one table and how it maps to a study. Nothing leaves this computer."""

    report = wardround.check(
        file, study, sheet=sheet, settings=settings, html=html, cells=cells, confirm=_ask if confirm else None
    )
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        _show(report)
    for path in filter(None, [html, cells]):
        say(f"Wrote {path}. It shows patients' cells, so it must not leave your site.")
    if report.faults:
        raise InputError("\n".join(report.faults))


def _ask(question: str) -> str:
    print(f"\n{plain(question)}: ", end="", file=sys.stderr, flush=True)
    return input()


def _show(report: "Report") -> None:
    ranks = [column.rank for column in report.columns]
    tally = ", ".join(f"{ranks.count(rank)} {rank}" for rank in ("good", "fair", "poor"))
    _show_verdict(report)
    show(f"\n{report.source}: {report.rows:,} rows, {len(ranks)} columns ({tally})")
    rows = []
    for column in report.columns:
        missing = f"{column.missing:,} ({column.missing / column.rows:.0%})" if column.missing else "0"
        rows.append(
            [column.name, column.type, column.rank, missing, column.summary, "; ".join(column.findings)]
        )
    show_table(["Column", "Type", "Quality", "Missing", "Values", "Findings"], rows)
    if report.mapping:
        remark = "never leaves" if report.id else "none; each row is a patient"
        rows = [["Patient id", report.id or "", "", remark]]
        rows += [[m["variable"], m["source"] or "", m["status"], m["advice"]] for m in report.mapping]
        show_table(["Study", "Your column", "Match", "Remarks"], rows)
    if report.cohort:
        _show_cohort(report.cohort)
    for line in report.notes:
        show(line)
    # The table above has the rest: notes on single columns, and columns that the study does not use.
    problems = [p for p in report.problems if p.weight in ("lost", "doubt") or not p.column]
    for problem in problems[:_MOST_FINDINGS]:
        _show_problem(problem)
    if problems[_MOST_FINDINGS:]:
        show(f"\nThere are {len(problems) - _MOST_FINDINGS} more findings. --html FILE shows them all.")
    if any(problem.toml for problem in problems):
        show(f"\nPaste the indented lines into {report.settings}. Write each [heading] only once.")
    if any(problem.cells for problem in report.problems):
        show("To find the cells, add --html FILE or --cells FILE.")
    show(f"\n{report.verdict}")


def _show_cohort(cohort: dict[str, Any]) -> None:
    show(f"{cohort['eligible']:,} of {cohort['patients']:,} patients are in the cohort.")
    if cohort["rules"]:
        counts = {
            "excluded": "Excluded",
            "unknown": "Of those, unknown",
            "partly": "Lost some rows",
            "left": "Left",
        }
        rows = [[rule["rule"], *(f"{rule[key]:,}" for key in counts)] for rule in cohort["rules"]]
        show_table(["Rule", *counts.values()], rows)
    if cohort["derived"]:
        rows = [
            [own["variable"], own["words"], f"{own['missing']:,}", own["values"]] for own in cohort["derived"]
        ]
        show_table(["Derived", "How", "Missing", "Values in the cohort"], rows)


def _show_verdict(report: "Report") -> None:
    show(report.verdict + ("" if report.study is None else f" Study: {report.study}."))
    for line in [] if report.faults else report.losses:
        show(f"  {line}")


def _show_problem(problem: "Finding") -> None:
    show(f"\n{problem.column}: {problem.wrong}" if problem.column else f"\n{problem.wrong}")
    if problem.allowed:
        show(f"  Allowed: {problem.allowed}")
    show(f"  {problem.effect} {problem.cure}")
    for line in problem.toml.splitlines():
        show(f"      {line}")
