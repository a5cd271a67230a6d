"""The settings of `linear`, its objective, and its fitted form."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from wardround.common.models.dense import Encoding
from wardround.common.models.family import Fitted, ModelSettings
from wardround.common.outcomes.base import OutcomeType
from wardround.common.protocol.records import Floats, Record
from wardround.common.statistics.layout import Layout, TargetScale

Loss = Literal["logistic", "hinge", "squared"]
Penalty = Literal["l2", "l1"]


class LinearSettings(ModelSettings):
    kind: Literal["linear"] = "linear"
    losses: ClassVar = "logistic", "softmax", "squared", "poisson"
    loss: Loss | None = None
    penalty: Penalty = "l2"
    alpha: float | None = Field(None, ge=0, le=1e6)
    laps: int = Field(2, ge=1, le=100)
    learning_rate: float | None = Field(None, gt=0)
    closing_rounds: int = Field(10, ge=0, le=200)

    def check(self, targets: list[OutcomeType]) -> None:
        super().check(targets[:1])
        if not targets[0].has_classes and self.loss not in (None, "squared"):
            raise ValueError(f"a regression outcome cannot use the {self.loss} loss. Use squared.")
        if targets[0].has_times and self.loss:
            raise ValueError(f"a survival outcome cannot use the {self.loss} loss. Remove `model.loss`.")

    def loss_for(self, outcome_type: OutcomeType) -> Loss:
        """ "logistic" stands for the outcome's own likelihood."""
        return self.loss or ("logistic" if outcome_type.has_classes else "squared")


class Objective(Record):
    """Eq. 1. Weights are (columns + 1, outputs), and the last row is the intercept, which has no penalty."""

    outcome: TargetScale
    loss: Loss
    penalty: Penalty
    alpha: Floats  # (columns, 1)

    def losses(self, scores: Floats, y: Floats) -> Floats:
        """h of each row. Scores are (rows, outputs), with any leading axes."""
        if self.loss == "logistic":
            return self.outcome.outcome_type.loss(scores, y)
        target = self._target(scores, y)
        if self.loss == "hinge":
            return np.asarray((self._balance(target) * np.maximum(1 - target * scores, 0)).sum(axis=-1))
        return np.asarray(((scores - target) ** 2).sum(axis=-1) / 2)

    def slopes(self, scores: Floats, y: Floats) -> Floats:
        """The derivative of h by each score."""
        if self.loss == "logistic":
            return self.outcome.outcome_type.derivatives(scores, y)[0]
        target = self._target(scores, y)
        if self.loss == "hinge":
            return np.asarray(-self._balance(target) * target * (target * scores < 1))
        return scores - target

    def most_slope(self, layout: Layout) -> float:
        """What one patient's `slopes` may add up to."""
        if self.loss == "hinge":
            return layout.most_gradient * float(self._balance(np.array([[1], [-1]])).max())
        return layout.most_gradient * (
            2 if self.loss == "squared" and self.outcome.outcome_type.has_classes else 1
        )

    def _balance(self, target: Floats) -> Floats:
        """Both sides weigh the same. Otherwise the hinge's best answer to a rare outcome is w = 0."""
        shares = self.outcome.shares[-self.outcome.outputs :].clip(0.01, 0.99)
        return 0.5 / np.where(target > 0, shares, 1 - shares)

    def _target(self, scores: Floats, y: Floats) -> Floats:
        """Each class is 1 against the rest's -1."""
        target = self.outcome.outcome_type.target(y, scores.shape[-1])
        return 2 * target - 1 if self.outcome.outcome_type.has_classes else target

    def cost(self, weights: Floats) -> Floats:
        """α·r(w). Weights may have leading axes."""
        own = weights[..., :-1, :]
        sizes = np.abs(own) if self.penalty == "l1" else own**2 / 2
        return np.asarray((self.alpha * sizes).sum(axis=(-2, -1)))

    def step(self, weights: Floats, gradient: Floats, rate: Floats) -> Floats:
        """Eq. 2, with a rate for each column. The penalty's part stops at 0, so that L1 gives exact zeros."""
        moved, pull = weights - rate * gradient, self.alpha * rate[:-1]
        moved[:-1] = (
            moved[:-1] - moved[:-1].clip(-pull, pull) if self.penalty == "l1" else moved[:-1] / (1 + pull)
        )
        return moved


class Linear(Fitted):
    encoding: Encoding
    weights: Floats  # (columns, outputs)
    intercept: Floats

    def scores(self, values: Floats) -> Floats:
        return self.intercept + self.encoding.encode(values) @ self.weights

    def contributions(self, values: Floats) -> Floats:
        by_column = self.encoding.encode(values)[:, None] * self.weights.T
        return self.encoding.by_variable(by_column).swapaxes(1, 2)
