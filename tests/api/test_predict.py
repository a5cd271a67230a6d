import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated import QUICK_TREES, VARIABLES, cli, sites, study, table

import wardround


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tables = sites()
    tables["s0"] = tables["s0"].drop(columns="noise")
    return wardround.run(study(model=QUICK_TREES, scheme="none"), tables, tmp_path_factory.mktemp("run"))


def test_the_command_writes_a_row_for_each_row_in_order(run, tmp_path):
    frame = table(30, 1).drop(columns="y").astype(object)
    frame.loc[3] = np.nan
    frame.loc[5, ["stage", "age"]] = ["Z", "unknown text"]
    frame[frame.columns[::-1]].to_csv(tmp_path / "new.csv", index=False, sep=";")
    arguments = "predict", run.folder / "model.json", tmp_path / "new.csv", "--out", tmp_path / "out.csv"
    done = cli(*arguments)
    assert "`stage`: 1 unknown" in done.stderr
    frame.loc[5, ["stage", "age"]] = np.nan
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == pytest.approx(
        run.predict(frame).prediction.tolist()
    )
    assert cli(*arguments).returncode == 2


def test_contributions_add_up_to_the_score(run):
    scored = run.predict(table(200, 1), explain=True)
    assert expit(scored.score).tolist() == pytest.approx(scored.prediction.tolist())
    assert np.ptp(scored.score - scored.filter(like="contribution_").sum(axis=1)) < 1e-9
    assert scored.filter(like="contribution_").abs().mean().idxmax() == "contribution_age"
    assert run.importance.index[0] == "age"
    assert run.importance.age == pytest.approx(scored.contribution_age.abs().mean(), rel=0.2)


def test_only_a_variable_that_some_site_lacked_may_be_absent_unasked(run):
    frame = table(20, 1)
    assert run.predict(frame.drop(columns="noise")).attrs["notes"]
    with pytest.raises(wardround.InputError, match="no column `age`"):
        run.predict(frame.rename(columns={"age": "years"}))
    assert len(wardround.predict(run.folder, frame.drop(columns="age"), allow_absent=True)) == 20


def test_a_class_name_stays_text_in_a_spreadsheet(tmp_path):
    content = study(
        "multiclass", outcome={"name": "y", "type": "multiclass", "levels": ["=low()", "mid", "high"]}
    )
    tables = {
        name: frame.replace({"y": {"low": "=low()"}}) for name, frame in sites(task="multiclass").items()
    }
    scored = wardround.predict(wardround.run(content, tables).model, table(50, 0), tmp_path / "out.csv")
    assert scored.filter(like="p_").sum(axis=1).tolist() == pytest.approx([1] * 50)
    assert "'=low()" in set(pd.read_csv(tmp_path / "out.csv").prediction)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda model: model.update(format=3), "newer format"),
        (lambda model: model["predictor"].update(kind="os"), "damaged"),
        (lambda model: model["predictor"]["fitted"]["grid"]["levels"].pop(), "damaged"),
        (lambda model: model.clear(), "not a wardround model"),
    ],
)
def test_a_bad_model_file_is_refused(run, tmp_path, damage, complaint):
    content = json.loads((run.folder / "model.json").read_text())
    damage(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(wardround.InputError, match=complaint):
        wardround.predict(tmp_path / "model.json", table(5, 0))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_no_variable_is_credited_with_the_intercept(task):
    variables = {"noise": VARIABLES["noise"]} | VARIABLES
    tables = sites((700, 600), task, shift=-2.5)
    result = wardround.run(study(task, QUICK_TREES, "none", variables=variables), tables)
    scored = result.predict(pd.concat(tables.values()), explain=True)
    assert abs(scored.contribution_noise.mean()) < 0.01 * scored.score.std()
    assert result.importance.noise < result.importance.age / 4


def test_another_unit_is_refused_and_an_empty_column_noted(run):
    frame = table(40, 1)
    with pytest.raises(wardround.InputError, match="`age` is typically"):
        run.predict(frame.assign(age=frame.age * 12))
    assert len(run.predict(frame.assign(age=frame.age * 12), trust_scale=True)) == 40
    assert len(run.predict(frame.assign(age=frame.age + 30))) == 40
    assert run.predict(frame.assign(age=np.nan)).attrs["notes"] == ["`age` is empty in every row."]


def test_scores_are_not_written_under_another_formats_name(run, tmp_path):
    with pytest.raises(wardround.InputError, match=r"ends in \.csv"):
        run.predict(table(5, 0), out=tmp_path / "scores.xlsx")


def test_whole_numbered_classes_come_back_as_numbers():
    content = study(outcome={"name": "y", "type": "multiclass", "levels": [1, 2, 3]})
    tables = {
        name: f.assign(y=f.y.map({"low": 1, "mid": 2, "high": 3}))
        for name, f in sites(task="multiclass").items()
    }
    assert (wardround.run(content, tables).predict(tables["s0"]).prediction == tables["s0"].y).mean() > 0.45
