"""Distributed multiple additive regression trees with dropout and a hybrid loss (Pezoulas et al.)."""

from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.family import Family
from wardround.common.models.mart.plan import plan, rounds
from wardround.common.models.mart.settings import MartSettings
from wardround.common.models.mart.steps import Boost, TrainingCalibration

FAMILY = Family(MartSettings, Ensemble, (Boost, TrainingCalibration), plan, rounds, effort=0.25)
