"""One simulated hospital: its table, its masking key and its log."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from wardround.client.answering.prepared import Prepared
from wardround.client.privacy.audit_log import LogEntry, Partners, SiteRecord, facts, stamp
from wardround.client.privacy.masks import MaskingKey
from wardround.client.site import Site
from wardround.common.io.files import write_text
from wardround.common.protocol.messages import Reply, Request
from wardround.common.protocol.records import Library

KEY = "masking.key"
LONG_LIST = 20  # Sites, beyond which a log names a sum's partners once, and then points to that round.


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
        (run_folder / "sites").mkdir(0o700, exist_ok=True)  # A log may quote a cell in an error.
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
    """Each reply's hash will do, since whoever simulates a site has its table."""

    def __init__(self, home: Path | None) -> None:
        super().__init__()
        self._path = home and home / "log.jsonl"
        self._listed: dict[str, LogEntry] = {}

    def _sum(self, partners: Partners, round: int) -> LogEntry:
        label = partners.mask_group.label
        if label in self._listed:
            return {"asked": partners.asked, "partners_as_in": self._listed[label]}
        if len(partners.mask_group.names) > LONG_LIST:
            self._listed[label] = {"round": round, "cohort": label[:8]}
            return partners.entry() | {"cohort": label[:8]}
        return partners.entry()

    def append(self, request: Request | None, reply: bytes, sums: list[Partners], details: str = "") -> None:
        if self._path:
            entry = stamp() | facts(request, reply)
            if request:
                entry |= {"brief": request.brief, "sums": [self._sum(each, request.round) for each in sums]}
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry | ({"error": details} if details else {})) + "\n")
        elif details and (failure := Reply.model_validate_json(reply).failure) and failure.code == "failed":
            logging.getLogger("wardround").error(details)
