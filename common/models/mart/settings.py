from typing import ClassVar, Literal

from pydantic import Field

from wardround.common.models.boosting.shapes import MAX_LEAVES
from wardround.common.models.family import ModelSettings
from wardround.common.outcomes.base import OutcomeType

# By the outcome's own loss. The first is the default.
LOSSES = {
    "logistic": ("hybrid", "logistic", "squared"),
    "softmax": ("softmax",),
    "poisson": ("poisson",),
    "squared": ("squared", "hybrid"),
}


class MartSettings(ModelSettings):
    kind: Literal["mart"] = "mart"
    losses: ClassVar = "logistic", "softmax", "squared", "poisson"
    loss: Literal["hybrid", "logistic", "squared", "softmax", "poisson"] | None = None
    dropout: float = Field(0.3, ge=0, lt=1)
    delta: float | None = Field(None, gt=0)
    balance: Literal["none", "weights", "downsample"] = "none"
    laps: int = Field(1, ge=1, le=100)
    trees: int = Field(150, ge=1, le=5000)
    trees_per_site: int | None = Field(None, ge=1, le=1000)
    leaves: int = Field(6, ge=2, le=MAX_LEAVES)
    learning_rate: float = Field(0.1, gt=0, le=1)
    feature_fraction: float = Field(0.5, gt=0, le=1)
    min_leaf: int = Field(10, ge=1)
    l2: float = Field(1, gt=0)

    def check(self, targets: list[OutcomeType]) -> None:
        super().check(targets[:1])
        outcome, losses = targets[0], LOSSES[targets[0].loss_name]
        if self.loss and self.loss not in losses:
            raise ValueError(
                f"a {outcome.name} outcome cannot use the {self.loss} loss. Use {' or '.join(losses)}."
            )
        if (outcome.has_times or not outcome.has_classes) and self.balance != "none":
            raise ValueError(f"a {outcome.name} outcome has no classes to balance. Remove `model.balance`.")

    def loss_for(self, outcome_type: OutcomeType) -> str:
        return self.loss or LOSSES[outcome_type.loss_name][0]

    @property
    def huber_delta(self) -> float:
        """δ is exponential in the dropout rate r, through the paper's two points (0.3, 0.4) and (0.4, 0.6)."""
        return self.delta or float(0.4 * 1.5 ** (10 * self.dropout - 3))
