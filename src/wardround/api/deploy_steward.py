"""What a site's steward does: review a study, approve it, and read the log."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.client.deployed.approvals import Approvals
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.log import seal
from wardround.client.deployed.table import prepare
from wardround.client.record import Entry
from wardround.common.errors import InputError
from wardround.common.messages import allowed_steps
from wardround.common.moves import SumStep
from wardround.common.study import Study

StudyOrHash = Study | Mapping[str, Any] | str | Path


@dataclass(frozen=True)
class Review:
    """What approving a study means at one site."""

    study: Study
    site: str
    floor: int
    partners: list[str]
    variables: pd.DataFrame  # Each one's role, and the site's column that holds it.
    replies: pd.DataFrame  # Every kind of reply that may leave.
    arms: list[str]  # What `wardround compare` would train, which the approval covers too.


def review(
    study: StudyOrHash,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Review:
    """`study` may be the hash of one that waits. Refuses a study that the site's table or floor cannot serve."""
    site = SiteKit(kit, data)
    chosen = _load(study, site, overrides)
    table = prepare(site.name, site.data, chosen)
    roles = dict.fromkeys(chosen.variables, "input") | {chosen.outcome.name: "outcome"}
    variables = [
        (name, roles.get(name, "auxiliary outcome"), note.source or "", note.conversion)
        for name, note in table.columns.items()
    ]
    if chosen.id:
        variables.append(
            (chosen.id, "patient id, which never leaves", "" if table.ids is None else "found", "")
        )
    return Review(
        chosen,
        site.name,
        table.floor,
        [name for name in site.federation.sites if name != site.name],
        pd.DataFrame(variables, columns=["variable", "role", "column", "conversion"]),
        _kinds_of_reply(chosen),
        [arm.name for arm in chosen.arms()],
    )


def approve(
    study: StudyOrHash,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Review:
    """Let the site answer this study, under `run` and `compare`, until the approval is withdrawn."""
    found = review(study, kit, data=data, overrides=overrides)
    Approvals(SiteKit(kit)).grant(
        found.study,
        floor=found.floor,
        variables=found.variables.to_dict("records"),
        replies=found.replies.to_dict("records"),
    )
    return found


def withdraw(
    study: StudyOrHash, kit: str | Path = ".", *, overrides: Mapping[str, Any] | None = None
) -> Study:
    """End an approval. A study that is running is refused from its next request on."""
    site = SiteKit(kit)
    chosen = _load(study, site, overrides)
    Approvals(site).withdraw(chosen)
    return chosen


def approvals(kit: str | Path = ".") -> pd.DataFrame:
    """The studies that are approved at a site, and those that were asked for and wait."""
    known = Approvals(SiteKit(kit))
    rows = [(each.digest, each.name, "approved" if known.has(each) else "waiting") for each in known.known()]
    return pd.DataFrame(rows, columns=["study", "name", "state"])


def _load(study: StudyOrHash, site: SiteKit, overrides: Mapping[str, Any] | None) -> Study:
    chosen = (Approvals(site).find(study) if isinstance(study, str) else None) or Study.load(study)
    return chosen.changed(overrides) if overrides else chosen


def _kinds_of_reply(study: Study) -> pd.DataFrame:
    rows = [
        (name, "masked sum" if issubclass(step, SumStep) else "readable", step.summary())
        for name, step in allowed_steps(study).items()
    ]
    return pd.DataFrame(rows, columns=["reply", "form", "holds"])


@dataclass(frozen=True)
class Audit:
    site: str
    entries: pd.DataFrame  # The whole log, by entry number.
    runs: pd.DataFrame  # One row for each run of a study in which a reply left.
    replies: pd.DataFrame  # How often each kind of reply left.
    faults: list[str]  # Signs that the log or a stored reply was changed.
    seal: str  # The hash of the last entry. Kept elsewhere, it shows later that no entry up to here was changed.


def audit(kit: str | Path = ".") -> Audit:
    """Read a site's log, and verify it."""
    site = SiteKit(kit)
    log = site.log()
    verified = list(log.verified())
    entries = [entry for entry, _ in verified]
    columns = ["entry", "time", "event", "study", "name", "run", "round", "asked", "bytes", "sha256"]
    columns += ["told", "error", "by", "floor", "version", "previous"]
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
    return given.merge(pd.concat(kinds).drop_duplicates("reply", keep="last"), how="left").fillna("")
