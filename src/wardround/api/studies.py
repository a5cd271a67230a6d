"""Running a study, or a comparison of arms."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from inspect import getdoc
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from wardround.api.engines import Engine
from wardround.api.result import Result
from wardround.api.run_folder import run_folder
from wardround.common.study.study import Study, StudySource
from wardround.server.coordinator import JOURNAL, Assignment, Progress, save
from wardround.simulations.site import forget_keys
from wardround.simulations.tables import Tables, overlaps, prepare_sites

P = ParamSpec("P")


def _conduct(
    compares: bool,
    study: StudySource,
    sites: Tables | None = None,
    out: str | Path | None = None,
    *,
    engine: str = "local",
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    keep_journal: bool = False,
    baselines: bool = False,
    processes: int | None = None,
    ray_address: str | None = None,
    kit: str | Path | None = None,
    wait: float | None = None,
    without: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """`sites` is a folder with one table for each site, or a mapping of names to DataFrames or paths.
    `out` is a new folder for the model, results and report; without it, nothing is written.
    `overrides` replaces keys of the study, as in `{"model.kind": "mart"}`.
    `resume` continues the interrupted run in `out`. `baselines` also fits pooled models and each site alone.
    `keep_journal` keeps the sites' replies in `out` once the run has finished.
    `progress` is called with the rounds done and the rounds expected.

    The `engine` is "local", "ray" or "remote".
    The first shares a large study among the machine's cores, or among so many `processes`.
    The second starts Ray, or joins the cluster at `ray_address`.
    The third takes the coordinator's `kit` in place of `sites`. It waits `wait` seconds for an absent site,
    and leaves out the sites in `without`.

    The Result has `metrics`, `sites`, `importance`, `differences`, `model` and `predict`.
    """
    study, folder = Study.load(study), None if out is None else Path(out)
    study = study.changed(overrides) if overrides else study
    assignment = Assignment(study=study, compare=compares, engine=engine, folder=folder)
    chosen = Engine(engine, processes, ray_address, kit, wait, tuple(without))
    chosen.check(simulated=sites is not None or baselines)
    assignment.arms()
    with run_folder(folder, resume, assignment.identity):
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
            if not keep_journal:
                (folder / JOURNAL).unlink()
    return Result(model, results, folder)


def _command(conduct: Callable[Concatenate[bool, P], Result], name: str, purpose: str) -> Callable[P, Result]:
    """`run` and `compare` take the same arguments."""
    bound = partial(conduct, name == "compare")

    @wraps(bound)  # For its signature.
    def command(*arguments: P.args, **options: P.kwargs) -> Result:
        return bound(*arguments, **options)

    command.__module__, command.__name__, command.__qualname__ = __name__, name, name
    command.__doc__ = f"{purpose}\n\n{getdoc(conduct)}"
    return command


run = _command(_conduct, "run", "Train a model across sites, and validate it.")
compare = _command(_conduct, "compare", "Compare real with augmented training, or the study's own arms.")
