"""A fitted model of any family, with what turns its scores into risks or values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import SerializeAsAny, ValidationInfo, field_validator

from wardround.common.models.family import Fitted
from wardround.common.models.registry import family
from wardround.common.protocol.records import Floats, Record, added
from wardround.common.statistics.layout import TargetScale
from wardround.common.survival.hazard import risks


class Line(Record):
    """What a recalibration on other patients makes of the scores."""

    intercept: Floats
    slope: float


class Predictor(Record):
    kind: str
    outcome: TargetScale
    threshold: float | None  # The risk from which a patient is called positive.
    unused: list[int]
    fitted: SerializeAsAny[Fitted]
    line: Line | None = added(None)
    competing: "Predictor | None" = added(None)  # Of the events that rule out the outcome's own.

    @field_validator("fitted", mode="before")
    @classmethod
    def _as_its_family(cls, fitted: Any, info: ValidationInfo) -> Fitted:
        return family(info.data.get("kind")).fitted.model_validate(fitted, context=info.context)

    def scores(self, values: Floats) -> Floats:
        """(rows, outputs): log odds, or the outcome in its own unit."""
        scores = self.outcome.mean + self.outcome.spread * self.fitted.scores(self._seen(values))
        return self.line.intercept + self.line.slope * scores if self.line else scores

    def predict(self, values: Floats, times: Sequence[float] = ()) -> Floats:
        """(rows, outputs): the risk, each class's probability, or the value. Of a hazard, the risk by each time."""
        if self.outcome.hazard:
            causes = [self, self.competing] if self.competing else [self]
            return risks([(each.outcome.baseline, each.scores(values)) for each in causes], times)
        return self.outcome.outcome_type.mean(self.scores(values))

    def contributions(self, values: Floats) -> Floats:
        """(rows, variables, outputs), on the scale of `scores`."""
        return (
            self.outcome.spread
            * (self.line.slope if self.line else 1)
            * self.fitted.contributions(self._seen(values))
        )

    def _seen(self, values: Floats) -> Floats:
        if self.unused:
            values = values.copy(order="K")
            values[:, self.unused] = np.nan
        return values
