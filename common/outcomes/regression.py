"""A number."""

import numpy as np

from wardround.common.evaluation.intervals import Interval, Z, interval
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import DISTANCE, ERROR, OBSERVED, PREDICTED, Scored
from wardround.common.evaluation.terms import Reference, SummedMetric, SummedMetrics, Terms, with_ends
from wardround.common.outcomes import register
from wardround.common.outcomes.base import OutcomeType
from wardround.common.outcomes.report_parts import BUILT_IN
from wardround.common.protocol.records import Floats, Ints
from wardround.common.statistics.layout import Layout, TargetScale

LEAST_VARIANCE = 1e-9


class Regression(OutcomeType):
    name = lightgbm_objective = "regression"
    report = BUILT_IN[name]
    value_type = "number"
    comparator_scales = ("value",)
    loss_name = "squared"
    most_curvature = 1
    metrics = "mse", "r2", "explained_variance", "median_absolute_error", "bias"
    # `mean` and `scatter` are of the outcome about a centre. `gain` is the scatter less the MSE.
    summed = "mse", "bias", "mean", "scatter", "gain"
    open_count = 5
    calibration_score = PREDICTED
    score_edges = (
        np.sinh(np.linspace(-9, 9, 73)) / 20
    )  # In standard deviations of the outcome: finest around 0.

    def start(self, shares: Floats) -> Floats:
        return np.zeros(1)

    def mean(self, scores: Floats) -> Floats:
        return scores

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def loss(self, scores: Floats, y: Floats) -> Floats:
        return (scores[..., 0] - y) ** 2 / 2

    def scores(self, rows: Scored) -> list[tuple[Floats, Ints]]:
        predicted = rows.predictions[0, :, 0]
        error = predicted - rows.y
        return [(score, rows.classes) for score in (predicted, error, np.abs(error), rows.y)]

    def terms(self, reference: Reference, rows: Scored) -> Terms:
        error = rows.predictions[0, :, 0] - rows.y
        deviation = rows.y - reference.centre
        terms = reference.of_means(mse=error**2, bias=error, mean=deviation, scatter=deviation**2)
        return terms | {"gain": terms["scatter"] - terms["mse"]}

    def site_metrics(self, rows: Scored) -> dict[str, tuple[float, float]]:
        errors = rows.predictions[0, :, 0] - rows.y
        metrics = {"mse": rows.mean(errors**2), "bias": rows.mean(errors), "mean": rows.mean(rows.y)}
        if np.ptp(rows.y):
            scatter = (rows.y - rows.y.mean()) ** 2
            unexplained = float((errors**2).sum() / scatter.sum())
            metrics["r2"] = (
                1 - unexplained,
                rows.variance((errors**2 - unexplained * scatter) / scatter.sum()),
            )
        return metrics

    def side_bounds(self, layout: Layout) -> Floats:
        return np.full(1, layout.most_rows)

    def side_sizes(self, classes: Floats, counts: Floats) -> Floats:
        return np.full((len(counts), 1), max(classes.sum(), 1.0))

    def reference(self, outlines: list[Outline], judged: list[int], threshold: float) -> Reference:
        errors, values = outlines[ERROR], outlines[OBSERVED]
        centre = values.mean(values.points)
        mse, scatter = errors.mean(errors.points**2), values.mean((values.points - centre) ** 2)
        guesses = {"mse": mse, "bias": errors.mean(errors.points), "mean": 0, "scatter": scatter}
        guesses["gain"] = scatter - mse
        return Reference(rows=outlines[0].counts.sum(), centre=centre, guesses=guesses)

    def extremes(self, predictions: Floats, outlines: list[Outline]) -> tuple[Floats, Floats]:
        predictions = with_ends(predictions, outlines[PREDICTED].ends)
        return predictions, (predictions[0, :, 0] - outlines[ERROR].ends[:, None]).ravel()

    def derived(self, measures: SummedMetrics, classes: Floats) -> SummedMetrics:
        mse, bias, mean, scatter = (measures[name].value for name in ("mse", "bias", "mean", "scatter"))
        variance = scatter - mean**2 if scatter - mean**2 > LEAST_VARIANCE else np.nan
        # The delta method. The variance of the gain tells how the other two vary together.
        left, (of_mse, of_scatter, of_gain) = (
            mse / variance,
            (measures[n].variance for n in ("mse", "scatter", "gain")),
        )
        doubt = (1 - left) * (of_mse - left * of_scatter) + left * of_gain
        doubt = max(doubt, of_mse * abs(1 - left) / 4)  # Noise can take it too low.
        noise = measures["mse"].noise + left**2 * measures["scatter"].noise
        r2 = SummedMetric(1 - left, doubt / variance**2, noise / variance**2)
        return measures | {"r2": r2, "explained_variance": r2._replace(value=1 - (mse - bias**2) / variance)}

    def from_outlines(
        self, outlines: list[Outline], outcome: TargetScale, rows: float
    ) -> dict[str, Interval]:
        reach = Z / 2 / np.sqrt(rows)  # In ranks
        medians = outlines[DISTANCE].quantile(np.clip([0.5, 0.5 - reach, 0.5 + reach], 0, 1))
        return {"median_absolute_error": interval(*outcome.spread * np.maximum(medians, 0))}


register(Regression())
