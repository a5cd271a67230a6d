"""External validation of a saved model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wardround.api.engines import Engine
from wardround.api.result import Result
from wardround.api.studies import carry_out
from wardround.common.models.model_file import Model
from wardround.common.study.external import validation_study
from wardround.server.coordinator import Assignment, Progress
from wardround.simulations.tables import Tables


def validate(
    model: Model | str | Path,
    sites: Tables | None = None,
    out: str | Path | None = None,
    *,
    recalibrate: bool = False,
    engine: str = "local",
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    keep_journal: bool = False,
    processes: int | None = None,
    ray_address: str | None = None,
    kit: str | Path | None = None,
    wait: float | None = None,
    without: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Test a saved model at new sites, with no training.

    The sites build the cohort by the model's own rules and formulas. A comparator that they lack is skipped.

    Parameters
    ----------
    model : Model or path
        The model, its `model.json`, or the folder of a run.
    sites, out
        As for `run`.
    recalibrate : bool
        Also fit the model's intercept and slope to the new patients, and give that model. The metrics are still
        those of the model as it was saved.
    engine : str
        As for `run`.
    overrides : dict, optional
        Keys of the model's study to replace, as in `{"cohort.include": [], "validation.threshold": 0.2}`.
    resume, keep_journal, processes, ray_address, kit, wait, without, progress
        As for `run`.

    Returns
    -------
    Result
        The `metrics` and `sites`, and the `model` as it was given or recalibrated.

    Raises
    ------
    InputError
        If the model, a table or an option is wrong, or a site refuses.

    Examples
    --------
    >>> import wardround
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
    >>> a, b, c = wardround.split(table, sites=3).values()
    >>> study = wardround.init(table, "target").changed({"model.kind": "glm"})
    >>> model = wardround.run(study, {"a": a, "b": b}).model
    >>> print(wardround.validate(model, {"c": c}).metrics.loc["auc", "value"] > 0.9)
    True
    """
    model = model if isinstance(model, Model) else Model.load(model)
    assignment = Assignment(
        study=validation_study(model, overrides),
        compare=False,
        engine=engine,
        folder=None if out is None else Path(out),
        model=model,
        recalibrate=recalibrate,
    )
    chosen = Engine(engine, processes, ray_address, kit, wait, tuple(without))
    return carry_out(assignment, chosen, sites, resume, keep_journal, False, progress)
