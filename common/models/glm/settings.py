"""The study's [model] section for `glm`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from wardround.common.formulas.kinds import nearest
from wardround.common.models.family import ModelSettings
from wardround.common.outcomes.base import OutcomeType
from wardround.common.study.variables import Variable

MAX_WEIGHTS = 400
# The quantiles at which a restricted cubic spline has its knots (Harrell 2015, Table 2.3).
KNOTS = {
    3: (0.1, 0.5, 0.9),
    4: (0.05, 0.35, 0.65, 0.95),
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
    6: (0.05, 0.23, 0.41, 0.59, 0.77, 0.95),
    7: (0.025, 0.1833, 0.3417, 0.5, 0.6583, 0.8167, 0.975),
}


def _as_pair(pair: object) -> object:
    if isinstance(pair, str) and pair.count(":") != 1:
        raise ValueError('write an interaction as "a:b", with a colon between two variables.')
    return pair.split(":") if isinstance(pair, str) else pair


Pair = Annotated[tuple[str, str], BeforeValidator(_as_pair)]


class GlmSettings(ModelSettings):
    kind: Literal["glm"] = "glm"
    losses: ClassVar = "logistic", "softmax", "squared", "poisson"
    events_an_interval: ClassVar = 12  # A coarser grid moves hazard ratios away from Cox's.
    splines: dict[str, int | list[float]] = {}
    interactions: list[Pair] = []
    site_intercepts: bool = False
    standard_errors: Literal["auto", "model", "robust"] = "auto"
    penalty: Literal["none", "ridge", "firth"] = "none"
    strength: float = Field(1, gt=0, le=1e9)

    def check(self, targets: list[OutcomeType]) -> None:
        super().check(targets[:1])
        if self.strength != 1 and self.penalty != "ridge":
            raise ValueError('`model.strength` is that of a ridge. Add penalty = "ridge", or remove it.')
        if self.penalty == "firth" and (targets[0].has_times or not targets[0].has_classes):
            raise ValueError(
                f"Firth's penalty is for classes, not for a {targets[0].name} outcome. Use ridge."
            )

    def check_variables(self, variables: Mapping[str, Variable]) -> None:
        for name in (*self.splines, *(name for pair in self.interactions for name in pair)):
            if name not in variables:
                raise ValueError(
                    f"[model] names `{name}`, which is not a variable. {nearest(name, variables)}"
                )
        for name, knots in self.splines.items():
            if variables[name].unordered_levels:
                raise ValueError(
                    f"`{name}` is not a number, so it has no spline. Remove it from `model.splines`."
                )
            if (knots if isinstance(knots, int) else len(knots) * (knots == sorted(set(knots)))) not in KNOTS:
                raise ValueError(
                    f"give the spline of `{name}` 3 to 7 knots: their number, or their rising values."
                )
        pairs = set(map(frozenset, self.interactions))
        if len(pairs) < len(self.interactions) or any(len(pair) < 2 for pair in pairs):
            raise ValueError(
                "each of `model.interactions` must name two different variables, and stand once."
            )
        if (terms := sum(max(each.unordered_levels - 1, 1) for each in variables.values())) >= MAX_WEIGHTS:
            raise ValueError(too_many(terms))


def too_many(weights: int) -> str:
    return (
        f"glm would have {weights:,} coefficients, and the limit is {MAX_WEIGHTS}. Use fewer variables, levels or "
        "site intercepts, or the model kind linear."
    )
