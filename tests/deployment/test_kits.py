import re
import shutil
import tomllib
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError
from deployment.harness import send_to
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import wardround
from wardround.client.deployed.kit import SiteKit
from wardround.common.deployment.checks import FLOWER
from wardround.common.deployment.federation import Federation
from wardround.common.errors import InputError, StudyStopped

ADDRESS = "study.example.org:8443"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_private_keys_are_the_owners_alone_and_in_one_kit_each(tmp_path):
    kits = wardround.provision(tmp_path, ADDRESS, ["a", "b"])
    keys = {path: content for path, content in contents(tmp_path).items() if path.suffix == ".key"}
    assert len(set(keys.values())) == len(keys) == 6
    assert {path.stat().st_mode & 0o777 for path in keys} == {0o600}
    assert not any(b"PRIVATE" in content for path, content in contents(tmp_path).items() if path not in keys)
    assert {path.name for path in keys if kits.coordinator in path.parents} == {"server.key"}
    assert [SiteKit(kit).name for kit in kits.sites.values()] == ["a", "b"]

    (kits.sites["a"] / "keys" / "node.key").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        wardround.serve_site(kits.sites["a"])


def test_the_certificate_is_good_for_the_address_only_and_can_move(tmp_path):
    kit = wardround.provision(tmp_path, ADDRESS, ["a"]).sites["a"]

    def verify(host):
        paths = kit / "ca.crt", tmp_path / "coordinator" / "server.crt"
        authority, server = (x509.load_pem_x509_certificate(path.read_bytes()) for path in paths)
        return (
            PolicyBuilder()
            .store(Store([authority]))
            .build_server_verifier(x509.DNSName(host))
            .verify(server, [])
        )

    assert verify("study.example.org")
    wardround.provision(tmp_path, "new.example.org:443")
    assert verify("new.example.org") and SiteKit(kit).federation.address == "new.example.org:443"
    with pytest.raises(VerificationError):
        verify("study.example.org")


def test_a_site_may_keep_its_private_keys_to_itself(tmp_path):
    public = wardround.make_keys("own", tmp_path / "hospital")
    kit = wardround.provision(tmp_path / "kits", ADDRESS, public_keys=[public]).sites["own"]
    assert not list(kit.rglob("*.key"))
    with pytest.raises(InputError, match="already exists"):
        wardround.make_keys("own", tmp_path / "hospital")
    shutil.move(tmp_path / "hospital" / "keys", kit)
    assert wardround.status(kit).states == {"own": "offline"}

    wardround.provision(tmp_path / "kits", revoke=["own"])
    with pytest.raises(InputError, match="were revoked"):
        wardround.provision(tmp_path / "kits", public_keys=[public])


def test_adding_a_site_keeps_the_keys_of_the_others_and_remakes_no_kit(tmp_path):
    first = wardround.provision(tmp_path, ADDRESS, ["a", "b"])
    before = Federation.of_kit(first.coordinator).sites
    shutil.rmtree(first.sites["b"])
    (authority := first.sites["a"] / "ca.crt").write_text(noted := f"Checked by IT\n{authority.read_text()}")
    second = wardround.provision(tmp_path, sites=["c"])
    assert authority.read_text() == noted
    after = Federation.of_kit(first.sites["a"])
    assert after.sites.items() > before.items() and not first.sites["b"].exists()
    assert first.fingerprint != second.fingerprint == wardround.status(first.sites["a"]).fingerprint


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sites": ["a"]}, "already exists"),
        ({"sites": ["A"]}, "upper and lower case"),
        ({"sites": ["b", "b"]}, "already exists"),
        ({"sites": ["../b"]}, "cannot name a site"),
        ({"sites": ["b"], "revoke": ["c"]}, "no site 'c'"),
        ({"sites": ["a"], "revoke": ["a"]}, "Move that earlier kit"),
        ({"address": "https://example.org"}, "HOST:PORT"),
        ({"address": "example.org:70000"}, "HOST:PORT"),
        ({"public_keys": ["absent.toml"]}, "Cannot read"),
        ({"sites": ["b"], "allow": ["192.0.2.1; }"]}, "not an address or a network"),
        ({"renew": "everything"}, "Choose one of"),
        ({"renew": "authority-key"}, "move it away first"),
    ],
)
def test_a_faulty_change_changes_nothing(tmp_path, change, words):
    wardround.provision(tmp_path, ADDRESS, ["a"])
    before = contents(tmp_path)
    with pytest.raises(InputError, match=words):
        wardround.provision(tmp_path, **change)
    assert contents(tmp_path) == before


def test_commands_say_which_kit_and_options_they_need(deployment, tmp_path):
    with pytest.raises(InputError, match="is not a kit"):
        wardround.status(tmp_path)
    with pytest.raises(InputError, match="is a site's kit"):
        wardround.serve_coordinator(deployment.sites["east"])
    with pytest.raises(InputError, match="is the coordinator's kit"):
        wardround.audit(deployment.kit)
    with pytest.raises(StudyStopped, match="is not running"):
        deployment.run(None)
    with pytest.raises(InputError, match="no site 'south'"):
        deployment.run(None, without=["south"])
    with pytest.raises(InputError, match="remove --sites"):
        deployment.run(None, sites=deployment.tables)
    with pytest.raises(InputError, match="Add --engine remote"):
        wardround.run(deployment.study, deployment.tables, without=["east"])


def test_every_compose_service_is_confined(deployment):
    top = Path(__file__).parents[2]
    for folder in (top, deployment.kit, deployment.sites["east"]):
        for name, service in yaml.safe_load((folder / "docker-compose.yml").read_text())["services"].items():
            assert service["image"] == f"localhost/wardround:{wardround.__version__}"
            assert service["read_only"] and service["cap_drop"] == ["ALL"]
            assert service["mem_limit"] and {"max-size", "max-file"} <= set(service["logging"]["options"])
            assert "ports" not in service or name in ("coordinator", "report")
            if service.get("command") == ["site"]:
                assert (
                    service["volumes"][0].endswith(":/kit:ro")
                    and service["healthcheck"]
                    and service["restart"]
                )


def test_a_sites_container_gets_the_proxy(deployment):
    services = yaml.safe_load((deployment.sites["east"] / "docker-compose.yml").read_text())["services"]
    assert {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} <= set(services["site"]["environment"])


def test_the_fingerprint_covers_the_authority_and_the_address(tmp_path):
    made = wardround.provision(tmp_path / "kits", ADDRESS, ["a"])
    kit, other = (
        made.sites["a"],
        (wardround.provision(tmp_path / "other", ADDRESS).coordinator / "ca.crt").read_bytes(),
    )
    own, seen = (kit / "ca.crt").read_bytes(), []
    for authority in (other, own + other, own.replace(b"\n", b"\r\n")):
        (kit / "ca.crt").write_bytes(authority)
        seen.append(wardround.status(kit).fingerprint)
    send_to(kit, "elsewhere.example.org:8443")
    assert seen[2] == made.fingerprint and len({*seen, wardround.status(kit).fingerprint}) == 4


def test_a_new_port_is_published_and_edits_are_kept(tmp_path):
    compose = wardround.provision(tmp_path, ADDRESS).coordinator / "docker-compose.yml"
    compose.write_text(compose.read_text().replace('["8443:', '["192.0.2.7:8443:') + "# Mine\n")
    wardround.provision(tmp_path, "study.example.org:443")
    service = yaml.safe_load(compose.read_text())["services"]["coordinator"]
    assert (service["ports"], service["command"][-1]) == (["192.0.2.7:443:8443"], "0.0.0.0:8443")
    assert compose.read_text().endswith("# Mine\n")
    compose.write_text(compose.read_text().replace(":443:", ":444:"))
    assert "Make it publish 9000" in " ".join(wardround.provision(tmp_path, "study.example.org:9000").steps)


def test_the_authority_is_renewed_for_old_and_new_kits_and_replaced_if_its_key_is_lost(tmp_path, monkeypatch):
    def certificate(path):
        return x509.load_pem_x509_certificate(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr("wardround.server.provision.certificates.AUTHORITY_DAYS", 30)
        kit = wardround.provision(tmp_path, ADDRESS, ["a"]).sites["a"]
    old, served = certificate(kit / "ca.crt"), tmp_path / "coordinator/server.crt"
    assert "ca.crt to every site" in wardround.provision(tmp_path, renew="authority").steps[0]
    assert wardround.status(kit).warnings == []
    for authority in (old, certificate(kit / "ca.crt")):
        certificate(served).verify_directly_issued_by(authority)

    (tmp_path / "authority.key").unlink()
    with pytest.raises(InputError, match="--renew authority-key"):
        wardround.provision(tmp_path, renew="certificate")
    wardround.provision(tmp_path, renew="authority-key")
    certificate(served).verify_directly_issued_by(certificate(kit / "ca.crt"))
    assert certificate(kit / "ca.crt").public_key() != old.public_key()


def test_the_lock_file_pins_every_dependency_with_hashes_and_names_no_registry():
    top = Path(__file__).parents[2]
    project = tomllib.loads((top / "pyproject.toml").read_text())
    entries = (top / "deploy/requirements.lock").read_text().replace("\\\n", "").splitlines()
    assert all(re.fullmatch(r"[\w-]+==\S+( +--hash=sha256:[0-9a-f]{64})+", entry) for entry in entries)
    locked = dict(entry.split()[0].split("==") for entry in entries)
    assert locked["flwr"] == FLOWER
    for needed in map(
        Requirement, [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    ):
        if not needed.marker or needed.marker.evaluate({"sys_platform": "linux"}):
            assert (name := canonicalize_name(needed.name)) in locked and locked[name] in needed.specifier, (
                "Run: make lock"
            )


def test_a_stewards_commands_import_nothing_that_windows_lacks():
    unix_only = {"fcntl", "pwd", "grp", "resource", "termios"}
    top = Path(__file__).parents[2]
    for path in (
        path for folder in ("client", "common", "server", "src") for path in (top / folder).rglob("*.py")
    ):
        assert not unix_only & set(
            re.findall(r"(?m)^\s*(?:import|from) (\w+)", path.read_text(encoding="utf-8"))
        ), path
