"""The command `report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import wardround
from wardround.cli.terminal import show


class BareExport(TyperCommand):
    """Lets a closing `--export` go without its folder, which Typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args, ""] if args[-1:] == ["--export"] else args)


def report(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a finished run.")],
    export: Annotated[
        str | None,
        Option(
            metavar="[DIR]",
            help="Also write figures as SVG and tables as CSV and Word, by default to RUN/export.",
        ),
    ] = None,
) -> None:
    """Redraw a run's report from its results."""

    beside = run.parent if run.is_file() else run
    page, *files = wardround.report(run, beside / "export" if export == "" else export)
    show(f"Report: {page}")
    if files:
        show(f"Exported {len(files)} figures and tables to {files[0].parent}.")
