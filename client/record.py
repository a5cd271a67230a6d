"""What a site remembers: an append-only log of what left, and the promises that keep masks safe."""

import hashlib
import json
import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from wardround.common.errors import Refusal
from wardround.common.messages import Request

LOG_FORMAT = 1


class SiteRecord:
    def __init__(self, folder: Path | None, *, deployed: bool = False) -> None:
        """A simulated site logs each reply's hash, since the journal beside it has the bytes.

        A deployed one also keeps its promises on disk, and has a fuller log in client/deployed/log.py.
        """
        self._folder, self._deployed = folder, deployed
        self._promises: dict[str, dict[str, str]] = {}
        self._unsaved: list[tuple[str, str, str]] = []
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def append(self, request: Request | None, reply: bytes, details: str = "") -> None:
        if self._folder is None:
            return
        entry: dict[str, object] = {
            "format": LOG_FORMAT,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        if request:
            asked = Counter(task.name for task in request.tasks)
            entry |= {"run": request.run, "round": request.round, "brief": request.brief, "asked": asked}
        entry |= {"bytes": len(reply), "sha256": hashlib.sha256(reply).hexdigest()}
        if details:
            entry["error"] = details
        self._write("log.jsonl", json.dumps(entry) + "\n")

    def promise(self, run: str, key: str, value: str, otherwise: str) -> None:
        """Within a run, `key` may only ever go with one `value`."""
        if run not in self._promises:
            self._promises[run] = self._stored_promises(run)
        if key not in self._promises[run]:
            self._promises[run][key] = value
            self._unsaved.append((run, key, value))
        elif self._promises[run][key] != value:
            raise Refusal(otherwise)

    def commit_promises(self) -> None:
        if self._deployed and self._unsaved:  # A deployed site is a new process for each message.
            run = self._unsaved[0][0]
            self._write(
                f"promises-{run}.txt", "".join(f"\n{key} {value}." for _, key, value in self._unsaved)
            )
        self._unsaved = []

    def _stored_promises(self, run: str) -> dict[str, str]:
        if not (self._deployed and self._folder and (path := self._folder / f"promises-{run}.txt").exists()):
            return {}
        # A line without its full stop was cut short, before anything left.
        return dict(line[:-1].split() for line in path.read_text().splitlines() if line.endswith("."))

    def _write(self, name: str, text: str) -> None:
        assert self._folder is not None
        with (self._folder / name).open("a", encoding="utf-8") as file:
            file.write(text)
            if self._deployed:
                file.flush()
                os.fsync(file.fileno())
