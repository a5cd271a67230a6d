"""A linear score fitted by stochastic gradient descent from site to site (Pezoulas et al., Eq. 1 and 2)."""

from wardround.common.models.family import Family
from wardround.common.models.linear.model import Linear, LinearSettings
from wardround.common.models.linear.plan import plan, rounds
from wardround.common.models.linear.steps import Descend, LinearCalibration, LinearGradient

FAMILY = Family(
    LinearSettings, Linear, (Descend, LinearGradient, LinearCalibration), plan, rounds, effort=0.2
)
