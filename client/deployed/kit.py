"""A site's folder, as `wardround provision` wrote it and the hospital filled it."""

from functools import cached_property
from pathlib import Path

from wardround.client.deployed.log import SiteLog
from wardround.common.deployment.certificates import expiry
from wardround.common.deployment.checks import Check, check_expiry
from wardround.common.deployment.federation import (
    AUTHORITY,
    FEDERATION,
    Federation,
    PublicKeys,
    is_coordinator,
)
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.deployment.processes import scratch_of
from wardround.common.errors import InputError


class SiteKit:
    def __init__(self, folder: Path | str, data: Path | str | None = None) -> None:
        self.folder = Path(folder).absolute()
        self.federation = Federation.of_kit(self.folder)
        if is_coordinator(self.folder):
            raise InputError(f"{self.folder} is the coordinator's kit. Name a site's kit with --kit.")
        self.data = Path(data).absolute() if data else self.folder / "data"
        self.state = self.folder / "state"
        self.scratch = scratch_of(self.folder)
        self.heartbeat = self.scratch / "heartbeat"  # Touched whenever the coordinator answers one.

    @cached_property
    def keys(self) -> PrivateKeys:
        return PrivateKeys.read(self.folder)

    @cached_property
    def name(self) -> str:
        """A site is whoever the federation lists with its keys."""
        for name, public in self.federation.sites.items():
            if public == self.keys.public:
                return name
        raise InputError(
            f"{self.folder / FEDERATION} does not list this site's keys. Ask the coordinator for the current file."
        )

    @property
    def partners(self) -> dict[str, PublicKeys]:
        return {name: keys for name, keys in self.federation.sites.items() if name != self.name}

    def check_authority(self) -> Check:
        path = self.folder / AUTHORITY
        return check_expiry("authority", str(path), expiry(path), "Ask the coordinator for the renewed file.")

    def log(self) -> SiteLog:
        return SiteLog(self.state)
