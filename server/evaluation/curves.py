"""What follows from the pooled distributions of cases' and controls' scores."""

import numpy as np

from wardround.common.evaluation.scored import logit
from wardround.common.evaluation.totals import Pooled
from wardround.common.floor import Groups
from wardround.common.models.losses import mean_of
from wardround.common.records import Floats

CURVE_POINTS = 150
RESAMPLES = 200


def _at_or_above(groups: Groups, thresholds: Floats) -> Floats:
    return np.asarray(
        np.append(np.cumsum(groups.rows[::-1])[::-1], 0)[np.searchsorted(groups.means, thresholds)]
    )


def curves(pooled: Pooled) -> dict[str, dict[str, list[float]]]:
    """ROC (which is also the DET curve), precision-recall and net benefit."""
    both = Groups.pool([pooled.controls, pooled.cases])
    shares = (1 - np.cos(np.linspace(0, np.pi, CURVE_POINTS))) / 2  # Denser at the ends, for the log scale.
    thresholds = np.unique([*both.quantile(shares), *pooled.cases.quantile(shares[::3])])[::-1]
    false, true = (_at_or_above(side, thresholds) for side in (pooled.controls, pooled.cases))
    fpr, tpr = false / pooled.controls.total, true / pooled.cases.total
    prevalence = pooled.cases.total / both.total
    risks = np.linspace(0.005, min(0.95, max(0.2, 5 * prevalence)), 60)
    odds = risks / (1 - risks)
    benefit = (_at_or_above(pooled.cases, risks) - odds * _at_or_above(pooled.controls, risks)) / both.total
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
    thresholds = Groups.pool([controls, cases]).quantile(np.arange(1, 100) / 100)
    fpr, fnr = 1 - _share_below(controls, thresholds), _share_below(cases, thresholds)
    # A rate under half a patient is 0.
    both = (fpr * controls.total >= 0.5) & (fnr * cases.total >= 0.5)
    return float(np.median(fpr[both] / fnr[both])) if both.any() else np.nan


def _share_below(groups: Groups, thresholds: Floats) -> Floats:
    shares = np.linspace(0, 1, 513)
    return np.asarray(np.interp(thresholds, groups.quantile(shares), shares, left=0, right=1))


def resampled(pooled: Pooled) -> Floats:
    """(resamples, 2): average precision and DET score, with patients drawn anew from the distributions."""
    rng = np.random.default_rng(0)
    sides = [side.coarsened(400) for side in (pooled.controls, pooled.cases)]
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
    score = logit(np.append(pooled.controls.means, pooled.cases.means))
    y = np.repeat([0, 1], [len(pooled.controls.means), len(pooled.cases.means)])
    rows = np.append(pooled.controls.rows, pooled.cases.rows)

    def fit(design: Floats, offset: Floats | float) -> Floats:
        weights = np.zeros(design.shape[1])
        for _ in range(30):
            risk = mean_of("binary", design @ weights + offset)
            hessian = design.T @ (design * (rows * risk * (1 - risk))[:, None]) + 1e-6 * np.eye(len(weights))
            step = np.linalg.solve(hessian, design.T @ (rows * (y - risk)))
            weights += step / max(1, np.abs(step).max())
        return weights

    intercept, slope = fit(np.column_stack([np.ones(len(y)), score]), 0)
    return float(intercept), float(slope), float(fit(np.ones((len(y), 1)), score)[0])
