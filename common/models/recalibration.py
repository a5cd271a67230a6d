"""A saved model's intercept and slope, fitted again on new patients (Steyerberg's logistic recalibration)."""

import numpy as np

from wardround.common.models.calibration import CalibrationSums, Guesses, Scaling, recalibrate
from wardround.common.models.predictor import Line, Predictor
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags, Floats, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout

ROUNDS = 3
SLOPES_TRIED = (0.3, 0.6, 1, 1.6)
SLOPE_RIDGE = 0.1
LEAST_SLOPE = 0.01  # A slope of 0 or less would lose the model's ranking, or turn it round.


def _scores(predictor: Predictor, values: Floats, layout: Layout) -> Floats:
    """On the scale of the new patients' outcome."""
    return (predictor.scores(values)[None] - layout.outcome.mean) / layout.outcome.spread


class Recalibration(CalibrationSums):
    """Sums for a new intercept and slope of the saved model."""

    predictor: Shared[Predictor]

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return rows.last("scores", None, lambda: _scores(self.predictor, rows.values, rows.layout)), rows.real


def refit_line(predictor: Predictor, view: View, sites: tuple[str, ...], rows: float) -> Plan[Predictor]:
    layout, outcome = view.layout, view.layout.outcome

    def ask(guesses: Guesses) -> list[Sum]:
        return [Sum(Recalibration(predictor=predictor, guesses=guesses), view, sites)]

    scaling = Scaling.of(_scores(predictor, layout.examples(), layout), layout.reach(rows))
    found = yield from recalibrate(ask, outcome, scaling, [1], SLOPE_RIDGE, ROUNDS, LEAST_SLOPE, SLOPES_TRIED)
    slope = float(found.slopes[0])
    intercept = outcome.mean * (1 - slope) + outcome.spread * found.intercept
    before = predictor.line or Line(intercept=np.zeros(1), slope=1)
    return predictor.replace(
        line=Line(intercept=intercept + slope * before.intercept, slope=slope * before.slope)
    )
