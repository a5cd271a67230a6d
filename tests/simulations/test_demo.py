import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

from wardround import InputError, Study
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import find_site_tables, read_table
from wardround.client.settings import SiteSettings
from wardround.simulations.demo import simulate, write_demo
from wardround.simulations.demo.exports import SLIPS
from wardround.simulations.demo.hospitals import HOSPITALS

UNCONFIRMED = {("birch", "splenomegaly"): "Splenomegalie", ("fir", "beta2_microglobulin"): "B2M"}


@pytest.fixture(scope="module", params=[0, 7])
def demo(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder, request.param)
    return Study.load(folder / "study.toml"), find_site_tables(folder / "sites"), simulate(request.param)


def encoded(truth, study):
    return pd.DataFrame(
        {
            name: truth[name].map({level: code for code, level in enumerate(column.labels)})
            if column.labels
            else truth[name]
            for name, column in study.columns.items()
        }
    ).astype(float)


def test_it_has_the_papers_shape(demo):
    study, paths, truth = demo
    pooled = pd.concat(truth.values())
    assert "Simulated" in study.name and len(study.variables) == 41
    assert list(paths) == list(truth) and len(paths) == 10
    assert len({path.suffix for path in paths.values()}) == 6
    assert len(pooled) == pooled["patient_id"].nunique() == 5008
    assert 0.05 < (pooled["lymphoma"] == "yes").mean() < 0.075


@pytest.mark.parametrize("hospital", HOSPITALS, ids=lambda hospital: hospital.name)
def test_each_file_harmonizes_to_the_truth(demo, hospital):
    study, paths, truth = demo
    path, expected = paths[hospital.name], encoded(truth[hospital.name], study)
    expected = pd.concat([expected, expected[: hospital.repeats]], ignore_index=True)
    result = harmonize(read_table(path), study, SiteSettings.beside(path))
    assert len(np.unique(result.patients)) == hospital.patients
    for name, record in result.columns.items():
        suggestion = UNCONFIRMED.get((hospital.name, name))
        assert record.suggestion == suggestion
        assert (record.status == "absent") == bool(suggestion or name in hospital.untested), name
        if record.status == "absent":
            continue
        read, true = result.values[name], expected[name]
        lost = read.isna() & true.notna()
        assert lost.sum() == record.unreadable + record.impossible, name
        assert lost[: hospital.patients].sum() == (SLIPS if name in hospital.slips else 0), name
        rounding = 2e-3 if name in hospital.units else 0
        np.testing.assert_allclose(read[~lost], true[~lost], rtol=rounding, err_msg=name)


def test_the_risk_can_be_learned_but_not_perfectly(demo):
    study, _, truth = demo
    table = encoded(pd.concat(truth.values()), study)
    outcome, inputs = table.pop("lymphoma"), scale(table.fillna(table.median()))
    risk = cross_val_predict(LogisticRegression(C=0.05), inputs, outcome, method="decision_function")
    assert 0.78 < roc_auc_score(outcome, risk) < 0.92


def test_the_seed_decides_the_patients():
    assert simulate(3)["oak"].equals(simulate(3)["oak"])
    assert not simulate(3)["oak"].equals(simulate(4)["oak"])


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
