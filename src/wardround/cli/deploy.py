"""The commands `provision`, `keys`, `coordinator`, `site` and `status`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import wardround
from wardround.cli.terminal import say, show, show_news, show_table

Kit = Annotated[
    Path, Option(metavar="DIR", envvar="WARDROUND_KIT", help="The kit that `wardround provision` wrote.")
]
Data = Annotated[
    Path | None,
    Option(metavar="PATH", help="The site's table or its TOML, if it is not in the kit's data folder."),
]
CoordinatorKit = Annotated[Path | None, Option(metavar="DIR", help="Remote: the coordinator's kit.")]
Wait = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Remote: how long to wait for an offline site. Default: 600."),
]
Without = Annotated[
    list[str] | None, Option(metavar="NAME", help="Remote: leave a site out, and say so in the results.")
]


def provision(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or that of a federation to change.")],
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where sites reach the coordinator.")
    ] = None,
    site: Annotated[list[str] | None, Option(metavar="NAME", help="Add a site, and make its keys.")] = None,
    public_keys: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Add a site by its file from `wardround keys`.")
    ] = None,
    revoke: Annotated[list[str] | None, Option(metavar="NAME", help="Remove a site.")] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="NETWORK", help="Admit only these addresses, or `any`. Replaces the list."),
    ] = None,
    renew: Annotated[
        str | None, Option(metavar="WHAT", help="certificate, authority or authority-key.")
    ] = None,
) -> None:
    """Write the kits of a real federation, or change one."""

    kits = wardround.provision(
        folder,
        address,
        site or [],
        public_keys=public_keys or [],
        revoke=revoke or [],
        allow=allow or [],
        renew=renew,
    )
    show_table(["Kit", "Folder"], [("the coordinator", kits.coordinator), *kits.sites.items()])
    show(f"Fingerprint: {kits.fingerprint}")
    if site:
        say("Site kits hold private keys. Send each by a secure channel, then delete it here.")
    for step in kits.steps:
        say(step)
    if revoke:
        say(f"Revoked: {', '.join(revoke)}. A coordinator running in {kits.coordinator} applies it at once.")


def keys(
    name: Annotated[str, Argument(metavar="NAME", help="The site's name in the federation.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write them.")] = Path(),
) -> None:
    """Make a site's own keys, so that nobody else ever holds them."""

    public = wardround.make_keys(name, out)
    say(f"Send {public} to the coordinator. Keep {out / 'keys'} secret, and move it into your kit.")


def coordinator(
    kit: Kit = Path(),
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to listen, if not on the federation's port.")
    ] = None,
) -> None:
    """Run the coordinator's SuperLink and proxy, until stopped."""

    _as_service()
    wardround.serve_coordinator(kit, listen)


def site(kit: Kit = Path(), data: Data = None) -> None:
    """Keep a site online, until stopped."""

    _as_service()
    wardround.serve_site(kit, data)


def status(kit: Kit = Path()) -> None:
    """Show who is online. Exits with 1 if this kit's own service is offline."""

    found = wardround.status(kit)
    show(f"Coordinator: {found.address}\nFingerprint: {found.fingerprint}")
    show_table(["Site", "State"], found.states.items())
    if found.progress:
        show(f"A study is running. {found.progress}")
    for warning in found.warnings:
        show(f"Warning: {warning}")
    if found.expired or (not found.coordinator and "online" not in found.states.values()):
        raise Exit(1)


def _as_service() -> None:
    def stop(*_: object) -> None:
        raise SystemExit(0)

    show_news()
    signal.signal(signal.SIGTERM, stop)
