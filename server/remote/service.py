"""Running the coordinator: Flower's SuperLink on loopback, and nginx in front of it."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import httpx

from wardround.common.deployment.federation import (
    AUTHORITY,
    SERVER_CERTIFICATE,
    SERVER_KEY,
    Federation,
    split_address,
)
from wardround.common.deployment.keys import read_private
from wardround.common.deployment.processes import LOOPBACK, child, free_port, python, running, secret_of
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.files import write_text
from wardround.common.io.templates import templates
from wardround.server.remote.link import Link, address_file

START_SECONDS = 120  # The most that the SuperLink may take to start.
# All that a registered site needs. It cannot register itself, and it never downloads a bundle.
ROUTES = (
    "activate-node",
    "deactivate-node",
    "send-node-heartbeat",
    "get-run",
    "pull-messages",
    "pull-object",
    "confirm-message-received",
    "push-messages",
    "push-object",
)


def serve(kit: Path, listen: str | None, say: Callable[[str], None]) -> NoReturn:
    federation = Federation.of_kit(kit)
    read_private(kit / SERVER_KEY)
    nginx = shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
    if nginx is None:
        raise InputError("The coordinator needs nginx. Install it (on Debian: apt install nginx-light).")
    with running(kit) as scratch:
        listen = _public(federation, listen)
        port = free_port()
        private = f"{LOOPBACK}:{port}"
        with child(_superlink(kit, port), scratch) as superlink:
            link = Link(kit, private)
            _wait_for(link, superlink)
            link.admit_only(federation)
            write_text(scratch / "nginx.conf", _proxy_settings(kit, scratch, private, listen))
            with child([nginx, "-e", "stderr", "-c", str(scratch / "nginx.conf")], scratch) as proxy:
                write_text(address_file(kit), private)
                say(f"The coordinator listens on {listen} for {len(federation.sites)} sites.")
                complaint = ""
                while superlink.poll() is None and proxy.poll() is None:
                    time.sleep(1)
                    complaint = _follow_roster(link, complaint, say)
                ended = "nginx" if superlink.poll() is None else "The SuperLink"
                raise StudyStopped(f"{ended} ended. See the messages above.")


def _public(federation: Federation, listen: str | None) -> str:
    host, port = split_address(listen or federation.address)
    if not listen:
        host = LOOPBACK if re.fullmatch(r"localhost|127\.0\.0\.1", host) else "0.0.0.0"
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. Free the port, or use --listen."
        ) from None
    return f"{host}:{port}"


def _superlink(kit: Path, port: int) -> list[str]:
    """It has no database: the roster is in the kit, and a study's replies are in its journal."""
    return python(
        "flwr.superlink.cli",
        "flower_superlink",
        f"--host={LOOPBACK}",
        f"--port={port}",
        f"--ssl-ca-certfile={kit / AUTHORITY}",
        f"--ssl-certfile={kit / SERVER_CERTIFICATE}",
        f"--ssl-keyfile={kit / SERVER_KEY}",
        "--enable-supernode-auth",
        "--isolation=process",  # It runs no submitted code either.
        f"--superexec-auth-secret-file={secret_of(kit)}",
        "--disable-runtime-dependency-installation",
    )


def _wait_for(link: Link, superlink: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + START_SECONDS
    while superlink.poll() is None and time.monotonic() < deadline:
        try:
            link.nodes()
            return
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise InputError(
                    f"{link.kit / SERVER_CERTIFICATE} has expired or does not fit {AUTHORITY}. "
                    "Renew it with `wardround provision --address`."
                ) from None
    raise StudyStopped("The SuperLink did not start. See the messages above.")


def _follow_roster(link: Link, last_complaint: str, say: Callable[[str], None]) -> str:
    """Adding or revoking a site applies without a restart."""
    try:
        link.admit_only(Federation.of_kit(link.kit))
    except (InputError, httpx.HTTPError) as error:
        if str(error) != last_complaint:
            say(f"The list of sites could not be applied: {error}")
        return str(error)
    return ""


def _proxy_settings(kit: Path, scratch: Path, superlink: str, listen: str) -> str:
    def quoted(path: Path) -> str:
        if "$" in str(path):
            raise InputError(f"nginx cannot use {kit}, because its path has a $. Move the kit.")
        return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)) + '"'

    template = templates(__package__).get_template("nginx.conf.jinja")
    return template.render(
        quoted=quoted,
        scratch=scratch,
        superlink=superlink,
        listen=listen,
        routes=ROUTES,
        certificate=kit / SERVER_CERTIFICATE,
        key=kit / SERVER_KEY,
    )
