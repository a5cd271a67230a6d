"""The options of `run` and `compare` that belong to the remote engine."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from wardround.common.errors import InputError
from wardround.server.coordinator import Assignment, Finished, Progress

DEFAULT_WAIT = 600


@dataclass(frozen=True)
class Remote:
    kit: str | Path | None = None
    wait: float | None = None
    without: tuple[str, ...] = ()

    def check(self, engine: str, *, simulated: bool) -> None:
        if engine != "remote" and self != Remote():
            raise InputError(
                "--kit, --wait and --without are for real sites. Add --engine remote, or drop them."
            )
        if engine == "remote" and simulated:
            raise InputError(
                "Real sites keep their tables. With --engine remote, drop --sites and --baselines."
            )

    def run(self, assignment: Assignment, progress: Progress) -> Finished:
        from wardround.server.remote.engine import run_remote

        kit = self.kit or os.environ.get("WARDROUND_KIT", ".")
        wait = DEFAULT_WAIT if self.wait is None else self.wait
        return run_remote(
            assignment, kit, wait, self.without, progress, logging.getLogger("wardround").warning
        )
