"""Minimizing where each gradient costs a round. SciPy's L-BFGS wants to call for its gradients itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from wardround.common.records import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass
class Search:
    """L-BFGS that spends one gradient a round: a step that went too far is halved, not searched along."""

    penalty: float
    preconditioner: "csr_array"
    trial: Floats
    best: Floats
    gradient: Floats | None = None
    loss: float = np.inf
    held_loss: float = np.inf
    damping: float = 1
    pairs: list[tuple[Floats, Floats]] = field(default_factory=list)

    def advance(self, gradient: Floats, loss: float, held_loss: float) -> None:
        gradient = gradient + self.penalty * self.trial
        loss += self.penalty * np.vdot(self.trial, self.trial) / 2
        if self.gradient is not None:
            moved, change = self.trial - self.best, gradient - self.gradient
            if np.vdot(moved, change) > 1e-12:
                self.pairs.append((moved, change))
        if self.gradient is None or loss < self.loss:
            self.best, self.gradient, self.loss, self.held_loss = self.trial, gradient, loss, held_loss
            self.damping = 1
        else:
            self.damping /= 2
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
