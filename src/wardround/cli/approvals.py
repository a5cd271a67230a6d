"""The command `approve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm

import wardround
from wardround.cli.deploy import Data, Kit
from wardround.cli.terminal import say, show, show_frame
from wardround.common.errors import InputError

if TYPE_CHECKING:
    from wardround.api.approvals import Review

EARLIER_TERMS = "approved under an earlier version, which had other terms for what may leave the site."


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
) -> None:
    """At a site: review a study, and approve it."""
    from wardround.common.study.overrides import parse_overrides

    overrides = parse_overrides(assignments or [])
    if study is None:
        if yes or withdraw:
            raise InputError("Name the study, by its file or its hash. `wardround approve` lists them.")
        known = wardround.approvals(kit)
        show_frame(known.assign(study=known.study.map(short)), "No study is approved or waiting.")
        if (known.state == "to confirm").any():
            show(f"To confirm: {EARLIER_TERMS} Read and confirm each with: wardround approve HASH")
    elif withdraw:
        say(f"Withdrew the approval of {short(wardround.withdraw(study, kit, overrides=overrides).digest)}.")
    else:
        found = wardround.review(study, kit, data=data, overrides=overrides)
        _show_review(found)
        if not yes and not sys.stdin.isatty():
            raise InputError("Nothing was approved. There is no terminal to ask in, so add --yes to approve.")
        if not yes and not confirm("Approve this study?", err=True):
            say("Nothing was approved.")
            raise Exit(1)
        wardround.approve(found.study, kit, data=data)
        say(f"Approved {short(found.study.digest)}.")


def _show_review(found: "Review") -> None:
    study = found.study
    show(f"Study: {study.name!r}\nHash: {study.digest}")
    if found.state == "to confirm":
        show(f"This study was {EARLIER_TERMS} The site refuses it until you confirm the terms below.")
    show(f"Model: {study.model.kind}. Validation: {study.validation.scheme}.")
    show(f"This site: {found.site}, with a floor of {found.floor} (the minimum cell size).")
    show(f"Other sites: {', '.join(found.partners) or 'none'}.\n\nThe study uses only these columns:")
    show_frame(found.variables.replace({"column": {"": "(absent here)"}}))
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
    show("- If something fails, only a fixed message leaves. The details stay in this site's log.")
    show(
        "- Until you withdraw it, the approval covers any number of runs of `wardround run` and "
        f"`wardround compare`. A comparison trains these arms: {', '.join(found.arms)}."
    )


def short(digest: str) -> str:
    from wardround.client.deployed.approvals import SHORT

    return digest[:SHORT]
