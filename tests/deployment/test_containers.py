"""The compose files in real containers. Run as root with: pytest -m containers tests/deployment

Needs podman, runc, netavark, aardvark-dns, catatonit and podman-compose. WARDROUND_BASE_IMAGE names a base image;
without it, debootstrap makes one.
"""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from deployment.harness import QUICK, Deployment, until

import wardround
from wardround.common.deployment.processes import free_port

pytestmark = pytest.mark.containers

TOP, IMAGE = Path(__file__).parents[2], f"localhost/wardround:{wardround.__version__}"
HOSPITALS = ("alder", "birch", "cedar")
PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
"""


def call(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0 or not check, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.fixture(scope="module", autouse=True)
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("podman")
    (folder / "containers.conf").write_text(PODMAN_SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
        base = os.environ.get("WARDROUND_BASE_IMAGE") or _debian(folder / "debian")
        options = "--layers", "--network=host", f"--build-arg=BASE={base}"
        call("podman", "build", *options, "-f", "deploy/Dockerfile", "-t", IMAGE, ".", cwd=TOP)
        yield


def _debian(root, name="localhost/wardround-base"):
    """A base image that needs no registry. Its pip trusts what this machine trusts."""
    if call("podman", "image", "exists", name, check=False).returncode:
        call("debootstrap", "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", root)
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc" / "pip-ca.crt")
        (root / "etc" / "pip.conf").write_text("[global]\ncert=/etc/pip-ca.crt\n")
        call("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
        call("podman", "import", root.with_suffix(".tar"), name)
    return name


@contextmanager
def project(folder, *files, **variables):
    name = f"wardround{secrets.token_hex(3)}"

    def compose(*arguments, **options):
        command = (
            "podman-compose",
            "--in-pod=false",
            "-p",
            name,
            "-f",
            "docker-compose.yml",
            *files,
            *arguments,
        )
        return call(*command, cwd=folder, env=os.environ | variables, **options)

    compose.container = lambda service: f"{name}_{service}_1"
    try:
        yield compose
    finally:
        compose("down", "--volumes", check=False)


def inspect(container):
    return json.loads(call("podman", "inspect", container).stdout)[0]


def inside(container, code):
    return call("podman", "exec", container, "python", "-c", code, check=False)


def healthy(container):
    """Podman leaves the timing of health checks to systemd, so they are run from here."""
    return call("podman", "healthcheck", "run", container, check=False).returncode == 0


def test_the_demo_ends_in_a_report_and_keeps_its_hospitals_apart(tmp_path):
    port = free_port()
    with project(TOP, WARDROUND_REPORT_PORT=str(port)) as compose:
        name = compose.container
        compose("up", "-d", "--no-build", "--no-deps", "setup")
        assert call("podman", "wait", name("setup")).stdout.strip() == "0"
        compose("up", "-d", "--no-build", "--no-deps", "coordinator", *HOSPITALS)
        until(lambda: all(healthy(name(service)) for service in ("coordinator", *HOSPITALS)), 300)
        compose("up", "-d", "--no-build", "--no-deps", "study")
        status = call("podman", "wait", name("study"), timeout=1500).stdout.strip()
        assert status == "0", call("podman", "logs", name("study")).stderr
        compose("up", "-d", "--no-build", "--no-deps", "report")
        until(
            lambda: (
                inside(
                    name("report"), "import socket; socket.create_connection(('127.0.0.1', 8080))"
                ).returncode
                == 0
            )
        )
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/demo", trust_env=False) as web:
            results = web.get("/results.json").json()
            assert "<html" in web.get("/report.html").text
        assert [site["name"] for site in results["sites"]] == list(HOSPITALS)
        assert results["metrics"]["auc"]["value"] > 0.7

        alder = name("alder")
        assert inside(alder, "import os; print(os.getuid())").stdout.strip() == "10001"
        assert {
            Path(file).stem for file in inside(alder, "import os; print(*os.listdir('data'))").stdout.split()
        } == {"alder"}
        for path in ("/kit/data/new", "/kit/approved/new", "/demo/alder/new"):
            assert "Read-only file system" in inside(alder, f"open({path!r}, 'w')").stderr
        for module in ("ray", "torch"):
            assert "ModuleNotFoundError" in inside(alder, f"import {module}").stderr

        # A port opened at birch for this test is in reach of the coordinator, and not of alder.
        call(
            "podman",
            "exec",
            "-d",
            name("birch"),
            "python",
            "-m",
            "http.server",
            "8000",
            "-d",
            "/kit/approved",
        )
        [network] = inspect(name("birch"))["NetworkSettings"]["Networks"].values()
        dial = f"import socket; socket.create_connection(({network['IPAddress']!r}, 8000), 3)"
        until(lambda: inside(name("coordinator"), dial).returncode == 0)
        assert inside(alder, dial).returncode == 1


def test_the_kits_own_compose_files_run_a_study(tmp_path):
    deployment = Deployment(tmp_path, names=["east"])
    wardround.provision(tmp_path / "kits", "coordinator:8443")
    # On one machine, the two kits meet on a private network, in place of the published port.
    network = f"wardround{secrets.token_hex(3)}"
    (tmp_path / "meet.yml").write_text(f"networks:\n  default: {{external: true, name: {network}}}\n")
    settings = deployment.kit / "docker-compose.yml"
    settings.write_text(settings.read_text().replace('ports: ["', 'ports: ["127.0.0.1:'))
    for kit in (deployment.kit, deployment.sites["east"]):
        shutil.copy(deployment.study, kit)
        (kit / ".env").write_text("KIT_OWNER=1234:1234\n")
        call("chown", "-R", "1234:1234", kit)
    call("podman", "network", "create", "--internal", network)
    meet, quick = ("-f", tmp_path / "meet.yml"), ("--set", f"model.kind={QUICK['model.kind']}")
    try:
        with project(deployment.kit, *meet) as coordinator, project(deployment.sites["east"], *meet) as site:
            steward = "--profile", "steward", "run", "--rm", "-T", "steward"
            site(*steward, "approve", "study.toml", *quick, "--yes")
            coordinator("up", "-d")
            site("up", "-d")
            until(lambda: healthy(site.container("site")), 300)
            study = "wardround", "run", "study.toml", "--engine", "remote", "--out", "runs/first", *quick
            coordinator("exec", "-T", "coordinator", *study)
            assert "show no sign of a change" in site(*steward, "audit").stdout
    finally:
        call("podman", "network", "rm", network, check=False)
    assert (deployment.kit / "runs" / "first" / "report.html").is_file()
