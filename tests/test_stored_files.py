"""What a release wrote must open in every later one. The simulated files in stored/ are never rewritten."""

import json
import re
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest

import wardround
from wardround.client.settings import SiteSettings

STORED = Path(__file__).parent / "stored/format1"
PREDICTIONS = pd.read_csv(STORED / "predictions.csv")
# As release 873a3ac gave them: the hash of the study that the kits approve, and the seal of s0's log.
HASH = "b329480452c2f16b15e91f5b5da8b1bcb69bbad25ef1f9626d66a988efb8cc82"
SEAL = "67bff2a9a13a142c6e10e34f19cf5210bd96fd57669bf902b479f7d2ee3355c7"
OLD_SUM = "sum without noise; its partners were not logged"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kind", PREDICTIONS.columns)
def test_a_stored_model_predicts_what_it_did(kind):
    scored = wardround.predict(STORED / f"{kind}.json", STORED / "patients.csv")
    assert scored.prediction.tolist() == pytest.approx(PREDICTIONS[kind].tolist(), abs=1e-6)


def test_stored_settings_open():
    assert wardround.Study.load(STORED / "study.toml").model.trees == 6
    assert SiteSettings.load(STORED / "patients.toml").floor == 7


def test_stored_results_still_draw_and_claim_no_noise(tmp_path):
    shutil.copy(STORED / "results.json", tmp_path)
    page, *exported = wardround.report(tmp_path, tmp_path / "export")
    text, stored = page.read_text(encoding="utf-8"), json.loads((STORED / "results.json").read_bytes())
    assert "Simulated" in text and f"AUC {stored['metrics']['auc']['value']:.3f}" in text
    assert "merged its rare values" in text
    assert not re.search(r"≈|(with|carr\w+)( a little)? noise|\bNone\b", text)
    assert {"roc.svg", "characteristics.csv", "effect-1.svg"} <= {path.name for path in exported}
    assert (tmp_path / "results.json").read_bytes() == (STORED / "results.json").read_bytes()


@pytest.fixture
def interrupted(tmp_path):
    """The study, the sites and the folder of a run that release 873a3ac did not finish."""
    folder = shutil.copytree(STORED / "interrupted", tmp_path / "interrupted")
    return folder / "study.toml", folder / "sites", folder / "run"


def test_a_local_run_of_format_2_starts_again_and_keeps_its_journal(second):
    journal, study, sites = second / "local-run/journal.jsonl", second / "study.toml", second / "tables"
    before = journal.read_bytes()
    resumed = wardround.run(study, sites, journal.parent, resume=True)
    assert journal.with_stem("journal-format2").read_bytes() == before
    assert resumed.model.to_json() == wardround.run(study, sites).model.to_json()


def test_a_stored_kit_gets_todays_compose_file_and_keeps_its_own(kits, second):
    for kit in (kits[0], second / "kits/coordinator"):
        before = (kit / "docker-compose.yml").read_bytes()
        assert kit / "docker-compose.yml.old" in wardround.upgrade(kit)
        assert (kit / "docker-compose.yml.old").read_bytes() == before
        assert "mem_limit" in (kit / "docker-compose.yml").read_text() and wardround.upgrade(kit) == []
