"""Each fault ends in the model that the local engine gives. Run with: pytest -m faults tests/deployment"""

import os
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from deployment.harness import SITES, until
from deployment.network import Cable

import wardround
from wardround.common.deployment.processes import LOOPBACK, free_port

pytestmark = pytest.mark.faults


@pytest.fixture
def out(deployment, tmp_path):
    """Long enough that a fault meets it midway."""
    deployment.study.write_text(deployment.study.read_text().replace("rounds = 2", "rounds = 20"))
    deployment.approve()
    return tmp_path / "run"


def reach(out, round_number):
    journal = out / "journal.jsonl"
    until(lambda: journal.exists() and f'{{"round": {round_number},' in journal.read_text(), 300)


def finish(deployment, run, out):
    assert run.wait(600) == 0, deployment.log("run")
    deployment.assert_as_local(out)
    assert all(wardround.audit(kit).faults == [] for kit in deployment.sites.values())
    assert not list(deployment.folder.glob("kits/sites/*/state/run-keys/*"))


def children(pid):
    with suppress(OSError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def answering_process(deployment, name):
    """Hold the site's worker still, and wait until the study waits for it."""
    [worker] = children(deployment.processes[name].pid)
    os.kill(worker, signal.SIGSTOP)
    until(lambda: f"s for {name}" in deployment.log("run"))
    assert f"for {name}" in wardround.status(deployment.kit).progress
    return worker


def test_a_site_killed_in_its_turn(deployment, out):
    run = deployment.start().begin(out)
    reach(out, 6)
    answering_process(deployment, "north")
    deployment.kill("north")
    deployment.start_site("north")
    finish(deployment, run, out)


def test_a_site_whose_answering_process_dies(deployment, out):
    run = deployment.start().begin(out)
    reach(out, 6)
    os.kill(answering_process(deployment, "north"), signal.SIGKILL)
    finish(deployment, run, out)
    assert wardround.audit(deployment.sites["north"]).entries.error.str.contains("status -9").any()


def test_a_site_restarted_between_two_polls(deployment, out):
    """The coordinator is held still meanwhile, so it never sees the site offline."""
    run = deployment.start().begin(out)
    reach(out, 6)
    answering_process(deployment, "north")
    deployment.kill("run", signal.SIGSTOP)
    assert deployment.stop("north") == 0
    deployment.start_site("north")
    until(lambda: deployment.log("north").count("is online") == 2)
    deployment.kill("run", signal.SIGCONT)
    finish(deployment, run, out)
    assert "Waiting" not in deployment.log("run")


def test_a_site_that_starts_15_s_late(deployment, out):
    run = deployment.start(SITES[:2]).begin(out)
    until(lambda: "for west to come online" in deployment.log("run"))
    time.sleep(15)
    deployment.start_site("west")
    finish(deployment, run, out)


def test_a_network_cut_of_30_s(deployment, out):
    port = free_port()
    with closing(Cable(deployment.address, port)) as cable:
        run = deployment.start(SITES, "--listen", f"{LOOPBACK}:{port}").begin(out)
        reach(out, 6)
        cable.cut = True
        time.sleep(2)
        received = (out / "journal.jsonl").stat().st_size
        time.sleep(28)
        assert run.poll() is None and (out / "journal.jsonl").stat().st_size == received
        cable.cut = False
        finish(deployment, run, out)


def test_the_coordinator_killed_and_resumed(deployment, out):
    """First its services die under the study, and then the study's own process does."""
    run = deployment.start().begin(out)
    reach(out, 6)
    deployment.kill("coordinator")
    assert run.wait(120) == 1 and "continue with --resume" in deployment.log("run")
    deployment.start_coordinator()
    deployment.begin(out, "--resume")
    reach(out, 10)
    deployment.kill("run")
    finish(deployment, deployment.begin(out, "--resume"), out)


def test_a_site_absent_past_the_limit_stops_a_study_that_then_resumes(deployment, out):
    run = deployment.start().begin(out, "--wait", "5")
    reach(out, 6)
    deployment.stop("east")
    assert run.wait(120) == 1 and "waiting 5 s for east" in deployment.log("run")
    deployment.start_site("east")
    finish(deployment, deployment.begin(out, "--resume"), out)
