"""The files of a kit that belong to a release: its README and its compose file."""

import re
from itertools import count
from pathlib import Path

from wardround import __version__
from wardround.common.deployment.federation import Federation, split_address
from wardround.common.io.files import write_text
from wardround.common.io.templates import templates

COMPOSE = "docker-compose.yml"


def write_kit(
    kit: Path, federation: Federation, site: str | None = None, *, has_keys: bool = True
) -> list[Path]:
    """Without a `site`, the coordinator's. Gives the new names of the files that were there, and differ."""
    side = "site" if site else "coordinator"
    facts = {"side": side, "name": site, "has_keys": has_keys, "version": __version__}
    kept = []
    for name, template in (("README.md", f"{side}.md.jinja"), (COMPOSE, "compose.yml.jinja")):
        text = (
            templates(__package__)
            .get_template(template)
            .render(facts, port=split_address(federation.address)[1])
        )
        if (path := kit / name).exists():
            if path.read_text(encoding="utf-8", errors="replace") == text:
                continue
            names = (path.with_name(f"{name}.old{number or ''}") for number in count())
            kept.append(path.rename(next(free for free in names if not free.exists())))
        write_text(path, text)
    make_folders(kit, site=bool(site))
    return kept


def make_folders(kit: Path, *, site: bool) -> None:
    """Or Docker would make those that it mounts, and give them to root."""
    for name in ("data", "approved", "state") if site else ("state", "runs"):
        (kit / name).mkdir(mode=0o700, exist_ok=True)


def move_port(kit: Path, old: int, new: int) -> bool:
    """Changes the published port and nothing else, since the file may have been edited. False if it is not there."""
    if not (path := kit / COMPOSE).is_file():
        return False
    text, found = re.subn(rf"(?<![\d.]){old}(?=:8443\b)", str(new), path.read_text(encoding="utf-8"))
    if found:
        write_text(path, text, overwrite=True)
    return bool(found)
