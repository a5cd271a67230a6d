"""Running the coordinator: Flower's SuperLink on loopback, and nginx in front of it."""

import os
import re
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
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
from wardround.common.deployment.processes import LOOPBACK, child, free_port, python, running, scratch_of
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.files import PRIVATE, write_text
from wardround.server.provision.certificates import AUTHORITY_DAYS, new_authority, new_server
from wardround.server.remote.health import certificate_warnings, check_keys
from wardround.server.remote.link import Link, address_file, secret_of
from wardround.server.remote.proxy import find_nginx, proxy_settings, rotate_log

START_SECONDS = 120  # The most that the SuperLink may take to start.


def serve(kit: Path, listen: str | None, say: Callable[[str], None]) -> NoReturn:
    federation, nginx = Federation.of_kit(kit), find_nginx()
    check_keys(kit)
    certificate_warnings(kit)
    with running(kit) as scratch:
        listen = _public(federation, listen)
        port = free_port()
        private, settings = f"{LOOPBACK}:{port}", scratch / "nginx.conf"
        write_text(settings, proxy_settings(kit, private, listen))
        with child(_superlink(kit, port), scratch) as superlink:
            link = Link(kit, private)
            _wait_for(link, superlink)
            link.admit_only(federation)
            with child([nginx, "-e", "stderr", "-c", str(settings)], scratch) as proxy:
                write_text(address_file(kit), private)
                say(f"The coordinator listens on {listen} for {len(federation.sites)} sites.")
                told: set[tuple[date, str]] = set()
                while superlink.poll() is None and proxy.poll() is None:
                    time.sleep(1)
                    for text in _follow_kit(
                        link, proxy, settings, lambda: proxy_settings(kit, private, listen)
                    ):
                        if (date.today(), text) not in told:
                            told.add((date.today(), text))
                            say(f"Warning: {text}")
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
    """It has no database: the roster is in the kit, and a study's replies are in its journal.

    Its certificate is its own, for loopback, so that it is not cut off when the public one expires.
    """
    scratch, authority = scratch_of(kit), new_authority()
    key, certificate = new_server(LOOPBACK, authority, AUTHORITY_DAYS)
    for name, text in ((AUTHORITY, authority[1]), (SERVER_CERTIFICATE, certificate), (SERVER_KEY, key)):
        write_text(scratch / name, text, mode=PRIVATE)
    write_text(secret_of(kit), secrets.token_hex(32), mode=PRIVATE)
    return python(
        "wardround.server.remote.superlink",
        "main",
        f"--host={LOOPBACK}",
        f"--port={port}",
        f"--ssl-ca-certfile={scratch / AUTHORITY}",
        f"--ssl-certfile={scratch / SERVER_CERTIFICATE}",
        f"--ssl-keyfile={scratch / SERVER_KEY}",
        "--enable-supernode-auth",
        "--isolation=process",  # It runs no submitted code either.
        f"--superexec-auth-secret-file={secret_of(kit)}",
        "--disable-runtime-dependency-installation",
    )


def _wait_for(link: Link, superlink: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + START_SECONDS
    while superlink.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            link.nodes()
            return
    raise StudyStopped("The SuperLink did not start. See the messages above.")


def _follow_kit(
    link: Link, proxy: "subprocess.Popen[bytes]", settings: Path, render: Callable[[], str]
) -> list[str]:
    """A change of sites, of allowed addresses or of the certificate applies without a restart. Gives warnings."""
    try:
        link.admit_only(Federation.of_kit(link.kit))
        wanted = render()
        if rotate_log(link.kit) or wanted != settings.read_text(encoding="utf-8"):
            write_text(settings, wanted, overwrite=True)
            proxy.send_signal(signal.SIGHUP)
    except (InputError, OSError, httpx.HTTPError) as error:
        return [f"A change of the kit could not be applied: {error}"]
    try:
        return certificate_warnings(link.kit)
    except InputError as error:
        return [str(error)]
