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
    """What approving a study means at one site."""

    study: Study
    site: str
    floor: int
    partners: list[str]
    variables: pd.DataFrame  # Each one's role, and the site's column that holds it.
    replies: pd.DataFrame  # Every kind of reply that may leave.
    arms: list[str]  # What `wardround compare` would train, which the approval covers too.
    terms: list[str]  # What protects this site's patients, and what does not, in plain sentences.
    state: ApprovalState  # Before this review.


def review(
    study: StudySource,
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
    """Let the site answer this study, under `run` and `compare`, until the approval is withdrawn."""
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
    """End an approval. A study that is running is refused from its next request on."""
    site = SiteKit(kit)
    chosen = _load(study, site, overrides)
    Approvals(site).withdraw(chosen)
    return chosen


def approvals(kit: str | Path = ".") -> pd.DataFrame:
    """The studies at a site: "approved", "waiting", or "to confirm" if approved under an earlier version's terms."""
    known = Approvals(SiteKit(kit))
    rows = [(each.digest, each.name, known.state(each)) for each in known.known()]
    return pd.DataFrame(rows, columns=["study", "name", "state"])


def _load(study: StudySource, site: SiteKit, overrides: Mapping[str, Any] | None) -> Study:
    chosen = (Approvals(site).find(study) if isinstance(study, str) else None) or Study.load(study)
    return chosen.changed(overrides) if overrides else chosen


def _kinds_of_reply(study: Study) -> pd.DataFrame:
    rows = [(name, form_of(step), step.summary()) for name, step in allowed_steps(study).items()]
    return pd.DataFrame(rows, columns=["reply", "form", "holds"])
