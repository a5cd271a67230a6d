"""The coordinator's whole job, which is the same on every engine."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flwr.serverapp import Grid

from wardround.common.errors import InputError
from wardround.common.io.files import write_text
from wardround.common.models.model_file import Model
from wardround.common.protocol.moves import Plan
from wardround.common.protocol.records import Record
from wardround.common.startup import end_startup
from wardround.common.study.study import Arm, Study
from wardround.server.protocol.journal import Journal
from wardround.server.protocol.roster import Roster
from wardround.server.protocol.strategy import WardRound
from wardround.server.protocol.transport import Transport
from wardround.server.report import write_after_run
from wardround.server.results.content import results
from wardround.server.results.file import Json
from wardround.server.results.model import saved_model
from wardround.server.study.external import external_plan
from wardround.server.study.findings import Findings
from wardround.server.study.plan import study_plan

JOURNAL, MODEL, RESULTS, REPORT = "journal.jsonl", "model.json", "results.json", "report.html"

Progress = Callable[[int, int | None], None]  # Rounds done, and rounds expected.


class Assignment(Record):
    study: Study
    compare: bool
    engine: str
    folder: Path | None  # The run folder. Without one, nothing is written.
    model: Model | None = None  # To validate, in place of training one.
    recalibrate: bool = False

    @property
    def repeats(self) -> int:
        return self.study.comparison.repeats if self.compare else 1

    @property
    def identity(self) -> str:
        """What a journal must have been begun for."""
        return f"{self.study.digest} {len(self.arms())}" + " recalibrated" * self.recalibrate

    def arms(self) -> list[Arm]:
        """Also refuses, before any site is asked, what cannot run."""
        arms = self.study.arms() if self.compare else [Arm("", self.study)]
        if self.compare and len(arms) < 2:
            raise InputError("A comparison needs two arms or more. Add one under [comparison.arms].")
        if self.compare and self.study.validation.scheme == "none":
            raise InputError(
                "A comparison needs test patients. Choose a `validation.scheme` other than none."
            )
        if (self.study.validation.scheme == "external") != bool(self.model):
            raise InputError("To test a saved model at new sites, run `wardround validate MODEL`.")
        for arm in [] if self.model else arms:
            arm.study.model.check_installed()
        return arms

    def plan(self, roster: Roster, expect: Callable[[int], None]) -> Plan[Findings]:
        if self.model:
            return external_plan(self.study, self.model, self.recalibrate, roster, expect)
        return study_plan(self.study, self.arms(), self.repeats, roster, expect)


class Finished(NamedTuple):
    model: Model
    results: Json


@dataclass
class _Meter:
    report: Progress
    expected: int | None = None

    def expect(self, rounds: int) -> None:
        self.expected = rounds

    def tick(self, done: int) -> None:
        self.report(done, self.expected and max(self.expected, done))


def coordinate(assignment: Assignment, grid: Grid, transport: Transport, progress: Progress) -> Finished:
    """Run the study, or continue it if its folder has a journal."""
    study = assignment.study
    meter = _Meter(progress)
    journal = Journal(assignment.folder and assignment.folder / JOURNAL, assignment.identity)
    strategy = WardRound(
        study,
        lambda roster: assignment.plan(roster, meter.expect),
        journal,
        transport,
        meter.tick,
    )
    end_startup()
    try:
        found = strategy.start(grid)
    finally:
        journal.close()
    content = results(found, strategy.traffic, strategy.rounds, assignment.engine)
    model = saved_model(found, content)
    return Finished(model, json.loads(json.dumps(content, allow_nan=False)))


def save(finished: Finished, folder: Path, *, report: bool = True) -> None:
    """results.json follows the model, since it marks the run as finished. The report can be redrawn from it."""
    finished.model.save(folder / MODEL, overwrite=True)
    write_text(
        folder / RESULTS, json.dumps(finished.results, indent=1, allow_nan=False) + "\n", overwrite=True
    )
    if report:
        write_after_run(finished.results, folder / REPORT)
