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
    """Parameters
    ----------
    study : Study, path or dict
        The study: a `Study`, the path of a study file, or a dict with the keys of such a file.
    sites : path or dict, optional
        The sites to simulate: a folder with one table for each site, or DataFrames or paths by site name.
        Every engine except "remote" needs it.
    out : path, optional
        A new or empty folder for the model, the results and the report. Without it, nothing is written.
    engine : {"local", "ray", "remote"}
        Where the sites run: on this machine, in Flower's Ray simulation, or at real hospitals.
    overrides : dict, optional
        Keys of the study to replace, as in `{"model.kind": "mart"}`.
    resume : bool
        Continue the interrupted run in `out`. The study, the sites and their data must be unchanged.
    keep_journal : bool
        Keep the sites' replies in `out` after the run has finished.
    baselines : bool
        In a simulation, also fit models on the pooled rows and at each site alone.
    processes : int, optional
        For "local": the number of processes, from 1 to 64. By default it depends on the study's size.
    ray_address : str, optional
        For "ray": the cluster to join, as `HOST:PORT`. By default Ray is started on this machine.
    kit : path, optional
        For "remote": the coordinator's kit. By default `WARDROUND_KIT`, or the working folder.
    wait : float, optional
        For "remote": the seconds to wait in each round for a site that is offline. By default 600.
    without : list of str
        For "remote": sites to leave out. The results name them.
    progress : callable, optional
        Called with the number of rounds done and the number expected, which may be None.

    Returns
    -------
    Result
        The `model`, with `metrics`, `sites`, `importance`, `differences` and `predict`.

    Raises
    ------
    InputError
        If the study, a table or an option is wrong, or a site refuses the study.
    """
    folder = None if out is None else Path(out)
    study = Study.load(study)
    study = study.changed(overrides) if overrides else study
    assignment = Assignment(study=study, compare=compares, engine=engine, folder=folder)
    chosen = Engine(engine, processes, ray_address, kit, wait, tuple(without))
    return carry_out(assignment, chosen, sites, resume, keep_journal, baselines, progress)


def carry_out(
    assignment: Assignment,
    chosen: Engine,
    sites: Tables | None,
    resume: bool,
    keep_journal: bool,
    baselines: bool,
    progress: Progress | None,
) -> Result:
    study, folder = assignment.study, assignment.folder
    chosen.check(simulated=sites is not None or baselines)
    assignment.arms()
    with run_folder(folder, resume, assignment.identity):
        tables = [] if chosen.name == "remote" else prepare_sites(sites, study)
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


def _command(conduct: Callable[Concatenate[bool, P], Result], name: str, doc: str) -> Callable[P, Result]:
    """`run` and `compare` take the same arguments."""
    bound = partial(conduct, name == "compare")

    @wraps(bound)  # For its signature.
    def command(*arguments: P.args, **options: P.kwargs) -> Result:
        return bound(*arguments, **options)

    command.__module__, command.__name__, command.__qualname__ = __name__, name, name
    command.__doc__ = doc.replace("{arguments}", getdoc(conduct) or "")
    return command


_RUN_DOC = """Train a model across sites, and validate it.

{arguments}

Examples
--------
>>> import wardround
>>> from sklearn.datasets import load_breast_cancer
>>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
>>> result = wardround.run(wardround.init(table, "target"), wardround.split(table, sites=3))
>>> print(result.metrics.loc["auc", "value"] > 0.9)
True
"""
_COMPARE_DOC = """Train and validate several arms on the same folds, and compare each with the first.

An arm is one way to train. Unless the study has its own arms, this compares real with virtual patients.

{arguments}

Examples
--------
>>> import wardround
>>> from sklearn.datasets import load_breast_cancer
>>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
>>> arms = {"all": {}, "no radius": {"without": ["mean radius"]}}
>>> study = wardround.init(table, "target").changed({"model.kind": "linear", "comparison.arms": arms})
>>> wardround.compare(study, wardround.split(table, sites=3)).differences.verdict["no radius", "auc"]
'worse'
"""

run = _command(_conduct, "run", _RUN_DOC)
compare = _command(_conduct, "compare", _COMPARE_DOC)
