"""The commands `approve` and `audit`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, confirm

from wardround.cli.deploy import Data, Kit
from wardround.cli.terminal import say, show, show_table
from wardround.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from wardround.api.deploy_steward import Review


def approve(
    study: Annotated[
        str | None, Argument(metavar="[STUDY]", help="A study file or hash. Without one, lists the studies.")
    ] = None,
    kit: Kit = Path(),
    data: Data = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As the study lead will give it to `run`."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Approve without being asked.")] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="End the study's approval.")] = False,
) -> None:
    """At a site: see what a study uses and what will leave, and approve it."""
    from wardround.api import deploy_steward as steward
    from wardround.common.study import parse_overrides

    overrides = parse_overrides(assignments or [])
    if study is None:
        if yes or withdraw:
            raise InputError("Name the study, by its file or its hash. `wardround approve` lists them.")
        known = steward.approvals(kit)
        _show(known.assign(study=known.study.map(_short)), "No study is approved or waiting.")
    elif withdraw:
        say(f"Withdrew the approval of {_short(steward.withdraw(study, kit, overrides=overrides).digest)}.")
    else:
        found = steward.review(study, kit, data=data, overrides=overrides)
        _show_review(found)
        if not yes and not sys.stdin.isatty():
            raise InputError(
                "Nothing was approved, since there is no terminal to ask in. Add --yes to approve."
            )
        if not yes and not confirm("Approve this study?", err=True):
            say("Nothing was approved.")
            raise Exit(1)
        steward.approve(found.study, kit, data=data)
        say(f"Approved {_short(found.study.digest)}.")


def _show_review(found: "Review") -> None:
    study = found.study
    show(f"Study: {study.name!r}\nHash: {study.digest}")
    show(f"Model: {study.model.kind}. Validation: {study.validation.scheme}.")
    show(f"This site: {found.site}, with a floor of {found.floor} patients behind every number that leaves.")
    show(f"Other sites: {', '.join(found.partners) or 'none'}.\n\nIt uses these columns, and no other:")
    _show(found.variables.replace({"column": {"": "(absent here)"}}))
    if study.subgroups:
        show(f"Results are also given by: {', '.join(study.subgroups)}.\n")
    show("These kinds of reply may leave, and no other:")
    _show(found.replies)
    show("A masked sum can be read only in its total with the other sites of that sum.")
    show("After a failure, a fixed message leaves. Its details stay in this site's log.")
    show(
        "Until it is withdrawn, the approval covers any number of runs, by `wardround run` and by "
        f"`wardround compare`, which trains these arms: {', '.join(found.arms)}."
    )


def audit(
    kit: Kit = Path(),
    everything: Annotated[bool, Option("--all", help="List every entry.")] = False,
    entry: Annotated[
        int | None, Option(metavar="NUMBER", help="Print one entry as JSON, with exactly what left.")
    ] = None,
) -> None:
    """At a site: read and verify the log of what was asked and what left."""
    from wardround.api import deploy_steward as steward

    if entry is not None:
        show(json.dumps(steward.audit_entry(entry, kit), indent=1))
        return
    found = steward.audit(kit)
    show(f"The log of {found.site} has {len(found.entries):,} entries. Times are UTC.\n\nRuns:")
    runs = found.runs
    short = {"run": runs.run.map(_short), "study": runs.study.map(_short)}
    _show(runs.assign(**short, began=runs.began.map(_time), ended=runs.ended.map(_time)), "None.\n")
    show("What left:")
    _show(found.replies, "Nothing.\n")
    listed = found.entries if everything else found.entries[found.entries.event != "answered"]
    show("Entries:" if everything else "Starts, approvals and refusals:")
    rows = [
        (number, _time(row.time), row.event, _short(row.study), _details(row))
        for number, row in listed.astype(object).fillna("").iterrows()
    ]
    show_table(["Entry", "Time", "Event", "Study", "Details"], rows)
    for fault in found.faults:
        show(f"Fault: {fault}")
    if found.faults:
        raise Exit(1)
    if found.seal:
        show(f"The entries fit together, and each stored reply fits its entry. Seal: {found.seal}")


def _details(row: Any) -> str:
    match row.event:
        case "answered":
            return f"Round {row['round']}, {row.bytes:,} bytes: {', '.join(row.asked)}"
        case "refused":
            return f"The coordinator was told: {row.told}"
        case "started":
            return f"wardround {row.version}, with a floor of {row.floor}"
        case "approved" | "withdrawn":
            return f"{row['name']!r}, by {row.by}"
    return "The site stopped while it wrote this entry, before anything left."


def _short(digest: str) -> str:
    from wardround.client.deployed.approvals import SHORT

    return digest[:SHORT]


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")


def _show(table: "pd.DataFrame", otherwise: str = "") -> None:
    if table.empty:
        show(otherwise)
    else:
        show_table([str(name).capitalize() for name in table.columns], table.itertuples(index=False))
