"""A time to an event, which may be censored. Its loss is the piecewise-exponential one.

For counts and tables it is an event or none. In training, `y` also holds each row's exposure (`Hazard.labels`).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from wardround.common.evaluation.curves import curves
from wardround.common.evaluation.intervals import Interval
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import Scored
from wardround.common.evaluation.terms import Reference, SummedMetrics, Terms
from wardround.common.outcomes import register
from wardround.common.outcomes.base import MIN_CURVATURE
from wardround.common.outcomes.binary import Binary
from wardround.common.outcomes.links import logit
from wardround.common.outcomes.report_parts import BUILT_IN
from wardround.common.protocol.records import Floats, Ints
from wardround.common.statistics.layout import Layout, TargetScale
from wardround.common.study.variables import MAX_HORIZONS, SecondReading, Target
from wardround.common.survival.concordance import concordance, observed_risk
from wardround.common.survival.hazard import exposure_in, ratio
from wardround.common.survival.placements import AT_A_HORIZON, at_horizon

if TYPE_CHECKING:
    from collections.abc import Mapping

LONGEST = 1e12
MOST_EXPECTED = 6  # Events of one row.


class Survival(Binary):
    name = "survival"
    report = BUILT_IN[name]
    keys = "positive", "negative", "competing", "event", "entry", "horizons"
    loss_name = "poisson"
    usual_label = 0.5
    metrics = "c_index", "auc", "brier", "integrated_brier", "mean_risk", "event_rate"
    summed = (
        *metrics,
        *(at_horizon(name, place) for place in range(1, MAX_HORIZONS) for name in AT_A_HORIZON),
    )
    open_count = 5

    def __init__(self, share: float = 1) -> None:
        # The commoner events are, the more of them a long survivor is expected to have had.
        self.most_curvature = float(np.clip(0.5 + 2.5 * share, 0.75, 2.5))
        self.most_error = max(self.most_curvature, 1)

    def given(self, shares: Floats) -> Survival:
        return Survival(shares[1])

    def columns(self, name: str, target: Target) -> Mapping[str, Target]:
        time = Target(type="regression", unit=target.unit, range=(0, LONGEST))
        own = ("description", "aliases", "missing", "formula", "take", "window")
        low, high = target.range or (0, LONGEST)
        found = {
            target.event: Target(
                type="binary", positive=target.positive, negative=target.negative + target.competing
            ),
            name: time.model_copy(
                update={key: getattr(target, key) for key in own} | {"range": (max(low, 0), high)}
            ),
        }
        if target.competing:
            found[f"{target.event} (competing)"] = SecondReading(
                type="binary",
                positive=target.competing,
                negative=target.positive + target.negative,
                of=target.event,
            )
        return found | ({target.entry: time} if target.entry else {})

    def evidence(self, shares: Floats) -> float:
        return float(shares[1])

    def start(self, shares: Floats) -> Floats:
        return np.log(shares[1:])

    def mean(self, scores: Floats) -> Floats:
        """The expected events of a patient with the average exposure."""
        return ratio(scores)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def curvature(self, shares: Floats) -> float:
        return float(shares[1])

    def exposure(self, y: Floats) -> Floats:
        return exposure_in(y)[:, None]

    def target(self, y: Floats, outputs: int) -> Floats:
        return np.floor(y)[:, None]

    def loss(self, scores: Floats, y: Floats) -> Floats:
        return np.asarray(exposure_in(y) * ratio(scores[..., 0]) - np.floor(y) * scores[..., 0])

    def derivatives(self, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
        expected = self.exposure(y) * ratio(scores)
        # Without a bound, one absurd value would throw a descent far off.
        return expected.clip(max=MOST_EXPECTED) - self.target(y, 1), expected.clip(
            MIN_CURVATURE, self.most_curvature
        )

    def scores(self, rows: Scored) -> list[tuple[Floats, Ints]]:
        return [(logit(risk), rows.classes) for risk in rows.predictions[0].T[: rows.horizons]]

    def terms(self, reference: Reference, rows: Scored) -> Terms:
        assert reference.placements
        found = reference.placements.terms(
            rows.times, rows.predictions[0], rows.at, reference.rows, reference.guesses
        )
        return {name: each for name, each in found.items() if name in reference.guesses}

    def site_metrics(self, rows: Scored) -> dict[str, tuple[float, float]]:
        risk = rows.predictions[0, :, 0]
        metrics = {"mean_risk": rows.mean(risk), "event_rate": observed_risk(rows.times, rows.at[0])}
        if found := concordance(rows.times, risk):
            metrics["c_index"] = found[0], rows.variance(found[1])
        return metrics

    def side_bounds(self, layout: Layout) -> Floats:
        return np.full(2, layout.most_rows)

    def derived(self, measures: SummedMetrics, classes: Floats) -> SummedMetrics:
        return measures

    def from_outlines(
        self, outlines: list[Outline], outcome: TargetScale, rows: float
    ) -> dict[str, Interval]:
        return {}

    def curves(self, outlines: list[Outline]) -> dict[str, Any]:
        return curves(outlines[0]) if outlines else {}


register(Survival())
