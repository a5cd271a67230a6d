"""The command line. Commands parse and print; they import the work only when they run."""

import errno
import io
import sys
from collections.abc import Callable

import typer
import typer.core

from wardround.cli.approvals import approve
from wardround.cli.audit import archive, audit
from wardround.cli.augment import augment
from wardround.cli.checking import check
from wardround.cli.deploy import coordinator, keys, provision, site, status
from wardround.cli.matching import match
from wardround.cli.operations import backup, doctor, restore, upgrade
from wardround.cli.report import BareExport, report
from wardround.cli.studies import demo, predict, run_or_compare, validate
from wardround.cli.tables import init, split
from wardround.cli.terminal import say
from wardround.common.errors import InputError, StudyStopped
from wardround.common.startup import own_this_process

# The system's errors that a user can correct, wherever in a command they occur.
_CURES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space, or choose another place."),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "Ask for access, or choose another place."),
    **dict.fromkeys([errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.ELOOP], "Correct the path."),
}

typer.core.HAS_RICH = False  # Or Typer 0.20 escapes its plain help for Rich, and prints \[required].
app = typer.Typer(
    help="Train clinical prediction models across hospitals whose patient rows never leave them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks show local variables, which hold patients' cells.
    rich_markup_mode=None,
)
command: Callable[..., None]
for command in (demo, init, split, check):
    app.command()(command)
app.command("run", help="Train a model across sites, and validate it.")(run_or_compare)
app.command("compare", help="Compare real with virtual patients, or the study's own arms.")(run_or_compare)
app.command()(validate)
app.command(cls=BareExport)(report)
for command in (predict, augment, match, provision, keys, coordinator, site, status, approve, audit):
    app.command()(command)
for command in (doctor, archive, backup, restore, upgrade):
    app.command()(command)


def main() -> None:
    own_this_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may not have the letters of a user's table.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="wardround")
    except (InputError, StudyStopped) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno not in _CURES:
            raise
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror}. {_CURES[error.errno]}")
        sys.exit(2)
