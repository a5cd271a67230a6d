"""A site that counts time in months among sites that count days. The ranking of patients would hardly show it."""

import numpy as np

from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.protocol.site_steps import Description
from wardround.common.statistics.groups import Groups
from wardround.common.study.study import Study

# By how much a site's usual and longest times must both differ from the others'. A week is 7 days, and a month 30.
ODD, SURE = 4.5, 15
CURE = "If so, declare its `unit` in the site's TOML."


def _typical(times: Groups) -> list[float]:
    return [max(float(times.quantile(share)), 1e-9) for share in (0.5, 0.9)]


def check_time_units(
    study: Study, described: dict[str, Description], longest: float | None
) -> list[tuple[str, str]]:
    """`longest` is the follow-up that a saved model was trained on, if the sites are to be held to that."""
    notes = []
    for (name, target), span in zip(study.targets.items(), study.places.spans, strict=True):
        if not span.time or name in study.harmonization.trust_scale:
            continue
        sites = {
            site: own.columns[span.time] for site, own in described.items() if own.columns[span.time].total
        }
        if len(sites) < 2 - bool(longest):
            continue
        logs = np.log([_typical(own) for own in sites.values()])
        # The usual unit is that of most sites, and then that of most patients.
        alike = np.abs(logs[:, None, 1] - logs[:, 1]) < np.log(ODD)
        usual = alike[np.lexsort((alike @ [own.total for own in sites.values()], alike.sum(axis=1)))[-1]]
        gaps = logs - np.median(logs[usual], axis=0) if not longest else logs[:, 1:] - np.log(0.7 * longest)
        factors = np.exp(np.abs(gaps).min(axis=1) * (np.ptp(np.sign(gaps), axis=1) == 0))
        others = "the model's" if longest else "the other sites'"
        for site, factor, gap in zip(sites, factors, gaps[:, -1], strict=True):
            if factor > SURE:
                raise InputError(
                    f"At site {site}, the times in `{name}` are about {factor:.0f} times "
                    f"{'longer' if gap > 0 else 'shorter'} "
                    f"than {others}. If they are not in {target.unit or 'the same unit'}, declare their `unit` under "
                    f'[columns.{name}] in that site\'s TOML. If the difference is real, add "{name}" to '
                    "`harmonization.trust_scale` in the study."
                )
        if odd := [
            site
            for site, factor in zip(sites, factors, strict=True)
            if factor > (ODD if len(sites[site].means) > 2 else 2 * ODD)
        ]:
            notes.append(
                (
                    f"The times in `{name}` are far from {others}, so their unit may differ at: {brief(odd)}.",
                    CURE,
                )
            )
    return notes
