"""Running a study, or a comparison of arms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wardround.api.engines import Engine
from wardround.api.result import Result
from wardround.api.run_folder import run_folder
from wardround.common.study import Study, StudySource
from wardround.server.coordinator import Assignment, Progress, save
from wardround.simulations.site import forget_keys
from wardround.simulations.tables import Tables, overlaps, prepare_sites


@dataclass(frozen=True)
class _Command:
    """`run` and `compare` are one function, which differs in whether it trains the study's arms."""

    compares: bool

    def conduct(
        self,
        study: StudySource,
        sites: Tables | None = None,
        out: str | Path | None = None,
        *,
        engine: str = "local",
        overrides: Mapping[str, Any] | None = None,
        resume: bool = False,
        baselines: bool = False,
        processes: int | None = None,
        ray_address: str | None = None,
        kit: str | Path | None = None,
        wait: float | None = None,
        without: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> Result:
        """`run` trains and validates. `compare` does so for each arm: by default, real and augmented training.

        `sites` is a folder with one table for each site, or a mapping of names to DataFrames or paths.
        `overrides` replaces keys of the study, as in `{"model.kind": "mart"}`. Without `out`, nothing is written.
        The local engine shares a large study among the machine's cores, or among so many `processes`.
        The remote engine takes the coordinator's `kit` in place of `sites`. It waits `wait` seconds for an absent
        site, and leaves out the sites in `without`.
        """
        study, folder = Study.load(study), None if out is None else Path(out)
        study = study.changed(overrides) if overrides else study
        assignment = Assignment(study=study, compare=self.compares, engine=engine, folder=folder)
        chosen = Engine(engine, processes, ray_address, kit, wait, tuple(without))
        chosen.check(simulated=sites is not None or baselines)
        assignment.arms()
        with run_folder(folder, resume):
            tables = [] if engine == "remote" else prepare_sites(sites, study)
            model, results = finished = chosen.run(assignment, tables, progress or (lambda *_: None))
            by_site = results["validation"]["scheme"] in ("leave-site-out", "holdout")
            results["attention"] += overlaps(tables, by_site)
            if baselines:
                from wardround.simulations.baselines import baselines as fit_baselines

                results["baselines"] = fit_baselines(study, tables, results)
            if folder:
                save(finished, folder)
                forget_keys(folder)
        return Result(model, results, folder)


run, compare = _Command(compares=False).conduct, _Command(compares=True).conduct
