"""Pairs of numbers that vary jointly."""

import numpy as np

from wardround.client.quality.statistics import pairwise_correlations, spearman
from wardround.common.protocol.records import Floats

STRONG = 0.9  # the correlation from which a pair varies jointly
_MARGIN = 0.1  # how far missing values may lower the first, quick estimate
_MIN_ROWS = 20
_PAIR_ROWS = 5000


def correlated_pairs(numbers: Floats) -> list[tuple[int, int]]:
    """The pairs of columns (i < j) that vary jointly."""
    return list(correlations(numbers))


def correlations(numbers: Floats) -> dict[tuple[int, int], tuple[float, float]]:
    """Each jointly varying pair, with its standardized covariance and its Spearman correlation.

    Spearman's must be strong, since a single wild row can make a covariance so. Each pair counts the rows
    that have both values, and a long table is judged on evenly spaced rows.
    """
    if len(numbers) < _MIN_ROWS:
        return {}
    numbers = numbers[:: len(numbers) // _PAIR_ROWS + 1]
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    near = np.abs(spearman(numbers)) >= STRONG - _MARGIN
    found = {}
    for i, j in np.argwhere(np.triu(near, 1)).tolist():
        pair = numbers[:, [i, j]]
        pair = pair[~np.isnan(pair).any(axis=1)]
        if len(pair) >= _MIN_ROWS and abs(by_rank := spearman(pair)[0, 1]) >= STRONG:
            found[i, j] = float(pairwise_correlations(pair)[0, 1]), float(by_rank)
    return found
