"""What follows from the pooled distributions of cases' and controls' scores."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.models.losses import logit
from wardround.common.records import Floats

CURVE_POINTS = 150
RESAMPLES = 200


def curves(scores: Outline) -> dict[str, dict[str, list[float]]]:
    """ROC (which is also the DET curve), precision-recall and net benefit."""
    sizes = scores.counts.sum(axis=1, keepdims=True)
    shares = (1 - np.cos(np.linspace(0, np.pi, CURVE_POINTS))) / 2  # Denser at the ends, for the log scale.
    thresholds = np.unique([*scores.quantile(shares), *scores.quantile(shares[::3], 1)])[::-1]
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


def det_score(scores: Outline) -> float:
    """The median of FPR / FNR over the score's percentiles 1 to 99, leaving out those where either is 0."""
    controls, cases = scores.counts.sum(axis=1)
    true_negatives, false_negatives = scores.upto(scores.quantile(np.arange(1, 100) / 100))
    false_positives = controls - true_negatives
    kept = np.minimum(false_positives, false_negatives) >= np.log(2)  # Under that, 0 is likelier than not.
    ratios = false_positives[kept] / controls / (false_negatives[kept] / cases)
    return float(np.median(ratios)) if kept.any() else np.nan


def resampled(scores: Outline) -> Floats:
    """DET scores, with patients drawn anew from the distributions."""
    rows = scores.counts.ravel()
    draws = np.random.default_rng(0).multinomial(round(rows.sum()), rows / rows.sum(), RESAMPLES)
    found = [
        det_score(scores.replace(counts=each))
        for each in draws.reshape(RESAMPLES, 2, -1)
        if each.any(1).all()
    ]
    return np.array([score for score in found if np.isfinite(score)])
