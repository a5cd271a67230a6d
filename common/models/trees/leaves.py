"""From noisy sums in a leaf to its value."""

from dataclasses import dataclass

import numpy as np

from wardround.common.models.family import Job
from wardround.common.protocol.records import Floats

RIDGE, REGRESSION_RIDGE = 1, 20  # On a leaf's value. Squared loss curves more, and its residuals are wider.


@dataclass(frozen=True)
class LeafRule:
    """Sums have each output's gradient and then each output's curvature, along their last axis."""

    ridge: float
    noise: float  # On a gradient.

    @classmethod
    def of(cls, job: Job) -> "LeafRule":
        ridge = RIDGE if job.layout.outcome.outcome_type.has_classes else REGRESSION_RIDGE
        return cls(ridge, job.noise * job.layout.most_gradient)

    def values(self, sums: Floats) -> Floats:
        """Eq. 4's minimum."""
        gradient, curvature = self._ridged(sums)
        return -gradient / curvature

    def gains(self, sums: Floats) -> Floats:
        """Twice the loss that the values save, less what noise alone would seem to."""
        gradient, curvature = self._ridged(sums)
        return np.asarray(((gradient**2 - self.noise**2) / curvature).sum(axis=-1))

    def _ridged(self, sums: Floats) -> tuple[Floats, Floats]:
        """The more of a leaf's gradient is noise, the firmer its ridge."""
        outputs = sums.shape[-1] // 2
        curvature = np.maximum(sums[..., outputs:], 1e-9)
        return sums[..., :outputs], curvature + self.ridge * (1 + self.noise**2 / curvature)
