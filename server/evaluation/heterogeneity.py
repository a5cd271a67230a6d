"""How performance varies between sites: a DerSimonian-Laird random-effects summary."""

from typing import Any

import numpy as np

from wardround.common.evaluation.intervals import Estimate, Z, interval


def summarize(metric: str, sites: list[Estimate]) -> dict[str, Any] | None:
    """On the log odds of an AUC or an accuracy, and on the logarithm of a squared error."""
    from scipy.special import expit, logit, stdtrit

    usable = [site if metric == "mse" else _off_the_ends(site) for site in sites]
    usable = [site for site in usable if site.variance > 1e-12 and site.value > 0]
    if len(usable) < 2:
        return None
    values, variances = np.array([site[:2] for site in usable], dtype=float).T
    if metric == "mse":
        effects = np.log(values)
        variances = variances / values**2
        back = np.exp
    else:
        effects = logit(values)
        variances = variances / (values * (1 - values)) ** 2
        back = expit
    weights, degrees = 1 / variances, len(usable) - 1
    q = weights @ (effects - np.average(effects, weights=weights)) ** 2
    tau2 = max(0, (q - degrees) / (weights.sum() - weights @ weights / weights.sum()))
    weights = 1 / (variances + tau2)
    mean, error = np.average(effects, weights=weights), weights.sum() ** -0.5
    signs = np.array([0, -1, 1])
    # Higgins, Thompson and Spiegelhalter's prediction interval, which needs three sites.
    reach = stdtrit(degrees - 1, 0.975) * np.sqrt(tau2 + error**2) if degrees > 1 else None
    return {
        "metric": metric,
        "sites": len(usable),
        "summary": interval(*back(mean + signs * Z * error)),
        "new_site": interval(*back(mean + signs * reach)) if reach else interval(),
        "tau2": float(tau2),
        "i2": float(max(0, 1 - degrees / q)) if q else 0.0,
    }


def _off_the_ends(site: Estimate) -> Estimate:
    """A value of 0 or 1 has no log odds. Half a patient on each side gives it some, with little weight."""
    if 0 < site.value < 1:
        return site
    value = (site.value * site.size + 0.5) / (site.size + 1)
    return Estimate(value, value * (1 - value) / (site.size + 1))
