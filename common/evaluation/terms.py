"""Each metric as a first guess plus a sum over test rows.

The guess comes from the pooled outline of the scores. Each row's term says how far it moves the metric from there
(its influence), so the terms add up over sites, are small, and their squares give the variance.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wardround.common.evaluation.calibration_line import CalibrationLine
from wardround.common.evaluation.outline import Outline
from wardround.common.protocol.records import Floats, Record, added
from wardround.common.survival.placements import Placements

if TYPE_CHECKING:
    from wardround.common.evaluation.scored import Scored


class SummedMetric(NamedTuple):
    value: float
    variance: float  # From which patients were tested,
    noise: float  # and from the noise on the sum.


SummedMetrics = dict[str, SummedMetric]
Terms = dict[str, Floats]


class Reference(Record):
    """What the counts of scores showed about one run, on all test rows or on a subgroup."""

    rows: float
    guesses: dict[str, float]
    outputs: dict[int, Outline] = {}  # Those with enough cases and controls.
    line: CalibrationLine | None = None
    centre: float = 0  # About a regression's mean outcome.
    placements: Placements | None = added(None)  # Of a time to an event.

    def terms(self, rows: "Scored") -> Floats:
        """(summed metrics, rows), for the first run of `rows`."""
        terms = rows.outcome_type.terms(self, rows)
        return np.array([terms.get(name, np.zeros(len(rows.y))) for name in rows.outcome_type.summed])

    def of_means(self, **values: Floats) -> Terms:
        """The terms of metrics that are means of these values."""
        return {name: (value - self.guesses[name]) / self.rows for name, value in values.items()}


def with_ends(predictions: Floats, ends: Floats) -> Floats:
    """(runs, rows, 1) with two more rows in each run."""
    return np.hstack([predictions, np.broadcast_to(ends[:, None], (len(predictions), 2, 1))])
