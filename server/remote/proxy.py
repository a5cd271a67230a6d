"""nginx's settings, which follow the coordinator's kit while it runs."""

import json
import os
import re
import shutil
from base64 import b64encode
from itertools import pairwise
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA1
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER

from wardround import __version__
from wardround.common.deployment.certificates import client_certificate
from wardround.common.deployment.federation import SERVER_CERTIFICATE, SERVER_KEY, Federation, fingerprint
from wardround.common.deployment.permissions import read_private
from wardround.common.deployment.processes import scratch_of
from wardround.common.deployment.wire import CLOCK, HELLO, REFUSAL
from wardround.common.errors import InputError
from wardround.common.io.templates import templates
from wardround.common.protocol.messages import PROTOCOL
from wardround.common.protocol.records import digest
from wardround.server.provision.allowed import Allowed

# All that a registered site needs. It cannot register itself, and it never downloads a bundle.
ROUTES = (
    "activate-node",
    "deactivate-node",
    "send-node-heartbeat",
    "get-run",
    "pull-messages",
    "push-messages",
)
LARGEST_LOG, OLD_LOGS = 10 * 10**6, 4  # Bytes, and how many full ones are kept.


def find_nginx() -> str:
    nginx = shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
    if nginx is None or os.name != "posix":
        raise InputError(
            "The coordinator needs Linux and nginx. Install it (on Debian: apt install nginx-light)."
        )
    return nginx


def access_log(kit: Path) -> Path:
    return kit / "state" / "access.log"


def rotate_log(kit: Path) -> bool:
    """Whether it was full. nginx goes on writing to the old file until it is reloaded."""
    log = access_log(kit)
    if not log.exists() or log.stat().st_size < LARGEST_LOG:
        return False
    files = [log, *(log.with_suffix(f".log.{age}") for age in range(1, OLD_LOGS + 1))]
    for newer, older in reversed(list(pairwise(files))):
        if newer.exists():
            newer.replace(older)
    return True


def proxy_settings(kit: Path, superlink: str, listen: str) -> str:
    def quoted(path: Path) -> str:
        if "$" in str(path):
            raise InputError(f"nginx cannot use {kit}, because its path has a $. Move the kit.")
        return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)) + '"'

    sites = [
        {
            "name": name,
            "key": b64encode(keys.node_pem).decode(),
            # nginx offers only SHA-1. A stranger would need a second preimage of it, and not just a collision.
            "certificate": client_certificate(keys.node_key).fingerprint(SHA1()).hex(),
        }
        for name, keys in Federation.of_kit(kit).sites.items()
    ]
    template = templates(__package__).get_template("nginx.conf.jinja")
    return template.render(
        quoted=quoted,
        scratch=scratch_of(kit),
        superlink=superlink,
        listen=listen,
        routes=ROUTES,
        sites=sites,
        allowed=Allowed.of_kit(kit).networks,
        access_log=access_log(kit),
        certificate=kit / SERVER_CERTIFICATE,
        key=kit / SERVER_KEY,
        renewal=digest((kit / SERVER_CERTIFICATE).read_bytes() + read_private(kit / SERVER_KEY)),
        hello_route=HELLO,
        hello=json.dumps({"version": __version__, "protocol": PROTOCOL, "fingerprint": fingerprint(kit)}),
        clock_header=CLOCK,
        refusal_header=REFUSAL,
        key_header=FLEET_HTTP_PUBLIC_KEY_HEADER,
    )
