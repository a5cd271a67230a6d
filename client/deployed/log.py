"""A deployed site's log. Each entry holds the hash of the one before, and each reply is kept whole."""

import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from wardround import __version__
from wardround.client.privacy.audit_log import LogEntry, Partners, Promises, SiteRecord, facts, stamp
from wardround.common.io.files import PRIVATE, atomic, explained, flush_to_disk
from wardround.common.protocol.messages import Request
from wardround.common.study.study import Study

LONGEST_ERROR = 20_000  # Characters in one entry.


class SiteLog(SiteRecord):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        with explained(f"create {folder}", "Run as the kit's owner."):
            folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "log.jsonl"
        self.replies = folder / "replies"
        # A steward may approve while the site answers. Windows would let nobody read a log that was itself locked.
        self.lock = FileLock(folder / "log.lock", mode=PRIVATE)
        self.study: Study | None = None  # The one that the present request belongs to.
        self._stored: dict[str, int] = {}  # By run: how many of its promises are on disk.

    def promises(self, run: str) -> Promises:
        """A run may outlive a process, so a new one reads those of the earlier ones."""
        promises = super().promises(run)
        if run not in self._stored:
            path = self._promises_path(run)
            lines = path.read_text().splitlines() if path.exists() else []
            # A line without its full stop was cut short, before anything left.
            promises |= dict(line[:-1].split() for line in lines if line.endswith("."))
            self._stored[run] = len(promises)
        return promises

    def _store_promises(self) -> None:
        for run, count in self._stored.items():
            if new := list(self.promises(run).items())[count:]:
                with self._promises_path(run).open("ab") as file:
                    file.write("".join(f"\n{key} {value}." for key, value in new).encode())
                    flush_to_disk(file)
                self._stored[run] += len(new)

    def forget_promises(self, run: str) -> None:
        """Once the run's key is gone, no mask of it can be made again."""
        self._promises_path(run).unlink(missing_ok=True)

    def _promises_path(self, run: str) -> Path:
        return self.path.with_name(f"promises-{run}.txt")

    def append(self, request: Request | None, reply: bytes, sums: list[Partners], details: str = "") -> None:
        about: LogEntry = facts(request, reply) | {"sums": [each.entry() for each in sums]}
        if details:
            about |= {"told": json.loads(reply)["failure"]["message"], "error": details[-LONGEST_ERROR:]}
        else:
            self._store_promises()
        path = self.reply_path(about["sha256"])
        with self.lock:  # So that archiving cannot take the reply before its entry is there.
            with atomic(path, overwrite=True, mode=PRIVATE) as draft, draft.open("wb") as file:
                file.write(reply)
                flush_to_disk(file)
            self.note("refused" if details else "answered", self.study, **about)

    def note(self, event: str, study: Study | None = None, /, **about: object) -> None:
        entry = stamp() | {"event": event, "version": __version__}
        if study:
            entry |= {"study": study.digest, "name": study.name[:200]}
        with explained(f"write {self.path}", "Run as its owner."):
            file = open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, PRIVATE))  # noqa: SIM115
        with file, self.lock:
            last = _last_line(file)
            entry |= about | {"previous": seal(last.removesuffix(b"\n")) if last else ""}
            cut_short = last and not last.endswith(b"\n")
            file.write((b"\n" if cut_short else b"") + json.dumps(entry).encode() + b"\n")
            flush_to_disk(file)

    def reply_path(self, digest: str) -> Path:
        return self.replies / f"{digest}.json"

    def lines(self) -> list[bytes]:
        with explained(f"read {self.path}", "Run as its owner."):
            return self.path.read_bytes().splitlines() if self.path.exists() else []

    def verified(self) -> Iterator[tuple[LogEntry, list[str]]]:
        """Each entry, with what is wrong with it. One whose reply has been moved away names its `archive`."""
        lines = self.lines()
        entries = [_parse(line, number) for number, line in enumerate(lines, 1)]
        archives = [entry for entry in entries if entry["event"] == "archived"]
        previous = ""
        for number, (line, entry) in enumerate(zip(lines, entries, strict=True), 1):
            faults = []
            if entry["event"] == "cut short":
                entry["previous"] = previous
            if entry.get("previous") != previous:
                faults.append(f"The log was changed at or just before entry {number}.")
            if "sha256" in entry and (found := _hash_of(self.reply_path(entry["sha256"]))) != entry["sha256"]:
                homes = [each for each in archives if each["first"] <= number <= each["last"]]
                if found is None and homes:
                    entry["archive"] = homes[0]["file"]
                else:
                    faults.append(f"The stored reply of entry {number} is missing or was changed.")
            previous = seal(line)
            yield entry, faults


def _parse(line: bytes, number: int) -> LogEntry:
    try:
        return {"event": "unknown", **json.loads(line), "entry": number}
    except (ValueError, TypeError):  # A crash while writing, before the reply could leave.
        return {"event": "cut short", "entry": number}


def seal(line: bytes) -> str:
    """Vouches for this entry and, through it, for all before."""
    return hashlib.sha256(line).hexdigest()


def _last_line(file: BinaryIO) -> bytes:
    if not file.seek(0, os.SEEK_END):
        return b""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content[content.rfind(b"\n", 0, len(content) - 1) + 1 :]


def _hash_of(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
