"""Setting up a real federation, and running its coordinator and its sites."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from wardround.common.deployment.federation import SERVER_CERTIFICATE, Federation, SiteList
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.io.files import refuse_existing

if TYPE_CHECKING:
    import pandas as pd

ONLINE_SECONDS = 20  # How long ago a site's last heartbeat may have been answered.
_tell = logging.getLogger("wardround").info


@dataclass(frozen=True)
class Kits:
    coordinator: Path
    sites: dict[str, Path]  # The kits that this call made.
    fingerprint: str


def provision(
    folder: str | Path,
    address: str | None = None,
    sites: Sequence[str] = (),
    *,
    public_keys: Sequence[str | Path] = (),
    revoke: Sequence[str] = (),
) -> Kits:
    """Start a federation in `folder`, or change the one there.

    `sites` get keys made here. `public_keys` are files from sites that made their own with `make_keys`.
    For an existing federation, `address` moves the coordinator or renews its certificate.
    """
    from wardround.server.provision.kits import COORDINATOR, SITES, write_kits

    folder, names = Path(folder), [sites] if isinstance(sites, str) else sites
    federation, new = write_kits(folder, address, names, [Path(path) for path in public_keys], revoke)
    return Kits(folder / COORDINATOR, {name: folder / SITES / name for name in new}, federation.fingerprint)


def make_keys(name: str, folder: str | Path = ".") -> Path:
    """Make a site's private keys in `folder/keys`. Gives the file of public halves, for the coordinator."""
    keys, public = PrivateKeys(), Path(folder, f"{name}.public.toml")
    roster = SiteList.of({"sites": {name: keys.public}}, "The site's name")
    for path in (public, Path(folder, "keys")):
        refuse_existing(path)
    keys.write(Path(folder))
    roster.write(public)
    return public


def serve_coordinator(kit: str | Path = ".", listen: str | None = None) -> NoReturn:
    """Run the SuperLink and its proxy until interrupted. News goes to the logger `wardround`."""
    from wardround.server.remote.link import coordinator_kit
    from wardround.server.remote.service import serve

    serve(coordinator_kit(kit), listen, _tell)


def serve_site(kit: str | Path = ".", data: str | Path | None = None) -> NoReturn:
    """Run a site's SuperNode until interrupted. `data` is its table, if that is not in the kit's `data`."""
    from wardround.client.deployed.kit import SiteKit
    from wardround.client.deployed.service import serve

    serve(SiteKit(kit, data), _tell)


@dataclass(frozen=True)
class Status:
    coordinator: bool  # Whether the kit is the coordinator's. A site knows of itself only.
    address: str
    fingerprint: str
    states: dict[str, str]  # online, offline or not seen yet.

    @property
    def sites(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"state": self.states}).rename_axis("site")


def status(kit: str | Path = ".") -> Status:
    """Who is online. At the coordinator, raises `StudyStopped` if it is not running."""
    folder = Path(kit).absolute()
    federation, coordinator = Federation.of_kit(folder), (folder / SERVER_CERTIFICATE).exists()
    states = _all_states(folder, federation) if coordinator else _own_state(folder)
    return Status(coordinator, federation.address, federation.fingerprint, states)


def _all_states(kit: Path, federation: Federation) -> dict[str, str]:
    from wardround.server.remote.link import Link

    with Link.open(kit) as link:
        nodes = link.sites(federation)
    return {
        name: node.status if node and node.last_activated_at else "not seen yet"
        for name, node in nodes.items()
    }


def _own_state(folder: Path) -> dict[str, str]:
    from wardround.client.deployed.kit import SiteKit

    kit = SiteKit(folder)
    name = kit.name
    online = kit.heartbeat.exists() and time.time() - kit.heartbeat.stat().st_mtime < ONLINE_SECONDS
    return {name: "online" if online else "offline"}
