"""A study over the real SuperLink, nginx and SuperNodes, with TLS."""

import re

from deployment.harness import SITES, Deployment

import wardround


def test_a_traced_study_gives_the_local_model_and_dials_only_its_own_parts(tmp_path):
    with Deployment(tmp_path, traced=True) as deployment:
        deployment.approve()
        deployment.start(SITES[:2])
        assert deployment.states()["west"] == "not seen yet"
        run = deployment.begin(tmp_path / "run", "--keep-journal")
        deployment.start_site("west")
        assert run.wait(600) == 0, deployment.log("run")
        assert wardround.status(deployment.sites["west"]).states == {"west": "online"}
    deployment.assert_as_local(tmp_path / "run")
    assert (tmp_path / "run" / "report.html").is_file()

    # What the site says that it sent is what the coordinator received.
    kit, journal = deployment.sites["east"], (tmp_path / "run" / "journal.jsonl").read_text().splitlines()
    received = {line.partition(', "reply": ')[2][:-1] for line in journal if '"site": "east"' in line}
    assert received == {path.read_text() for path in (kit / "state" / "replies").iterdir()}
    assert wardround.audit(kit).faults == []
    assert wardround.audit(kit).entries.why.iloc[-1] == "the run ended"
    assert not list(tmp_path.glob("kits/sites/*/state/run-keys/*"))

    traces = {path.stem: path.read_text().splitlines() for path in tmp_path.glob("*.trace")}
    calls = [line for lines in traces.values() for line in lines if "AF_INET" in line]
    assert len(traces) == 5 and all('inet_addr("127.0.0.1")' in call or '"::1"' in call for call in calls)
    assert _ports(calls, "connect|send") <= _ports(calls, "bind")
    assert int(deployment.address.rpartition(":")[2]) in _ports(traces["east"], "connect")


def _ports(calls, kind):
    return {int(port) for call in calls for port in re.findall(rf"(?:{kind})\w*\(.*htons\((\d+)\)", call)}
