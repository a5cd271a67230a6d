"""Keeping a site's SuperNode running until it is told to stop."""

import time
from collections.abc import Callable
from typing import NoReturn

from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.table import locate
from wardround.common.deployment.federation import AUTHORITY
from wardround.common.deployment.processes import child, python, running
from wardround.common.errors import InputError

NOT_ADMITTED, UNTRUSTED = 3, 4  # Exit statuses of the SuperNode.
REJOIN_SECONDS = 25  # After a kill, the coordinator holds a site's place for up to 20 s.


def serve(kit: SiteKit, say: Callable[[str], None]) -> NoReturn:
    name, address, (table, settings) = kit.name, kit.federation.address, locate(kit.data)
    command = python("wardround.client.deployed.node", "main")
    with running(kit.folder) as scratch:
        kit.log().note("started", floor=settings.floor, federation=kit.federation.fingerprint)
        say(f"{name} serves {table} with a floor of {settings.floor}, and dials {address}.")
        refused_since = None
        while True:
            with child(
                command, scratch, WARDROUND_KIT=str(kit.folder), WARDROUND_TABLE=str(kit.data)
            ) as node:
                status = node.wait()
            kit.heartbeat.unlink(missing_ok=True)
            if status == UNTRUSTED:
                raise InputError(
                    f"The certificate at {address} is expired, for another name, or not signed by "
                    f"{kit.folder / AUTHORITY}. Nothing was sent. Ask the coordinator, and check this machine's clock."
                )
            refused_since = (refused_since or time.monotonic()) if status == NOT_ADMITTED else None
            if refused_since and time.monotonic() - refused_since > REJOIN_SECONDS:
                raise InputError(
                    f"The coordinator does not admit {name}: its key is not registered or was revoked, "
                    "another copy of this kit is online, or this machine's clock is off. "
                    "Check the last two, then ask the coordinator."
                )
            say(
                "Not admitted yet. Trying again."
                if refused_since
                else "The SuperNode ended. Starting it again."
            )
            time.sleep(2)
