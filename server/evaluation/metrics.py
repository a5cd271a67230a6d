"""From pooled sums to named metrics."""

import numpy as np

from wardround.common.evaluation.scored import DISTANCE
from wardround.common.layout import TargetScale
from wardround.common.records import Floats
from wardround.server.evaluation.det import det_score, resampled
from wardround.server.evaluation.intervals import Estimate, Interval, Kind, Z, interval
from wardround.server.evaluation.plan import Evaluation
from wardround.server.evaluation.sums import Measures

NAMES = {  # In the order in which they are shown. The first is the one that a comparison is judged by.
    "binary": (
        *("auc", "average_precision", "accuracy", "sensitivity", "specificity", "brier", "log_loss"),
        *("calibration_slope", "calibration_intercept", "det_score", "mean_risk", "event_rate"),
    ),
    "multiclass": ("auc", "accuracy", "balanced_accuracy", "brier", "log_loss"),
    "regression": ("mse", "r2", "explained_variance", "median_absolute_error", "bias"),
}
KINDS: dict[str, Kind] = {
    **dict.fromkeys(["auc", "average_precision"], "auc"),
    **dict.fromkeys(["accuracy", "sensitivity", "specificity", "balanced_accuracy", "event_rate"], "share"),
    **dict.fromkeys(["brier", "log_loss", "mse", "mean_risk"], "positive"),
}
UNITS = {"mse": 2, "bias": 1}  # The power of the outcome's unit.
CLUSTERED = 1.2  # Times the binomial variance, from which patients' several rows show in a rate's.
FLAT = 10  # The standard error from which a calibration slope says nothing, as where all risks are the same.


def estimates(measures: Measures, outcome: TargetScale, classes: Floats) -> dict[str, Estimate]:
    """The metrics that come from sums. `classes` has the rows of each. Their variances include the noise."""
    values = {name: measure.value for name, measure in measures.items()}
    variances = {name: measure.variance + measure.noise for name, measure in measures.items()}
    if measures and outcome.task == "regression":
        scatter = values["scatter"] - values["mean"] ** 2
        values |= {
            "r2": 1 - values["mse"] / scatter if scatter > 1e-9 else np.nan,
            "explained_variance": 1 - (values["mse"] - values["bias"] ** 2) / scatter
            if scatter > 1e-9
            else np.nan,
        }
        variances["explained_variance"] = variances["r2"]
    elif measures and outcome.task == "binary":
        rate = values["event_rate"] = classes[1] / classes.sum()
        binomial, measured = rate * (1 - rate) / classes.sum(), measures["event_rate"].variance
        variances["event_rate"] = measured if measured > CLUSTERED * binomial else binomial
        hits = np.clip([values["specificity"], values["sensitivity"]], 0, 1)
        values["accuracy"] = float(hits @ [1 - rate, rate])
        if variances.get("calibration_slope", 0) > FLAT**2:
            del values["calibration_slope"]
    return {
        name: estimate(name, values[name], variances[name], outcome, classes.min())
        for name in NAMES[outcome.task]
        if np.isfinite(values.get(name, np.nan))
    }


def estimate(name: str, value: float, variance: float, outcome: TargetScale, size: float) -> Estimate:
    """In the outcome's own unit, and within what the metric can be, whatever the noise has done."""
    kind, unit = KINDS.get(name, "plain"), outcome.spread ** UNITS.get(name, 0)
    value = value if kind == "plain" else float(np.clip(value, 0, np.inf if kind == "positive" else 1))
    return Estimate(value * unit, max(variance, 0) * unit**2, kind, max(size, 1))


def class_auc(evaluation: Evaluation, output: int) -> float:
    """Of one class against the rest. All classes' are moved alike, so that their mean is the pooled AUC."""
    aucs = {k: each.ranking.metrics()["auc"] for k, each in evaluation.references[0].outputs.items()}
    return float(
        np.clip(aucs[output] + evaluation.contrasts[0]["auc"].value - np.mean(list(aucs.values())), 0, 1)
    )


def pooled_metrics(evaluation: Evaluation) -> dict[str, Interval]:
    """Every metric of the first run. One that is undefined or hidden has None for its value."""
    task, found = evaluation.outcome.task, {}
    if evaluation.references:
        summed = estimates(evaluation.contrasts[0], evaluation.outcome, evaluation.counts[0])
        found = {name: each.interval() for name, each in summed.items()}
        if task == "regression":
            distances, reach = evaluation.outlines[0][DISTANCE], Z / 2 / np.sqrt(evaluation.counts[0].sum())
            medians = distances.quantile(np.clip([0.5, 0.5 - reach, 0.5 + reach], 0, 1))
            found["median_absolute_error"] = interval(*evaluation.outcome.spread * np.maximum(medians, 0))
        elif task == "binary":
            [scores] = evaluation.outlines[0]
            if np.isfinite(value := det_score(scores)) and len(draws := resampled(scores)):
                low, high = np.quantile(draws, [0.025, 0.975])
                found["det_score"] = interval(value, min(low, value), max(high, value))
    return {name: found.get(name, interval()) for name in NAMES[task]}
