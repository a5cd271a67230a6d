"""`naive_bayes` against scikit-learn's on pooled rows."""

import numpy as np
import pandas as pd
import pytest
from simulated import sites, study
from sklearn.naive_bayes import MultinomialNB

import wardround
from wardround.common.models.family import Job


def words(result, frame):
    """One column for each level and bin."""
    edges = dict(zip(result.model.variables, result.model.predictor.fitted.grid.edges, strict=True))
    bins = {name: pd.cut(frame[name], [-np.inf, *edges[name], np.inf]) for name in ("age", "marker", "noise")}
    return pd.get_dummies(frame.drop(columns="y").assign(**bins))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("sizes", [(4000,), (2500, 3000, 2000)])
def test_it_is_scikit_learns_but_for_the_noise(task, sizes, noiseless, monkeypatch):
    monkeypatch.setattr(Job, "noise", 0)
    tables, settings = sites(sizes, task), {"bins": 4, "smoothing": 0.5, "recalibrate": False}
    result = wardround.run(study(task, {"kind": "naive_bayes", **settings}, "none"), tables)
    rows = pd.concat(tables.values(), ignore_index=True)
    x = words(result, rows)
    assert x.filter(like="age_(").mean().tolist() == pytest.approx([0.25] * 4, abs=0.02)
    reference = MultinomialNB(alpha=0.5).fit(x, rows.y)
    expected = pd.DataFrame(reference.predict_proba(x), columns=[f"p_{c}" for c in reference.classes_])
    found = result.predict(rows).rename(columns={"prediction": "p_1"} if task == "binary" else {})
    found = found.filter(regex="^p_")
    assert found.to_numpy() == pytest.approx(expected[found.columns].to_numpy(), abs=1e-9)


def test_recalibration_undoes_evidence_that_is_counted_twice():
    tables = {name: frame.assign(marker=frame.age, noise=frame.age) for name, frame in sites().items()}
    rows = pd.concat(tables.values())

    def brier(recalibrate):
        content = study(model={"kind": "naive_bayes", "recalibrate": recalibrate}, scheme="none")
        return ((wardround.run(content, tables).predict(rows).prediction - rows.y) ** 2).mean()

    assert brier(True) < brier(False) - 0.01
