"""Measures on a site's own rows, which both the check and the trial of virtual patients use."""

import numpy as np

from wardround.common.protocol.records import Flags, Floats


def auc(is_case: Flags, score: Floats) -> float:
    """Mann and Whitney's form. scikit-learn's takes longer to import than a table takes to check."""
    controls = np.sort(score[~is_case])
    cases = np.sort(score[is_case])
    twice_below = controls.searchsorted(cases, "left") + controls.searchsorted(cases, "right")
    return float(twice_below.mean() / (2 * len(controls)))


def spearman(cells: Floats) -> Floats:
    """Spearman's correlation of each pair of columns.

    Each column is ranked once. So the result is exact only for two columns that have values in the same rows.
    """
    ranks = np.empty(cells.shape)
    for at, column in enumerate(cells.T):  # pandas ranks several times as slowly.
        _, value, ties = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, at] = (ties.cumsum() - (ties - 1) / 2)[value]
    return pairwise_correlations(np.where(np.isnan(cells), np.nan, ranks))


def pairwise_correlations(cells: Floats, weights: Floats | None = None) -> Floats:
    """Pearson's r of each pair of columns, over the rows that hold both. NaN where either is constant there.

    pandas has this without weights, in a loop that is far slower than matrix products on a wide table.
    """
    held = ~np.isnan(cells)
    weighted = held * (1.0 if weights is None else weights[:, None])
    with np.errstate(all="ignore"):
        # Near 0 and under 1, squares neither cancel nor overflow.
        cells = np.where(held, cells - cells[held.argmax(axis=0), np.arange(cells.shape[1])], 0)
        cells = np.nan_to_num(cells / np.abs(cells).max(axis=0))
        count = held.T.astype(float) @ weighted
        mean, square = cells.T @ weighted / count, (cells**2).T @ weighted / count
        variance = square - mean**2
        variance[variance <= 1e-12 * square] = np.nan
        covariance = (cells * weighted).T @ cells / count - mean * mean.T
        return np.asarray(covariance / np.sqrt(variance * variance.T))
