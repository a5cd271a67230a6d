"""Looking after a kit: diagnosis, backup, restore and upgrade."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wardround.common.deployment.backup import restore_backup, write_backup
from wardround.common.deployment.checks import Check
from wardround.common.deployment.federation import Federation, is_coordinator

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found.

    Attributes
    ----------
    checks : list of tuple
        Each check's `name`, its `state` ("ok", "warning", "failed" or "not checked"), and a `text` with the cure.
    """

    checks: list[Check]

    @property
    def healthy(self) -> bool:
        """Whether no check failed."""
        return all(check.state != "failed" for check in self.checks)

    @property
    def table(self) -> "pd.DataFrame":
        """The checks as a DataFrame, by name."""
        import pandas as pd

        return pd.DataFrame(self.checks).set_index("name")


def doctor(kit: str | Path = ".", data: str | Path | None = None) -> Diagnosis:
    """Check all that a site or a coordinator needs, from its keys and its network to its table.

    It connects only to the kit's own coordinator, sends no study data, and may run while the service does.

    Parameters
    ----------
    kit : path
        The kit of a site or of the coordinator.
    data : path, optional
        At a site: its table or its TOML, if it is not in the kit's `data` folder.

    Returns
    -------
    Diagnosis
        Every check, with the cure for each that did not pass.
    """
    folder = Path(kit).absolute()
    if is_coordinator(folder):
        from wardround.server.remote.diagnosis import diagnose_coordinator

        return Diagnosis(diagnose_coordinator(folder))
    from wardround.client.deployed.diagnosis import diagnose_site

    return Diagnosis(diagnose_site(folder, data))


def backup(out: str | Path, kit: str | Path = ".") -> list[str]:
    """Save a kit's keys, settings, approvals, log and stored replies in one ZIP file. The service may be running.

    The file holds private keys, so keep it as safe as the kit. It holds no table, no `.env` and no run folder.

    Parameters
    ----------
    out : path
        The new file.
    kit : path
        The kit of a site or of the coordinator.

    Returns
    -------
    list of str
        The files that were saved.
    """
    Federation.of_kit(Path(kit))
    return write_backup(Path(kit), Path(out))


def restore(file: str | Path, kit: str | Path) -> None:
    """Make a kit again from its backup. Then put the site's table back in its `data` folder.

    Parameters
    ----------
    file : path
        What `backup` wrote.
    kit : path
        A new or empty folder.
    """
    from wardround.server.provision.kit_files import make_folders

    folder = Path(kit)
    restore_backup(Path(file), folder)
    make_folders(folder, site=not is_coordinator(folder))
    if not is_coordinator(folder):
        from wardround.client.deployed.approvals import user
        from wardround.client.deployed.kit import SiteKit

        SiteKit(folder).log().note("restored", by=user(), file=Path(file).name)


def upgrade(kit: str | Path = ".") -> list[Path]:
    """Give a kit the compose file and the README of this release. Its keys, approvals and log need no change.

    Parameters
    ----------
    kit : path
        The kit of a site or of the coordinator.

    Returns
    -------
    list of Path
        The files that were replaced, under their new names. Carry over any changes that you made in them.
    """
    from wardround.client.deployed.kit import SiteKit
    from wardround.server.provision.kit_files import write_kit

    folder = Path(kit)
    return write_kit(
        folder, Federation.of_kit(folder), None if is_coordinator(folder) else SiteKit(folder).name
    )
