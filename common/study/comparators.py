"""A published score, to be set beside the model on the same patients."""

from typing import Literal, Self

from pydantic import model_validator

from wardround.common.study.variables import Variable

MAX_COMPARATORS = 10
ComparatorScale = Literal["risk", "logit", "score", "value"]


class Comparator(Variable):
    """It is used as it is. Of a `score` only the order counts, and higher means more risk."""

    type: Literal["number"] = "number"
    scale: ComparatorScale

    @model_validator(mode="after")
    def _is_a_risk(self) -> Self:
        if self.scale == "risk" and self.range and not 0 <= self.range[0] < self.range[1] <= 1:
            raise ValueError("a risk lies between 0 and 1. For a percentage, divide by 100 in a `formula`.")
        return self

    @property
    def column(self) -> Variable:
        """How it is read."""
        return self.model_copy(update={"range": self.range or (0, 1)}) if self.scale == "risk" else self
