"""Moving old replies out of a site's state into a ZIP file. The log stays whole, and records the move."""

import hashlib
import re
import zipfile
import zlib
from datetime import date
from itertools import takewhile
from pathlib import Path

from wardround.client.deployed.approvals import user
from wardround.client.deployed.log import SiteLog
from wardround.client.privacy.audit_log import LogEntry
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, atomic, flush_to_disk


def archive_replies(log: SiteLog, out: Path, before: date) -> int:
    verified = list(log.verified())
    if any(entry.get("file") == out.name for entry, _ in verified):
        raise InputError(f"The log already names a file {out.name}. Choose another name.")
    # Archiving must not turn a missing reply into an archived one.
    if faults := [fault for _, found in verified for fault in found]:
        raise InputError(
            f"Nothing was archived, because the log has a fault. {faults[0]} See `wardround audit`."
        )
    stored = [entry for entry, _ in verified if "sha256" in entry and "archive" not in entry]
    old = list(takewhile(lambda entry: entry["time"] < before.isoformat(), stored))
    if not old:
        raise InputError(f"No stored reply is from before {before}. Nothing was archived.")
    digests = sorted({entry["sha256"] for entry in old})
    with atomic(out, mode=PRIVATE) as draft, draft.open("wb") as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for digest in digests:
                archive.write(log.reply_path(digest), _member(digest))
        flush_to_disk(file)
    first, last = old[0]["entry"], old[-1]["entry"]
    with log.lock:
        log.note("archived", by=user(), file=out.name, first=first, last=last, replies=len(digests))
        later = b"".join(log.lines()[last:])  # Equal replies are stored once.
        still_used = set(re.findall(r'"sha256": "(\w+)"', later.decode(errors="replace")))
        for digest in set(digests) - still_used:
            log.reply_path(digest).unlink()
    return len(digests)


def archived_reply(archive: zipfile.ZipFile, entry: LogEntry) -> bytes | None:
    """None if the archive lacks it, or has something else under its name."""
    try:
        reply = archive.read(_member(entry["sha256"]))
    except (KeyError, zipfile.BadZipFile, zlib.error):
        return None
    return reply if hashlib.sha256(reply).hexdigest() == entry["sha256"] else None


def _member(digest: str) -> str:
    return f"replies/{digest}.json"
