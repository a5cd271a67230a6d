"""What a release wrote must open in every later one. The simulated files in stored/ are never rewritten."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import wardround
from wardround.client.settings import SiteSettings

STORED = Path(__file__).parent / "stored/format1"
PREDICTIONS = pd.read_csv(STORED / "predictions.csv")


@pytest.mark.parametrize("kind", PREDICTIONS.columns)
def test_a_stored_model_predicts_what_it_did(kind):
    scored = wardround.predict(STORED / f"{kind}.json", STORED / "patients.csv")
    assert scored.prediction.tolist() == pytest.approx(PREDICTIONS[kind].tolist(), abs=1e-6)


def test_stored_settings_open():
    assert wardround.Study.load(STORED / "study.toml").model.trees == 6
    assert SiteSettings.load(STORED / "patients.toml").floor == 7


def test_stored_results_still_draw(tmp_path):
    shutil.copy(STORED / "results.json", tmp_path)
    [page] = wardround.report(tmp_path)
    assert "Simulated" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("replies", [9, 8])
def test_an_interrupted_run_resumes(tmp_path, replies):
    """With 8, one site has yet to answer a sum, and its masks must cancel those that were stored."""
    folder = shutil.copytree(STORED / "interrupted", tmp_path / "interrupted")
    before = b"".join((folder / "run/journal.jsonl").read_bytes().splitlines(keepends=True)[: 1 + replies])
    (folder / "run/journal.jsonl").write_bytes(before)
    resumed = wardround.run(folder / "study.toml", folder / "sites", folder / "run", resume=True)
    assert resumed.model.to_json() == wardround.run(folder / "study.toml", folder / "sites").model.to_json()
    assert (folder / "run/journal.jsonl").read_bytes().startswith(before)
