"""Each fault ends in the model that the local engine gives. Run with: pytest -m faults tests/deployment"""

import os
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from deployment.harness import SITES, Cable, until

import wardround
from wardround.common.deployment.processes import LOOPBACK, free_port

pytestmark = pytest.mark.faults


@pytest.fixture
def out(deployment, tmp_path):
    deployment.approve()
    return tmp_path / "run"


def reach(out, round_number):
    journal = out / "journal.jsonl"
    until(lambda: journal.exists() and f'{{"round": {round_number},' in journal.read_text(), 300)


def finish(deployment, run, out):
    assert run.wait(600) == 0, deployment.log("run")
    deployment.assert_as_local(out)
    assert all(wardround.audit(kit).faults == [] for kit in deployment.sites.values())


def children(pid):
    with suppress(OSError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def answering_process(deployment, name):
    """Wait until the site is at work on a request: its service starts a node, a fork server and this."""
    while deployment.processes["run"].poll() is None:
        found = [deployment.processes[name].pid]
        for _ in range(3):
            found = [child for pid in found for child in children(pid)]
        if found:
            return found[0]
        time.sleep(0.005)
    pytest.fail(deployment.log("run"))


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
        time.sleep(30)
        assert run.poll() is None and '{"round": 9,' not in (out / "journal.jsonl").read_text()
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
