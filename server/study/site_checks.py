"""Faults that only show across sites, and that would spoil a study without a sign.

One that is sure stops the study. One that may be a real difference between hospitals gets a note.
"""

from collections.abc import Iterator

import numpy as np

from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.models.model_file import Model
from wardround.common.protocol.records import Floats
from wardround.common.protocol.site_steps import Description
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.unit_check import ODD_FACTOR, Doubt, doubt_about
from wardround.common.study.study import Study
from wardround.server.study.time_units import check_time_units

ALIKE_FACTOR = 1.5  # Between the medians of sites that share a unit.
# In standard errors: of the other sites' correlation, and of one site's that runs against it.
TELLING, AGAINST, SURELY_AGAINST = 3.5, 2.5, 3
# The cosine and the slope of a reversed site's correlations on the others'.
MIRRORED, LEAST_SLOPE = -0.7, -0.4
# How far a swapped flag's share is from the usual one, and from its opposite.
SHARE_GAP, SHARE_MIRROR = 0.4, 0.1
UNIT_CURE = "If so, declare `unit` or `factor` in the site's TOML."


def check_across_sites(study: Study, described: dict[str, Description]) -> list[tuple[str, str]]:
    """Raises InputError for a sure fault, and returns notes on the doubtful ones, each with what to do."""
    odd: list[str] = []
    spans, times = study.places.spans, check_time_units(study, described, None)
    for j, (name, column) in enumerate(study.columns.items()):
        is_time = any(j in (span.time, span.entry) for span in spans)
        if not (column.labels or is_time) and name not in study.harmonization.trust_scale:
            made_from = (
                [other for other in study.recipe.behind([name]) if other != name] if column.formula else []
            )
            odd += _odd_scales(name, made_from, {site: own.columns[j] for site, own in described.items()})
    shape = len(described), len(study.variables)
    rows = np.reshape([own.evidence for own in described.values()], shape).astype(float)
    links = np.reshape([[r or 0 for r in own.associations] for own in described.values()], shape)
    reversed_sites = _reversed_outcomes(study, list(described), links, rows)
    swapped = [
        f"`{name}` at {site}"
        for site, name in sorted(
            {*_opposed(study, list(described), links, rows), *_mirrored(study, described)}
        )
        if site not in (*reversed_sites, *study.harmonization.trust_outcome)
    ]
    levels = "If so, ask the site to give the `levels` in its TOML."
    notes = [
        ("A unit may differ", _some(odd), UNIT_CURE),
        (
            "The outcome may be coded the other way round, since the inputs relate to it in the opposite way at",
            brief(reversed_sites),
            levels,
        ),
        (
            "Codes may be swapped, since these variables are the opposite of the other sites'",
            brief(swapped),
            levels,
        ),
    ]
    return times + [(f"{title}: {places}.", cure) for title, places, cure in notes if places]


def check_against_model(
    study: Study, model: Model, described: dict[str, Description]
) -> list[tuple[str, str]]:
    """The same for new sites, which may all share a unit that the model's training sites did not have."""
    odd = []
    for name, usual in model.usual.items():
        for site, own in described.items() if name not in study.harmonization.trust_scale else ():
            if doubt := doubt_about(own.columns[model.inputs.index(name)], usual, "the training sites had"):
                odd.append(_unless_sure(doubt, site, name, []))
    hazard = model.predictor.outcome.hazard
    notes = check_time_units(study, described, float(hazard.edges[-1])) if hazard else []
    return notes + [(f"A unit may differ from the model's: {_some(odd)}.", UNIT_CURE)] * bool(odd)


def _some(places: list[str]) -> str:
    return "; ".join(places[:6]) + f"; and {len(places) - 6} more" * (len(places) > 6)


def _unless_sure(doubt: Doubt, site: str, name: str, made_from: list[str]) -> str:
    if doubt.sure:
        unit = f"the unit of {' or '.join(made_from)}" if made_from else "its unit"
        raise InputError(
            f"At site {site}, `{name}` {doubt.text}. If {unit} differs, declare `unit` or `factor` under "
            f"[columns.{'NAME' if made_from else name}] in that site's TOML. If the difference is real, add "
            f'"{name}" to `harmonization.trust_scale` in the study.'
        )
    return f"at {site}, `{name}` {doubt.text}"


def _odd_scales(name: str, made_from: list[str], by_site: dict[str, Groups]) -> Iterator[str]:
    everyone = Groups.pool(list(by_site.values()))
    # One group shows no spread, and a number that is often negative has no typical size.
    by_site = {site: g for site, g in by_site.items() if len(g.means) > 1 and g.means[-1] > 0}
    if len(by_site) < 2 or everyone.quantile(0.25) < 0:
        return
    # The low end, middle and high end of each site's values above 0.
    positive = [g.means[g.means > 0] for g in by_site.values()]
    logs = np.log([means[[len(means) // 12, len(means) // 2, -1 - len(means) // 12]] for means in positive])
    # The usual scale is the one that most sites share, and then the one that most patients do.
    alike = np.abs(logs[:, 1, None] - logs[:, 1]) < np.log(ALIKE_FACTOR)
    usual = alike[np.lexsort((alike @ [g.total for g in by_site.values()], alike.sum(axis=1)))[-1]]
    sites = np.array(list(by_site))
    agreed = bool(usual.sum() == len(sites) - 1 > 1)
    centre = np.median(logs[usual], axis=0) if usual.sum() > 2 else logs[usual]
    for site in sites[np.abs(logs[:, None] - centre).max(axis=(1, 2)) > np.log(ODD_FACTOR) * 0.9].tolist():
        others = Groups.pool([by_site[other] for other in sites[usual] if other != site])
        if doubt := doubt_about(by_site[site], others, "other sites have", agreed):
            yield _unless_sure(doubt, site, name, made_from)


def _elsewhere(links: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """For each site and input: the other sites' correlation with the outcome, and their patients."""
    other_rows = rows.sum(axis=0) - rows
    return ((links * rows).sum(axis=0) - links * rows) / np.maximum(other_rows, 1), other_rows


def _chance(sites: int) -> float:
    """Among many sites, some run against the others by chance."""
    return float(np.sqrt(2 * np.log(max(sites / 4, 1))) / 2)


def _reversed_outcomes(study: Study, sites: list[str], links: Floats, rows: Floats) -> list[str]:
    """Prevalence says nothing here: a referral centre may well have mostly cases."""
    usual, other_rows = _elsewhere(links, rows)
    weights = np.array([2 if variable.type == "number" else 1 for variable in study.variables.values()])
    suspects = []
    for i, site in enumerate(sites):
        # A correlation times the root of its rows is about standard normal where there is no association.
        telling = (np.abs(usual[i]) * np.sqrt(other_rows[i]) > TELLING) & (rows[i] > 0)
        # One binary input that runs the other way is as likely to be miscoded itself.
        if telling @ weights < 2 or site in study.harmonization.trust_outcome:
            continue
        theirs = usual[i, telling]
        own = links[i, telling]
        count = rows[i, telling]
        size = np.sqrt(count @ theirs**2)
        along = count @ (own * theirs) / size
        # Inputs are correlated, so they are less evidence than their number suggests.
        evidence = -along / telling.sum() ** 0.25 - _chance(len(sites))
        # A reversed code mirrors the whole pattern. Another case mix turns only some of it.
        if evidence > AGAINST and along / np.sqrt(count @ own**2 + 1e-12) < MIRRORED:
            votes = np.sign((links * rows)[:, telling] @ own)
            # Where the other sites disagree among themselves, one more that differs is no sign of a fault.
            united = (votes > 0).sum() - 1 <= (votes < 0).sum() // 8
            sure = evidence > SURELY_AGAINST and along / size < LEAST_SLOPE and united
            # A large reversed site makes the others look reversed. Blame the one that most sites disagree with.
            suspects.append((votes.sum(), rows[i].max(), site, sure))
    if suspects and min(suspects)[-1]:
        name = study.outcome.predicted
        raise InputError(
            f"At site {min(suspects)[2]}, the inputs relate to the outcome `{name}` in the opposite way to the other "
            f"sites, so it seems to be coded the other way round. Say what its values mean as `levels` under "
            f"[columns.{name}] in that site's TOML. If the coding is right, add the site to "
            "`harmonization.trust_outcome` in the study."
        )
    return [site for votes, _, site, _ in suspects if votes <= min(suspects)[0]]


def _opposed(study: Study, sites: list[str], links: Floats, rows: Floats) -> Iterator[tuple[str, str]]:
    """The coded inputs that go with the outcome the opposite way at one site."""
    for j, (name, variable) in enumerate(study.variables.items()):
        scores = links[:, j] * np.sqrt(rows[:, j])
        # Most sites say which way is right, since one large site that is wrong would cancel the others in a sum.
        way = np.sign(np.sign(scores[np.abs(scores) > AGAINST]).sum()) or np.sign(scores @ rows[:, j])
        for i in np.flatnonzero(-way * scores > AGAINST + _chance(len(sites))) if variable.labels else ():
            others = np.arange(len(sites)) != i
            if way * links[others, j] @ rows[others, j] > TELLING * np.sqrt(rows[others, j].sum()):
                yield sites[i], name


def _mirrored(study: Study, described: dict[str, Description]) -> Iterator[tuple[str, str]]:
    """The binary inputs that are as common at one site as their opposite is at the others."""
    for j, name in enumerate(study.variables):
        shares = {site: share for site, own in described.items() if (share := own.shares[j]) is not None}
        usual = float(np.median(list(shares.values()))) if len(shares) > 2 else 0.5
        odd = {site: share for site, share in shares.items() if abs(share - usual) > 2 * SHARE_MIRROR}
        # Where practice varies among the sites anyway, one more that differs is no sign of a fault.
        for site, share in odd.items() if len(odd) <= max(len(shares) // 8, 1) else ():
            if abs(share - usual) > SHARE_GAP and abs(share + usual - 1) < SHARE_MIRROR:
                yield site, name
