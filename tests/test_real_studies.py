"""Whole studies on public data."""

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


def test_a_site_of_three_patients_is_left_out_by_name(data, tmp_path):
    cli("split", data / "indo/indo_rct.csv", "--by", "site", "--out", tmp_path / "sites")
    cli("init", tmp_path / "sites", "--outcome", "outcome", "--out", tmp_path / "study.toml")
    done = cli("run", tmp_path / "study.toml", "--sites", tmp_path / "sites", "--out", tmp_path / "run")
    expected = "Left out, with fewer patients than the floor: 4_Case."
    assert expected in done.stdout
    assert expected in (tmp_path / "run/results.json").read_text()
