"""What follows from the pooled distributions of cases' and controls' scores."""

import numpy as np

from wardround.common.evaluation.totals import Pooled
from wardround.common.floor import Groups
from wardround.common.models.losses import logit, sigmoid
from wardround.common.records import Floats

CURVE_POINTS = 150
RESAMPLES = 200


def _at_or_above(groups: Groups, thresholds: Floats) -> Floats:
    return np.asarray(
        np.append(np.cumsum(groups.rows[::-1])[::-1], 0)[np.searchsorted(groups.means, thresholds)]
    )


def curves(pooled: Pooled) -> dict[str, dict[str, list[float]]]:
    """ROC (which is also the DET curve), precision-recall and net benefit."""
    controls, cases = pooled.sides
    both = Groups.pool([controls, cases])
    shares = (1 - np.cos(np.linspace(0, np.pi, CURVE_POINTS))) / 2  # Denser at the ends, for the log scale.
    thresholds = np.unique([*both.quantile(shares), *cases.quantile(shares[::3])])[::-1]
    false, true = (_at_or_above(side, thresholds) for side in (controls, cases))
    fpr, tpr = false / controls.total, true / cases.total
    prevalence = cases.total / both.total
    risks = np.linspace(0.005, min(0.95, max(0.2, 5 * prevalence)), 60)
    odds = risks / (1 - risks)
    benefit = (_at_or_above(cases, risks) - odds * _at_or_above(controls, risks)) / both.total
    found = {
        "roc": {"fpr": np.r_[0, fpr, 1], "tpr": np.r_[0, tpr, 1]},
        "precision_recall": {"recall": tpr, "precision": true / np.maximum(true + false, 1e-12)},
        "net_benefit": {
            "threshold": risks,
            "model": benefit,
            "treat_all": prevalence - odds * (1 - prevalence),
        },
    }
    return {name: {axis: v.round(5).tolist() for axis, v in curve.items()} for name, curve in found.items()}


def average_precision(controls: Groups, cases: Groups) -> float:
    """Within a group of cases that is no tie, each counts those above it and itself."""
    true, false = _at_or_above(cases, cases.means), _at_or_above(controls, cases.means)
    tied = np.isin(cases.means, controls.means)
    true = np.where(tied, true, true - np.maximum(cases.rows - 1, 0) / 2)
    return float(np.average(true / (true + false), weights=cases.rows))


def det_score(controls: Groups, cases: Groups) -> float:
    """The median of FPR / FNR over the score's percentiles 1 to 99, leaving out those where either is 0."""
    both, percentiles = Groups.pool([controls, cases]), np.arange(1, 100) / 100
    # Each class's count rises smoothly with the percentile, since a group stands for patients on both sides.
    false_negatives, true_negatives = (
        np.interp(
            percentiles * both.total,
            [0, *both.below(side.means), both.total],
            [0, *side.below(side.means), side.total],
        )
        for side in (cases, controls)
    )
    false_positives = controls.total - true_negatives
    kept = np.minimum(false_positives, false_negatives) >= np.log(2)  # Under that, 0 is likelier than not.
    ratios = false_positives[kept] / controls.total / (false_negatives[kept] / cases.total)
    return float(np.median(ratios)) if kept.any() else np.nan


def resampled(pooled: Pooled) -> Floats:
    """(resamples, 2): average precision and DET score, with patients drawn anew from the distributions."""
    rng = np.random.default_rng(0)
    sides = [side.coarsened(400) for side in pooled.sides]
    rows = np.concatenate([side.rows for side in sides])
    found = []
    for draw in rng.multinomial(round(rows.sum()), rows / rows.sum(), RESAMPLES):
        parts = np.split(draw, [len(sides[0].rows)])
        if all(part.any() for part in parts):
            drawn = [Groups(means=s.means[n > 0], rows=n[n > 0]) for s, n in zip(sides, parts, strict=True)]
            found.append((average_precision(*drawn), det_score(*drawn)))
    return np.array(found)


def approximate_calibration(pooled: Pooled) -> tuple[float, float, float]:
    """Logistic regressions of the outcome on the groups' log odds: with a free slope, and with slope 1."""
    controls, cases = pooled.sides
    score = logit(np.append(controls.means, cases.means))
    y = np.repeat([0, 1], [len(controls.means), len(cases.means)])
    rows = np.append(controls.rows, cases.rows)

    def fit(design: Floats, offset: Floats | float) -> Floats:
        weights = np.zeros(design.shape[1])
        for _ in range(30):
            risk = sigmoid(design @ weights + offset)
            hessian = design.T @ (design * (rows * risk * (1 - risk))[:, None]) + 1e-6 * np.eye(len(weights))
            step = np.linalg.solve(hessian, design.T @ (rows * (y - risk)))
            weights += step / max(1, np.abs(step).max())
        return weights

    intercept, slope = fit(np.column_stack([np.ones(len(y)), score]), 0)
    return float(intercept), float(slope), float(fit(np.ones((len(y), 1)), score)[0])
