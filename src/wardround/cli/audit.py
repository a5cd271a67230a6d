"""The commands `audit` and `archive`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import wardround
from wardround.cli.approvals import short
from wardround.cli.deploy import Kit
from wardround.cli.terminal import say, show, show_frame, show_table


def audit(
    kit: Kit = Path(),
    everything: Annotated[bool, Option("--all", help="List every entry.")] = False,
    entry: Annotated[
        int | None, Option(metavar="NUMBER", help="Print one entry as JSON, with exactly what left.")
    ] = None,
    archives: Annotated[
        list[Path] | None,
        Option("--archive", metavar="FILE", help="Also verify the replies in this archive."),
    ] = None,
) -> None:
    """At a site: read and verify the log of requests and replies."""

    if entry is not None:
        show(json.dumps(wardround.audit_entry(entry, kit, archives=archives or []), indent=1))
        return
    found = wardround.audit(kit, archives=archives or [])
    show(f"The log of {found.site} has {len(found.entries):,} entries. Times are UTC.\n\nRuns:")
    runs = found.runs
    hashes = {"run": runs.run.map(short), "study": runs.study.map(short)}
    show_frame(runs.assign(**hashes, began=runs.began.map(_time), ended=runs.ended.map(_time)), "None.\n")
    show("What left:")
    show_frame(found.replies.astype(object).fillna(""), "Nothing.\n")
    if len(found.partners):
        show("Sums were added up with:")
        show_frame(found.partners)
    listed = found.entries if everything else found.entries[found.entries.event != "answered"]
    show("Entries:" if everything else "Starts, approvals, refusals and other events:")
    rows = [
        (number, _time(row.time), row.event, short(row.study), _details(row))
        for number, row in listed.astype(object).fillna("").iterrows()
    ]
    show_table(["Entry", "Time", "Event", "Study", "Details"], rows)
    for name in found.unchecked:
        show(
            f"Some replies are in the archive {name}, and were not verified. To verify them, add --archive FILE."
        )
    for fault in found.faults:
        show(f"Fault: {fault}")
    if found.faults:
        raise Exit(1)
    if found.seal:
        show(f"The log and the stored replies show no sign of a change. Seal: {found.seal}")


def archive(
    out: Annotated[Path, Argument(metavar="FILE", help="A new ZIP file.")],
    before: Annotated[str, Option(metavar="YYYY-MM-DD", help="Move the replies that left before this day.")],
    kit: Kit = Path(),
) -> None:
    """At a site: move old replies into an archive, which `audit` can verify."""

    say(f"Moved {wardround.archive(out, before, kit):,} replies to {out}. Keep it, under this name.")


def _details(row: Any) -> str:
    match row.event:
        case "answered":
            return f"Round {row['round']}, {row.bytes:,} bytes: {', '.join(row.asked)}"
        case "refused":
            return f"The coordinator was told: {row.told}"
        case "started":
            return f"wardround {row.version}, with a floor of {row.floor}"
        case "approved" | "withdrawn":
            return f"{row['name']!r}, by {row.by}" + (f", with the code {row.code}" if row.code else "")
        case "key destroyed":
            return f"Of the run {short(row.run)}, because {row.why}"
        case "archived" | "restored":
            return f"{row.file}, by {row.by}"
    return "The site stopped while it wrote this entry, before anything was sent."


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
