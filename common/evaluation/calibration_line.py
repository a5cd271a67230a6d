"""The calibration slope and intercept: logistic regressions of the outcome on the model's log odds."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.outcomes.links import sigmoid
from wardround.common.protocol.records import Floats, Record

NEWTON_STEPS = 25
MOST_VARIANCE = 100  # Of the intercept. Beyond it, the risks are nearly constant or nearly perfect.


class CalibrationLine(Record):
    """As fitted to the outline of the scores. The real rows then give one more Newton step."""

    intercept: float
    slope: float
    to_slope: Floats  # The slope's row of the inverse Hessian.
    offset: float  # The intercept at slope 1,
    to_offset: float  # and its inverse curvature.

    def terms(self, score: Floats, y: Floats) -> dict[str, Floats]:
        residual = y - sigmoid(self.intercept + self.slope * score)
        return {
            "calibration_slope": residual * (self.to_slope[0] + self.to_slope[1] * score),
            "calibration_intercept": (y - sigmoid(self.offset + score)) * self.to_offset,
        }


def calibration_line(outline: Outline) -> CalibrationLine | None:
    score, controls, cases = outline.ranking

    def fit(design: Floats, offset: Floats | float) -> tuple[Floats, Floats]:
        weights = np.zeros(design.shape[1])
        for _ in range(NEWTON_STEPS):
            risk = sigmoid(design @ weights + offset)
            curvature = (controls + cases) * risk * (1 - risk)
            inverse = np.linalg.inv(design.T @ (design * curvature[:, None]) + 1e-6 * np.eye(len(weights)))
            step = inverse @ design.T @ (cases - (controls + cases) * risk)
            weights += step / max(1, np.abs(step).max())
        return weights, np.asarray(inverse)

    (intercept, slope), inverse = fit(np.column_stack([np.ones(len(score)), score]), 0)
    (offset,), to_offset = fit(np.ones((len(score), 1)), score)
    if to_offset.item() > MOST_VARIANCE:
        return None
    return CalibrationLine(
        intercept=intercept, slope=slope, to_slope=inverse[1], offset=offset, to_offset=to_offset.item()
    )
