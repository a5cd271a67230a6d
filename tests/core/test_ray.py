import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from simulated import QUICK_TREES, sites, study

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
def test_joining_a_cluster_of_two_nodes_on_loopback():
    import socket

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--block",
        "--num-cpus=1",
        "--node-ip-address=127.0.0.1",
    ]
    with tempfile.TemporaryDirectory(prefix="wr", dir="/tmp", ignore_cleanup_errors=True) as home:
        nodes = []
        try:
            for role in (
                ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"],
                [f"--address=127.0.0.1:{port}", "--min-worker-port=21000", "--max-worker-port=21999"],
            ):
                log = Path(home) / f"node{len(nodes)}.log"
                with log.open("w") as output:
                    environment = offline_environment(Path(home)) | {"PYTHONUNBUFFERED": "1"}
                    nodes.append(
                        subprocess.Popen(start + role, env=environment, stdout=output, start_new_session=True)
                    )
                deadline = time.monotonic() + 90
                while "runtime started" not in log.read_text():
                    assert nodes[-1].poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.2)
            joined = wardround.run(study(), sites(), engine="ray", ray_address=f"127.0.0.1:{port}")
            assert all(node.poll() is None for node in nodes)
        finally:
            for node in nodes:
                _end_group(node)
    assert joined.model.to_json() == wardround.run(study(), sites()).model.to_json()
