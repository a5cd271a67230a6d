"""The commands `init` and `split`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import wardround
from wardround.cli.terminal import say, show, show_table
from wardround.common.errors import InputError

MOST_SITES = 40  # With more, `split` does not list them.
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
PatientId = Annotated[str | None, Option("--id", metavar="COL", help="The column of patient ids.")]


def init(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Tables, a folder of them, or a dictionary.")
    ],
    outcome: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    out: Annotated[Path, Option(help="The study file to write.")] = Path("study.toml"),
    positive: Annotated[list[str] | None, Option(metavar="VALUE", help="A value that is an event.")] = None,
    event: Annotated[
        str | None, Option(metavar="COL", help="How follow-up ended; the outcome is then a time.")
    ] = None,
    unit: Annotated[str, Option(help="The unit of that time, such as days.")] = "",
    horizon: Annotated[
        list[float] | None, Option(metavar="T", help="A time by which to give the risk.")
    ] = None,
    competing: Annotated[
        list[str] | None, Option(metavar="VALUE", help="An event that rules out yours.")
    ] = None,
    entry: Annotated[str | None, Option(metavar="COL", help="The time from which each was followed.")] = None,
    auxiliary: Annotated[list[str] | None, Option(metavar="COL", help="A further target.")] = None,
    id: PatientId = None,
    include: Annotated[list[str] | None, Option(metavar="COL", help="Keep a column in any case.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="COL", help="Leave a column out.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="COL=CODE", help="A code for missing; the column * is every column.")
    ] = None,
    sheet: Sheet = None,
) -> None:
    """Draft a study file from tables or a data dictionary."""
    from wardround.client.drafting.writing import by_reason

    codes: dict[str, list[str]] = {}
    for assignment in missing or []:
        column, _, code = assignment.rpartition("=")
        if not column:
            raise InputError(f"--missing {assignment}: write it as COL=CODE, such as chol=0.")
        codes.setdefault(column, []).append(code)
    draft = wardround.init(
        files,
        outcome,
        out,
        positive=positive or [],
        event=event,
        unit=unit,
        horizon=horizon or [],
        competing=competing or [],
        entry=entry,
        auxiliary=auxiliary or [],
        id=id,
        include=include or [],
        exclude=exclude or [],
        missing=codes,
        sheet=sheet,
    )
    for reason, names in by_reason(draft.left_out).items():
        say(f"Left out ({reason}): {', '.join(names)}")
    for note in draft.notes:
        say(note)
    show(f"Wrote {out}: {len(draft.variables)} inputs, {draft.outcome.type} outcome {draft.outcome.name}.")
    say("Read the file. Remove each input that is not yet known when the prediction is made.")


def split(
    context: Context,
    table: Annotated[Path, Argument(metavar="FILE", help="The table to split.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the site tables.")],
    by: Annotated[str | None, Option(metavar="COL", help="One site for each value of this column.")] = None,
    sites: Annotated[int | None, Option(metavar="N", help="N random sites of equal size.")] = None,
    id: PatientId = None,
    label_skew: Annotated[
        float | None, Option(metavar="ALPHA", help="Dirichlet skew of --outcome; 0.1 is strong, 100 weak.")
    ] = None,
    outcome: Annotated[str | None, Option(metavar="COL", help="The column for --label-skew.")] = None,
    size_skew: Annotated[float | None, Option(metavar="ALPHA", help="Dirichlet skew of the sizes.")] = None,
    in_order: Annotated[bool, Option("--in-order", help="Blocks of rows in file order.")] = False,
    seed: int = 0,
    sheet: Sheet = None,
) -> None:
    """Split one table into site tables."""

    parts = wardround.split(**context.params)
    for note in parts.notes:
        say(note)
    if len(parts) <= MOST_SITES:
        show_table(["Site", "Rows"], [(name, len(part)) for name, part in parts.items()])
    show(f"Wrote {len(parts)} site tables with {sum(map(len, parts.values())):,} rows to {out}.")
