"""An outcome type is one object. This file adds a toy one."""

import numpy as np
import pytest
from simulated import risks, sites, study, table

import wardround
from wardround.common import outcomes
from wardround.common.outcomes.regression import Regression


class Robust(Regression):
    """A number, fitted by a loss that grows only linearly far out."""

    name = "robust"
    loss_name = "log cosh"
    metrics = "median_absolute_error", "mse", "bias"
    report = Regression.report._replace(
        description="robust",
        headline="median_absolute_error",
        site_metric="mse",
        explanation="Half of its guesses are within {median_absolute_error}.",
    )

    def loss(self, scores, y):
        return np.log(np.cosh(4 * (scores[..., 0] - y))) / 16

    def derivatives(self, scores, y):
        return np.tanh(4 * (scores - y[:, None])) / 4, np.ones_like(scores)


@pytest.fixture
def robust():
    outcomes.register(Robust())
    yield
    del outcomes._types["robust"]


def test_a_new_type_trains_by_its_own_loss_and_is_evaluated_and_reported(robust, tmp_path):
    tables, new = sites([1500] * 3, "regression"), table(2000, 9, "regression")
    for frame in tables.values():
        frame.loc[::10, "y"] += 80  # Gross errors, which shift a mean by 8.
    toy = wardround.run(study("robust", {"rounds": 4}), tables, tmp_path, processes=1)
    plain = wardround.run(study("regression", {"rounds": 4}, "none"), tables, processes=1)
    assert np.mean(risks(plain, new) - new.y) == pytest.approx(8, abs=1.5)
    assert np.mean(risks(toy, new) - new.y) < 5
    assert toy.metrics.index.tolist() == ["median_absolute_error", "mse", "bias"]
    assert 5 < toy.metrics.value.median_absolute_error < 12
    assert "Half of its guesses are within" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert wardround.predict(tmp_path, new).equals(toy.predict(new))


@pytest.mark.parametrize("kind", ["mart", "linear", "gatan", "naive_bayes"])
def test_a_kind_that_does_not_know_its_loss_refuses_it_by_name(robust, kind):
    with pytest.raises(wardround.InputError, match=f"{kind} .*robust"):
        wardround.Study.load(study("robust", {"kind": kind}))


def test_an_unknown_type_is_an_error_in_a_study_and_in_a_model_file(tmp_path):
    with pytest.raises(
        wardround.InputError, match=r"no outcome type 'count'.*binary, survival, multiclass, regression"
    ):
        wardround.Study.load(study("count"))
    saved = wardround.run(study("regression", scheme="none"), sites(task="regression")).model.to_json()
    (tmp_path / "model.json").write_text(saved.replace('"task":"regression"', '"task":"count"'))
    with pytest.raises(wardround.InputError, match="model"):
        wardround.Model.load(tmp_path)
