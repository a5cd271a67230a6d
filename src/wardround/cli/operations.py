"""The commands `doctor`, `backup`, `restore` and `upgrade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

import wardround
from wardround.cli.deploy import Data, Kit
from wardround.cli.terminal import say, show, show_table


def doctor(kit: Kit = Path(), data: Data = None) -> None:
    """Diagnose a site or a coordinator. Exits with 1 if a check fails."""

    found = wardround.doctor(kit, data)
    show_table(["Check", "State", "Finding"], found.checks)
    if not found.healthy:
        show(f"Failed: {', '.join(check.name for check in found.checks if check.state == 'failed')}.")
        raise Exit(1)
    show("No check failed.")


def backup(out: Annotated[Path, Argument(metavar="FILE", help="A new ZIP file.")], kit: Kit = Path()) -> None:
    """Save a kit's keys, approvals and log in one file."""

    saved = wardround.backup(out, kit)
    say(f"Saved {len(saved):,} files in {out}. It holds private keys, so keep it as safe as the kit.")


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `wardround backup` wrote.")],
    kit: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Make a kit again from its backup."""

    wardround.restore(file, kit)
    say(
        f"Restored {kit}. At a site, put the table back in its data folder. Then run `wardround doctor` there."
    )


def upgrade(kit: Kit = Path()) -> None:
    """Give a kit the compose file and README of this release."""

    kept = wardround.upgrade(kit)
    for path in kept:
        say(f"The former file is now {path}. Carry over any changes that you made in it.")
    say(f"The kit is ready for wardround {wardround.__version__}.")
