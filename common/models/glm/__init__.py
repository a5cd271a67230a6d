"""Logistic, linear, multinomial and hazard regression with standard errors, by Newton steps on masked sums."""

from wardround.common.models.family import Family
from wardround.common.models.glm.design import Regression
from wardround.common.models.glm.hazards import BaselineTrends, GlmBaseline, TrendScores
from wardround.common.models.glm.plan import plan, rounds
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import (
    CrossProducts,
    ExactNewton,
    GlmCalibration,
    NoisyNewton,
    RareGroups,
)

STEPS = (
    RareGroups,
    CrossProducts,
    ExactNewton,
    NoisyNewton,
    GlmCalibration,
    GlmBaseline,
    BaselineTrends,
    TrendScores,
)
FAMILY = Family(GlmSettings, Regression, STEPS, plan, rounds, 0.1)
