"""The one Flower bundle that sites accept. It holds no logic, only the import of the installed app."""

import hashlib
from functools import cache

from flwr.cli.build import build_fab_from_files
from flwr.supercore.fab import Fab

BUNDLE_ID, BUNDLE_VERSION = "wardround/wardround", "1.0.0"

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
    """The same files always give the same bytes."""
    content, _ = build_fab_from_files(files)
    return Fab(hashlib.sha256(content).hexdigest(), content, {})


@cache
def bundle() -> Fab:
    return build(FILES)
