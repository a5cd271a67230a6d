"""A steward's review of a study, and its approval."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.client.deployed.agreement import Agreement
from wardround.client.deployed.approvals import Approval, Approvals, ApprovalState, Terms, as_day, today, user
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.runs import Runs
from wardround.client.deployed.table import locate, prepare
from wardround.client.deployed.terms import form_of, limits, terms
from wardround.common.deployment.federation import fingerprint
from wardround.common.errors import InputError
from wardround.common.io.files import write_text
from wardround.common.io.templates import templates
from wardround.common.models.model_file import Model
from wardround.common.protocol.messages import allowed_steps
from wardround.common.study.external import validation_study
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
    state : {"approved", "waiting", "to confirm", "expired", "used up", "changed"}
        The study's state before this review.
    changes : list of str
        What is different from when it was last approved.
    approved_by, approved_at : str
        Who approved it last, and when. Empty if nobody has.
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
    changes: list[str]
    approved_by: str
    approved_at: str
    _bound: Terms = field(repr=False)

    @property
    def withheld(self) -> list[str]:
        """The study's columns that this site withholds."""
        return self._bound.agreement.withheld

    @property
    def limits(self) -> str:
        """For how many runs, and for how long."""
        return limits(self._bound.expires, self._bound.runs)

    @property
    def code(self) -> str:
        """A short hash of all that the approval binds besides the study. The printed summary and the log have it."""
        return self._bound.code


def review(
    study: StudySource,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    expires: date | str | None = None,
    runs: int | None = None,
) -> Review:
    """Show what a study would use at a site, and what would leave. This approves nothing.

    Parameters
    ----------
    study : Study, path, dict or str
        The study, the hash of one that `approvals` lists, or a `model.json` to be validated here.
    kit : path
        The site's kit.
    data : path, optional
        The site's table or its TOML, if it is not in the kit's `data` folder.
    overrides : dict, optional
        Keys of the study to replace, the same as the study lead will give to `run`.
    expires : date or str, optional
        The last day on which the site answers, as `YYYY-MM-DD` in UTC.
    runs : int, optional
        How many runs the approval covers. Resuming a run does not count again. Without either limit, those of an
        approval that is still in force are kept, and a new approval has none.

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
    known, agreement = Approvals(site), Agreement.of(table, locate(site.data)[1])
    state, given = known.state(chosen), known.get(chosen)
    bound = Terms(agreement=agreement, partners=site.partners, **_limits(expires, runs, given, state))
    changed = given.terms.agreement.changes(agreement) if given else []
    joined = [
        name for name, keys in site.partners.items() if given and given.terms.partners.get(name) != keys
    ]
    outcome = chosen.outcome.outcome_type.columns(chosen.outcome.name, chosen.outcome)
    roles = dict.fromkeys(chosen.variables, "input") | dict.fromkeys(outcome, "outcome")
    roles = dict.fromkeys(chosen.comparators, "published score, for comparison") | roles
    roles |= dict.fromkeys(chosen.sources.keys() - chosen.columns.keys(), "source, which never leaves")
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
        list(site.partners),
        pd.DataFrame(variables, columns=["variable", "role", "column", "conversion"]),
        _kinds_of_reply(chosen),
        [arm.name for arm in chosen.arms()],
        terms(table),
        "changed" if changed and state == "approved" else state,
        changed + [f"its partners, which now include {name} or new keys of it" for name in joined],
        given.by if given else "",
        given.time if given else "",
        bound,
    )


def approve(
    study: StudySource | Review,
    kit: str | Path = ".",
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    expires: date | str | None = None,
    runs: int | None = None,
    by: str | None = None,
) -> Review:
    """Let a site answer a study, in `run` and `compare`, with its present floor, mapping and partners.

    It does not ask first. Read the result of `review` before you call it.

    Parameters
    ----------
    study : Review, Study, path, dict or str
        As for `review`, or what `review` returned. Then exactly that is approved, whatever has changed since.
    kit, data, overrides, expires, runs
        As for `review`.
    by : str, optional
        The name of the person who approves. By default the login name, which the log keeps in any case.

    Returns
    -------
    Review
        What was approved. The site's log keeps it too.
    """
    site = SiteKit(kit)
    if not isinstance(study, Review):
        study = review(study, kit, data=data, overrides=overrides, expires=expires, runs=runs)
    elif (overrides, expires, runs) != (None, None, None) or study.site != site.name:
        raise InputError("A review is approved as it is, at its own site. Give the options to `review`.")
    approval = Approval(terms=study._bound, by=_person(by))
    Approvals(site).grant(
        study.study,
        approval,
        floor=study.floor,
        terms=study.terms,
        variables=study.variables.to_dict("records"),
        replies=study.replies.to_dict("records"),
    )
    return replace(study, approved_by=approval.by, approved_at=approval.time)


def approval_summary(found: Review, out: str | Path, kit: str | Path = ".") -> Path:
    """Write one page to print and sign, before or after approving. This approves nothing.

    Parameters
    ----------
    found : Review
        What `review` or `approve` returned.
    out : path
        A new HTML file.
    kit : path
        The site's kit.

    Returns
    -------
    Path
        The file.
    """
    site = SiteKit(kit)
    known = Approvals(site)
    given = known.get(found.study)
    template = templates("wardround.client.deployed", html=True).get_template("summary.jinja")
    page = template.render(
        review=replace(found, approved_by=given.by, approved_at=given.time) if given else found,
        in_force=given and given.terms == found._bound and known.state(found.study) == "approved",
        address=site.federation.address,
        fingerprint=fingerprint(site.folder),
    )
    write_text(Path(out), page)
    return Path(out)


def withdraw(
    study: StudySource,
    kit: str | Path = ".",
    *,
    overrides: Mapping[str, Any] | None = None,
    by: str | None = None,
) -> Study:
    """End an approval, and destroy the keys of its runs. If the study is running, the site refuses its next request.

    Parameters
    ----------
    study, kit, overrides
        As for `review`.
    by : str, optional
        The name of the person who withdraws it.

    Returns
    -------
    Study
        The study that is no longer approved.
    """
    site = SiteKit(kit)
    chosen = _load(study, site, overrides)
    Approvals(site).withdraw(chosen, _person(by))
    return chosen


def approvals(
    kit: str | Path = ".", *, data: str | Path | None = None, details: bool = False
) -> pd.DataFrame:
    """List the studies that a site has approved or was asked to answer.

    Parameters
    ----------
    kit, data
        As for `review`.
    details : bool
        Add the columns `by`, `expires` and `runs left`.

    Returns
    -------
    DataFrame
        The columns `study` (its hash), `name` and `state`. The state is "approved", "waiting", "expired", "used up",
        "changed" if the site's floor or mapping has, or "to confirm" if an earlier version gave the approval.
    """
    site = SiteKit(kit, data)
    known, rows = Approvals(site), []
    for study in known.known():
        more: tuple[object, ...] = ("", None, None)
        if given := known.get(study):
            left = given.terms.runs and given.terms.runs - len(Runs(site).under(given.id))
            more = given.by, given.terms.expires, left
        rows.append((study.digest, study.name, known.state_with_table(study), *more))
    listed = pd.DataFrame(rows, columns=["study", "name", "state", "by", "expires", "runs left"])
    return listed.astype({"runs left": "Int64"}) if details else listed.iloc[:, :3]


def _limits(
    expires: date | str | None, runs: int | None, given: Approval | None, state: ApprovalState
) -> dict[str, Any]:
    """Confirming a changed mapping must not lift a limit unnoticed."""
    if expires is None and runs is None and given and state == "approved":
        return {"expires": given.terms.expires, "runs": given.terms.runs}
    if runs is not None and (not isinstance(runs, int) or runs < 1):
        raise InputError(f"--runs is {runs!r}. Give a whole number, 1 or more.")
    day = None if expires is None else as_day(expires, "--expires")
    if day and day < today():
        raise InputError(f"--expires is {day}, which has passed. Give today's date or a later one.")
    return {"expires": day, "runs": runs}


def _person(name: str | None) -> str:
    return " ".join((name or "").split())[:200] or user()


def _load(study: StudySource, site: SiteKit, overrides: Mapping[str, Any] | None) -> Study:
    if isinstance(study, str | Path) and Path(study).suffix == ".json":
        return validation_study(Model.load(study), overrides)
    chosen = (Approvals(site).find(study) if isinstance(study, str) else None) or Study.load(study)
    return chosen.changed(overrides) if overrides else chosen


def _kinds_of_reply(study: Study) -> pd.DataFrame:
    rows = [(name, form_of(step), step.summary()) for name, step in allowed_steps(study).items()]
    return pd.DataFrame(rows, columns=["reply", "form", "holds"])
