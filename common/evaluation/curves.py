"""What follows from the pooled distributions of cases' and controls' scores."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.outcomes.links import logit

CURVE_POINTS = 150


def curves(scores: Outline) -> dict[str, dict[str, list[float]]]:
    """ROC (which is also the DET curve), precision-recall and net benefit."""
    sizes = scores.counts.sum(axis=1, keepdims=True)
    shares = (1 - np.cos(np.linspace(0, np.pi, CURVE_POINTS))) / 2  # Denser at the ends, for the log scale.
    thresholds = np.append(scores.quantile(shares), scores.quantile(shares[::3], 1))
    thresholds = np.unique(scores.snapped(thresholds, 0))[::-1]
    false, true = np.maximum(sizes - scores.upto(thresholds), 0)
    shown = false + true >= 1
    false, true = false[shown], true[shown]
    fpr, tpr = false / sizes[0], true / sizes[1]
    prevalence = sizes[1, 0] / sizes.sum()
    risks = np.linspace(0.005, min(0.95, max(0.2, 5 * prevalence)), 60)
    odds, treated = risks / (1 - risks), np.maximum(sizes - scores.upto(logit(risks)), 0)
    found = {
        "roc": {"fpr": np.r_[0, fpr, 1], "tpr": np.r_[0, tpr, 1]},
        "precision_recall": {"recall": tpr, "precision": true / (true + false)},
        "net_benefit": {
            "threshold": risks,
            "model": (treated[1] - odds * treated[0]) / sizes.sum(),
            "treat_all": prevalence - odds * (1 - prevalence),
        },
    }
    return {name: {axis: v.round(5).tolist() for axis, v in curve.items()} for name, curve in found.items()}


def through(roc: dict[str, list[float]], sensitivity: float, specificity: float) -> dict[str, list[float]]:
    """The curve, bent to pass through the point at the threshold. That point is summed directly, with other noise."""
    point = np.round([1 - specificity, sensitivity], 5)
    curve = np.array([roc["fpr"], roc["tpr"]]).T
    along = curve.sum(axis=1)
    before = along < point.sum()
    gap = point - [np.interp(point.sum(), along, axis) for axis in curve.T]
    curve += np.interp(along, [0, point.sum(), 2], [0, 1, 0])[:, None] ** 4 * gap
    curve = np.vstack([np.minimum(curve[before], point), point, np.maximum(curve[~before], point)])
    fpr, tpr = np.maximum.accumulate(curve.clip(0, 1)).round(5).T
    return {"fpr": fpr.tolist(), "tpr": tpr.tolist()}
