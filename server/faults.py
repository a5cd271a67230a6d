"""Faults that only show across sites, and that would spoil a study without a sign."""

import numpy as np

from wardround.common.errors import InputError
from wardround.common.groups import Groups
from wardround.common.questions import Description
from wardround.common.study import Study

TIMES = 3  # How many times larger a site's values must be,
APART = 0.99  # and how surely one of its patients must exceed one of the others'.
FEW = 20  # A site with fewer values than this must be ten times off.


def check_across_sites(study: Study, described: dict[str, Description]) -> None:
    for j, (name, column) in enumerate(study.columns.items()):
        if not column.labels and name not in study.harmonization.trust_scale:
            _check_scale(name, {site: own.columns[j] for site, own in described.items()})
    _check_direction(study, described)


def _check_scale(name: str, by_site: dict[str, Groups]) -> None:
    # A handful of values says nothing about a site's spread, and a value that is often 0 has no scale to compare.
    by_site = {site: groups for site, groups in by_site.items() if groups.total >= 10}
    medians = {site: float(g.quantile(0.5)) for site, g in by_site.items() if g.quantile(0.25) > 0}
    if len(medians) < max(2, len(by_site) / 2):
        return
    # The usual scale is the one that most sites share, and then the one that most patients do.
    logs, sizes = np.log(list(medians.values())), np.array([by_site[site].total for site in medians])
    alike = np.abs(logs[:, None] - logs) < np.log(2)
    usual = alike[np.lexsort((alike @ sizes, alike.sum(axis=1)))[-1]]
    others = Groups.pool([by_site[site] for site, chosen in zip(medians, usual, strict=True) if chosen])
    middle = float(np.exp(np.median(logs[usual])))
    for site, median in medians.items():
        own = by_site[site]
        above = others.below(own.means) @ own.rows / own.total / others.total
        times = TIMES if min(own.total, others.total) >= FEW else 10
        if max(median / middle, middle / median) >= times and max(above, 1 - above) >= APART:
            raise InputError(
                f"At site {site}, `{name}` is typically {median:.3g}, where other sites have {middle:.3g}, and "
                f"the values barely overlap. If its unit differs, declare `unit` or `factor` under "
                f'[columns.{name}] in that site\'s TOML. If the difference is real, add "{name}" to '
                "`harmonization.trust_scale` in the study."
            )


def _check_direction(study: Study, described: dict[str, Description]) -> None:
    """Prevalence says nothing here: a referral centre may well have mostly cases."""
    sites, shape = list(described), (len(described), len(study.variables))
    rows = np.reshape([own.evidence for own in described.values()], shape).astype(float)
    sums = rows * np.reshape([[r or 0 for r in own.associations] for own in described.values()], shape)
    other_sums, other_rows = sums.sum(axis=0) - sums, rows.sum(axis=0) - rows
    suspects, is_number = [], [variable.type == "number" for variable in study.variables.values()]
    for i, site in enumerate(sites):
        # A correlation times the root of its rows is about standard normal where there is no association.
        telling = (np.abs(other_sums[i]) > 3.5 * np.sqrt(other_rows[i])) & (rows[i] > 0)
        # One binary input that runs the other way is as likely to be miscoded itself.
        if telling @ np.where(is_number, 2, 1) < 2 or site in study.harmonization.trust_outcome:
            continue
        usual, own, count = (
            other_sums[i, telling] / other_rows[i, telling],
            sums[i, telling],
            rows[i, telling],
        )
        slope = own @ usual / (count @ usual**2)
        # Inputs are correlated, so they are less evidence than their number suggests.
        evidence = slope * np.sqrt(count @ usual**2) / telling.sum() ** 0.25
        # A reversed code mirrors the whole pattern. Another case mix turns only some of it.
        cosine = own @ usual / np.sqrt((count @ usual**2) * (own**2 / count).sum() + 1e-12)
        if evidence < -2.5 and cosine < -0.6:
            # A large reversed site makes the others look reversed. Blame the one that most sites disagree with.
            agreeing = np.sign(sums[:, telling] @ (own / count)).sum()
            suspects.append((agreeing, rows[i].max(), site))
    if suspects:
        name = study.outcome.name
        raise InputError(
            f"At site {min(suspects)[-1]}, the inputs go with the outcome `{name}` the opposite way from the other "
            f"sites, so it seems coded the other way round. Say what its values mean as `levels` under "
            f"[columns.{name}] in that site's TOML. If the coding is right, add the site to "
            "`harmonization.trust_outcome` in the study."
        )
