"""Riley's criteria for the sample size of a prediction model. Each function gives the patients that each needs.

Development: Riley et al., Stat Med 2019;38:1262 and 1276, and BMJ 2020;368:m441. Several classes: Pate et al., Stat
Methods Med Res 2023;32:555. Validation: Riley et al., Stat Med 2021;40:4230, and Archer et al., Stat Med 2021;40:133.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import combinations
from math import ceil, exp, log, sqrt
from statistics import NormalDist

import numpy as np

from wardround.common.outcomes.links import sigmoid

SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05
ASSUMED_SHARE = 0.15  # Of the highest possible R², where nothing better is known.
RESIDUAL_ROWS = 234  # For the residual standard deviation to within 10%.
# The standard errors for intervals of width 0.2 and 0.1.
RATIO_ERROR = SLOPE_ERROR = 0.051
AUC_ERROR = R2_ERROR = MARGIN / 1.96
LARGEST = 10**9

OVERFITTING, APPARENT_FIT = "Overfitting of at most 10%", "Apparent R² within 0.05 of the true one"
Needs = dict[str, int]


def highest_r2(shares: Sequence[float]) -> float:
    """Cox and Snell's, of a perfect model."""
    return 1 - exp(2 * sum(share * log(share) for share in shares))


def r2_from_auc(auc: float, rate: float) -> float:
    """Cox and Snell's, for scores that are normal in both classes (Riley, Van Calster and Collins 2021)."""
    apart = sqrt(2) * NormalDist().inv_cdf(min(auc, 0.9999))
    points, weights = np.polynomial.hermite_e.hermegauss(80)
    loss = 0.0
    for case, share in enumerate((1 - rate, rate)):
        risks = sigmoid(log(rate / (1 - rate)) + apart * (points + case * apart) - apart**2 / 2)
        loss -= share * np.average(np.log(np.maximum(risks if case else 1 - risks, 1e-300)), weights=weights)
    return 1 - (1 - highest_r2([rate, 1 - rate])) * exp(2 * loss)


def _for_shrinkage(parameters: int, r2: float, shrinkage: float) -> int:
    return ceil(parameters / ((shrinkage - 1) * log(1 - r2 / shrinkage)))


def binary(parameters: int, r2: float, rate: float) -> Needs:
    return {
        OVERFITTING: _for_shrinkage(parameters, r2, SHRINKAGE),
        APPARENT_FIT: _for_shrinkage(parameters, r2, r2 / (r2 + OPTIMISM * highest_r2([rate, 1 - rate]))),
        "The overall risk to within 0.05": ceil((1.96 / MARGIN) ** 2 * rate * (1 - rate)),
    }


def survival(parameters: int, events: float, risk: float) -> Needs:
    """`events` is their number for each patient, and `risk` that by the horizon."""
    highest = 1 - exp(2 * (events * log(events) - events))
    r2 = ASSUMED_SHARE * highest
    return {
        OVERFITTING: _for_shrinkage(parameters, r2, SHRINKAGE),
        APPARENT_FIT: _for_shrinkage(parameters, r2, r2 / (r2 + OPTIMISM * highest)),
        "The overall risk to within 0.05, if none were censored": ceil(
            (1.96 / MARGIN) ** 2 * risk * (1 - risk)
        ),
    }


def multiclass(parameters: int, shares: Sequence[float]) -> Needs:
    """Each pair of classes is a logistic model of its own."""
    pairs = [
        _for_shrinkage(parameters, ASSUMED_SHARE * highest_r2([a / (a + b), b / (a + b)]), SHRINKAGE)
        / (a + b)
        for a, b in combinations(shares, 2)
    ]
    r2, sure = ASSUMED_SHARE * highest_r2(shares), NormalDist().inv_cdf(1 - 0.025 / len(shares))
    shrinkage = ASSUMED_SHARE / (ASSUMED_SHARE + OPTIMISM)
    return {
        f"{OVERFITTING}, for each pair of classes": ceil(max(pairs)),
        APPARENT_FIT: _for_shrinkage((len(shares) - 1) * parameters, r2, shrinkage),
        "Each class's share to within 0.05": ceil(max((sure / MARGIN) ** 2 * p * (1 - p) for p in shares)),
    }


def continuous(parameters: int, r2: float, mean: float, sd: float) -> Needs:
    from scipy.special import stdtrit

    def shrinkage(n: int) -> float:
        return 1 + (parameters - 2) / (n * log(1 - (r2 * (n - parameters - 1) + parameters) / (n - 1)))

    def margin(n: int) -> float:
        return float(stdtrit(n - parameters - 1, 0.975)) * sd * sqrt((1 - r2) / n)

    needs = {
        OVERFITTING: _least(lambda n: shrinkage(n) >= SHRINKAGE, parameters + 2),
        APPARENT_FIT: ceil(1 + parameters * (1 - r2) / OPTIMISM - 1e-9),
        "The spread of the errors to within 10%": RESIDUAL_ROWS + parameters,
    }
    if abs(mean) > sd / 2:  # A tenth of a mean near 0 is no sensible aim.
        needs["The mean outcome to within 10%"] = _least(
            lambda n: margin(n) <= abs(mean) / 10, parameters + 2
        )
    return needs


def binary_validation(auc: float, rate: float) -> Needs:
    def error(n: int) -> float:  # Newcombe's
        pairs = 1 + (n / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        return sqrt(auc * (1 - auc) * pairs / (n**2 * rate * (1 - rate)))

    return {
        "Observed over expected to within 0.1": ceil((1 - rate) / (rate * RATIO_ERROR**2)),
        "The AUC to within 0.05": _least(lambda n: error(n) <= AUC_ERROR, 2),
    }


def slope_validation(patients: int, error: float) -> Needs:
    """From the standard error that so many patients gave."""
    return {"The calibration slope to within 0.1": ceil(patients * (error / SLOPE_ERROR) ** 2)}


def continuous_validation(r2: float) -> Needs:
    return {
        "R² to within 0.05": ceil(4 * r2 * (1 - r2) ** 2 / R2_ERROR**2),
        "The spread of the errors to within 10%": RESIDUAL_ROWS + 1,
    }


def _least(suffices: Callable[[int], bool], start: int) -> int:
    return start + bisect_left(range(start, LARGEST), True, key=suffices)
