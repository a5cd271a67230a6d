"""Reading and verifying a deployed site's log."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.client.deployed.approvals import as_day
from wardround.client.deployed.archive import archive_replies, archived_reply
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.log import SiteLog, seal
from wardround.client.deployed.terms import MASKED
from wardround.client.privacy.audit_log import LogEntry
from wardround.common.deployment.backup import opened_zip
from wardround.common.errors import InputError


@dataclass(frozen=True)
class Audit:
    """A site's log, read and verified.

    Attributes
    ----------
    site : str
        The site's name.
    entries : DataFrame
        The whole log, by entry number.
    runs : DataFrame
        One row for each run in which a reply left the site.
    replies : DataFrame
        How often each kind of reply left. For a sum, also its smallest number of partners.
    partners : DataFrame
        Each set of other sites with which sums were added up, and in how many replies.
    faults : list of str
        Signs that the log or a stored reply was changed. Empty if there are none.
    seal : str
        The hash of the last entry. Keep it elsewhere, to show later that no entry up to here was changed.
    unchecked : list of str
        The archives that hold some of the replies, and were not given.
    """

    site: str
    entries: pd.DataFrame
    runs: pd.DataFrame
    replies: pd.DataFrame
    partners: pd.DataFrame
    faults: list[str]
    seal: str
    unchecked: list[str]


def audit(kit: str | Path = ".", *, archives: Sequence[str | Path] = ()) -> Audit:
    """Read a site's log of what was asked and what left, and verify it.

    Parameters
    ----------
    kit : path
        The site's kit.
    archives : list of path
        Files that `archive` wrote, under the names that it gave them. Their replies are verified too.

    Returns
    -------
    Audit
        The entries, summaries of them, and any signs that they were changed.
    """
    site = SiteKit(kit)
    log = site.log()
    verified = [(entry, faults) for entry, faults, _ in _verified(log, archives)]
    entries = [entry for entry, _ in verified]
    columns = ["entry", "time", "event", "study", "name", "run", "round", "asked", "bytes", "sha256"]
    columns += [
        "told",
        "error",
        "by",
        "floor",
        "version",
        "previous",
        "sums",
        "code",
        "why",
        "file",
        "archive",
    ]
    table = pd.DataFrame(entries, columns=columns).astype(dict.fromkeys(["round", "bytes", "floor"], "Int64"))
    by_run = table[table.event == "answered"].groupby(["run", "study", "name"], sort=False)
    runs = by_run.agg(
        began=("time", "first"), ended=("time", "last"), replies=("bytes", "size"), bytes=("bytes", "sum")
    )
    partners = Counter(", ".join(each["partners"]) or "(none)" for each in _sums(entries))
    return Audit(
        site.name,
        table.set_index("entry"),
        runs.reset_index(),
        _replies_given(entries),
        pd.DataFrame(partners.items(), columns=["partners", "replies"]),
        [fault for _, faults in verified for fault in faults],
        seal(log.lines()[len(entries) - 1]) if entries else "",
        sorted(set(table.archive.dropna()) - {Path(path).name for path in archives}),
    )


def audit_entry(number: int, kit: str | Path = ".", *, archives: Sequence[str | Path] = ()) -> dict[str, Any]:
    """Read one entry of a site's log.

    Parameters
    ----------
    number : int
        The entry's number, as in `audit().entries`. The first is 1.
    kit : path
        The site's kit.
    archives : list of path
        As for `audit`.

    Returns
    -------
    dict
        The entry. `reply` holds exactly what left the site. If the entry or its reply was changed, there is
        `faults` instead. If the reply was archived, `archive` names the file to give.
    """
    log = SiteKit(kit).log()
    for entry, faults, reply in _verified(log, archives):
        if entry["entry"] == number:
            if faults:
                return entry | {"faults": faults}
            if "sha256" in entry and "archive" not in entry:
                reply = log.reply_path(entry["sha256"]).read_bytes()
            return entry | ({"reply": json.loads(reply)} if reply else {})
    raise InputError(f"{log.path} has no entry {number}. `wardround audit --all` lists them.")


def archive(out: str | Path, before: date | str, kit: str | Path = ".") -> int:
    """Move a site's old replies into a ZIP file. The log stays whole and records the move, so `audit` finds no fault.

    Parameters
    ----------
    out : path
        The new file. Keep its name.
    before : date or str
        Replies that left before this day are moved, as `YYYY-MM-DD` in UTC.
    kit : path
        The site's kit.

    Returns
    -------
    int
        How many replies the file holds.
    """
    return archive_replies(SiteKit(kit).log(), Path(out), as_day(before, "--before"))


def _verified(
    log: SiteLog, archives: Sequence[str | Path]
) -> Iterator[tuple[LogEntry, list[str], bytes | None]]:
    """Each entry, what is wrong with it, and its reply if that is in one of the archives."""
    verified = list(log.verified())
    if unknown := {Path(path).name for path in archives} - {entry.get("file") for entry, _ in verified}:
        raise InputError(
            f"The log names no archive {min(unknown)}. Give it the name that it was written with."
        )
    with ExitStack() as stack:
        opened = {Path(path).name: stack.enter_context(opened_zip(Path(path))) for path in archives}
        for entry, faults in verified:
            reply = None
            if (home := entry.get("archive")) in opened and (
                reply := archived_reply(opened[home], entry)
            ) is None:
                faults.append(f"The reply of entry {entry['entry']} is missing from {home}, or was changed.")
            yield entry, faults, reply


def _replies_given(entries: list[LogEntry]) -> pd.DataFrame:
    """A reply is described by the approval under which it left, since a later one may have other terms."""
    approved: dict[tuple[str, str], tuple[str, str]] = {}
    times = Counter[tuple[str, str, str]]()
    partners = defaultdict[tuple[str, str, str], set[int]](set)
    for entry in entries:
        study = entry.get("study", "")
        if entry["event"] == "approved":
            approved |= {(study, k["reply"]): (k["form"], k["holds"]) for k in entry.get("replies", [])}
        elif entry["event"] == "answered":
            for name, count in entry.get("asked", {}).items():
                form, holds = approved.get((study, name), ("", ""))
                if form.startswith(MASKED) and "sums" not in entry:  # An earlier version wrote it.
                    form = "sum without noise; its partners were not logged"
                times[name, form, holds] += count
                sums = [each for each in entry.get("sums", []) if name in each["asked"]]
                partners[name, form, holds] |= {len(each["partners"]) for each in sums}
    rows = []
    for (name, form, holds), count in times.items():
        sizes = partners[name, form, holds]
        if sizes == {0}:
            form = f"{form.removeprefix(MASKED)}, with no partner and so no mask"
        elif 0 in sizes:
            form += "; no mask where it had no partner"
        rows.append((name, count, form, min(sizes, default=None), holds))
    given = pd.DataFrame(rows, columns=["reply", "times", "form", "fewest partners", "holds"])
    return given.astype({"fewest partners": "Int64"})


def _sums(entries: list[LogEntry]) -> list[LogEntry]:
    return [each for entry in entries if entry["event"] == "answered" for each in entry.get("sums", [])]
