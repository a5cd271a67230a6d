"""Pairs of numbers that vary jointly."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

STRONG = 0.9  # the correlation from which a pair varies jointly
_MIN_ROWS = 20
_PAIR_ROWS = 5000


def correlated_pairs(numbers: Numbers) -> list[tuple[int, int]]:
    """The pairs of columns (i < j) that vary jointly."""
    return list(correlations(numbers))


def correlations(numbers: Numbers) -> dict[tuple[int, int], tuple[float, float]]:
    """Each jointly varying pair, with its standardized covariance and its Spearman correlation.

    Spearman's must be strong, since a single wild row can make a covariance so. Each pair counts the rows
    that have both values, and a long table is judged on evenly spaced rows.
    """
    numbers = numbers[:: len(numbers) // _PAIR_ROWS + 1]
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    # Ranking each column once is quick, and near enough to pick the pairs that deserve ranks of their own.
    near = np.abs(_pairwise_correlation(_ranks(numbers))) >= STRONG - 0.1
    found = {}
    for i, j in np.argwhere(np.triu(near, 1)).tolist():
        pair = numbers[:, [i, j]]
        pair = pair[~np.isnan(pair).any(axis=1)]
        if abs(spearman := _pairwise_correlation(_ranks(pair))[0, 1]) >= STRONG:
            found[i, j] = float(_pairwise_correlation(pair)[0, 1]), float(spearman)
    return found


def _ranks(numbers: Numbers) -> Numbers:
    return pd.DataFrame(numbers).rank().to_numpy(float)


def _pairwise_correlation(numbers: Numbers) -> Numbers:
    present = (~np.isnan(numbers)).astype(float)
    centred = np.nan_to_num(numbers - np.nansum(numbers, axis=0) / np.maximum(present.sum(axis=0), 1))
    with np.errstate(all="ignore"):
        rows, sums, squares = present.T @ present, centred.T @ present, (centred**2).T @ present
        spread = squares - sums**2 / rows
        correlation = (centred.T @ centred - sums * sums.T / rows) / np.sqrt(spread * spread.T)
    varies = spread > 1e-9 * squares
    return np.where((rows >= _MIN_ROWS) & varies & varies.T, correlation, 0.0)
