"""A folder of kits, new or changed. The coordinator's `federation.toml` is the record of who belongs."""

from collections.abc import Sequence
from pathlib import Path

from wardround import __version__
from wardround.common.deployment.federation import (
    AUTHORITY,
    FEDERATION,
    SERVER_CERTIFICATE,
    SERVER_KEY,
    Federation,
    PublicKeys,
    SiteList,
    split_address,
)
from wardround.common.deployment.keys import PrivateKeys, read_private
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, refuse_used_folder, write_text
from wardround.common.io.templates import templates
from wardround.server.provision.certificates import new_authority, new_server

COORDINATOR, SITES, AUTHORITY_KEY = "coordinator", "sites", "authority.key"


def write_kits(
    folder: Path, address: str | None, names: Sequence[str], rosters: Sequence[Path], revoke: Sequence[str]
) -> tuple[Federation, list[str]]:
    """Gives the federation and its new sites. Everything is checked before anything is written."""
    home = folder / COORDINATOR
    if (home / FEDERATION).exists():
        before = Federation.of_kit(home)
    elif address is None:
        raise InputError(f"{folder} holds no federation yet. To start one, give its --address HOST:PORT.")
    else:
        refuse_used_folder(folder)
        before = None
    host = split_address(address)[0] if address else None
    made = [(name, PrivateKeys()) for name in names]
    joining = [(name, keys.public) for name, keys in made]
    for path in rosters:
        if not (sent := SiteList.read(path).sites):
            raise InputError(f"{path} names no site. Give the file that `wardround keys` wrote.")
        joining += sent.items()
    federation = _changed(before or Federation(address=address or ""), address, joining, revoke)
    for name, _ in joining:
        refuse_used_folder(folder / SITES / name, "Move that earlier kit away first.")

    if host:
        _write_certificates(folder, host, first=before is None)
    authority = (home / AUTHORITY).read_text()
    for name, _ in joining:
        kit = folder / SITES / name
        keys = dict(made).get(name)
        _write_kit(kit, "site", federation, ["data", "approved", "state"], name=name, has_keys=bool(keys))
        write_text(kit / AUTHORITY, authority)
        if keys:
            keys.write(kit)
    if before is None:
        _write_kit(home, "coordinator", federation, ["state", "runs"])
    for kit in [*(folder / SITES / name for name in federation.sites), home]:
        if kit.is_dir():  # Those that were handed over get the new file by hand.
            federation.write(kit / FEDERATION, overwrite=True)
    return federation, [name for name, _ in joining]


def _changed(
    federation: Federation,
    address: str | None,
    joining: Sequence[tuple[str, PublicKeys]],
    revoke: Sequence[str],
) -> Federation:
    sites, revoked = dict(federation.sites), list(federation.revoked)
    for name in dict.fromkeys(revoke):
        if name not in sites:
            raise InputError(f"There is no site {name!r} to revoke. The sites are: {', '.join(sites)}.")
        revoked.append(sites.pop(name).node_key)
    for name, keys in joining:
        if name in sites:
            raise InputError(f"The site {name!r} already exists. To give it new keys, also --revoke it.")
        if keys.node_key in revoked:
            raise InputError(f"The keys of {name!r} were revoked. It needs new ones from `wardround keys`.")
        sites[name] = keys
    sites = dict(sorted(sites.items()))
    content = {"address": address or federation.address, "revoked": revoked, "sites": sites}
    return Federation.of(content, "The federation")


def _write_certificates(folder: Path, host: str, *, first: bool) -> None:
    """The authority's key stays outside every kit, and is needed only to renew the certificate."""
    home = folder / COORDINATOR
    key_path = folder / AUTHORITY_KEY
    authority = (
        new_authority() if first else (read_private(key_path).decode(), (home / AUTHORITY).read_text())
    )
    try:
        key, certificate = new_server(host, authority)
    except ValueError:
        raise InputError(f"{key_path} is not the key of {home / AUTHORITY}. Restore it.") from None
    if first:
        write_text(key_path, authority[0], mode=PRIVATE)
        write_text(home / AUTHORITY, authority[1])
    write_text(home / SERVER_KEY, key, overwrite=True, mode=PRIVATE)
    write_text(home / SERVER_CERTIFICATE, certificate, overwrite=True)


def _write_kit(kit: Path, side: str, federation: Federation, folders: list[str], **facts: object) -> None:
    facts |= {"side": side, "address": federation.address, "version": __version__}
    facts["port"] = split_address(federation.address)[1]
    for name, template in (("README.md", f"{side}.md.jinja"), ("docker-compose.yml", "compose.yml.jinja")):
        write_text(kit / name, templates(__package__).get_template(template).render(facts))
    for name in folders:
        (kit / name).mkdir(mode=0o700)
