"""How performance varies between sites: a DerSimonian-Laird random-effects summary."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wardround.common.evaluation.intervals import Estimate, Z, interval
from wardround.common.protocol.records import Floats

Scale = Callable[[Floats], Floats]


def summarize(metric: str, sites: list[Estimate]) -> dict[str, Any] | None:
    """On the log odds of an AUC, the logarithm of a ratio or of 1 - R², and a mean error as it is."""
    from scipy.special import expit, logit, stdtrit

    scales: dict[str, tuple[Scale, Scale, Scale]] = {  # There, its slope, and back.
        **dict.fromkeys(("auc", "c_index"), (logit, lambda x: 1 / (x * (1 - x)), expit)),
        **dict.fromkeys(("ratio", "mse"), (np.log, lambda x: 1 / x, np.exp)),
        "r2": (lambda x: -np.log(1 - x), lambda x: 1 / (1 - x), lambda y: 1 - np.exp(-y)),
        "bias": (lambda x: x, np.ones_like, lambda y: y),
    }
    there, slope, back = scales[metric]
    usable = [_off_the_ends(site) if there is logit else site for site in sites]
    values, variances = np.reshape([site[:2] for site in usable], (-1, 2)).T
    with np.errstate(all="ignore"):
        effects, variances = there(values), variances * slope(values) ** 2
    known = np.isfinite(effects) & (variances > 1e-12)
    effects, variances = effects[known], variances[known]
    if len(effects) < 2:
        return None
    weights, degrees = 1 / variances, len(effects) - 1
    q = weights @ (effects - np.average(effects, weights=weights)) ** 2
    tau2 = max(0, (q - degrees) / (weights.sum() - weights @ weights / weights.sum()))
    weights = 1 / (variances + tau2)
    mean, error = np.average(effects, weights=weights), weights.sum() ** -0.5
    signs = np.array([0, -1, 1])
    # Higgins, Thompson and Spiegelhalter's prediction interval, which needs three sites.
    reach = stdtrit(degrees - 1, 0.975) * np.sqrt(tau2 + error**2) if degrees > 1 else None
    return {
        "metric": metric,
        "sites": len(effects),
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
