"""The commands `run`, `compare`, `validate`, `predict` and `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import wardround
from wardround.cli.deploy import CoordinatorKit, Wait, Without
from wardround.cli.tables import Sheet
from wardround.cli.terminal import say, show_news

StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
SitesFolder = Annotated[Path | None, Option(metavar="DIR", help="A folder with one table for each site.")]
RunFolder = Annotated[Path, Option(metavar="RUN", help="A new folder for the model, results and report.")]
EngineOption = Annotated[str, Option(metavar="NAME", help="local, ray or remote.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a key of the study.")
]
Resume = Annotated[bool, Option("--resume", help="Continue the interrupted run in RUN.")]
KeepJournal = Annotated[
    bool, Option("--keep-journal", help="Keep the sites' replies in RUN once the run has finished.")
]
Baselines = Annotated[bool, Option("--baselines", help="Also fit pooled models and each site alone.")]
Processes = Annotated[
    int | None, Option(metavar="N", help="Local: the number of processes. Default: by the study's size.")
]
RayAddress = Annotated[str | None, Option(metavar="HOST:PORT", help="A Ray cluster to join.")]


def run_or_compare(
    context: Context,
    study: StudyFile,
    out: RunFolder,
    sites: SitesFolder = None,
    engine: EngineOption = "local",
    overrides: Overrides = None,
    resume: Resume = False,
    keep_journal: KeepJournal = False,
    baselines: Baselines = False,
    processes: Processes = None,
    ray_address: RayAddress = None,
    kit: CoordinatorKit = None,
    wait: Wait = None,
    without: Without = None,
) -> None:
    _conduct(context)


def validate(
    context: Context,
    model: Annotated[Path, Argument(metavar="MODEL", help="The model.json of a run.")],
    out: RunFolder,
    sites: SitesFolder = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also save the model with a new intercept and slope.")
    ] = False,
    engine: EngineOption = "local",
    overrides: Overrides = None,
    resume: Resume = False,
    keep_journal: KeepJournal = False,
    processes: Processes = None,
    ray_address: RayAddress = None,
    kit: CoordinatorKit = None,
    wait: Wait = None,
    without: Without = None,
) -> None:
    """Test a saved model at new sites, with no training."""
    _conduct(context)


def _conduct(context: Context) -> None:
    """The options go by name to the Python function that has the command's name."""
    from wardround.cli.summary import progress_bar, show_result
    from wardround.common.study.overrides import parse_overrides

    given = context.params
    options = given | {
        "overrides": parse_overrides(given["overrides"] or []),
        "without": given["without"] or [],
    }
    show_news()
    with progress_bar() as progress:
        result = getattr(wardround, str(context.info_name))(**options, progress=progress)
    show_result(result)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="The model.json of a run.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The table to score.")],
    out: Annotated[Path, Option(metavar="CSV", help="The file to write.")],
    explain: Annotated[
        bool, Option("--explain", help="Add each variable's contribution to the score.")
    ] = False,
    allow_absent: Annotated[bool, Option("--allow-absent", help="Treat absent columns as missing.")] = False,
    trust_scale: Annotated[
        bool, Option("--trust-scale", help="Accept numbers that seem to be in another unit.")
    ] = False,
    sheet: Sheet = None,
) -> None:
    """Score a table with a trained model."""

    scores = wardround.predict(
        model, file, out, explain=explain, allow_absent=allow_absent, trust_scale=trust_scale, sheet=sheet
    )
    for note in scores.attrs["notes"]:
        say(f"Note: {note}")
    say(f"Wrote {len(scores):,} predictions to {out}.")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder to write to.")] = Path("wardround-demo"),
) -> None:
    """Simulate ten hospitals, and run a whole study on them."""
    from wardround.cli.summary import progress_bar, show_result

    say(f"Writing ten simulated hospitals to {out}, then comparing real with virtual patients.")
    with progress_bar() as progress:
        result = wardround.demo(out, progress=progress)
    show_result(result)
