"""Observed against expected at each site, with a random-effects summary (Debray et al. 2017)."""

from math import log, sqrt
from statistics import NormalDist

from wardround.common.evaluation.intervals import Estimate
from wardround.server.evaluation.heterogeneity import summarize
from wardround.server.results.file import Json

# A site's predictions are called too high or too low from here: in log odds, or as a share of its typical error.
LOG_ODDS_MARGIN, ERROR_MARGIN = 0.3, 0.25


def calibration_by_site(
    sites: list[Json], metrics: dict[str, dict[str, Estimate]], observed: dict[str, float]
) -> Json | None:
    """`observed` is each site's mean outcome, where that is a number."""
    known = [site for site in sites if metrics.get(site["name"])]
    sure = NormalDist().inv_cdf(1 - 0.025 / max(len(known), 1))  # Bonferroni
    found = {}
    for site in known:
        own = metrics[site["name"]]
        if "event_rate" in own:  # Of a time to an event, whose censored patients count for less.
            rate, variance = min(max(own["event_rate"].value, 0.001), 0.999), own["event_rate"].variance
            found[site["name"]] = _ratio(
                rate, rate * (1 - rate) / (variance + 1e-12), own["mean_risk"].value, sure
            )
        elif "mean_risk" in own and (tested := site["tested"])["events"]:
            rate = min(tested["events"] / tested["rows"], 0.999)
            found[site["name"]] = _ratio(rate, tested["patients"], own["mean_risk"].value, sure)
        elif "bias" in own:
            found[site["name"]] = _mean_error(own["bias"], own["mse"].value, observed[site["name"]], sure)
    if not found:
        return None
    measure = "bias" if observed else "ratio"
    return {
        "measure": measure,
        "sites": [
            {"name": name, **entry, measure: estimate.interval()} for name, (estimate, entry) in found.items()
        ],
        "summary": summarize(measure, [estimate for estimate, _ in found.values()]),
    }


def _ratio(rate: float, patients: float, risk: float, sure: float) -> tuple[Estimate, Json]:
    """The interval takes each patient once, however many rows they have."""
    risk = min(max(risk, 1e-4), 1 - 1e-4)
    variance = rate * (1 - rate) / patients
    gap = log(risk / (1 - risk)) - log(rate / (1 - rate))
    is_off = abs(gap) > LOG_ODDS_MARGIN and abs(risk - rate) > sure * sqrt(risk * (1 - risk) / patients)
    entry = {"observed": rate, "expected": risk, "verdict": _verdict(gap) if is_off else None}
    return Estimate(rate / risk, variance / risk**2, "positive"), entry


def _mean_error(bias: Estimate, mse: float, observed: float, sure: float) -> tuple[Estimate, Json]:
    is_off = abs(bias.value) > max(ERROR_MARGIN * sqrt(mse), sure * sqrt(bias.variance))
    entry = {
        "observed": observed,
        "expected": observed + bias.value,
        "verdict": _verdict(bias.value) if is_off else None,
    }
    return bias, entry


def _verdict(excess: float) -> str:
    return "too high" if excess > 0 else "too low"
