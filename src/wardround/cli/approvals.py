"""The command `approve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm, prompt

import wardround
from wardround.cli.deploy import Data, Kit
from wardround.cli.terminal import say, show, show_frame
from wardround.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from wardround.api.approvals import Review

EARLIER_TERMS = "approved under an earlier version, which had other terms."


def approve(
    study: Annotated[
        str | None, Argument(metavar="[STUDY]", help="A study file or hash. Without one, lists the studies.")
    ] = None,
    kit: Kit = Path(),
    data: Data = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="The same as the study lead gives to `run`."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Approve without being asked.")] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="End the study's approval.")] = False,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who approves or withdraws. Default: your login.")
    ] = None,
    expires: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The approval's last day.")] = None,
    runs: Annotated[int | None, Option(metavar="N", help="How many runs the approval covers.")] = None,
    summary: Annotated[
        Path | None, Option(metavar="HTML", help="Write one page to print and sign. This approves nothing.")
    ] = None,
) -> None:
    """At a site: review a study, and approve it."""
    from wardround.common.study.overrides import parse_overrides

    overrides = parse_overrides(assignments or [])
    if summary and (yes or withdraw):
        raise InputError("--summary only writes a page. Give it without --yes and --withdraw.")
    if study is None:
        if yes or withdraw or summary or expires or runs is not None:
            raise InputError("Name the study, by its file or its hash. `wardround approve` lists them.")
        _show_list(wardround.approvals(kit, data=data, details=True))
    elif withdraw:
        say(
            f"Withdrew the approval of {short(wardround.withdraw(study, kit, overrides=overrides, by=by).digest)}."
        )
    else:
        found = wardround.review(study, kit, data=data, overrides=overrides, expires=expires, runs=runs)
        if summary:
            say(
                f"Wrote {wardround.approval_summary(found, summary, kit)}. Open it in a browser, and print it."
            )
            return
        _show_review(found)
        by = by if yes else _ask(by)
        say(f"Approved {short(found.study.digest)}, by {wardround.approve(found, kit, by=by).approved_by}.")


def _ask(by: str | None) -> str:
    """Gives the name of whoever agrees."""
    from wardround.client.deployed.approvals import UNNAMED, user

    if not sys.stdin.isatty():
        raise InputError("Nothing was approved. There is no terminal to ask in, so add --yes to approve.")
    if not confirm("Approve this study?", err=True):
        say("Nothing was approved.")
        raise Exit(1)
    return by or (str(prompt("Your name", err=True)) if user() == UNNAMED else user())


def _show_list(known: "pd.DataFrame") -> None:
    shown = known.assign(study=known.study.map(short)).astype(object).fillna("")
    show_frame(shown, "No study is approved or waiting.")
    if (known.state == "to confirm").any():
        show(f"To confirm: {EARLIER_TERMS}")
    if (known.state != "approved").any():
        show(
            "The site answers only those that are approved. Read and approve one with: wardround approve HASH"
        )


def _show_review(found: "Review") -> None:
    study = found.study
    show(f"Study: {study.name!r}\nHash: {study.digest}")
    if found.state == "to confirm":
        show(f"This study was {EARLIER_TERMS} The site refuses it until you confirm the terms below.")
    if found.approved_by:
        show(
            f"Last approved by {found.approved_by} on {found.approved_at[:10]}. Its state is: {found.state}."
        )
    for change in found.changes:
        show(f"Since then, this site has changed {change}.")
    show(f"Model: {study.model.kind}. Validation: {study.validation.scheme}.")
    show(f"This site: {found.site}, with a floor of {found.floor} (the minimum cell size).")
    show(f"Other sites: {', '.join(found.partners) or 'none'}.\n\nThe study uses only these columns:")
    show_frame(found.variables.replace({"column": {"": "(absent here)"}}))
    if found.withheld:
        show(f"This site withholds: {', '.join(found.withheld)}.\n")
    if definitions := study.recipe.cohort_in_words():
        show(
            "This site builds the cohort as follows. Refuse a formula or a rule that describes single patients."
        )
        show("".join(f"- {line}\n" for line in definitions))
    if study.subgroups:
        show(f"Results are also given by: {', '.join(study.subgroups)}.\n")
    show("Only these kinds of reply may leave this site:")
    show_frame(found.replies)
    for term in found.terms:
        show(f"- {term}")
    show(f"- It covers: {found.limits} A comparison trains these arms: {', '.join(found.arms)}.")
    show(f"\nThe code of these terms: {found.code}")


def short(digest: str) -> str:
    from wardround.client.deployed.approvals import SHORT

    return digest[:SHORT]
