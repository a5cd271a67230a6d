"""Each check of the diagnosis names its own fault. The coordinator is real, and the faults are made on loopback."""

import os
import shutil
import socket
import ssl
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from deployment.harness import Deployment, send_to, until
from deployment.offline import command

import wardround
from wardround.client.deployed import connection, network_faults
from wardround.common.deployment import checks
from wardround.common.deployment.federation import Federation
from wardround.common.deployment.processes import LOOPBACK, free_port
from wardround.common.errors import InputError
from wardround.server.provision import certificates, kits
from wardround.server.remote import diagnosis, health, proxy

NO_OPENMP = 'raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")'


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("doctor")) as deployment:
        deployment.approve()
        deployment.start_coordinator()
        yield deployment


@pytest.fixture
def kit(live, tmp_path):
    return shutil.copytree(live.sites["east"], tmp_path / "east")


def findings(kit, state="failed"):
    return {check.name: check.text for check in wardround.doctor(kit).checks if check.state == state}


def only_failure(kit, name):
    found = findings(kit)
    assert list(found) == [name], found
    return found[name]


@contextmanager
def answering(reply, context=None):
    """Gives the address of a server that says the same to everyone, and all that it has heard."""
    heard = []

    def serve():
        with suppress(OSError):
            while True:
                accepted = server.accept()[0]
                with (
                    suppress(OSError),
                    context.wrap_socket(accepted, True) if context else accepted as client,
                ):
                    heard.append(client.recv(4096))
                    client.sendall(reply)

    with socket.create_server((LOOPBACK, 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{LOOPBACK}:{server.getsockname()[1]}", heard
        server.shutdown(socket.SHUT_RDWR)


def tls(folder, authority, host=LOOPBACK, days=30):
    (folder / "server.pem").write_text("".join(certificates.new_server(host, authority, days)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context


def authority_of(live):
    return (live.kit.parent / "authority.key").read_text(), (live.kit / "ca.crt").read_text()


@contextmanager
def reloading(live):
    """Afterwards, wait until no worker of nginx still has the settings from before."""
    workers = psutil.Process(int((live.kit / "state/scratch/nginx.pid").read_text())).children()
    yield
    until(lambda: not any(worker.is_running() for worker in workers), 20)


def status(line):
    return f"HTTP/1.1 {line}\r\nContent-Length: 0\r\n\r\n".encode()


def test_a_sound_site_passes_every_check(kit):
    assert len(findings(kit, "ok")) == len(wardround.doctor(kit).table) == 15
    assert command("doctor", "--kit", kit).exit_code == 0


@pytest.mark.parametrize(
    ("answer", "login", "words"),
    [
        ("407 Proxy Authentication Required", "", "asks for a password (407). Ask IT for an account"),
        ("407 Proxy Authentication Required", "ward:hunter2@", "does not accept this user name and password"),
        ("403 Forbidden", "ward:hunter2@", "Ask IT to allow CONNECT"),
        ("503 Service Unavailable", "", "whether the proxy can resolve and reach"),
    ],
)
def test_a_proxys_refusal(kit, monkeypatch, answer, login, words):
    with answering(status(answer)) as (address, _):
        monkeypatch.setenv("https_proxy", f"http://{login}{address}")
        shown = command("doctor", "--kit", kit)
        assert words in only_failure(kit, "proxy")
        assert shown.exit_code == 1 and "hunter2" not in shown.stdout
        monkeypatch.setenv("no_proxy", f"example.org,{LOOPBACK}")
        assert not findings(kit)


@pytest.mark.parametrize("setting", ["socks5://127.0.0.1:1080", "http://ward:hun#ter2@127.0.0.1:3128"])
def test_a_proxy_that_is_written_wrongly(kit, monkeypatch, setting):
    monkeypatch.setenv("https_proxy", setting)
    text = only_failure(kit, "proxy")
    assert "Write it as" in text and "ter2" not in text


def test_a_port_on_which_nothing_listens(kit, monkeypatch):
    send_to(kit, f"{LOOPBACK}:{free_port()}")
    assert "allow outbound connections" in only_failure(kit, "connection")
    assert "TLS" in findings(kit, "not checked")
    monkeypatch.setenv("https_proxy", f"{LOOPBACK}:{free_port()}")
    assert "through the proxy" in only_failure(kit, "proxy")


def test_a_name_that_does_not_resolve(live, kit, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    monkeypatch.setattr(socket, "gethostbyname", unknown)
    send_to(kit, "study.invalid:8443")
    assert "study.invalid cannot be resolved (DNS)" in only_failure(kit, "name resolution")
    assert "cannot be resolved" in findings(live.kit)["name resolution"]
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    assert "proxy.invalid cannot be resolved" in only_failure(kit, "name resolution")


def test_tls_inspection_is_named_with_its_authority_and_is_sent_nothing(kit, tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "AUTHORITY_NAME", "Hospital Web Filter")
    with answering(status("200 OK"), tls(tmp_path, certificates.new_authority())) as (address, heard):
        send_to(kit, address)
        text = only_failure(kit, "TLS")
    assert "Hospital Web Filter" in text and "from TLS inspection" in text and "clock" not in text
    assert not any(heard)


@pytest.mark.parametrize("inside_tls", [True, False])
def test_a_block_page_is_not_taken_for_a_revoked_key(kit, tmp_path, monkeypatch, inside_tls):
    """A site gets to see one inside TLS if somebody has added the filter's authority to its ca.crt."""
    monkeypatch.setattr(certificates, "AUTHORITY_NAME", "Hospital Web Filter")
    authority = certificates.new_authority()
    (kit / "ca.crt").write_text((kit / "ca.crt").read_text() + authority[1])
    context = tls(tmp_path, authority) if inside_tls else None
    with answering(status("403 Forbidden"), context) as (address, _):
        send_to(kit, address)
        assert "block page" in only_failure(kit, "TLS")


@pytest.mark.parametrize(
    ("own", "options", "check", "words"),
    [
        (True, {"days": 0.5}, "certificate", "certificate expired on"),
        (True, {"host": "study.invalid"}, "TLS", "is for another name"),
        (False, {}, "TLS", "Ask the coordinator for the current ca.crt"),
    ],
)
def test_a_certificate_that_does_not_fit(live, kit, tmp_path, own, options, check, words):
    context = tls(tmp_path, authority_of(live) if own else certificates.new_authority(), **options)
    with answering(b"", context) as (address, _):
        send_to(kit, address)
        assert words in only_failure(kit, check)


@pytest.mark.parametrize(("ahead", "words"), [(60, "60 s ahead"), (-400, "400 s behind"), (-200, None)])
def test_a_wrong_clock(kit, monkeypatch, ahead, words):
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: time.time() + ahead))
    assert words[3:] in only_failure(kit, "clock") if words else not findings(kit)


def test_a_coordinator_of_an_earlier_release_is_not_taken_for_a_block_page(live, kit, tmp_path):
    with answering(status("403 Forbidden"), tls(tmp_path, authority_of(live))) as (address, _):
        send_to(kit, address)
        assert "earlier release" in only_failure(kit, "versions")


def test_other_versions(live, kit, monkeypatch):
    monkeypatch.setattr(network_faults, "PROTOCOL", 99)
    assert "Install the same release" in only_failure(kit, "versions")
    monkeypatch.setattr(checks, "FLOWER", "0.1")
    for each in (kit, live.kit):
        assert "needs 0.1" in only_failure(each, "versions")


def test_a_site_that_the_coordinator_does_not_know(live, tmp_path):
    kit = wardround.provision(tmp_path, live.address, ["east"]).sites["east"]
    shutil.copy(live.kit / "ca.crt", kit)
    assert "revoked, or never added" in findings(kit)["admission"]


def test_the_allow_list_applies_at_once(live, kit):
    assert "allow-list" in findings(live.kit, "warning")

    def allow(*networks):
        with reloading(live):
            wardround.provision(live.kit.parent, allow=networks)

    try:
        allow("192.0.2.0/24")
        assert "does not allow connections from 127.0.0.1" in only_failure(kit, "admission")
        assert findings(live.kit, "ok")["allow-list"] == "Sites may connect from 192.0.2.0/24."
        allow("192.0.2.0/24", LOOPBACK)
        assert not findings(kit)
    finally:
        allow("any")


def test_the_sites_own_files(kit):
    federation = Federation.of_kit(kit)
    federation.model_copy(update={"sites": {"east": federation.sites["east"]}}).write(
        kit / "federation.toml", overwrite=True
    )
    (kit / "data/east.toml").write_text("floor = 6")
    warned = findings(kit, "warning")
    assert list(warned) == ["fingerprint", "approvals"] and ": changed" in warned["approvals"]
    (kit / "data/east.csv").write_bytes(b"")
    assert "east.csv" in only_failure(kit, "table")
    (kit / "keys/masking.key").chmod(0o640)
    assert "chmod 600" in findings(kit)["keys"]


@pytest.mark.parametrize(("free", "state"), [(10**9, "warning"), (10**7, "failed")])
def test_a_full_disk(live, kit, monkeypatch, free, state):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert all("archive old replies" in findings(each, state)["disk"] for each in (kit, live.kit))


def test_a_site_without_openmp_says_so_and_never_comes_online(live, kit, tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text(NO_OPENMP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match=r"cannot compute.*apt install libgomp1"):
        wardround.serve_site(kit)
    assert live.states()["east"] == "not seen yet"
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert all("apt install libgomp1" in only_failure(each, "OpenMP") for each in (kit, live.kit))


def test_a_site_stops_at_a_407_and_says_what_to_ask_for(kit, monkeypatch):
    with answering(status("407 Proxy Authentication Required")) as (address, heard):
        monkeypatch.setenv("https_proxy", f"http://{address}")
        with pytest.raises(InputError, match="asks for a password"):
            wardround.serve_site(kit)
    assert len(heard) == 1


def test_the_coordinators_own_checks(live, tmp_path, monkeypatch):
    assert (
        not findings(live.kit) and "Not online: east, north, west" in findings(live.kit, "warning")["sites"]
    )
    other = wardround.provision(tmp_path / "other", live.address).coordinator
    found = findings(other)
    assert (
        list(found) == ["TLS", "sites"]
        and "another program" in found["TLS"]
        and "not running" in found["sites"]
    )
    shutil.copy(live.kit / "server.key", other)
    monkeypatch.setattr(diagnosis, "OLDEST_NGINX", (99, 0))
    monkeypatch.setattr(
        health, "datetime", SimpleNamespace(now=lambda zone: datetime(2020, 1, 1, tzinfo=zone))
    )
    found = findings(other)
    assert (
        "do not belong together" in found["keys"] and "too old" in found["nginx"] and "NTP" in found["clock"]
    )


def test_a_certificate_is_warned_of_then_called_expired_and_renewed_without_a_restart(live, kit, monkeypatch):
    def renew(days):
        with monkeypatch.context() as patch, reloading(live):
            patch.setattr(kits, "new_server", partial(certificates.new_server, days=days))
            wardround.provision(live.kit.parent, renew="certificate")

    try:
        renew(11.5)
        assert "in 10 days" in findings(kit, "warning")["certificate"]
        until(lambda: "in 10 days" in live.log("coordinator"), 20)
        shown = command("status", "--kit", live.kit)
        assert (
            shown.exit_code == 0
            and "in 10 days. Run: wardround provision KITS --renew certificate" in shown.stdout
        )

        renew(0.5)
        shown = command("status", "--kit", live.kit)
        assert shown.exit_code == 1 and "expired on" in shown.stdout and "not seen yet" in shown.stdout
        with pytest.raises(InputError, match="expired on"):
            live.run(None)
        assert "expired on" in only_failure(kit, "certificate")
    finally:
        renew(825)
    assert "certificate" in findings(kit, "ok")


def test_an_authority_that_expires_is_warned_of(tmp_path, monkeypatch):
    for days, state in ((30, "warning"), (0.5, "failed")):
        monkeypatch.setattr(certificates, "AUTHORITY_DAYS", days)
        made = wardround.provision(tmp_path / state, f"{LOOPBACK}:{free_port()}", ["a"])
        assert "--renew authority" in findings(made.coordinator, state)["authority"]
        assert wardround.status(made.sites["a"]).warnings == [findings(made.sites["a"], state)["authority"]]


def test_a_full_access_log_is_rotated(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "LARGEST_LOG", 2)
    (tmp_path / "state").mkdir()
    for text in ["aa", "bb", "cc", "dd", "ee", "f"]:
        proxy.access_log(tmp_path).write_text(text)
        assert proxy.rotate_log(tmp_path) == (len(text) == 2)
    assert [path.read_text() for path in sorted(tmp_path.glob("state/*"))] == ["f", "ee", "dd", "cc", "bb"]
