"""A steward's review of a study, and its approval."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.client.deployed.approvals import Approvals, ApprovalState
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.table import prepare
from wardround.client.deployed.terms import form_of, terms
from wardround.common.protocol.messages import allowed_steps
from wardround.common.study.study import Study, StudySource


@dataclass(frozen=True)
class Review:
    """What approving a study means at one site.

    Attributes
    ----------
    study : Study
        The study, after any overrides.
    site : str
        This site's name.
    floor : int
        The minimum cell size that this site applies to the study.
    partners : list of str
        The other sites of the federation.
    variables : DataFrame
        Each variable's role, the site's column that holds it, and any conversion.
    replies : DataFrame
        Every kind of reply that may leave the site.
    arms : list of str
        The arms that `compare` would train. The approval covers them too.
    terms : list of str
        What protects this site's patients, and what does not.
    state : {"approved", "waiting", "to confirm"}
        The study's state before this review.
    """

    study: Study
    site: str
    floor: int
    partners: list[str]
    variables: pd.DataFrame
    replies: pd.DataFrame
    arms: list[str]
    terms: list[str]
    state: ApprovalState


def review(
    study: StudySource,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Review:
    """Show what a study would use at a site, and what would leave. This approves nothing.

    Parameters
    ----------
    study : Study, path, dict or str
        The study, or the hash of one that `approvals` lists.
    kit : path
        The site's kit.
    data : path, optional
        The site's table or its TOML, if it is not in the kit's `data` folder.
    overrides : dict, optional
        Keys of the study to replace, the same as the study lead will give to `run`.

    Returns
    -------
    Review
        The columns, the kinds of reply and the terms.

    Raises
    ------
    InputError
        If the site's table does not fit the study, or the study asks for a lower floor than the site's.
    """
    site = SiteKit(kit, data)
    chosen = _load(study, site, overrides)
    table = prepare(site.name, site.data, chosen)
    roles = dict.fromkeys(chosen.variables, "input") | {chosen.outcome.name: "outcome"}
    roles = dict.fromkeys(chosen.comparators, "published score, for comparison") | roles
    roles |= dict.fromkeys(chosen.sources, "source, which never leaves")
    variables = [
        (
            name,
            roles.get(name, "auxiliary outcome"),
            note.source or "(computed)" * (note.status == "derived"),
            note.conversion,
        )
        for name, note in table.facts.columns.items()
    ]
    if source := table.facts.id_source:
        variables.append((chosen.id or source, "patient id, which never leaves", source, ""))
    return Review(
        chosen,
        site.name,
        table.floor,
        [name for name in site.federation.sites if name != site.name],
        pd.DataFrame(variables, columns=["variable", "role", "column", "conversion"]),
        _kinds_of_reply(chosen),
        [arm.name for arm in chosen.arms()],
        terms(table),
        Approvals(site).state(chosen),
    )


def approve(
    study: StudySource,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Review:
    """Let a site answer a study, in `run` and `compare`, until the approval is withdrawn.

    It does not ask first. Read the result of `review` before you call it.

    Parameters
    ----------
    study, kit, data, overrides
        As for `review`.

    Returns
    -------
    Review
        What was approved. The site's log keeps it too.
    """
    found = review(study, kit, data=data, overrides=overrides)
    Approvals(SiteKit(kit)).grant(
        found.study,
        floor=found.floor,
        terms=found.terms,
        variables=found.variables.to_dict("records"),
        replies=found.replies.to_dict("records"),
    )
    return found


def withdraw(
    study: StudySource, kit: str | Path = ".", *, overrides: Mapping[str, Any] | None = None
) -> Study:
    """End an approval. If the study is running, the site refuses its next request.

    Parameters
    ----------
    study, kit, overrides
        As for `review`.

    Returns
    -------
    Study
        The study that is no longer approved.
    """
    site = SiteKit(kit)
    chosen = _load(study, site, overrides)
    Approvals(site).withdraw(chosen)
    return chosen


def approvals(kit: str | Path = ".") -> pd.DataFrame:
    """List the studies that a site has approved or was asked to answer.

    Parameters
    ----------
    kit : path
        The site's kit.

    Returns
    -------
    DataFrame
        The columns `study` (its hash), `name` and `state`. The state is "approved", "waiting", or "to confirm"
        if the study was approved under the terms of an earlier version.
    """
    known = Approvals(SiteKit(kit))
    rows = [(each.digest, each.name, known.state(each)) for each in known.known()]
    return pd.DataFrame(rows, columns=["study", "name", "state"])


def _load(study: StudySource, site: SiteKit, overrides: Mapping[str, Any] | None) -> Study:
    chosen = (Approvals(site).find(study) if isinstance(study, str) else None) or Study.load(study)
    return chosen.changed(overrides) if overrides else chosen


def _kinds_of_reply(study: Study) -> pd.DataFrame:
    rows = [(name, form_of(step), step.summary()) for name, step in allowed_steps(study).items()]
    return pd.DataFrame(rows, columns=["reply", "form", "holds"])
