"""The three engines, and the options of `run` and `compare` that belong to one of them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wardround.client.answering.prepared import Prepared
from wardround.common.errors import InputError
from wardround.server.coordinator import Assignment, Finished, Progress
from wardround.simulations.local.engine import run_local
from wardround.simulations.ray_engine import run_ray

ENGINES = ("local", "ray", "remote")
DEFAULT_WAIT = 600  # Seconds.
MAX_PROCESSES = 64


@dataclass(frozen=True)
class Engine:
    name: str
    processes: int | None
    ray_address: str | None
    kit: str | Path | None
    wait: float | None
    without: tuple[str, ...]

    def check(self, *, simulated: bool) -> None:
        if self.name not in ENGINES:
            raise InputError(f"There is no engine {self.name!r}. Choose one of {', '.join(ENGINES)}.")
        if self.processes is not None and self.name != "local":
            raise InputError("--processes is for the local engine. Remove it, or remove --engine.")
        if self.processes not in (None, *range(1, MAX_PROCESSES + 1)):
            raise InputError(f"--processes is {self.processes!r}. Choose 1 to {MAX_PROCESSES}.")
        if self.ray_address and self.name != "ray":
            raise InputError("--ray-address is for the ray engine. Add --engine ray, or remove it.")
        if (self.kit, self.wait, self.without) != (None, None, ()) and self.name != "remote":
            raise InputError(
                "--kit, --wait and --without are for real sites. Add --engine remote, or remove them."
            )
        if simulated and self.name == "remote":
            raise InputError(
                "Real sites keep their tables. With --engine remote, remove --sites and --baselines."
            )

    def run(self, assignment: Assignment, tables: Sequence[Prepared], progress: Progress) -> Finished:
        if self.name == "local":
            return run_local(assignment, tables, progress, self.processes and int(self.processes))
        if self.name == "ray":
            return run_ray(assignment, tables, progress, self.ray_address)
        from wardround.server.remote.engine import run_remote

        kit = self.kit or os.environ.get("WARDROUND_KIT", ".")
        wait = DEFAULT_WAIT if self.wait is None else self.wait
        say = logging.getLogger("wardround").warning
        return run_remote(assignment, kit, wait, self.without, progress, say)
