"""Pooled models of a time to an event, for `--baselines`. Each gives a score that ranks patients."""

from collections.abc import Callable

import lightgbm
import numpy as np
from scipy.optimize import minimize

from wardround.common.protocol.records import Floats
from wardround.common.survival.times import EVENT, Times

RIDGE = 1  # On standardized columns, as scikit-learn's logistic regression has by default.


def expected_events(times: Times, scores: Floats) -> tuple[Floats, float]:
    """Of each row under Breslow's baseline hazard, and Cox's partial log likelihood."""
    event, ratios = times.cause == EVENT, np.exp(scores - scores.max())
    moments, deaths = np.unique(times.exit[event], return_counts=True)
    first = np.where(times.entry > 0, moments.searchsorted(times.entry, "right"), 0)
    end = moments.searchsorted(times.exit, "right")
    first = np.minimum(first, end - event)
    joining = np.bincount(first, ratios, len(moments) + 1) - np.bincount(end, ratios, len(moments) + 1)
    at_risk = np.maximum(joining.cumsum()[:-1], 1e-12)
    hazard = np.append(0, np.cumsum(deaths / at_risk))
    return ratios * (hazard[end] - hazard[first]), float(
        np.log(ratios[event]).sum() - deaths @ np.log(at_risk)
    )


def cox(x: Floats, times: Times) -> Floats:
    def loss(weights: Floats) -> tuple[float, Floats]:
        expected, likelihood = expected_events(times, x @ weights)
        return float(RIDGE * weights @ weights / 2 - likelihood), RIDGE * weights + (
            expected - (times.cause == EVENT)
        ) @ x

    return np.asarray(minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x)


def cox_objective(times: Times) -> Callable[[Floats, lightgbm.Dataset], tuple[Floats, Floats]]:
    def derivatives(scores: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        expected = expected_events(times, scores)[0]
        return expected - (times.cause == EVENT), expected

    return derivatives
