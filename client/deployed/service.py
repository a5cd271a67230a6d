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
RESTART_SECONDS = 2  # So that a SuperNode which fails at once does not keep a core busy.


def serve(kit: SiteKit, say: Callable[[str], None]) -> NoReturn:
    name, address = kit.name, kit.federation.address
    table, settings = locate(kit.data)
    command = python("wardround.client.deployed.node", "main")
    variables = {"WARDROUND_KIT": str(kit.folder), "WARDROUND_TABLE": str(kit.data)}
    with running(kit.folder) as scratch:
        kit.log().note("started", floor=settings.floor, federation=kit.federation.fingerprint)
        say(f"{name} serves {table} with a floor of {settings.floor}, and connects to {address}.")
        refused_since = None
        while True:
            with child(command, scratch, **variables) as node:
                status = node.wait()
            kit.heartbeat.unlink(missing_ok=True)
            if status == UNTRUSTED:
                raise InputError(
                    f"The certificate at {address} has expired, is for another name, or is not signed by "
                    f"{kit.folder / AUTHORITY}. Nothing was sent. Ask the coordinator, and check this machine's clock."
                )
            refused_since = (refused_since or time.monotonic()) if status == NOT_ADMITTED else None
            if refused_since and time.monotonic() - refused_since > REJOIN_SECONDS:
                raise InputError(
                    f"The coordinator does not admit {name}. Check that this machine's clock is right, and that no "
                    "other copy of this kit is online. Then ask the coordinator: the site's key may be revoked or "
                    "not registered."
                )
            say("Not admitted yet. Trying again." if refused_since else "The SuperNode ended. Restarting it.")
            time.sleep(RESTART_SECONDS)
