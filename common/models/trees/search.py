"""Minimizing where each gradient costs a round. SciPy's L-BFGS wants to call for its gradients itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from wardround.common.protocol.records import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CLEAR_OF_NOISE = 12  # Standard deviations.


@dataclass
class Search:
    """L-BFGS that spends one gradient a round: a step that went too far is halved, not searched along."""

    penalty: Floats
    preconditioner: "csr_array"
    noise: Floats  # On each gradient, apart from what they all share.
    trial: Floats
    best: Floats
    gradient: Floats | None = None
    damping: float = 1
    pairs: list[tuple[Floats, Floats]] = field(default_factory=list)

    def advance(self, gradient: Floats) -> None:
        gradient, better = gradient + self.penalty * self.trial, True
        if self.gradient is not None:
            moved, change = self.trial - self.best, gradient - self.gradient
            doubt = float(np.linalg.norm(moved * self.noise))
            # Close to the minimum, gradients differ by little but noise, which says nothing of the curvature.
            if np.vdot(moved, change) > CLEAR_OF_NOISE * doubt + 1e-12:
                self.pairs.append((moved, change))
            # The change in the loss follows from the gradients at both ends, with far less noise than a sum of it.
            better = np.vdot(moved, gradient + self.gradient) / 2 < doubt
        if better:
            self.best = self.trial
            self.gradient = gradient
            self.damping = 1
        else:
            self.damping /= 2
        assert self.gradient is not None
        self.trial = self.best - self.damping * self._direction(self.gradient)

    def _direction(self, gradient: Floats) -> Floats:
        shares = []
        for moved, change in reversed(self.pairs):
            shares.append(np.vdot(moved, gradient) / np.vdot(moved, change))
            gradient = gradient - shares[-1] * change
        scale = 0.4  # Variables overlap, so a full first step for each would overshoot.
        if self.pairs:
            moved, change = self.pairs[-1]
            scale = np.vdot(moved, change) / np.vdot(change, self.preconditioner @ change)
        direction: Floats = scale * (self.preconditioner @ gradient)
        for (moved, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + moved * (share - np.vdot(change, direction) / np.vdot(moved, change))
        return direction
