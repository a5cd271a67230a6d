"""What binary and multiclass outcomes share."""

import numpy as np

from wardround.common.outcomes.base import OutcomeType
from wardround.common.protocol.records import Floats

CONTROL_AND_CASE = np.array([[0.0], [1.0]])  # The outcome on each side of an outline.


class Classification(OutcomeType):
    most_curvature = 0.25
    calibration_score = -1
    score_edges = np.r_[-20:-8:1.5, -8:5:0.25, 5:21:1.5]  # Log odds

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def _sides(self, rows: float, cases: Floats) -> Floats:
        """Neither side is quite empty, so that shares of it exist."""
        cases = np.clip(cases, 0.25, rows - 0.25)
        return np.column_stack([rows - cases, cases])

    def _in_turn(self, predictions: Floats) -> tuple[Floats, Floats]:
        """Two classes for each row, so that each class meets all kinds of prediction."""
        _, rows, outputs = predictions.shape
        return predictions, (np.arange(rows) + CONTROL_AND_CASE).ravel() % max(outputs, 2)
