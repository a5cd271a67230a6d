"""The default model: an additive start, then trees whose shapes sites grow in turn and all sites fill."""

from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.family import Family
from wardround.common.models.trees.additive import AdditiveGradient
from wardround.common.models.trees.averaging import MemberSpread
from wardround.common.models.trees.plan import TreesSettings, plan, rounds
from wardround.common.models.trees.rare_factors import FactorSums
from wardround.common.models.trees.steps import GrowShapes, HeldOutCalibration, LeafSums

FAMILY = Family(
    TreesSettings,
    Ensemble,
    (AdditiveGradient, GrowShapes, LeafSums, HeldOutCalibration, MemberSpread, FactorSums),
    plan,
    rounds,
)
