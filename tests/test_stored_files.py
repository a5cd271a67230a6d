"""What a release wrote must open in every later one. The simulated files in stored/ are never rewritten."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from deployment.offline import without_network
from simulated import cli

import wardround
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.models.model_file import Model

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


@pytest.mark.parametrize("replies", [9, 8])
def test_an_interrupted_run_is_finished_and_its_journal_set_aside(interrupted, replies):
    """With 8, one site has yet to answer a sum."""
    study, sites, run = interrupted
    before = b"".join((run / "journal.jsonl").read_bytes().splitlines(keepends=True)[: 1 + replies])
    (run / "journal.jsonl").write_bytes(before)
    log = (run / "sites/s0/log.jsonl").read_bytes()
    done = cli("run", study, "--sites", sites, "--out", run, "--resume")
    aside = run / "journal-format1.jsonl"
    assert done.returncode == 0, done.stderr
    assert "starts again" in done.stderr and str(aside) in done.stderr
    assert aside.read_bytes() == before and mode(aside) == 0o600
    assert not (run / "journal.jsonl").exists()
    assert (run / "sites/s0/log.jsonl").read_bytes().startswith(log)
    assert Model.load(run / "model.json").to_json() == wardround.run(study, sites).model.to_json()


def test_an_old_journal_is_moved_only_to_resume_its_own_study_and_replaces_nothing(interrupted):
    run = interrupted[2]
    with pytest.raises(InputError, match="--resume"):
        wardround.run(*interrupted)
    with pytest.raises(InputError, match="another study"):
        wardround.run(*interrupted, resume=True, overrides={"seed": 1})
    (run / "journal-format1.jsonl").write_text("mine")
    with pytest.raises(InputError, match="journal-format1"):
        wardround.run(*interrupted, resume=True)
    assert (run / "journal-format1.jsonl").read_text() == "mine"
    assert (run / "journal.jsonl").read_bytes() == (STORED / "interrupted/run/journal.jsonl").read_bytes()


@pytest.mark.parametrize("keep", [False, True])
def test_the_journal_is_its_owners_alone_and_goes_when_the_run_ends(interrupted, tmp_path, keep):
    (study, sites, _), journal, modes = interrupted, tmp_path / "new/journal.jsonl", set()
    usual = os.umask(0)
    try:
        wardround.run(
            study, sites, journal.parent, keep_journal=keep, progress=lambda *_: modes.add(mode(journal))
        )
    finally:
        os.umask(usual)
    assert modes == {0o600}
    assert journal.exists() == keep
    with pytest.raises(InputError, match="holds a finished run"):
        wardround.run(study, sites, journal.parent, resume=True)


def test_the_command_keeps_the_journal_when_asked(interrupted, tmp_path):
    study, sites, _ = interrupted
    assert cli("run", study, "--sites", sites, "--out", tmp_path / "new", "--keep-journal").returncode == 0
    assert json.loads((tmp_path / "new/journal.jsonl").read_text().splitlines()[0])["format"] == 3


@pytest.fixture
def kits(tmp_path):
    """Three sites at which release 873a3ac approved and ran the interrupted run's study. The keys are throwaways."""
    folder = shutil.copytree(STORED / "kits", tmp_path / "kits")
    for key in folder.glob("*/keys/*"):
        key.chmod(0o600)  # Git does not keep this.
    return sorted(folder.iterdir())


def test_a_stored_kit_approval_and_log_open_whole(kits):
    found, study = wardround.audit(kits[0]), wardround.Study.load(STORED / "interrupted/study.toml")
    assert (found.site, found.faults, found.seal) == ("s0", [], SEAL)
    assert found.entries.event.tolist() == ["approved"] + ["answered"] * 9
    assert wardround.audit_entry(2, kits[0])["reply"]["records"][0]["name"] == "s0"
    assert found.replies.set_index("reply").form["ClassCounts"] == OLD_SUM
    assert wardround.approvals(kits[0]).to_numpy().tolist() == [[HASH, "Simulated", "to confirm"]]
    assert wardround.review(HASH[:12], kits[0]).study == study
    assert cli("audit", "--kit", kits[0], "--all").returncode == 0


def test_a_stored_approval_is_refused_until_it_is_confirmed_and_serves_after(kits):
    study, log = wardround.Study.load(STORED / "interrupted/study.toml"), kits[0] / "state/log.jsonl"
    before = log.read_bytes()
    for kit in kits[1:]:
        wardround.approve(HASH[:12], kit)
    with pytest.raises(InputError, match=f"must confirm it once.*wardround approve {HASH[:12]}"):
        without_network(study, kits)
    assert "wardround approve HASH" in cli("approve", "--kit", kits[0]).stdout
    confirmed = cli("approve", HASH[:12], "--kit", kits[0], "--yes")
    assert confirmed.returncode == 0 and "under an earlier version" in confirmed.stdout
    assert wardround.approvals(kits[0]).state.tolist() == ["approved"]

    local = wardround.run(study, STORED / "interrupted/sites")
    assert without_network(study, kits).model.to_json() == local.model.to_json()
    found = wardround.audit(kits[0])
    assert found.faults == [] and log.read_bytes().startswith(before)
    # Confirming does not lend the new terms to what left before.
    assert found.replies.form[found.replies.reply == "ClassCounts"].tolist() == [
        OLD_SUM,
        "masked sum with noise",
    ]


def test_a_stored_approval_can_be_withdrawn_without_confirming_it(kits):
    wardround.withdraw(HASH, kits[0])
    assert wardround.approvals(kits[0]).empty


def test_an_interrupted_run_of_the_default_model_is_finished_too(tmp_path):
    folder = shutil.copytree(STORED / "interrupted-trees", tmp_path / "trees")
    study, sites, run = folder / "study.toml", STORED / "interrupted/sites", folder / "run"
    before = (run / "journal.jsonl").read_bytes()
    assert cli("run", study, "--sites", sites, "--out", run, "--resume").returncode == 0
    assert (run / "journal-format1.jsonl").read_bytes() == before
    assert Model.load(run).to_json() == wardround.run(study, sites).model.to_json()


@pytest.fixture
def second(tmp_path):
    """A federation with a remote and a local run under way, as release 66a7a59 left them. The keys are throwaways."""
    folder = shutil.copytree(STORED.with_name("format2"), tmp_path / "format2")
    for key in folder.rglob("*.key"):
        key.chmod(0o600)
    return folder


def test_an_approval_that_bound_only_a_hash_is_to_confirm_and_its_log_opens_whole(second):
    kits, study = sorted(second.glob("kits/sites/*")), wardround.Study.load(second / "study.toml")
    found = wardround.audit(kits[0])
    assert (found.faults, found.seal) == (
        [],
        "d099fe6b0284f6d71bb1fb49ddd5c5787b859d0aab54498ba19485d622e32989",
    )
    assert wardround.approvals(kits[0]).state.tolist() == ["to confirm"]
    with pytest.raises(InputError, match="must confirm it once"):
        without_network(study, kits)
    for kit in kits:
        wardround.approve(study.digest, kit)
    assert (
        without_network(study, kits).model.to_json()
        == wardround.run(study, second / "tables").model.to_json()
    )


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
