"""Whole studies on public data."""

import json
from pathlib import Path

import pandas as pd
import pytest
from simulated import cli
from sklearn.metrics import roc_auc_score

import wardround

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(("kind", "least"), [("mart", 0.77), ("trees", 0.792)])
def test_ten_stroke_hospitals_predict_the_others(data, kind, least):
    table = pd.read_csv(data / "ist/ist.csv", encoding="latin-1", low_memory=False)
    trains = table.HOSPNUM.isin(table.HOSPNUM.value_counts().index[:10])
    overrides = {"model.kind": kind, "validation.scheme": "none"}
    result = wardround.run(
        EXAMPLES / "stroke.toml", dict(list(table[trains].groupby("HOSPNUM"))), overrides=overrides
    )
    assert roc_auc_score(table.ID14[~trains], result.predict(table[~trains]).prediction) >= least


def test_the_heart_example_runs_from_its_files_and_reports_scikit_learns_auc(data):
    overrides = {"validation": {"scheme": "holdout", "site": ["cleveland", "va"]}}
    result = wardround.run(EXAMPLES / "heart.toml", data / "heart", overrides=overrides)
    paths = [data / "heart/cleveland.csv", data / "heart/va.csv"]
    expected = roc_auc_score(
        pd.concat(map(pd.read_csv, paths)).num > 0, pd.concat(map(result.predict, paths)).prediction
    )
    assert result.metrics.value.auc == pytest.approx(expected, abs=0.002)
    assert expected > 0.8


def test_a_site_of_three_patients_counts_in_the_totals_and_shows_no_figure_of_its_own(data, tmp_path):
    source = data / "indo/indo_rct.csv"
    cli("split", source, "--by", "site", "--out", tmp_path / "sites")
    cli("init", tmp_path / "sites", "--outcome", "outcome", "--out", tmp_path / "study.toml")
    done = cli("run", tmp_path / "study.toml", "--sites", tmp_path / "sites", "--out", tmp_path / "run")
    assert "so they count only in sums with other sites: 4_Case." in done.stdout
    results, table = json.loads((tmp_path / "run/results.json").read_text()), pd.read_csv(source)
    [small] = [site for site in results["sites"] if site["name"] == "4_Case"]
    assert (table.site == "4_Case").sum() == 3
    assert [small[key] for key in ("role", "patients", "events", "metrics")] == ["trained", None, None, {}]
    assert results["flow"]["trained"]["patients"] == results["tested"]["rows"] == len(table)
    assert results["tested"]["events"] == (table.outcome == "1_yes").sum()


def test_the_tutorials_patient_characteristics_are_those_of_its_files(data, tmp_path):
    study = tmp_path / "study.toml"
    cli("init", data / "heart", "--outcome=num", "--positive=1,2,3,4", "--missing=chol=0", "--out", study)
    quick = {"model.kind": "naive_bayes", "validation.scheme": "none"}
    variables = wardround.run(study, data / "heart", overrides=quick).results["variables"]
    table = pd.concat(pd.read_csv(path, na_values="?") for path in (data / "heart").glob("*.csv"))
    table["chol"] = table.chol.mask(table.chol == 0)
    assert len(variables) == 13
    for variable in variables:
        known, missing = table[variable["name"]].dropna(), table[variable["name"]].isna().sum()
        assert variable["missing"] == (None if 0 < missing < 5 else missing)
        if "levels" in variable:
            counts = known.value_counts().sort_index()
            for (level, shown), true in zip(variable["levels"].items(), counts, strict=True):
                assert abs(shown - true) <= 3 * (level in variable["approximate"])
        else:
            assert variable["mean"] == pytest.approx(known.mean())
            for share, value in zip((0.25, 0.5, 0.75), variable["quartiles"], strict=True):
                assert (known < value).mean() - 0.01 <= share <= (known <= value).mean() + 0.01
