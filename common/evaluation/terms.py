"""Each metric as a first guess plus a sum over test rows.

The guess comes from the pooled outline of the scores. Each row's term says how far it moves the metric from there
(its influence), so the terms add up over sites, are small, and their squares give the variance.
"""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import Scored
from wardround.common.models.losses import as_target, logit, sigmoid
from wardround.common.records import Floats, Record
from wardround.common.variables import Task

NAMES: dict[Task, tuple[str, ...]] = {
    "binary": (
        *("auc", "average_precision", "brier", "mean_risk"),
        *("accuracy", "sensitivity", "specificity", "log_loss", "calibration_slope", "calibration_intercept"),
        "event_rate",
    ),
    "multiclass": ("auc", "accuracy", "brier", "balanced_accuracy", "log_loss"),
    "regression": ("mse", "bias", "mean", "scatter", "r2"),
}
# So many of the first names are what a site that meets the floor reports on its own patients, in the open.
OPEN: dict[Task, int] = {"binary": 4, "multiclass": 3, "regression": 5}

Terms = dict[str, Floats]


class CalibrationLine(Record):
    """Logistic regressions of the outcome on the log odds, for one Newton step from there."""

    intercept: float
    slope: float
    to_slope: Floats  # The slope's row of the inverse Hessian.
    offset: float  # The intercept at slope 1,
    to_offset: float  # and its inverse curvature.


class Reference(Record):
    """What the counts of scores showed about one run, on all test rows or on a subgroup."""

    rows: float
    guesses: dict[str, float]
    outputs: dict[int, Outline] = {}  # Those with enough cases and controls.
    line: CalibrationLine | None = None
    centre: float = 0  # About a regression's mean outcome. `mean` and `scatter` are counted from here.

    def terms(self, rows: Scored) -> Floats:
        """(names, rows), for the first run of `rows`."""
        found = {"binary": self._binary, "multiclass": self._multiclass, "regression": self._regression}
        terms = found[rows.task](rows)
        return np.array([terms.get(name, np.zeros(len(rows.y))) for name in NAMES[rows.task]])

    def _means(self, **values: Floats) -> Terms:
        return {name: (value - self.guesses[name]) / self.rows for name, value in values.items()}

    def _regression(self, rows: Scored) -> Terms:
        error = rows.predictions[0, :, 0] - rows.y
        deviation = rows.y - self.centre
        terms = self._means(mse=error**2, bias=error, mean=deviation, scatter=deviation**2)
        scatter = max(self.guesses["scatter"], 1e-9)
        return terms | {"r2": (self.guesses["mse"] / scatter * terms["scatter"] - terms["mse"]) / scatter}

    def _binary(self, rows: Scored) -> Terms:
        y, risk, outline = rows.y, rows.predictions[0, :, 0], self.outputs[0]
        score, called, (controls, cases) = logit(risk), risk >= rows.thresholds[0], outline.counts.sum(axis=1)
        terms = self._means(
            brier=(risk - y) ** 2,
            mean_risk=risk,
            event_rate=y,
            accuracy=1.0 * (called == y),
            log_loss=np.logaddexp(0, score) - y * score,
        )
        terms |= {name: outline.influence(name, score, y) for name in ("auc", "average_precision")}
        terms["sensitivity"] = y * (called - self.guesses["sensitivity"]) / cases
        terms["specificity"] = (1 - y) * (~called - self.guesses["specificity"]) / controls
        if line := self.line:
            residual = y - sigmoid(line.intercept + line.slope * score)
            terms["calibration_slope"] = residual * (line.to_slope[0] + line.to_slope[1] * score)
            terms["calibration_intercept"] = (y - sigmoid(line.offset + score)) * line.to_offset
        return terms

    def _multiclass(self, rows: Scored) -> Terms:
        predicted = rows.predictions[0]
        target, right = as_target(rows.task, rows.y, predicted.shape[1]), predicted.argmax(axis=1) == rows.y
        terms = self._means(
            accuracy=1.0 * right,
            brier=((predicted - target) ** 2).sum(axis=1),
            log_loss=-np.log(np.maximum((predicted * target).sum(axis=1), 1e-15)),
        )
        if self.outputs:
            outlines, gain = self.outputs.items(), right - self.guesses["balanced_accuracy"]
            placed = [each.influence("auc", logit(predicted[:, k]), target[:, k]) for k, each in outlines]
            terms["auc"] = np.mean(placed, axis=0)
            terms["balanced_accuracy"] = gain * np.mean(
                [target[:, k] / o.counts[1].sum() for k, o in outlines], 0
            )
        return terms
