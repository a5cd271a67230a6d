"""Setting up a real federation, and running its coordinator and its sites."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from wardround.common.deployment.checks import Check
from wardround.common.deployment.federation import Federation, SiteList, fingerprint, is_coordinator
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.io.files import refuse_existing

if TYPE_CHECKING:
    import pandas as pd

ONLINE_SECONDS = 20  # A site is online if the coordinator answered its heartbeat within this time.
_tell = logging.getLogger("wardround").info


@dataclass(frozen=True)
class Kits:
    """The folders that `provision` wrote.

    Attributes
    ----------
    coordinator : Path
        The coordinator's kit.
    sites : dict of str to Path
        The kit of each site that this call added.
    fingerprint : str
        A short hash of the coordinator's address, its authority and all sites' public keys. Sites compare it.
    steps : list of str
        After a change of a federation: what is left to do by hand.
    """

    coordinator: Path
    sites: dict[str, Path]
    fingerprint: str
    steps: list[str]


def provision(
    folder: str | Path,
    address: str | None = None,
    sites: Sequence[str] = (),
    *,
    public_keys: Sequence[str | Path] = (),
    revoke: Sequence[str] = (),
    allow: Sequence[str] = (),
    renew: str | None = None,
) -> Kits:
    """Start a federation of real sites, or change one. Each site and the coordinator gets a folder, its kit.

    Parameters
    ----------
    folder : path
        A new folder, or the folder of the federation to change.
    address : str, optional
        Where the sites reach the coordinator, as `HOST:PORT`. A new federation needs it. For an existing one,
        it moves the coordinator or renews its certificate.
    sites : list of str
        Sites to add. Their private keys are made here.
    public_keys : list of path
        Files from sites that made their own keys with `make_keys`. These sites are added.
    revoke : list of str
        Sites to remove. Their keys are never accepted again.
    allow : list of str
        The only addresses or networks from which sites may connect. It replaces the list. `["any"]` removes it.
    renew : {"certificate", "authority", "authority-key"}, optional
        Renew the coordinator's certificate, or with it the authority. The last replaces a lost authority key.

    Returns
    -------
    Kits
        The folders to give to the coordinator and the new sites.
    """
    from wardround.server.provision.kits import COORDINATOR, SITES, write_kits

    folder = Path(folder)
    names, networks = ([each] if isinstance(each, str) else each for each in (sites, allow))
    new, steps = write_kits(folder, address, names, list(map(Path, public_keys)), revoke, networks, renew)
    home = folder / COORDINATOR
    return Kits(home, {name: folder / SITES / name for name in new}, fingerprint(home), steps)


def make_keys(name: str, folder: str | Path = ".") -> Path:
    """Make a site's private keys at the site, so that nobody else ever holds them.

    Parameters
    ----------
    name : str
        The site's name in the federation: up to 63 letters, digits, hyphens and underscores.
    folder : path
        Where to write. The private keys go to `keys/` in it.

    Returns
    -------
    Path
        The file with the public keys. Send it to the coordinator.
    """
    keys = PrivateKeys()
    public = Path(folder, f"{name}.public.toml")
    roster = SiteList.of({"sites": {name: keys.public}}, "The site's name")
    for path in (public, Path(folder, "keys")):
        refuse_existing(path)
    keys.write(Path(folder))
    roster.write(public)
    return public


def serve_coordinator(kit: str | Path = ".", listen: str | None = None) -> NoReturn:
    """Run the coordinator's Flower SuperLink and its proxy. It does not return until it is interrupted.

    Messages go to the logger `wardround`.

    Parameters
    ----------
    kit : path
        The coordinator's kit.
    listen : str, optional
        Where to listen, as `HOST:PORT`. By default, on the port of the federation's address.
    """
    from wardround.server.remote.link import coordinator_kit
    from wardround.server.remote.service import serve

    serve(coordinator_kit(kit), listen, _tell)


def serve_site(kit: str | Path = ".", data: str | Path | None = None) -> NoReturn:
    """Keep a site online, and answer its approved studies. It does not return until it is interrupted.

    Messages go to the logger `wardround`.

    Parameters
    ----------
    kit : path
        The site's kit.
    data : path, optional
        The site's table or its TOML, if it is not in the kit's `data` folder.
    """
    from wardround.client.deployed.kit import SiteKit
    from wardround.client.deployed.service import serve

    serve(SiteKit(kit, data), _tell)


@dataclass(frozen=True)
class Status:
    """Which sites are online.

    Attributes
    ----------
    coordinator : bool
        Whether the kit is the coordinator's. A site knows only its own state.
    address : str
        The coordinator's address.
    fingerprint : str
        A short hash of the coordinator's address, its authority and all sites' public keys.
    states : dict of str to str
        For each site: "online", "offline" or "not seen yet".
    warnings : list of str
        Certificates that expire soon, or have expired.
    expired : bool
        Whether one has expired, so that no site can connect.
    progress : str or None
        At the coordinator, while a study runs: which sites its round waits for, and how long is left.
    """

    coordinator: bool
    address: str
    fingerprint: str
    states: dict[str, str]
    warnings: list[str]
    expired: bool
    progress: str | None

    @property
    def sites(self) -> "pd.DataFrame":
        """The states as a DataFrame, by site."""
        import pandas as pd

        return pd.DataFrame({"state": self.states}).rename_axis("site")


def status(kit: str | Path = ".") -> Status:
    """Find out which sites are online.

    Parameters
    ----------
    kit : path
        The kit of the coordinator or of a site.

    Returns
    -------
    Status
        The state of every site at the coordinator, and a site's own state at a site.

    Raises
    ------
    RuntimeError
        If the kit is the coordinator's, and the coordinator is not running.
    """
    folder = Path(kit).absolute()
    federation = Federation.of_kit(folder)
    coordinator = is_coordinator(folder)
    states, checks, progress = _of_coordinator(folder, federation) if coordinator else _of_site(folder)
    warnings = [check.text for check in checks if check.state != "ok"]
    expired = any(check.state == "failed" for check in checks)
    return Status(coordinator, federation.address, fingerprint(folder), states, warnings, expired, progress)


_Found = tuple[dict[str, str], list[Check], str | None]


def _of_coordinator(kit: Path, federation: Federation) -> _Found:
    from wardround.server.remote.health import check_certificates
    from wardround.server.remote.link import Link
    from wardround.server.remote.progress import current_progress

    with Link.open(kit) as link:
        return link.states(federation), check_certificates(kit), current_progress(kit)


def _of_site(folder: Path) -> _Found:
    from wardround.client.deployed.kit import SiteKit

    kit = SiteKit(folder)
    online = kit.heartbeat.exists() and time.time() - kit.heartbeat.stat().st_mtime < ONLINE_SECONDS
    return {kit.name: "online" if online else "offline"}, [kit.check_authority()], None
