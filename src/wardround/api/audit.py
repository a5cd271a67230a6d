"""Reading and verifying a deployed site's log."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.log import seal
from wardround.client.record import Entry
from wardround.common.errors import InputError


@dataclass(frozen=True)
class Audit:
    site: str
    entries: pd.DataFrame  # The whole log, by entry number.
    runs: pd.DataFrame  # One row for each run of a study in which a reply left.
    replies: pd.DataFrame  # How often each kind of reply left, and for a sum the fewest partners that it had.
    partners: pd.DataFrame  # Each set of other sites with which sums were added up, and in how many replies.
    faults: list[str]  # Signs that the log or a stored reply was changed.
    seal: str  # The hash of the last entry. Kept elsewhere, it shows later that no entry up to here was changed.


def audit(kit: str | Path = ".") -> Audit:
    """Read a site's log, and verify it."""
    site = SiteKit(kit)
    log = site.log()
    verified = list(log.verified())
    entries = [entry for entry, _ in verified]
    columns = ["entry", "time", "event", "study", "name", "run", "round", "asked", "bytes", "sha256"]
    columns += ["told", "error", "by", "floor", "version", "previous", "sums"]
    table = pd.DataFrame(entries, columns=columns).astype(dict.fromkeys(["round", "bytes", "floor"], "Int64"))
    runs = (
        table[table.event == "answered"]
        .groupby(["run", "study", "name"], sort=False)
        .agg(
            began=("time", "first"), ended=("time", "last"), replies=("bytes", "size"), bytes=("bytes", "sum")
        )
    )
    return Audit(
        site.name,
        table.set_index("entry"),
        runs.reset_index(),
        _replies_given(entries),
        pd.DataFrame(
            Counter(", ".join(each["partners"]) or "(none)" for each in _sums(entries)).items(),
            columns=["partners", "replies"],
        ),
        [fault for _, faults in verified for fault in faults],
        seal(log.lines()[len(entries) - 1]) if entries else "",
    )


def audit_entry(number: int, kit: str | Path = ".") -> dict[str, Any]:
    """One entry of the log, with exactly what left as `reply`."""
    log = SiteKit(kit).log()
    for entry, faults in log.verified():
        if entry["entry"] == number:
            stored = "sha256" in entry and not faults
            reply = {"reply": json.loads(log.reply_path(entry["sha256"]).read_bytes())} if stored else {}
            return entry | reply | ({"faults": faults} if faults else {})
    raise InputError(f"{log.path} has no entry {number}. `wardround audit --all` lists them.")


def _replies_given(entries: list[Entry]) -> pd.DataFrame:
    counts, kinds = Counter[str](), [pd.DataFrame(columns=["reply", "form", "holds"])]
    for entry in entries:
        if entry["event"] == "answered":
            counts.update(entry.get("asked", {}))
        elif entry["event"] == "approved":
            kinds.append(pd.DataFrame(entry.get("replies", [])))
    given = pd.DataFrame(counts.items(), columns=["reply", "times"]).astype({"reply": object})
    given = given.merge(pd.concat(kinds).drop_duplicates("reply", keep="last"), how="left").fillna("")
    fewest: dict[str, int] = {}
    for each in _sums(entries):
        fewest |= {
            name: min(fewest.get(name, len(each["partners"])), len(each["partners"]))
            for name in each["asked"]
        }
    given.insert(3, "fewest partners", given.reply.map(fewest).astype("Int64"))
    given.loc[given["fewest partners"] == 0, "form"] = given.form + "; unmasked where it had no partner"
    return given


def _sums(entries: list[Entry]) -> list[Entry]:
    return [each for entry in entries if entry["event"] == "answered" for each in entry.get("sums", [])]
