"""What a site remembers: a log of what left, and the promises that keep masks safe."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from datetime import UTC, datetime
from typing import Any, NamedTuple

from wardround.common.errors import Refusal
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.messages import Request

LOG_FORMAT = 1

LogEntry = dict[str, Any]
Promises = dict[str, str]


class Partners(NamedTuple):
    """The sites with which some kinds of sum were added up."""

    site: str
    mask_group: MaskGroup
    asked: list[str]

    def entry(self) -> LogEntry:
        return {
            "asked": self.asked,
            "partners": [name for name in self.mask_group.names if name != self.site],
        }


class SiteRecord(ABC):
    """A simulated site's lasts as long as its process. A deployed site's is on its disk."""

    def __init__(self) -> None:
        self._promises: dict[str, Promises] = {}

    @abstractmethod
    def append(self, request: Request | None, reply: bytes, sums: list[Partners], details: str = "") -> None:
        """Log a reply before it leaves. `details` of an error stay at the site."""

    def promises(self, run: str) -> Promises:
        return self._promises.setdefault(run, {})

    def promise(self, run: str, key: str, value: str, otherwise: str) -> None:
        """Within a run, `key` may only ever go with one `value`."""
        if self.promises(run).setdefault(key, value) != value:
            raise Refusal(otherwise)


def stamp() -> LogEntry:
    """What every entry of a log begins with."""
    return {"format": LOG_FORMAT, "time": datetime.now(UTC).isoformat(timespec="seconds")}


def facts(request: Request | None, reply: bytes) -> LogEntry:
    found: LogEntry = {"bytes": len(reply), "sha256": hashlib.sha256(reply).hexdigest()}
    if request:  # The names are the coordinator's, so it could flood the log with them.
        asked = Counter(task.name[:60] for task in request.tasks).most_common(100)
        found |= {"run": request.run, "round": request.round, "asked": dict(asked)}
    return found
