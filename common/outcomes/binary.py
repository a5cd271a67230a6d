"""An event, or none."""

from typing import Any

import numpy as np

from wardround.common.evaluation.calibration_line import calibration_line
from wardround.common.evaluation.curves import curves
from wardround.common.evaluation.det import det_score, resampled
from wardround.common.evaluation.intervals import Interval, interval
from wardround.common.evaluation.outline import Outline, Ranking
from wardround.common.evaluation.scored import Scored
from wardround.common.evaluation.terms import Reference, SummedMetric, SummedMetrics, Terms, with_ends
from wardround.common.outcomes import register
from wardround.common.outcomes.classes import CONTROL_AND_CASE, Classification
from wardround.common.outcomes.links import logit, sigmoid
from wardround.common.outcomes.report_parts import BUILT_IN
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.statistics.layout import Layout, TargetScale

CLUSTERED = 1.2  # Times the binomial variance, from which patients' several rows show in a rate's.
FLAT = 10  # The standard error from which a calibration slope says nothing, as where all risks are the same.


class Binary(Classification):
    name: str = "binary"
    lightgbm_objective = value_type = "binary"
    report = BUILT_IN[name]
    keys: tuple[str, ...] = "positive", "negative"
    comparator_scales = "risk", "logit", "score"
    loss_name = "logistic"
    metrics: tuple[str, ...] = (
        *("auc", "average_precision", "accuracy", "sensitivity", "specificity", "brier", "log_loss"),
        *("calibration_slope", "calibration_intercept", "det_score", "mean_risk", "event_rate"),
    )
    summed: tuple[str, ...] = (
        *("auc", "average_precision", "brier", "mean_risk", "accuracy", "sensitivity", "specificity"),
        *("log_loss", "calibration_slope", "calibration_intercept", "event_rate"),
    )
    open_count = 4

    def start(self, shares: Floats) -> Floats:
        return np.diff(np.log(shares))

    def mean(self, scores: Floats) -> Floats:
        return sigmoid(scores)

    def loss(self, scores: Floats, y: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, scores[..., 0]) - y * scores[..., 0])

    def scores(self, rows: Scored) -> list[tuple[Floats, Ints]]:
        return [(logit(rows.predictions[0, :, 0]), rows.classes)]

    def terms(self, reference: Reference, rows: Scored) -> Terms:
        y, risk = rows.y, rows.predictions[0, :, 0]
        score, called = logit(risk), risk >= rows.thresholds[0]
        outline = reference.outputs[0]
        controls, cases = outline.counts.sum(axis=1)
        terms = reference.of_means(
            brier=(risk - y) ** 2,
            mean_risk=risk,
            event_rate=y,
            accuracy=1.0 * (called == y),
            log_loss=self.loss(score[:, None], y),
        )
        terms |= {name: outline.influence(name, score, y) for name in ("auc", "average_precision")}
        terms["sensitivity"] = y * (called - reference.guesses["sensitivity"]) / cases
        terms["specificity"] = (1 - y) * (~called - reference.guesses["specificity"]) / controls
        return terms | (reference.line.terms(score, y) if reference.line else {})

    def site_metrics(self, rows: Scored) -> dict[str, tuple[float, float]]:
        y, risk = rows.y, rows.predictions[0, :, 0]
        metrics = {"brier": rows.mean((risk - y) ** 2), "mean_risk": rows.mean(risk)}
        if np.ptp(y):
            ranking = Ranking.of(risk, 1 - y, y)
            placements = ranking.influence()["auc"][rows.classes, ranking.scores.searchsorted(risk)]
            metrics["auc"] = ranking.metrics()["auc"], rows.variance(placements)
        return metrics

    def side_bounds(self, layout: Layout) -> Floats:
        return np.where(
            np.arange(2) == layout.outcome.shares.argmax(), layout.most_rows, layout.most_residual
        )

    def side_sizes(self, classes: Floats, counts: Floats) -> Floats:
        return self._sides(max(classes.sum(), 1.0), classes[1:])

    def judged_outputs(self, enough: Flags) -> list[int]:
        return [0] if enough.all() else []

    def reference(self, outlines: list[Outline], judged: list[int], threshold: float) -> Reference:
        [scores], y = outlines, CONTROL_AND_CASE
        under = scores.upto(logit(np.array([threshold])))[:, 0] / scores.counts.sum(axis=1)
        guesses = {
            "auc": scores.guess("auc"),
            "average_precision": scores.guess("average_precision"),
            "brier": scores.mean((sigmoid(scores.points) - y) ** 2),
            "event_rate": scores.mean(y),
            "mean_risk": scores.mean(sigmoid(scores.points)),
            "log_loss": scores.mean(self.loss(scores.points[:, None], y)),
            "specificity": under[0],
            "sensitivity": 1 - under[1],
            "accuracy": scores.mean(np.array([[under[0]], [1 - under[1]]])),
        }
        if line := calibration_line(scores):
            guesses |= {"calibration_slope": line.slope, "calibration_intercept": line.offset}
        return Reference(rows=scores.counts.sum(), guesses=guesses, outputs={0: scores}, line=line)

    def extremes(self, predictions: Floats, outlines: list[Outline]) -> tuple[Floats, Floats]:
        return self._in_turn(with_ends(predictions, sigmoid(outlines[0].ends)))

    def derived(self, measures: SummedMetrics, classes: Floats) -> SummedMetrics:
        """The event rate is known exactly, and the accuracy must agree with it."""
        rate = classes[1] / classes.sum()
        binomial, measured = rate * (1 - rate) / classes.sum(), measures["event_rate"].variance
        hits = np.clip([measures["specificity"].value, measures["sensitivity"].value], 0, 1)
        found = measures | {
            "event_rate": SummedMetric(rate, measured if measured > CLUSTERED * binomial else binomial, 0),
            "accuracy": measures["accuracy"]._replace(value=float(hits @ [1 - rate, rate])),
        }
        if (slope := found.get("calibration_slope")) and slope.variance + slope.noise > FLAT**2:
            del found["calibration_slope"]
        return found

    def from_outlines(
        self, outlines: list[Outline], outcome: TargetScale, rows: float
    ) -> dict[str, Interval]:
        if not np.isfinite(value := det_score(outlines[0])) or not len(draws := resampled(outlines[0])):
            return {}
        low, high = np.quantile(draws, [0.025, 0.975])
        return {"det_score": interval(value, min(low, value), max(high, value))}

    def curves(self, outlines: list[Outline]) -> dict[str, Any]:
        return curves(outlines[0])


register(Binary())
