"""The one Flower bundle that sites accept. It holds no logic, only the import of the installed app."""

import hashlib
import io
import zipfile
from functools import cache

from flwr.cli.build import build_fab_from_files
from flwr.supercore.fab import Fab

BUNDLE_ID, BUNDLE_VERSION = "wardround/wardround", "1.0.0"
_UNIX = 3

FILES = {
    "pyproject.toml": f"""
[project]
name = "wardround"
version = "{BUNDLE_VERSION}"

[tool.flwr.app]
publisher = "wardround"

[tool.flwr.app.components]
serverapp = "wardround_bundle:server"
clientapp = "wardround_bundle:client"
""".encode(),
    # Flower wants a ServerApp named. The study itself runs in the process of `wardround run`.
    "wardround_bundle.py": b"""from flwr.serverapp import ServerApp
from wardround.client.deployed.answering import app as client

server = ServerApp()
__all__ = ["client", "server"]
""",
}


def build(files: dict[str, bytes]) -> Fab:
    """The same files give the same bytes on every system. Flower's ZIP file records which one wrote it."""
    theirs, ours = zipfile.ZipFile(io.BytesIO(build_fab_from_files(files)[0])), io.BytesIO()
    with zipfile.ZipFile(ours, "w") as neutral:
        for name in sorted(theirs.namelist()):
            entry = zipfile.ZipInfo(name)  # Of a fixed date, and not compressed.
            entry.create_system = _UNIX
            neutral.writestr(entry, theirs.read(name))
    return Fab(hashlib.sha256(ours.getvalue()).hexdigest(), ours.getvalue(), {})


@cache
def bundle() -> Fab:
    return build(FILES)
