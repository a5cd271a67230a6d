"""From pooled sums to named metrics."""

import numpy as np

from wardround.common.evaluation.intervals import Estimate, Interval, IntervalKind, interval
from wardround.common.evaluation.terms import SummedMetrics
from wardround.common.protocol.records import Floats
from wardround.common.statistics.layout import TargetScale
from wardround.server.evaluation.classes import Evaluation

KINDS: dict[str, IntervalKind] = {
    **dict.fromkeys(["auc", "average_precision", "c_index", "integrated_brier"], "auc"),
    **dict.fromkeys(["accuracy", "sensitivity", "specificity", "balanced_accuracy", "event_rate"], "share"),
    **dict.fromkeys(["brier", "log_loss", "mse", "mean_risk"], "positive"),
}
UNITS = {"mse": 2, "bias": 1}  # The power of the outcome's unit.


def estimates(measures: SummedMetrics, outcome: TargetScale, classes: Floats) -> dict[str, Estimate]:
    """The metrics that come from sums. `classes` has the rows of each. Their variances include the noise."""
    found = outcome.outcome_type.derived(measures, classes) if measures else {}
    return {
        name: estimate(name, each.value, each.variance + each.noise, outcome, classes.min())
        for name in outcome.outcome_type.metrics
        if (each := found.get(name)) and np.isfinite(each.value)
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
    outcome = evaluation.outcome
    classes = evaluation.counts[0]
    found = {}
    if evaluation.references:
        found = {
            name: each.interval()
            for name, each in estimates(evaluation.contrasts[0], outcome, classes).items()
        }
        found |= outcome.outcome_type.from_outlines(evaluation.outlines[0], outcome, classes.sum())
    return {name: found.get(name, interval()) for name in outcome.outcome_type.metrics}
