"""The compose files under Docker's engine. Run as root with: pytest -m containers tests/deployment

WARDROUND_BASE_IMAGE names another base image, for a machine that reaches no registry.
"""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from deployment.harness import QUICK, Deployment, until

import wardround
from wardround.common.deployment.checks import FLOWER
from wardround.common.deployment.processes import free_port

pytestmark = pytest.mark.containers

TOP, IMAGE = Path(__file__).parents[2], f"localhost/wardround:{wardround.__version__}"
HOSPITALS = ("alder", "birch", "cedar")


def docker(*arguments, check=True, **options):
    done = subprocess.run(
        ["docker", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0 or not check, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@contextmanager
def project(folder, *files, **variables):
    name = f"wardround{secrets.token_hex(3)}"

    def compose(*arguments, **options):
        command = "compose", "-p", name, "-f", "docker-compose.yml", *files, *arguments
        return docker(*command, cwd=folder, env=os.environ | variables, **options)

    compose.container = lambda service: f"{name}-{service}-1"
    try:
        yield compose
    finally:
        compose("down", "--volumes", check=False)


def inspect(container):
    return json.loads(docker("inspect", container).stdout)[0]


def inside(container, code):
    return docker("exec", container, "python", "-c", code, check=False)


def fetch(port, name):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/demo/{name}", trust_env=False)
    return None


def test_the_demo_ends_in_a_report_and_keeps_its_hospitals_apart():
    port = free_port()
    with project(TOP, WARDROUND_REPORT_PORT=str(port)) as compose:
        name = compose.container
        compose("up", "--build", "--detach", timeout=1500)  # It returns once the study has finished.
        until(lambda: fetch(port, "report.html"))
        assert "<html" in fetch(port, "report.html").text
        results = fetch(port, "results.json").json()
        assert [site["name"] for site in results["sites"]] == list(HOSPITALS)
        assert results["metrics"]["auc"]["value"] > 0.7

        alder = name("alder")
        limits = inspect(alder)["HostConfig"]
        assert limits["Memory"] == 2 << 30 and limits["LogConfig"]["Config"]["max-size"] == "10m"
        assert inside(alder, "import os; print(os.getuid())").stdout.strip() == "10001"
        files = inside(alder, "import os; print(*os.listdir('data'))").stdout.split()
        assert {Path(file).stem for file in files} == {"alder"}
        for path in ("/kit/data/new", "/kit/approved/new", "/demo/alder/new"):
            assert "Read-only file system" in inside(alder, f"open({path!r}, 'w')").stderr
        for module in ("ray", "torch"):
            assert "ModuleNotFoundError" in inside(alder, f"import {module}").stderr

        # A port opened at birch for this test is in reach of the coordinator, and not of alder.
        docker("exec", "-d", name("birch"), "python", "-m", "http.server", "8000", "-d", "/kit/approved")
        [network] = inspect(name("birch"))["NetworkSettings"]["Networks"].values()
        dial = f"import socket; socket.create_connection(({network['IPAddress']!r}, 8000), 3)"
        until(lambda: inside(name("coordinator"), dial).returncode == 0)
        assert inside(alder, dial).returncode == 1


def test_the_bill_of_materials_lists_what_the_lock_file_pins_and_debians_packages():
    printed = docker(
        "run", "--rm", "--network=none", "--entrypoint=cat", IMAGE, "/opt/wardround/sbom.cdx.json"
    )
    listed = {each["purl"] for each in json.loads(printed.stdout)["components"]}
    pins = [
        line.split()[0]
        for line in (TOP / "deploy/requirements.lock").read_text().splitlines()
        if "==" in line
    ]
    assert {f"pkg:pypi/{pin.replace('==', '@')}" for pin in pins} | {f"pkg:pypi/flwr@{FLOWER}"} <= listed
    assert {"pkg:deb/debian/nginx", "pkg:deb/debian/libgomp1"} <= {purl.partition("@")[0] for purl in listed}


def test_the_kits_run_a_study_from_a_saved_image_with_no_internet(tmp_path):
    docker("save", "--output", tmp_path / "image.tar", IMAGE)
    docker("rmi", "--no-prune", IMAGE)
    docker("load", "--input", tmp_path / "image.tar")
    (tmp_path / "image.tar").unlink()

    deployment, port = Deployment(tmp_path, names=["east"]), free_port()
    wardround.provision(tmp_path / "kits", "coordinator:8443")
    # On one machine, the two kits meet on a network with no way out, in place of the published port.
    network, kit = f"wardround{secrets.token_hex(3)}", deployment.sites["east"]
    (tmp_path / "meet.yml").write_text(f"networks:\n  default: {{external: true, name: {network}}}\n")
    settings = deployment.kit / "docker-compose.yml"
    settings.write_text(settings.read_text().replace('ports: ["8443', f'ports: ["127.0.0.1:{port}'))
    for each in (deployment.kit, kit):
        shutil.copy(deployment.study, each)
        (each / ".env").write_text("KIT_OWNER=1234:1234\n")
        subprocess.run(["chown", "-R", "1234:1234", each], check=True)
    docker("network", "create", "--internal", network)
    meet, quick = ("-f", tmp_path / "meet.yml"), ("--set", f"model.kind={QUICK['model.kind']}")
    try:
        with project(deployment.kit, *meet) as coordinator, project(kit, *meet) as site:
            steward, doctor = ("run", "--rm", "steward"), ("run", "--rm", "site", "doctor")
            site(*steward, "approve", "study.toml", *quick, "--by", "Ada", "--yes")
            site(
                "run", "--rm", "-v", f"{kit}/approved:/kit/approved", "site", "approve", "study.toml", "--yes"
            )
            coordinator("up", "--detach", "--wait")
            assert "No check failed" in site(*doctor).stdout
            site("up", "--detach", "--wait")
            study = "wardround", "run", "study.toml", "--engine", "remote", "--out", "runs/first", *quick
            coordinator("exec", "-T", "coordinator", *study)
            assert "No check failed" in coordinator("exec", "-T", "coordinator", "wardround", "doctor").stdout
            coordinator("exec", "-T", "coordinator", "wardround", "backup", "runs/kit.zip")
            assert "show no sign of a change" in site(*steward, "audit").stdout
            site(*steward, "backup", "backup.zip")

            (kit / ".env").write_text("KIT_OWNER=1234:1234\nHTTPS_PROXY=http://127.0.0.1:3128\n")
            assert "through the proxy 127.0.0.1:3128" in site(*doctor, check=False).stdout
    finally:
        docker("network", "rm", network, check=False)
    assert (deployment.kit / "runs" / "first" / "report.html").is_file() and (kit / "backup.zip").is_file()
