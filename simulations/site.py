"""One simulated hospital: its table, its masking key and its log."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from wardround.client.masks import MaskingKey
from wardround.client.prepared import Prepared
from wardround.client.record import SiteRecord, facts, stamp
from wardround.client.site import Site
from wardround.common.files import write_text
from wardround.common.messages import Reply, Request
from wardround.common.records import Library

KEY = "masking.key"


@dataclass(frozen=True)
class SimulatedSite:
    """All that a site needs, in a form that can be handed to the process that will run it."""

    data: Prepared
    key: bytes
    home: Path | None  # For its log.

    @classmethod
    def of(cls, data: Prepared, run_folder: Path | None = None) -> Self:
        """In a run folder, the key is kept until the run ends."""
        if run_folder is None:
            return cls(data, MaskingKey().private, None)
        home = run_folder / "sites" / quote(data.name, safe=" ").replace(".", "%2E")
        if not (home / KEY).exists():
            write_text(home / KEY, MaskingKey().private.hex(), mode=0o600)
        return cls(data, bytes.fromhex((home / KEY).read_text()), home)

    def start(self, library: Library | None = None) -> Site:
        return Site(self.data.name, lambda _: self.data, MaskingKey(self.key), _Log(self.home), library)


def forget_keys(run_folder: Path) -> None:
    """Only resuming needs the keys. Without them, nobody can unmask a run folder that gets passed on."""
    for path in run_folder.glob(f"sites/*/{KEY}"):
        path.unlink()


class _Log(SiteRecord):
    """Each reply's hash will do, since the journal beside it has the bytes."""

    def __init__(self, home: Path | None) -> None:
        super().__init__()
        self._path = home and home / "log.jsonl"

    def append(self, request: Request | None, reply: bytes, details: str = "") -> None:
        if self._path:
            entry = stamp() | facts(request, reply) | ({"brief": request.brief} if request else {})
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry | ({"error": details} if details else {})) + "\n")
        elif details and (failure := Reply.model_validate_json(reply).failure) and failure.code == "failed":
            logging.getLogger("wardround").error(details)
