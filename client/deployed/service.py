"""Keeping a site online until it is told to stop, or meets a fault that somebody must cure."""

import time
from collections.abc import Callable
from contextlib import closing
from datetime import date
from typing import NoReturn

import httpx

from wardround.client.deployed.connection import Connection
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.line import RETRY_SECONDS, Line
from wardround.client.deployed.network_faults import (
    Fault,
    check_certificate,
    clock_fault,
    explain_fault,
    version_fault,
)
from wardround.client.deployed.node import Node
from wardround.client.deployed.runs import Runs
from wardround.client.deployed.table import locate
from wardround.common.deployment.federation import fingerprint
from wardround.common.deployment.processes import running
from wardround.common.errors import InputError

REJOIN_SECONDS = 25  # After a kill, the coordinator holds a site's place for up to 20 s.


def serve(kit: SiteKit, say: Callable[[str], None]) -> NoReturn:
    name, address = kit.name, kit.federation.address
    table, settings = locate(kit.data)
    tell = _OnChange(say)
    with running(kit.folder), closing(Node(kit)) as node:
        node.require_ready()
        kit.log().note("started", floor=settings.floor, federation=fingerprint(kit.folder))
        say(f"{name} serves {table} with a floor of {settings.floor}, and connects to {address}.")
        refused_since = None
        while True:
            Runs(kit).end_abandoned()
            fault, joined = _connect(kit, node, say, tell)
            kit.heartbeat.unlink(missing_ok=True)
            # A fault that ends a connection gets a second look: the coordinator may only have restarted.
            lasting = fault.lasting and not joined
            refused_since = (refused_since or time.monotonic()) if lasting else None
            if refused_since and (
                fault.check != "admission" or time.monotonic() > refused_since + REJOIN_SECONDS
            ):
                raise InputError(fault.text)
            tell("The connection has ended. Connecting again." if joined else f"{fault.text} Trying again.")
            time.sleep(RETRY_SECONDS)
            kit = SiteKit(kit.folder, kit.data)  # The coordinator may have sent a new address.


def _connect(
    kit: SiteKit, node: Node, say: Callable[[str], None], tell: Callable[[str], None]
) -> tuple[Fault, bool]:
    """Gives what ended the connection, and whether the site had joined."""
    warned: set[date] = set()

    def warn_daily() -> None:
        if date.today() not in warned:
            warned.add(date.today())
            for check in (kit.check_authority(), check_certificate(hello)):
                if check.state != "ok":
                    say(f"Warning: {check.text}")

    joined = False
    with closing(Connection(kit)) as connection:
        try:
            hello = connection.hello()
            if fault := version_fault(hello) or clock_fault(hello):
                return fault, False
            warn_daily()
            connection.join()
            joined = True
            with closing(Line(kit, connection, tell)) as line:
                node.attend(line, warn_daily)
        except httpx.HTTPError as error:
            return explain_fault(error, kit), joined


class _OnChange:
    """Says a thing once, however often it is found."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._last = say, ""

    def __call__(self, text: str) -> None:
        if text != self._last:
            self._last = text
            self._say(text)
