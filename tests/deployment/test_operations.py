"""The procedures of docs/operations.md, without the network. test_hospital_network.py has those that need one."""

import json
import shutil
import zipfile
from datetime import timedelta

import pytest
from deployment.harness import QUICK
from deployment.offline import command, conduct

import wardround
from wardround.client.deployed.approvals import today
from wardround.client.deployed.kit import SiteKit
from wardround.client.privacy import audit_log
from wardround.common.errors import InputError

ONCE = QUICK | {"validation.scheme": "none"}
TOMORROW = today() + timedelta(1)


@pytest.fixture
def kit(deployment):
    """A site after one run."""
    deployment.approve(ONCE)
    conduct(deployment, ONCE)
    return deployment.sites["east"]


def test_a_restored_site_has_its_keys_approvals_and_log_and_serves(deployment, kit, tmp_path):
    (kit / "data/east.toml").write_text("floor = 5")
    (kit / ".env").write_text("HTTPS_PROXY=http://ward:hunter2@proxy:3128")
    before, file = wardround.audit(kit), tmp_path / "east.zip"
    command("backup", file, "--kit", kit)
    names = zipfile.ZipFile(file).namelist()
    assert not [name for name in names if "run-keys" in name or name.endswith((".csv", ".env"))]
    assert "data/east.toml" in names and file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="already in use"):
        wardround.restore(file, kit)

    shutil.rmtree(kit)
    command("restore", file, kit)
    shutil.copy(deployment.tables / "east.csv", kit / "data")
    after = wardround.audit(kit)
    assert after.faults == [] and after.entries.iloc[-1][["event", "previous"]].tolist() == [
        "restored",
        before.seal,
    ]
    conduct(deployment, ONCE)


def test_a_restored_coordinator_is_the_same_one(deployment, tmp_path):
    made = wardround.provision(deployment.kit.parent, allow=["192.0.2.7"])
    wardround.backup(tmp_path / "kit.zip", deployment.kit)
    wardround.restore(tmp_path / "kit.zip", tmp_path / "new/coordinator")
    assert wardround.provision(tmp_path / "new").fingerprint == made.fingerprint
    found = wardround.doctor(tmp_path / "new/coordinator").table
    assert found.state["keys"] == "ok" and "192.0.2.7" in found.text["allow-list"]


def test_a_damaged_backup_restores_nothing(deployment, tmp_path):
    wardround.backup(file := tmp_path / "east.zip", deployment.sites["east"])
    content = bytearray(file.read_bytes())
    content[content.index(b"keys/node.key") + 100] ^= 1
    file.write_bytes(content)
    zipfile.ZipFile(tmp_path / "other.zip", "w").close()
    for given, words in (
        (file, "damaged"),
        (deployment.study, "not a ZIP"),
        (tmp_path / "other.zip", "not a backup"),
    ):
        with pytest.raises(InputError, match=words):
            wardround.restore(given, tmp_path / "new")
        assert not list(tmp_path.glob("new/*"))


def test_archived_replies_are_no_fault_and_can_still_be_verified(deployment, kit, tmp_path, monkeypatch):
    first, file = wardround.audit_entry(2, kit), tmp_path / "2027.zip"
    count = len(wardround.audit(kit).entries) - 1
    later = {"format": audit_log.LOG_FORMAT, "time": f"{TOMORROW}T00:00:00+00:00"}
    monkeypatch.setattr("wardround.client.deployed.log.stamp", lambda: later)
    conduct(deployment, ONCE)
    assert f"Moved {count} replies" in command("archive", file, "--before", TOMORROW, "--kit", kit).stderr
    assert len(list(kit.glob("state/replies/*"))) == count

    shown = command("audit", "--kit", kit)
    assert shown.exit_code == 0 and "in the archive 2027.zip, and were not verified" in shown.stdout
    found = wardround.audit(kit, archives=[file])
    assert (found.faults, found.unchecked, len(found.runs)) == ([], [], 2)
    assert "reply" not in wardround.audit_entry(2, kit)
    assert (
        json.loads(command("audit", "--kit", kit, "--entry", 2, "--archive", file).stdout)["reply"]
        == first["reply"]
    )

    with zipfile.ZipFile(file, "w") as changed:
        changed.writestr(f"replies/{first['sha256']}.json", "{}")
    assert len(wardround.audit(kit, archives=[file]).faults) == count
    # A reply that went missing after the archive is still a fault, and cannot be archived away.
    SiteKit(kit).log().reply_path(found.entries.sha256.dropna().iloc[-1]).unlink()
    assert len(wardround.audit(kit).faults) == 1
    with pytest.raises(InputError, match="the log has a fault"):
        wardround.archive(tmp_path / "more.zip", TOMORROW + timedelta(1), kit)


def test_a_reply_that_a_later_entry_shares_stays(deployment, tmp_path, monkeypatch):
    log = SiteKit(kit := deployment.sites["east"]).log()
    for day in ("2025-01-01", "2026-01-01"):
        monkeypatch.setattr("wardround.client.deployed.log.stamp", lambda day=day: {"time": day})
        log.append(None, b"{}", [])
    with pytest.raises(InputError, match="No stored reply is from before"):
        wardround.archive(tmp_path / "old.zip", "2025-01-01", kit)
    assert wardround.archive(tmp_path / "old.zip", "2025-06-01", kit) == 1
    assert wardround.audit(kit).faults == [] and wardround.audit_entry(2, kit)["reply"] == {}


def test_a_site_that_lost_its_keys_gets_new_ones_and_keeps_its_log(deployment, kit, tmp_path):
    kits = deployment.kit.parent
    kit = deployment.sites["east"] = kit.rename(tmp_path / "hospital")
    shutil.rmtree(kit / "keys")
    command("keys", "east", "--out", kit)
    command("provision", kits, "--revoke", "east", "--public-keys", kit / "east.public.toml")
    shutil.copy(deployment.kit / "federation.toml", kit)
    with pytest.raises(
        InputError, match="has not approved 'east' as a partner, or not with its present keys"
    ):
        conduct(deployment, ONCE)
    for name in ("north", "west"):
        wardround.approve(deployment.study, deployment.sites[name], overrides=ONCE)
    conduct(deployment, ONCE)
    assert wardround.audit(kit).faults == [] and len(wardround.audit(kit).runs) == 3
