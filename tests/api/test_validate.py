"""External and temporal validation, and comparators, against scikit-learn on the same rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from simulated import cli, notes, on_disk, risks, sites, study
from sklearn.metrics import accuracy_score, brier_score_loss, r2_score, roc_auc_score

import wardround

GLM = {"kind": "glm"}


def scored(tables):
    return {name: frame.assign(old=expit((frame.age - 70) / 10)) for name, frame in tables.items()}


@pytest.fixture(scope="module")
def developed():
    return wardround.run(study(model=GLM, comparators={"old": {"scale": "risk"}}), scored(sites()))


def new_sites(sizes=(400, 300), task="binary", **options):
    return sites(sizes, task, seed=7, **options)


@pytest.mark.parametrize(("sizes", "tolerance"), [((300,), 0.004), ((3000, 1500, 500), 0.002)])
def test_the_saved_model_is_tested_as_it_is(developed, sizes, tolerance):
    tables = scored(new_sites(sizes))
    result, rows = wardround.validate(developed.model, tables), pd.concat(tables)
    predicted, old = risks(developed, rows), result.results["comparators"]["old"]
    assert result.metrics.value["auc"] == pytest.approx(roc_auc_score(rows.y, predicted), abs=tolerance)
    assert old["metrics"]["auc"]["value"] == pytest.approx(roc_auc_score(rows.y, rows.old), abs=tolerance)
    brier = brier_score_loss(rows.y, rows.old)
    assert old["metrics"]["brier"]["value"] == pytest.approx(
        brier, abs=4 / len(rows)
    )  # A patient of noise, 4 times.
    assert result.model == developed.model
    assert result.results["rounds"] <= 6
    groups = result.results["table_one"]["against_development"]["groups"]
    assert [(group["name"], group["rows"]) for group in groups] == [
        ("Development", 650),
        ("Validation", len(rows)),
    ]


@pytest.mark.parametrize("task", ["regression", "multiclass"])
@pytest.mark.parametrize("model", [GLM, {"kind": "trees", "rounds": 3}], ids=lambda model: model["kind"])
def test_other_outcomes(task, model):
    saved = wardround.run(study(task, model, "none"), sites(task=task)).model
    tables = new_sites(task=task)
    result, rows = wardround.validate(saved, tables, recalibrate=True), pd.concat(tables)
    name, score = ("r2", r2_score) if task == "regression" else ("accuracy", accuracy_score)
    expected = score(rows.y, wardround.predict(saved, rows).prediction)
    assert result.metrics.value[name] == pytest.approx(expected, abs=0.01)
    assert score(rows.y, wardround.predict(result.model, rows).prediction) > expected - 0.02


def test_recalibration_is_a_logistic_regression_on_the_old_log_odds(developed, tmp_path):
    tables = new_sites((1500, 1500), shift=0.5)
    result, rows = (
        wardround.validate(developed.model, tables, tmp_path / "out", recalibrate=True),
        pd.concat(tables),
    )
    before = sm.add_constant(logit(risks(developed, rows)))
    theirs = sm.Logit(rows.y.to_numpy(), before).fit(disp=0).predict(before)
    assert wardround.predict(tmp_path / "out" / "model.json", rows).prediction.to_numpy() == pytest.approx(
        theirs, abs=0.02
    )
    assert result.metrics.value["calibration_intercept"] > 1  # Still that of the model as it was.
    assert "too low" in notes(result)


def test_an_absent_comparator_is_skipped_and_predict_needs_none(developed):
    result = wardround.validate(developed.model, new_sites())
    assert not result.results["comparators"]
    assert "too few test patients have the comparator: old" in notes(result)
    assert "old" not in developed.model.inputs


def test_sites_under_the_floor_are_tested_together(developed):
    tables = new_sites([200, *[4] * 12])
    result, rows = wardround.validate(developed.model, tables), pd.concat(tables)
    assert result.metrics.value["auc"] == pytest.approx(
        roc_auc_score(rows.y, risks(developed, rows)), abs=0.03
    )


@pytest.mark.parametrize("kind", ["trees", "linear", "mart"])
def test_a_model_of_the_first_release(kind, tmp_path):
    model, rows = Path(__file__).parents[1] / "stored" / "format1" / f"{kind}.json", new_sites([500])["s0"]
    result = wardround.validate(model, {"new": rows}, tmp_path / "out")
    expected = roc_auc_score(rows.y, wardround.predict(model, rows).prediction)
    assert result.metrics.value["auc"] == pytest.approx(expected, abs=0.004)


def test_from_the_command_line(developed, tmp_path):
    _, folder = on_disk(tmp_path, {}, scored(new_sites()))
    (tmp_path / "model.json").write_text(developed.model.model_dump_json())
    done = cli("validate", tmp_path / "model.json", "--sites", folder, "--out", tmp_path / "out")
    assert "External validation on 700" in done.stdout, done.stderr
    page = (tmp_path / "out" / "report.html").read_text()
    assert "external validation" in page
    assert json.loads((tmp_path / "out" / "results.json").read_text())["validation"]["scheme"] == "external"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.kind": "trees"}, "trains nothing"),
        ({"variables.stage.levels": ["A", "B"]}, "keep their names"),
    ],
)
def test_validate_cannot_change_the_model(developed, overrides, message):
    with pytest.raises(wardround.InputError, match=message):
        wardround.validate(developed.model, new_sites(), overrides=overrides)


@pytest.mark.parametrize(
    ("comparator", "values"),
    [
        ({"scale": "logit", "formula": "(age - 70) / 10"}, lambda rows: expit((rows.age - 70) / 10)),
        (
            {"scale": "score", "formula": "(age >= 65) + smoker"},
            lambda rows: (rows.age >= 65) * 1 + (rows.smoker == "yes"),
        ),
        ({"scale": "score", "formula": "100 * marker"}, lambda rows: rows.marker),
    ],
)
def test_a_comparator_is_judged_on_the_patients_who_have_it(developed, comparator, values):
    tables = new_sites((900, 600))
    result = wardround.validate(developed.model, tables, overrides={"comparators.score": comparator})
    rows, found = (
        pd.concat(tables).assign(score=values).dropna(subset="score"),
        result.results["comparators"]["score"],
    )
    ours, theirs = roc_auc_score(rows.y, risks(developed, rows)), roc_auc_score(rows.y, rows.score)
    assert found["metrics"]["auc"]["value"] == pytest.approx(theirs, abs=0.004)
    assert found["differences"]["auc"]["value"] == pytest.approx(ours - theirs, abs=0.006)
    assert found["rows"] == pytest.approx(len(rows), abs=6)
    assert ("brier" in found["metrics"]) == (comparator["scale"] == "logit")


def test_a_comparator_of_a_number(noiseless):
    tables = sites(task="regression")
    comparators = {"old": {"scale": "value", "formula": "20 + 1.2 * age"}}
    result, rows = wardround.run(study("regression", GLM, comparators=comparators), tables), pd.concat(tables)
    found = result.results["comparators"]["old"]["metrics"]["r2"]["value"]
    assert found == pytest.approx(r2_score(rows.y, 20 + 1.2 * rows.age), abs=0.002)


def test_classes_have_no_comparator():
    with pytest.raises(wardround.InputError, match="multiclass outcome cannot be compared"):
        wardround.run(study("multiclass", comparators={"old": {"scale": "risk"}}), {})


def dated(tables):
    days = lambda frame: pd.to_timedelta(np.arange(len(frame)) * 1000 // len(frame), "D")  # noqa: E731
    return {
        name: frame.assign(seen=pd.Timestamp("2020-01-01") + days(frame)) for name, frame in tables.items()
    }


def temporal(model=GLM):
    validation = {"scheme": "temporal", "time": "seen", "split": "2021-09-01"}
    return study(model=model, sources={"seen": {"type": "date"}}, validation=validation)


@pytest.mark.parametrize("model", [GLM, {"kind": "trees", "rounds": 3}], ids=lambda model: model["kind"])
def test_temporal_validation_tests_on_later_patients(model):
    tables = dated(sites((600, 400, 300)))
    tables["late"] = new_sites([100])["s0"].assign(seen=pd.Timestamp("2022-03-01"))
    result, later = wardround.run(temporal(model), tables), pd.concat(tables).query("seen >= '2021-09-01'")
    assert result.results["tested"]["rows"] == pytest.approx(len(later), abs=8)
    assert result.metrics.value["auc"] == pytest.approx(
        roc_auc_score(later.y, risks(result, later)), abs=0.006
    )


def test_later_patients_shape_nothing(noiseless):
    tables = dated(sites())
    changed = {
        name: frame.assign(age=frame.age + 30 * (late := frame.seen >= "2021-09-01"), y=frame.y ^ late)
        for name, frame in tables.items()
    }
    one, other = (wardround.run(temporal(), each) for each in (tables, changed))
    assert risks(one, tables["s0"]) == pytest.approx(risks(other, tables["s0"]))


@pytest.mark.parametrize("seed", range(4))
def test_a_scales_top_value_is_no_quartile_beyond_it(developed, seed):
    """As with the Glasgow coma scale, on which most patients have 15."""
    rows, rng = sites([380], seed=seed)["s0"], np.random.default_rng(seed)
    scale = np.where(rng.random(380) < 0.6, 15, rng.choice([3, 6, 8, 10, 11, 12, 13, 14, 14, 14], 380))
    variables = wardround.validate(developed.model, {"new": rows.assign(noise=scale)}).results["variables"]
    assert variables[2]["quartiles"][1:] == [15, 15]


def test_the_training_sites_are_no_external_validation(developed):
    assert "no external validation if" in notes(wardround.validate(developed.model, sites()))
    assert "no external validation" not in notes(
        wardround.validate(developed.model, {"new": new_sites()["s0"]})
    )


def test_a_comparator_that_is_the_wrong_way_round_is_named(developed):
    overrides = {"comparators.old": {"scale": "score", "formula": "0 - age"}}
    result = wardround.validate(developed.model, new_sites(), overrides=overrides)
    assert "wrong way round" in notes(result)
    assert "Not known" in result._repr_html_()


def test_a_comparators_r2_follows_from_its_mse():
    comparators = {"old": {"scale": "value", "formula": "20 + 1.2 * age"}}
    found = wardround.run(study("regression", GLM, comparators=comparators), sites(task="regression")).results
    ours, theirs = (
        [own[n]["value"] for n in ("mse", "r2")]
        for own in (found["metrics"], found["comparators"]["old"]["metrics"])
    )
    assert theirs[0] / (1 - theirs[1]) == pytest.approx(ours[0] / (1 - ours[1]))
