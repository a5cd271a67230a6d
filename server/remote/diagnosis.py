"""The checks of `wardround doctor` at the coordinator."""

import re
import socket
import ssl
import subprocess
from pathlib import Path

from wardround.common.deployment.checks import Check, attempt, check_disk, check_openmp, check_versions
from wardround.common.deployment.federation import AUTHORITY, Federation, split_address
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief, counted
from wardround.server.provision.allowed import Allowed
from wardround.server.remote.health import check_certificates, check_clock, check_keys
from wardround.server.remote.link import Link
from wardround.server.remote.proxy import access_log, find_nginx

OLDEST_NGINX = (1, 20)
CONNECT_SECONDS = 5


def diagnose_coordinator(kit: Path) -> list[Check]:
    federation = Federation.of_kit(kit)
    host, port = split_address(federation.address)
    return [
        attempt("keys", lambda: check_keys(kit)),
        attempt("certificate", lambda: check_certificates(kit)[0]),
        attempt("authority", lambda: check_certificates(kit)[1]),
        attempt("name resolution", lambda: _resolve(host)),
        attempt("TLS", lambda: _handshake(kit, host, port)),
        attempt("allow-list", lambda: _allowed(kit)),
        attempt("sites", lambda: _sites(kit, federation)),
        attempt("clock", lambda: check_clock(kit)),
        attempt("versions", check_versions),
        attempt("nginx", _nginx),
        attempt("disk", lambda: check_disk(kit / "state")),
        attempt("OpenMP", check_openmp),
    ]


def _resolve(host: str) -> str:
    try:
        return f"{host} is {socket.gethostbyname(host)} here."
    except (OSError, UnicodeError):
        raise InputError(
            f"The name {host} cannot be resolved (DNS). Ask IT to publish it for the sites."
        ) from None


def _handshake(kit: Path, host: str, port: int) -> str | Check:
    try:
        context = ssl.create_default_context(cafile=kit / AUTHORITY)
        with socket.create_connection((host, port), CONNECT_SECONDS) as plain:
            context.wrap_socket(plain, server_hostname=host).close()
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", None) or error.reason
        raise InputError(
            f"{host}:{port} does not show a valid certificate of this federation ({reason}). Renew it if it has "
            "expired. Otherwise another program has that port: pass TCP through to the coordinator unchanged."
        ) from None
    except OSError as error:  # Many networks let no machine reach its own public address.
        text = f"{host}:{port} cannot be reached from here ({error}). Run `wardround doctor` at a site to be sure."
        return Check("TLS", "warning", text)
    return f"{host}:{port} shows this federation's certificate."


def _allowed(kit: Path) -> str | Check:
    if networks := Allowed.of_kit(kit).networks:
        return f"Sites may connect from {brief(networks)}."
    text = "Any address may try to connect. Limit that with: wardround provision KITS --allow ADDRESS"
    return Check("allow-list", "warning", text)


def _sites(kit: Path, federation: Federation) -> str | Check:
    with Link.open(kit) as link:
        states = link.states(federation)
    if absent := [name for name, state in states.items() if state != "online"]:
        text = f"Not online: {brief(absent)}. Ask them to run `wardround doctor`, and see {access_log(kit)}."
        return Check("sites", "warning", text)
    return f"The coordinator runs, with {counted(len(states), 'site')} online."


def _nginx() -> str:
    told = subprocess.run([find_nginx(), "-v"], capture_output=True, text=True, check=False).stderr
    found = re.search(r"/(\d+)\.(\d+)", told)
    if not found or (int(found[1]), int(found[2])) < OLDEST_NGINX:
        raise InputError(f"This nginx is too old ({told.strip()}). Install 1.20 or later.")
    return told.strip()
