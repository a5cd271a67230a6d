"""Outlying rows, by an elliptic envelope and an isolation forest.

Both are a few array operations. scikit-learn's versions, with their import, would make a check three times
as slow; the tests hold these against them.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd

from wardround.common.protocol.records import Flags, Floats, Ints

_MIN_ROWS = 20
_FIT_ROWS = 2000
_MAX_OUTLYING = 0.05
_SUPPORT = 0.9  # the share of rows to which an envelope is fitted
_ENVELOPE_COLUMNS = 15
_TREES, _DEPTH = 100, 8


def outlier_rows(numbers: Floats, seed: int) -> Flags:
    """The rows that both an elliptic envelope and an isolation forest single out.

    The envelope's limit is the distance that one Gaussian row in a thousand passes, so a clean table loses
    next to nothing. Clinical values are skewed, so the forest must also rank a row in its oddest twentieth.
    """
    outlying = np.zeros(len(numbers), bool)
    if len(numbers) < _MIN_ROWS:
        return outlying
    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(numbers))[:_FIT_ROWS]
    scores = _standardized(numbers, sample)
    if not scores.shape[1]:
        return outlying
    # A robust covariance needs many rows a column, so a wide table gets an envelope for each few columns.
    width = min(_ENVELOPE_COLUMNS, len(sample) // 10)
    blocks = np.array_split(scores, -(-scores.shape[1] // width), axis=1)
    for block in blocks:
        outlying |= envelope_distances(block[sample], block) > _chi2(1 - 0.001 / len(blocks), block.shape[1])
    if outlying.any():
        depths = isolation_depths(scores[sample], np.vstack([scores[sample], scores[outlying]]), rng)
        outlying[outlying] = depths[len(sample) :] <= np.quantile(depths[: len(sample)], _MAX_OUTLYING)
    return outlying


def envelope_distances(fitted: Floats, rows: Floats) -> Floats:
    """Squared Mahalanobis distances under the minimum covariance determinant of robustly scaled rows.

    The concentration steps are Rousseeuw and Van Driessen's (1999), started from the median.
    """

    def distances(points: Floats) -> Floats:
        whitened = points @ whitening - centre @ whitening
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened))

    width = fitted.shape[1]
    centre, whitening = np.median(fitted, axis=0), np.eye(width)
    for _ in range(8):
        core = fitted[np.argsort(distances(fitted))[: int(_SUPPORT * len(fitted))]]
        centre = core.mean(axis=0)
        # The ridge keeps rounded values and copied columns from flattening the envelope.
        covariance = np.cov(core.T).reshape(width, width) + 0.01 * np.eye(width)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    # A core is narrower than the whole, so the distances are scaled to those of Gaussian rows.
    return (
        distances(rows) * _chi2(_SUPPORT, width) / max(float(np.quantile(distances(fitted), _SUPPORT)), 1e-9)
    )


def isolation_depths(fitted: Floats, rows: Floats, rng: np.random.Generator) -> Floats:
    """How many random cuts it takes to isolate each row, on average (Liu, Ting and Zhou, 2008)."""
    total = np.zeros(len(rows))
    for _ in range(_TREES):
        grown = fitted[rng.choice(len(fitted), min(len(fitted), 2**_DEPTH), replace=False)]
        grown_at, row_at = np.zeros(len(grown), np.intp), np.zeros(len(rows), np.intp)
        # A tree grows a level at a time, with node n's children at 2n and 2n + 1.
        for depth in range(_DEPTH):
            columns = rng.integers(fitted.shape[1], size=2**depth)
            values = grown[np.arange(len(grown)), columns[grown_at]]
            low, high = np.full(2**depth, values.max()), np.full(2**depth, values.min())
            np.minimum.at(low, grown_at, values)
            np.maximum.at(high, grown_at, values)
            cuts = np.where(high > low, low + rng.random(2**depth) * (high - low), np.inf)
            total += (high > low)[row_at]
            grown_at = 2 * grown_at + (values > cuts[grown_at])
            row_at = 2 * row_at + (rows[np.arange(len(rows)), columns[row_at]] > cuts[row_at])
        sizes = np.maximum(np.bincount(grown_at, minlength=2**_DEPTH), 1)
        harmonic = np.cumsum(1 / np.arange(1, len(grown) + 1))
        total += (2 * harmonic[sizes - 1] - 2)[row_at]  # The cuts that a crowded leaf would still need.
    return total / _TREES


def _chi2(share: float, freedom: int) -> float:
    """A quantile of the chi-squared distribution, by Wilson and Hilferty's approximation."""
    spread = 2 / (9 * freedom)
    return float(freedom * (1 - spread + NormalDist().inv_cdf(share) * spread**0.5) ** 3)


def _standardized(numbers: Floats, sample: Ints) -> Floats:
    """Robust scores of the columns that spread, with a missing value at the centre."""
    fitted = pd.DataFrame(numbers[sample]).replace([np.inf, -np.inf], np.nan)
    low, centre, high = fitted.quantile([0.25, 0.5, 0.75]).to_numpy()
    kept = (high > low) & (fitted.nunique().to_numpy() > 2) & (fitted.count().to_numpy() > len(sample) / 2)
    with np.errstate(over="ignore"):
        scores: Floats = (numbers if kept.all() else numbers[:, kept]) - centre[kept]
        scores /= (high - low)[kept] / 1.349
    scores[np.isnan(scores)] = 0
    return np.clip(scores, -1e4, 1e4, out=scores)
