"""A folder of kits, new or changed. The coordinator's `federation.toml` is the record of who belongs."""

from collections.abc import Sequence
from pathlib import Path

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
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.deployment.permissions import read_private, write_private
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_used_folder, write_text
from wardround.server.provision.allowed import Allowed
from wardround.server.provision.certificates import new_authority, new_server
from wardround.server.provision.kit_files import move_port, write_kit

COORDINATOR, SITES, AUTHORITY_KEY = "coordinator", "sites", "authority.key"
RENEWALS = ("certificate", "authority", "authority-key")


def write_kits(
    folder: Path,
    address: str | None,
    names: Sequence[str],
    rosters: Sequence[Path],
    revoke: Sequence[str],
    allow: Sequence[str],
    renew: str | None,
) -> tuple[list[str], list[str]]:
    """Gives the new sites, and what is left to do by hand. Everything is checked before anything is written."""
    if renew not in (None, *RENEWALS):
        raise InputError(f"--renew is {renew!r}. Choose one of {', '.join(RENEWALS)}.")
    allowed = Allowed.of(allow) if allow else None
    home = folder / COORDINATOR
    if (home / FEDERATION).exists():
        before = Federation.of_kit(home)
    elif address is None:
        raise InputError(f"{folder} holds no federation yet. To start one, give its --address HOST:PORT.")
    else:
        refuse_used_folder(folder)
        before = None
    if address:
        split_address(address)
    made = [(name, PrivateKeys()) for name in names]
    joining = [(name, keys.public) for name, keys in made]
    for path in rosters:
        if not (sent := SiteList.read(path).sites):
            raise InputError(f"{path} names no site. Give the file that `wardround keys` wrote.")
        joining += sent.items()
    federation = _changed(before or Federation(address=address or ""), address, joining, revoke)
    for name, _ in joining:
        refuse_used_folder(folder / SITES / name, "Move that earlier kit away first.")

    if address or renew:
        _write_certificates(
            folder, split_address(federation.address)[0], renew if before else "authority-key"
        )
    for name, _ in joining:
        keys = dict(made).get(name)
        write_kit(folder / SITES / name, federation, name, has_keys=bool(keys))
        if keys:
            keys.write(folder / SITES / name)
    if before is None:
        write_kit(home, federation)
    if allowed:
        allowed.write(home)
    authority = (home / AUTHORITY).read_text()
    for kit in [*(folder / SITES / name for name in federation.sites), home]:
        if kit.is_dir():  # Those that were handed over get the new files by hand.
            if renew in RENEWALS[1:] or not (kit / AUTHORITY).exists():
                write_text(kit / AUTHORITY, authority, overwrite=True)
            federation.write(kit / FEDERATION, overwrite=True)
    steps = _steps(home, before, federation, renew) if before else []
    return [name for name, _ in joining], steps


def _steps(home: Path, before: Federation, now: Federation, renew: str | None) -> list[str]:
    changed = [FEDERATION] * (before != now) + [AUTHORITY] * (renew in RENEWALS[1:])
    steps = [f"Send {home / name} to every site that already has its kit." for name in changed]
    old, new = (split_address(each.address)[1] for each in (before, now))
    if old != new and not move_port(home, old, new):
        steps.append(f"{home / 'docker-compose.yml'} does not publish the port {old}. Make it publish {new}.")
    if old != new:
        steps.append("Restart the coordinator on its new port. With containers: docker compose up -d")
    return steps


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


def _write_certificates(folder: Path, host: str, renew: str | None) -> None:
    """The authority's key stays outside every kit, and is needed only for this."""
    home, key_path = folder / COORDINATOR, folder / AUTHORITY_KEY
    if renew == "authority-key":
        if key_path.exists():
            raise InputError(f"{key_path} exists. To replace it, move it away first.")
        authority = new_authority()
    elif key_path.exists():
        authority = read_private(key_path).decode(), (home / AUTHORITY).read_text()
    else:
        raise InputError(f"{key_path} is missing. Restore it. If it is lost, give --renew authority-key.")
    try:
        authority = new_authority(authority) if renew == "authority" else authority
        key, certificate = new_server(host, authority)
    except ValueError:
        raise InputError(f"{key_path} is not the key of {home / AUTHORITY}. Restore it.") from None
    if renew == "authority-key":
        write_private(key_path, authority[0].encode())
    write_text(home / AUTHORITY, authority[1], overwrite=True)
    write_private(home / SERVER_KEY, key.encode(), overwrite=True)
    write_text(home / SERVER_CERTIFICATE, certificate, overwrite=True)
