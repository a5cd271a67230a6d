"""A site whose every command runs in Python for Windows, under Wine.

WARDROUND_WINDOWS_PYTHON is the command for a Python that can import wardround, such as `wine /opt/python/python.exe`.
"""

import os
import shlex
import shutil
import subprocess
from datetime import timedelta

import pytest
from deployment.harness import until

import wardround
from wardround.client.deployed.approvals import today

PYTHON = shlex.split(os.environ.get("WARDROUND_WINDOWS_PYTHON", ""))
pytestmark = [
    pytest.mark.faults,
    pytest.mark.skipif(not PYTHON, reason="WARDROUND_WINDOWS_PYTHON is not set"),
]


def test_everything_that_a_steward_does(deployment, tmp_path):
    kit = tmp_path / "Hôpital de l'Est"
    kit.mkdir()

    def windows(*arguments, status=0, cwd=kit):
        command = [*PYTHON, "-m", "wardround", *arguments]
        done = subprocess.run(command, cwd=cwd, input="", capture_output=True, text=True, errors="replace")
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    windows("keys", "east")
    shutil.rmtree(deployment.sites["east"])
    made = wardround.provision(tmp_path / "kits", revoke=["east"], public_keys=[kit / "east.public.toml"])
    shutil.copytree(made.sites["east"], kit, dirs_exist_ok=True)
    shutil.copy(deployment.tables / "east.csv", kit / "data")
    shutil.copy(deployment.study, kit)
    del deployment.sites["east"]
    deployment.approve()
    deployment.start()

    (kit / "keys/node.key").chmod(0o644)  # Wine shows that as a right of Everyone.
    assert "icacls" in windows("status", status=2)
    (kit / "keys/node.key").chmod(0o600)
    windows("check", "data/east.csv", "--study", "study.toml")
    windows("approve", "study.toml", "--runs", "2", "--summary", "page.html")
    windows("approve", "study.toml", "--runs", "2", "--by", "Zoë", "--yes")
    assert made.fingerprint in windows("doctor")

    piped = [
        "sh",
        "-c",
        ': | "$@" 2>&1 | cat',
        "sh",
    ]  # Under Wine, Python cannot start with a file as its output.
    site = deployment.spawn("east", [*piped, *PYTHON, "-m", "wardround", "site"], cwd=kit)
    until(lambda: site.poll() is not None or "is online" in deployment.log("east"))
    assert "online" in windows("status") and "already running" in windows("site", status=2)
    result = deployment.run(None, tmp_path / "run")
    local = wardround.run(deployment.study, deployment.tables)
    # Another system's mathematical library may round the last bit otherwise.
    assert result.metrics.value.auc == pytest.approx(local.metrics.value.auc, abs=0.01)
    assert not list(kit.glob("state/run-keys/*"))

    assert "no sign of a change" in windows("audit") and "approved" in windows("approve")
    windows("archive", "old.zip", "--before", str(today() + timedelta(1)))
    windows("audit", "--archive", "old.zip")
    windows("approve", "study.toml", "--withdraw")
    windows("upgrade")
    windows("backup", "kit.zip")
    windows("restore", "kit.zip", "restored")
    assert "no sign of a change" in windows("audit", cwd=kit / "restored")
    (kit / "keys/masking.key").chmod(0o600)  # Wine gives the owner's rights to the group too.
    assert wardround.audit(kit).faults == []  # Linux reads what Windows wrote.
