"""From pooled sums to named metrics."""

import numpy as np

from wardround.common.evaluation.totals import Reference
from wardround.common.floor import Groups
from wardround.common.layout import TargetScale
from wardround.common.records import Floats
from wardround.server.evaluation.curves import average_precision, det_score, resampled
from wardround.server.evaluation.intervals import Estimate, Interval, Kind, Z, interval
from wardround.server.evaluation.plan import Evaluation, Ratios

NAMES = {  # In the order in which they are shown. The first is the one that a comparison is judged by.
    "binary": (
        *("auc", "average_precision", "accuracy", "sensitivity", "specificity", "brier", "log_loss"),
        *("calibration_slope", "calibration_intercept", "det_score", "mean_risk", "event_rate"),
    ),
    "multiclass": ("auc", "accuracy", "balanced_accuracy", "brier", "log_loss"),
    "regression": ("mse", "r2", "explained_variance", "median_absolute_error", "bias"),
}
KINDS: dict[str, Kind] = {
    "auc": "auc",
    **dict.fromkeys(["accuracy", "sensitivity", "specificity", "event_rate"], "share"),
    **dict.fromkeys(["brier", "log_loss", "mse", "mean_risk"], "positive"),
}


def estimates(ratios: Ratios, outcome: TargetScale, aucs: Floats | None = None) -> dict[str, Estimate]:
    """The metrics that are linear in the runs, so that they serve for means and differences too."""
    found = {
        name: Estimate(r.value, r.variance, KINDS.get(name, "plain"), r.size)
        for name, r in ratios.items()
        if r
    }
    for name, unit in (("mse", outcome.spread**2), ("bias", outcome.spread)):
        if name in found:
            found[name] = Estimate(found[name].value * unit, found[name].variance * unit**2, found[name].kind)
    if outputs := [k for k in range(outcome.outputs) if f"cases {k}" in found]:
        cases, controls, hits = (
            [found[f"{n} {k}"] for k in outputs] for n in ("cases", "controls", "sensitivity")
        )
        # DeLong's variance. Over classes, the mean error is an upper bound on the error of the mean.
        error = np.mean([np.sqrt(a.variance + b.variance) for a, b in zip(cases, controls, strict=True)])
        value = np.mean([case.value for case in cases] if aucs is None else aucs[outputs])
        found["auc"] = Estimate(float(value), float(error**2), "auc", min(cases[0].size, controls[0].size))
        found["sensitivity" if outcome.task == "binary" else "balanced_accuracy"] = Estimate(
            float(np.mean([hit.value for hit in hits])),
            sum(hit.variance for hit in hits) / len(hits) ** 2,
            "share",
            sum(hit.size for hit in hits),
        )
    return {name: found[name] for name in NAMES[outcome.task] if name in found}


def run_metrics(evaluation: Evaluation, run: int) -> dict[str, Interval]:
    """Every metric of the task. One that is undefined or hidden has None for its value."""
    task, found = evaluation.outcome.task, {}
    if evaluation.references:
        ratios, reference = evaluation.ratios[run], evaluation.references[run]
        linear = estimates(ratios, evaluation.outcome, evaluation.aucs[run])
        found = {name: estimate.interval() for name, estimate in linear.items()}
        if task == "regression":
            found["median_absolute_error"] = _median(evaluation.released(run, 1))
        elif task == "binary" and reference.outputs:
            found |= _from_distributions(reference) | _calibration(reference, ratios)
    return {name: found.get(name, interval()) for name in NAMES[task]}


def _median(groups: Groups) -> Interval:
    reach = Z / 2 / np.sqrt(groups.total)
    return interval(*groups.quantile(np.clip([0.5, 0.5 - reach, 0.5 + reach], 0, 1)))


def _from_distributions(reference: Reference) -> dict[str, Interval]:
    pooled, found = reference.outputs[0], {}
    for (name, metric), draws in zip(
        {"average_precision": average_precision, "det_score": det_score}.items(),
        resampled(pooled).T,
        strict=True,
    ):
        value, draws = metric(*pooled.sides), draws[np.isfinite(draws)]
        if np.isfinite(value) and len(draws):
            low, high = np.quantile(draws, [0.025, 0.975])
            found[name] = interval(value, min(low, value), max(high, value))
    return found


def _calibration(reference: Reference, ratios: Ratios) -> dict[str, Interval]:
    g0, g1, h0, h1, h2 = (
        ratio.value * ratio.size if (ratio := ratios[f"slope {term}"]) else 0
        for term in ("g0", "g1", "h0", "h1", "h2")
    )
    _, slope, offset = reference.calibration
    found = {}
    determinant = h0 * h2 - h1**2
    if determinant > 1e-6 * h0 * h2 and h0 > 0.01:  # Else the risks are constant or perfect.
        slope += (h0 * g1 - h1 * g0) / determinant
        found["calibration_slope"] = Estimate(slope, h0 / determinant).interval()
    if step := ratios["intercept step"]:
        found["calibration_intercept"] = Estimate(offset + step.value, step.variance).interval()
    return found


def bands(evaluation: Evaluation, run: int) -> list[dict[str, object]]:
    """Mean prediction against mean outcome: the calibration curve, or for a regression the residuals."""
    outcome, found = evaluation.outcome, []
    for rows, predicted, observed, squares in evaluation.bands[run]:
        if rows > 0:
            mean = observed / rows
            if outcome.task == "regression":
                variance = max(squares / rows - (predicted / rows - mean) ** 2, 0) * outcome.spread**2
                estimate = Estimate(outcome.mean + outcome.spread * mean, variance / rows)
            else:
                variance = mean * (1 - mean)
                estimate = Estimate(mean, variance / rows, "share", rows)
            found.append(
                {
                    "rows": round(rows),
                    "predicted": outcome.mean + outcome.spread * predicted / rows,
                    "observed": estimate.interval(),
                    "residual_sd": float(np.sqrt(variance)),
                }
            )
    return found
