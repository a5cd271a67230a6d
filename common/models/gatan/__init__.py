"""The generalized auxiliary-task augmented network (Li et al.), trained from site to site.

Only `training` imports torch, and only a site that trains imports `training`.
"""

from wardround.common.models.family import Family
from wardround.common.models.gatan.network import Gatan
from wardround.common.models.gatan.plan import plan, rounds
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import (
    CountTeachers,
    HeldOutFit,
    NetworkCalibration,
    NetworkGradient,
    TowerShares,
    TrainNetwork,
)

STEPS = (CountTeachers, TrainNetwork, NetworkGradient, HeldOutFit, NetworkCalibration, TowerShares)
FAMILY = Family(GatanSettings, Gatan, STEPS, plan, rounds)
