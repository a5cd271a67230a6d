"""Riley's criteria against the worked examples of the papers and of R's pmsampsize."""

import numpy as np
import pytest
from simulated import notes, sites, study
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import wardround
from wardround.server.evaluation import riley


def test_binary_development():
    assert list(riley.binary(24, 0.288, 0.174).values()) == [623, 662, 221]
    assert max(riley.binary(30, 0.05, 0.05).values()) == 5249


def test_continuous_development():
    assert max(riley.continuous(25, 0.2, 1.9, 0.6).values()) == 918
    assert max(riley.continuous(20, 0.9, 26.7, 8.7).values()) == 254


def test_validation():
    assert riley.binary_validation(0.8, 0.018)["The AUC to within 0.05"] == 4252
    assert riley.binary_validation(0.7, 0.5)["Observed over expected to within 0.1"] == 385


def test_r2_from_the_auc_is_that_of_a_simulation():
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.2
    x = (rng.normal(size=len(y)) + 1.2 * y)[:, None]
    loss = log_loss(y, LogisticRegression().fit(x, y).predict_proba(x))
    r2 = 1 - np.exp(2 * (loss - log_loss(y, np.full(len(y), y.mean()))))
    assert riley.r2_from_auc(roc_auc_score(y, x), 0.2) == pytest.approx(r2, abs=0.003)


@pytest.mark.parametrize(("rows", "falls_short"), [(50, True), (500, False)])
def test_a_study_that_falls_short_gets_a_note(rows, falls_short):
    result = wardround.run(study(model={"kind": "naive_bayes"}), sites([rows] * 3))
    size = result.results["sample_size"]
    assert (size["patients"], size["parameters"]) == (3 * rows, 6)
    assert ("Riley" in notes(result)) == falls_short
