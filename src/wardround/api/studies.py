"""Running a study, or a comparison of arms."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wardround.api.deploy_studies import Remote
from wardround.api.result import Result
from wardround.common.errors import InputError
from wardround.common.files import refuse_used_folder
from wardround.common.study import Study
from wardround.server.coordinator import JOURNAL, RESULTS, Assignment, Progress, save
from wardround.simulations.local import run_local
from wardround.simulations.ray_engine import run_ray
from wardround.simulations.sites import Tables, forget_keys, overlaps, prepare_sites

StudySource = Study | Mapping[str, Any] | str | Path
ENGINES = ("local", "ray", "remote")


def run(
    study: StudySource,
    sites: Tables | None = None,
    out: str | Path | None = None,
    *,
    engine: str = "local",
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    baselines: bool = False,
    ray_address: str | None = None,
    kit: str | Path | None = None,
    wait: float | None = None,
    without: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Train and validate.

    `sites` is a folder with one table for each site, or a mapping of names to DataFrames or paths.
    `overrides` replaces keys of the study, as in `{"model.kind": "mart"}`. Without `out`, nothing is written.
    The remote engine takes the coordinator's `kit` in place of `sites`. It waits `wait` seconds for an absent site,
    and leaves out the sites in `without`.
    """
    assignment, remote = _assign(study, overrides, False, engine, out), Remote(kit, wait, tuple(without))
    return _conduct(assignment, sites, resume, baselines, ray_address, remote, progress)


def compare(
    study: StudySource,
    sites: Tables | None = None,
    out: str | Path | None = None,
    *,
    engine: str = "local",
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    baselines: bool = False,
    ray_address: str | None = None,
    kit: str | Path | None = None,
    wait: float | None = None,
    without: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Like `run`, for the study's arms; by default, real against augmented training."""
    assignment, remote = _assign(study, overrides, True, engine, out), Remote(kit, wait, tuple(without))
    return _conduct(assignment, sites, resume, baselines, ray_address, remote, progress)


def _assign(
    source: StudySource,
    overrides: Mapping[str, Any] | None,
    compare: bool,
    engine: str,
    out: str | Path | None,
) -> Assignment:
    study = Study.load(source)
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. Choose one of {', '.join(ENGINES)}.")
    assignment = Assignment(
        study=study.changed(overrides) if overrides else study,
        compare=compare,
        engine=engine,
        folder=None if out is None else Path(out),
    )
    assignment.arms()
    return assignment


def _conduct(
    assignment: Assignment,
    sites: Tables | None,
    resume: bool,
    baselines: bool,
    ray_address: str | None,
    remote: Remote,
    progress: Progress | None,
) -> Result:
    if ray_address and assignment.engine != "ray":
        raise InputError("Only the ray engine joins a cluster. Add --engine ray, or drop --ray-address.")
    remote.check(assignment.engine, simulated=sites is not None or baselines)
    progress = progress or (lambda *_: None)
    with _run_folder(assignment.folder, resume):
        prepared = [] if assignment.engine == "remote" else prepare_sites(sites, assignment.study)
        if assignment.engine == "remote":
            finished = remote.run(assignment, progress)
        elif assignment.engine == "ray":
            finished = run_ray(assignment, prepared, progress, ray_address)
        else:
            finished = run_local(assignment, prepared, progress)
        by_site = finished.results["validation"]["scheme"] in ("leave-site-out", "holdout")
        finished.results["attention"] += overlaps(prepared, by_site)
        if baselines:
            from wardround.simulations.baselines import baselines as fit_baselines

            finished.results["baselines"] = fit_baselines(assignment.study, prepared, finished.results)
        if assignment.folder:
            save(finished, assignment.folder)
            forget_keys(assignment.folder)
    return Result(finished.model, finished.results, assignment.folder)


@contextmanager
def _run_folder(folder: Path | None, resume: bool) -> Iterator[None]:
    """A run that is refused before training leaves nothing behind, so that the same command can be retyped."""
    if folder is None:
        if resume:
            raise InputError("Only a run with an output folder can be resumed. Give `out`.")
        yield
        return
    begun = (folder / JOURNAL).is_file()
    if begun and (folder / RESULTS).exists():
        raise InputError(f"{folder} holds a finished run. Choose another folder, or remove it first.")
    if not (begun and resume):
        cure = "Continue its run with --resume, or choose" if begun else "Choose"
        refuse_used_folder(folder, f"{cure} another folder.")
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Choose another place.") from None
    try:
        yield
    except KeyboardInterrupt:
        if (folder / JOURNAL).exists():
            logging.getLogger("wardround").warning(
                "Interrupted. The same command with --resume continues the run."
            )
        raise
    except InputError:
        if not begun and not _has_trained(folder / JOURNAL):
            shutil.rmtree(folder / "sites", ignore_errors=True)
            (folder / JOURNAL).unlink(missing_ok=True)
            if not existed and not any(folder.iterdir()):
                folder.rmdir()
        raise


def _has_trained(journal: Path) -> bool:
    if not journal.exists():
        return False
    with journal.open("rb") as lines:
        return any(line.startswith(b'{"round": 3,') for line in lines)
