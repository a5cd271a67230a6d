"""Logistic, linear and multinomial regression with standard errors, by Newton steps on masked sums."""

from wardround.common.models.family import Family
from wardround.common.models.glm.design import Regression
from wardround.common.models.glm.plan import plan, rounds
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import (
    CrossProducts,
    ExactNewton,
    GlmCalibration,
    NoisyNewton,
    RareGroups,
)

FAMILY = Family(
    GlmSettings,
    Regression,
    (RareGroups, CrossProducts, ExactNewton, NoisyNewton, GlmCalibration),
    plan,
    rounds,
    0.1,
)
