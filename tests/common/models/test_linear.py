"""`linear` against scikit-learn's fit of the same objective on pooled rows."""

import numpy as np
import pandas as pd
import pytest
from simulated import fitted_view, notes, sites, study, table, with_events
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

import wardround
from wardround.common.errors import InputError
from wardround.common.models.dense import MISSING, NUMBER, Encoding, may_relay
from wardround.common.models.family import Job

ROWS = 650


def linear(task="binary", **settings):
    return study(task, {"kind": "linear", **settings}, "none")


def encoded(result, frame):
    frame = frame.assign(smoker=frame.smoker == "yes", stage=frame.stage.map({"A": 0, "B": 1, "C": 2}))
    return result.model.predictor.fitted.encoding.encode(frame.drop(columns="y").to_numpy(float))


@pytest.mark.parametrize(
    ("task", "settings", "reference"),
    [
        ("binary", {"alpha": 1 / ROWS}, LogisticRegression(tol=1e-8)),
        ("binary", {"alpha": 0.05}, LogisticRegression(C=1 / (0.05 * ROWS), tol=1e-8)),
        ("multiclass", {"alpha": 1 / ROWS}, LogisticRegression(tol=1e-8)),
        ("regression", {"alpha": 1 / ROWS}, Ridge()),
        ("regression", {"penalty": "l1", "alpha": 0.05}, Lasso(0.05, tol=1e-8)),
    ],
)
def test_the_weights_are_those_of_the_pooled_optimum(task, settings, reference, noiseless, monkeypatch):
    monkeypatch.setattr(Job, "reach", 10)
    tables = sites(task=task)
    result, rows = wardround.run(linear(task, **settings), tables), pd.concat(tables.values())
    predictor = result.model.predictor
    y = (
        rows.y.map({"low": 0, "mid": 1, "high": 2})
        if task == "multiclass"
        else rows.y / predictor.outcome.spread
    )
    expected = np.atleast_2d(reference.fit(encoded(result, rows), y).coef_).T
    assert predictor.fitted.weights == pytest.approx(expected, abs=0.01)
    assert np.array_equal(predictor.fitted.weights == 0, expected == 0)


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        ("hinge", LinearSVC(loss="hinge", class_weight="balanced", max_iter=100_000)),
        ("squared", RidgeClassifier()),
    ],
)
def test_other_losses_point_the_same_way_and_give_risks_for_a_rare_outcome(loss, reference):
    tables = sites((900, 600), shift=-2.5)
    result, rows = wardround.run(linear(loss=loss), tables), pd.concat(tables.values())
    expected = reference.fit(x := encoded(result, rows), rows.y).decision_function(x)
    assert np.corrcoef(x @ result.model.predictor.fitted.weights[:, 0], expected)[0, 1] > 0.995
    assert result.predict(rows).prediction.mean() == pytest.approx(rows.y.mean(), abs=0.002)


def test_the_laps_alone_come_close():
    tables, new = sites(), table(3000, 9)
    laps, closed = (wardround.run(linear(closing_rounds=n), tables).predict(new).prediction for n in (0, 10))
    assert roc_auc_score(new.y, laps) == pytest.approx(roc_auc_score(new.y, closed), abs=0.005)


def test_sites_too_small_for_a_turn_still_count_in_the_sums(noiseless):
    rows, new = table(420, 0).assign(marker=lambda frame: frame.marker.fillna(0)), table(3000, 9)
    content = linear() | {"variables": {name: {"type": "number"} for name in ("age", "marker", "noise")}}
    small, pooled = (wardround.run(content, {f"s{i}": rows[i::n] for i in range(n)}) for n in (60, 1))
    assert "too few patients" in notes(small)
    assert not small.results["model"]["progress"]["points"]
    assert np.abs(small.predict(new).prediction - pooled.predict(new).prediction).max() < 0.02


def test_noise_keeps_the_default_fit_near_the_pooled_one():
    tables, new = sites((900, 700, 400)), table(3000, 9)
    result, rows = wardround.run(linear(), tables), pd.concat(tables.values())
    pooled = LogisticRegression().fit(encoded(result, rows), rows.y).predict_proba(encoded(result, new))[:, 1]
    assert np.abs(result.predict(new).prediction - pooled).mean() < 0.015


def test_a_lone_event_leaves_no_trace_in_its_sites_update():
    view, [rows] = fitted_view(linear(), {"a": with_events(table(300, 0), 1)}, binned=False)
    x = Encoding.of(view.layout).encode(rows.values)
    teach, patients = may_relay(rows, x, rows.y, view.layout.outcome)
    assert (patients, teach.sum(), rows.y[teach].sum()) == (299, 299, 0)


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="cannot use the hinge loss"):
        wardround.run(linear("regression", loss="hinge"), sites(task="regression"))
    with pytest.raises(InputError, match="diverged"):
        wardround.run(linear("regression", learning_rate=10), sites(task="regression"))
    with pytest.raises(InputError, match="could reveal a patient's row"):
        wardround.run(linear(), {"only": with_events(table(200, 0), 3)})


def test_each_variable_gets_the_columns_that_the_manual_says():
    view, _ = fitted_view(linear(), sites())
    encoding = Encoding.of(view.layout.replace(unused=[2]))
    columns = list(zip(encoding.variable, encoding.holds, strict=True))
    assert columns == [(0, NUMBER), (1, NUMBER), (1, MISSING), (3, 1), (4, 0), (4, 1), (4, 2)]
    for damage in ({"spread": 0 * encoding.spread}, {"centre": encoding.centre[1:]}):
        with pytest.raises(ValueError, match="positive spread"):
            encoding.replace(**damage)
