"""What every model family promises, on every task that it supports."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from simulated import forget_between_messages, sites, study, table, with_events

import wardround
from wardround.common.errors import InputError
from wardround.common.models.model_file import Model
from wardround.common.models.registry import KINDS, family
from wardround.common.protocol.messages import allowed_steps
from wardround.common.protocol.moves import RelayStep, SumStep
from wardround.common.study.study import Study

TASKS = ("binary", "multiclass", "regression")
UNSUPPORTED = [("naive_bayes", "regression")]
PAIRS = [(kind, task) for kind in KINDS for task in TASKS if (kind, task) not in UNSUPPORTED]
# Only to keep the suite quick. A kind that is not listed runs with its defaults.
QUICK = {"trees": {"rounds": 3}, "mart": {"trees": 60}, "gatan": {"hidden": [16, 8], "learning_rate": 0.005}}

every_kind = pytest.mark.parametrize("kind", KINDS)
every_pair = pytest.mark.parametrize(("kind", "task"), PAIRS)


def content(kind, task="binary", scheme="none", **more):
    return study(task, {"kind": kind, **QUICK.get(kind, {})}, scheme, **more)


@cache
def trained(kind, task, scheme="none"):
    return wardround.run(content(kind, task, scheme), sites(task=task))


def skill(result, task):
    """The share of a constant's squared error that the model removes, on new patients."""
    new = table(3000, 99, task)
    truth, predicted = outcomes(new, task), predictions(result, new, task)
    return 1 - ((truth - predicted) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum()


def outcomes(frame, task):
    return (
        frame.y.to_numpy()[:, None] == ["low", "mid", "high"]
        if task == "multiclass"
        else frame[["y"]].to_numpy()
    ) * 1.0


def predictions(result, frame, task):
    return result.predict(frame)[
        ["p_low", "p_mid", "p_high"] if task == "multiclass" else ["prediction"]
    ].to_numpy()


ENOUGH_SKILL = {"binary": 0.15, "multiclass": 0.09, "regression": 0.5}


@every_pair
def test_it_learns_the_signal_and_finds_its_source(kind, task):
    result = trained(kind, task)
    assert skill(result, task) > ENOUGH_SKILL[task]
    assert result.importance.idxmax() == "age"
    assert result.importance["noise"] < result.importance["age"] / 4


@every_pair
def test_the_mean_prediction_is_the_mean_outcome(kind, task):
    rows = pd.concat(sites(task=task).values())
    truth, predicted = outcomes(rows, task), predictions(trained(kind, task), rows, task)
    assert np.abs((predicted - truth).mean(axis=0) / truth.std(axis=0)).max() < 0.04


@every_pair
def test_the_model_file_gives_the_same_predictions(kind, task, tmp_path):
    result, new = trained(kind, task), table(200, 5, task)
    result.model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        wardround.predict(tmp_path / "model.json", new), result.predict(new), check_exact=True
    )
    assert Model.load(tmp_path).to_json() == result.model.to_json()


@every_pair
def test_contributions_and_a_constant_give_the_score(kind, task):
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.normal([60, 0, 0], [30, 3, 3], (700, 3)), rng.integers([2, 3], size=(700, 2))]
    )
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0, 0] = 1e12
    predictor = trained(kind, task).model.predictor
    constants = predictor.scores(values) - predictor.contributions(values).sum(axis=1)
    rounding = 1e-14 * np.abs(predictor.scores(values))  # A regression's score has no bound.
    assert (np.abs(constants - constants[1]) < 1e-5 + rounding).all()
    assert predictor.scores(values[:0]).shape == (0, constants.shape[1])
    assert predictor.contributions(values[:0]).shape == (0, 5, constants.shape[1])


@every_pair
def test_a_site_needs_to_remember_nothing(kind, task, monkeypatch):
    expected = trained(kind, task).model.to_json()
    forget_between_messages(monkeypatch)
    assert wardround.run(content(kind, task), sites(task=task)).model.to_json() == expected


@every_kind
def test_folds_add_no_rounds_and_leave_the_model_as_it_is(kind):
    alone, expected = trained(kind, "binary"), []
    left_out = wardround.run(
        content(kind, scheme="leave-site-out"), sites(), progress=lambda _, n: expected.append(n)
    )
    folded = trained(kind, "binary", "kfold")
    evaluation = 2
    training = max(alone.results["rounds"], 13 * (kind == "glm"))  # Its exact fit may end before a fold's.
    assert left_out.results["rounds"] == folded.results["rounds"] == training + evaluation
    assert left_out.results["rounds"] <= expected[-1]
    assert left_out.model.to_json() == alone.model.to_json()
    assert min(left_out.metrics.value["auc"], folded.metrics.value["auc"]) > 0.72


@every_pair
def test_tiny_one_class_and_variable_lacking_sites_do_no_harm(kind, task):
    tables = sites((400, 250, 60, 7, 3), task)
    tables["s1"] = tables["s1"].drop(columns=["marker", "stage"])
    if task != "regression":
        tables["s2"] = tables["s2"][tables["s2"].y == tables["s2"].y.mode()[0]]
    result = wardround.run(content(kind, task, sites={"order": ["s2", "s3"]}), tables)
    assert result.results["flow"]["trained"]["rows"] == sum(map(len, tables.values()))
    assert skill(result, task) > 0.8 * ENOUGH_SKILL[task]


@every_kind
def test_a_first_site_without_events_does_not_set_the_risk(kind):
    tables = sites((100, 400, 300))
    tables["s0"] = with_events(tables["s0"], 0)
    rows, result = pd.concat(tables.values()), wardround.run(content(kind), tables)
    assert result.predict(rows).prediction.mean() == pytest.approx(rows.y.mean(), abs=0.02)


@every_kind
def test_every_augmentation_arm_teaches_and_keeps_risks_right(kind):
    rows, models = pd.concat(sites().values()), {trained(kind, "binary").model.to_json()}
    for train_on in ("real+virtual", "virtual", "real+bootstrap"):
        result = wardround.run(content(kind, augmentation={"train_on": train_on, "rare_share": 0.5}), sites())
        assert skill(result, "binary") > 0.8 * ENOUGH_SKILL["binary"]
        assert result.predict(rows).prediction.mean() == pytest.approx(rows.y.mean(), abs=0.025)
        models.add(result.model.to_json())
    assert len(models) == 4


@every_kind
def test_an_auxiliary_target_is_never_an_input(kind):
    """A copy of the outcome would give a perfect model, if anything read it at prediction."""
    tables = {name: frame.assign(copy=frame.y) for name, frame in sites().items()}
    result = wardround.run(
        content(kind, scheme="leave-site-out", auxiliary={"copy": {"type": "binary"}}), tables
    )
    assert 0.72 < result.metrics.value["auc"] < 0.86
    assert "copy" not in result.model.variables
    new = table(100, 7)
    assert result.predict(new.assign(copy=1)).equals(result.predict(new))


def test_all_kinds_can_be_the_arms_of_one_comparison():
    arms = {kind: {"model": content(kind)["model"]} for kind in KINDS}
    comparison = {"repeats": 2, "arms": arms}
    validation = {"scheme": "holdout", "site": "s0"}
    result = wardround.compare(content(KINDS[0], comparison=comparison, validation=validation), sites())
    assert result.differences.xs("auc", level="metric").value.abs().max() < 0.06
    assert len(result.results["comparison"]["arms"]) == len(KINDS)


def test_steps_have_unique_names_and_tell_the_steward_what_leaves():
    steps = {
        step
        for kind in KINDS
        for step in (*family(kind).steps, *allowed_steps(Study.load(content(kind))).values())
    }
    assert len({step.name() for step in steps}) == len(steps)
    for step in steps:
        assert issubclass(step, SumStep | RelayStep)
        assert step.summary().endswith(".")


@pytest.mark.parametrize(("kind", "task"), UNSUPPORTED)
def test_an_unsupported_pairing_is_refused(kind, task):
    with pytest.raises(InputError, match=f"{kind} .* {task}. Choose another"):
        wardround.run(content(kind, task), sites(task=task))


def test_predicting_never_imports_torch(tmp_path):
    for kind in KINDS:
        trained(kind, "binary").model.save(tmp_path / f"{kind}.json")
    table(10, 0).to_csv(tmp_path / "new.csv", index=False)
    code = (
        f"import sys, wardround\nfor kind in {KINDS}: wardround.predict(kind + '.json', 'new.csv', explain=True)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
