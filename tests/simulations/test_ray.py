import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from simulated import QUICK_TREES, sites, study, timed_sites, timed_study

import wardround
from wardround.simulations.ray_engine import _end_group, offline_environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")


def processes_with(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path.parent.name] * (mark.encode() in path.read_bytes())
    return found


def test_ray_gives_the_local_model_and_leaves_no_process(tmp_path, monkeypatch):
    content = study(
        model=QUICK_TREES, comparison={"repeats": 2, "arms": {"trees": {}, "mart": {"model.kind": "mart"}}}
    )
    local = wardround.compare(content, sites())
    monkeypatch.setenv("WARDROUND_TEST_MARK", mark := f"mark-{tmp_path.name}")
    seen = set()
    ray = wardround.compare(
        content, sites(), tmp_path, engine="ray", progress=lambda *_: seen.update(processes_with(mark))
    )
    assert ray.model.to_json() == local.model.to_json()
    assert ray.results["comparison"] == local.results["comparison"]
    assert len(seen) > 2
    assert not [
        pid
        for pid in seen
        if Path(f"/proc/{pid}/cmdline").exists() and Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


@pytest.mark.slow
def test_ray_trains_and_validates_a_time_to_an_event():
    content, tables = timed_study({"kind": "glm"}, {"competing": ["other"]}), timed_sites(competing=True)
    local, ray = (wardround.run(content, tables, engine=engine) for engine in ("local", "ray"))
    assert ray.model.to_json() == local.model.to_json()
    local, ray = (
        wardround.validate(ray.model, tables, engine=engine, recalibrate=True) for engine in ("local", "ray")
    )
    assert (ray.results["metrics"], ray.model.to_json()) == (local.results["metrics"], local.model.to_json())


# Ray's own way to put several nodes on one machine. `ray start` would need its loopback switch undone.
TWO_NODES = """
import time
from pathlib import Path
from ray.cluster_utils import Cluster

home = Path.home()
head = {"num_cpus": 1, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=head)
cluster.add_node(num_cpus=1)
(home / "draft").write_text(cluster.address)
(home / "draft").rename(home / "address")
time.sleep(300)
"""


@pytest.mark.slow
def test_joining_a_cluster_of_two_nodes_on_loopback():
    with tempfile.TemporaryDirectory(prefix="wr", dir="/tmp", ignore_cleanup_errors=True) as folder:
        home, deadline = Path(folder), time.monotonic() + 90
        cluster = subprocess.Popen(
            [sys.executable, "-c", TWO_NODES],
            env=offline_environment(home) | {"RAY_TMPDIR": folder},
            start_new_session=True,
        )
        try:
            while not (home / "address").exists():
                assert cluster.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            address = (home / "address").read_text()
            assert address.startswith("127.0.0.1:")
            joined = wardround.run(study(), sites(), engine="ray", ray_address=address)
            assert cluster.poll() is None
            logs = [path.read_text() for path in home.glob("ray/session_latest/logs/worker-*.out")]
            # One for each node's one CPU.
            assert sum("actor_name:ClientAppActor" in log for log in logs) == 2
        finally:
            _end_group(cluster)
    assert joined.model.to_json() == wardround.run(study(), sites()).model.to_json()
