"""Between risks and log odds."""

import numpy as np

from wardround.common.protocol.records import Floats


def sigmoid(log_odds: Floats | float) -> Floats:
    """SciPy's would cost `predict` a quarter of a second to import."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def logit(risk: Floats) -> Floats:
    risk = np.clip(risk, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(risk / (1 - risk)))
