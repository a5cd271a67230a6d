"""Studies through a real Squid, at scale, and across an upgrade. Run with: pytest -m faults tests/deployment"""

import shutil
from pathlib import Path

import psutil
import pytest
from deployment.harness import QUICK, SITES, Deployment, until
from deployment.network import QUOTED_PASSWORD, USER, squid

import wardround
from wardround.common.deployment.processes import LOOPBACK, free_port

pytestmark = pytest.mark.faults

LOGIN = f"{USER}:{QUOTED_PASSWORD}"
STORED = Path(__file__).parents[1] / "stored/format2"


def test_squids_refusals_are_named(deployment):
    deployment.start_coordinator()
    with squid() as proxy:
        for name, url, words in [
            ("east", proxy.url("password"), "asks for a password"),
            (
                "north",
                proxy.url("password", f"{USER}:hunter2"),
                "does not accept this user name and password",
            ),
            ("west", proxy.url("blocking"), "Ask IT to allow CONNECT"),
        ]:
            assert deployment.start_site(name, https_proxy=url).wait(60) == 2
            assert words in deployment.log(name) and "hunter2" not in deployment.log(name)
        deployment.stop("coordinator")
        deployment.start_site("east", https_proxy=proxy.url("open"))
        until(lambda: "The coordinator may be down" in deployment.log("east"))
        deployment.start_coordinator()
        deployment.await_online(["east"])


def test_20_sites_two_behind_squid_and_one_killed_midway_give_the_local_model(tmp_path):
    names, out = [f"site{i:02}" for i in range(20)], tmp_path / "run"
    with Deployment(tmp_path, names=names) as deployment, squid() as proxy:
        for name in SITES:
            (deployment.tables / f"{name}.csv").unlink()
        deployment.approve()
        deployment.start_coordinator()
        behind = {
            "site03": {"HTTPS_PROXY": proxy.url("open")},
            "site11": {"HTTPS_PROXY": proxy.url("password", LOGIN)},
        }
        for name in names:
            deployment.start_site(name, **behind.get(name, {}))
        until(lambda: all("is online" in deployment.log(name) for name in names), 300)
        for name, port in (("site03", "open"), ("site11", "password")):
            sockets = psutil.Process(deployment.processes[name].pid).net_connections()
            assert {each.raddr.port for each in sockets} == {proxy.ports[port]}

        run = deployment.begin(out)
        until(
            lambda: (
                (out / "journal.jsonl").exists() and '{"round": 7,' in (out / "journal.jsonl").read_text()
            ),
            300,
        )
        deployment.kill("site07")
        assert run.poll() is None
        deployment.start_site("site07")
        assert run.wait(900) == 0, deployment.log("run")
        assert "for site07" in deployment.log("run")
        deployment.stop("site11")
        until(lambda: f"CONNECT {deployment.address} {USER}" in proxy.log(), 30)
    deployment.assert_as_local(out)
    assert not list(tmp_path.glob("kits/sites/*/state/run-keys/*"))


def test_a_federation_is_upgraded_with_a_study_under_way(deployment, tmp_path):
    """The kits and the run are as the release with approvals of format 2 left them."""
    shutil.rmtree(tmp_path / "kits")
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for key in tmp_path.glob("kits/**/*.key"):
        key.chmod(0o600)
    wardround.provision(tmp_path / "kits", deployment.address)  # The stored port may be taken.
    for kit in (deployment.kit, *deployment.sites.values()):
        wardround.upgrade(kit)
    deployment.start()
    out, journal = tmp_path / "run", (tmp_path / "run/journal.jsonl").read_bytes()
    assert deployment.begin(out, "--resume").wait(120) == 2 and "must confirm it once" in deployment.log(
        "run"
    )
    deployment.approve()
    assert deployment.begin(out, "--resume").wait(120) == 0, deployment.log("run")
    assert (out / "journal-format2.jsonl").read_bytes() == journal
    deployment.assert_as_local(out)
    assert all(wardround.audit(kit).faults == [] for kit in deployment.sites.values())


def test_sites_stay_through_a_renewal_and_follow_a_move(deployment, tmp_path):
    deployment.approve(QUICK)
    deployment.start()
    former = (deployment.kit / "ca.crt").read_bytes()
    wardround.provision(tmp_path / "kits", renew="authority")
    deployment.stop("coordinator")
    wardround.provision(tmp_path / "kits", address := f"{LOOPBACK}:{free_port()}")
    (deployment.sites["east"] / "ca.crt").write_bytes(former)  # It has not been sent the new one yet.
    deployment.start_coordinator()
    deployment.run(QUICK, tmp_path / "run", wait=60)
    deployment.assert_as_local(tmp_path / "run", QUICK)
    assert f"is online at {address}" in deployment.log("east")


def test_the_worker_lasts_for_one_run_and_goes_at_a_withdrawal(deployment):
    deployment.approve(QUICK)
    deployment.start()
    site, seen = psutil.Process(deployment.processes["east"].pid), set()

    def watch(done, _):
        seen.update(site.children())
        if done == 5:
            wardround.withdraw(deployment.study, deployment.sites["east"], overrides=QUICK)
            until(lambda: not any(worker.is_running() for worker in seen), 20)

    with pytest.raises(wardround.InputError, match="has not approved"):
        deployment.run(QUICK, progress=watch)
    assert len(seen) == 1
    assert not list(
        deployment.folder.glob("kits/sites/*/state/run-keys/*")
    )  # Without a folder, it cannot be resumed.


def test_a_saved_model_is_validated_at_real_sites(deployment):
    model = wardround.run(deployment.study, deployment.tables, overrides=QUICK).model
    deployment.start()
    with pytest.raises(wardround.InputError, match="has not approved"):
        wardround.validate(model, engine="remote", kit=deployment.kit)
    for kit in deployment.sites.values():
        wardround.approve(wardround.approvals(kit).study[0], kit, runs=1)
    remote = wardround.validate(model, engine="remote", kit=deployment.kit)
    assert remote.results["metrics"] == wardround.validate(model, deployment.tables).results["metrics"]
