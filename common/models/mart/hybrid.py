"""The paper's hybrid loss: log-cosh times pseudo-Huber, of d = score - label."""

import numpy as np

from wardround.common.protocol.records import Floats


def hybrid(d: Floats, delta: float) -> tuple[Floats, Floats, Floats]:
    """The loss and its first two derivatives, by the product rule."""
    s = 1 + (d / delta) ** 2
    f, g = np.logaddexp(d, -d) - np.log(2), delta**2 * (np.sqrt(s) - 1)
    f1, g1 = np.tanh(d), d / np.sqrt(s)  # Eq. 5
    f2, g2 = 1 - f1**2, s**-1.5  # Eq. 6, which misprints g'' as s^(-1/2)
    return f * g, f1 * g + f * g1, f2 * g + 2 * f1 * g1 + f * g2
