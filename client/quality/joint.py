"""Checks that look at several numbers at once: outlying rows, and pairs that vary jointly."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

STRONG = 0.9  # the correlation from which a pair varies jointly
_MIN_ROWS = 20
_MAX_OUTLYING = 0.05
_FIT_ROWS = 1000
_PAIR_ROWS = 5000
_ENVELOPE_COLUMNS = 15


def outlier_rows(numbers: Numbers, seed: int) -> NDArray[np.bool_]:
    """The rows that both an elliptic envelope and an isolation forest single out.

    The envelope's limit is the distance that one Gaussian row in a thousand passes, so a clean table loses
    next to nothing. Clinical values are skewed, so the forest must also rank a row in its oddest twentieth.
    """
    outlying = np.zeros(len(numbers), bool)
    if len(numbers) < _MIN_ROWS:
        return outlying
    rng = np.random.default_rng(seed)
    sample = np.sort(rng.permutation(len(numbers))[:_FIT_ROWS])
    scores = _standardized(numbers, sample)
    if not scores.shape[1]:
        return outlying
    from sklearn.ensemble import IsolationForest

    outside = np.flatnonzero(_outside_envelope(scores, sample, rng))
    if len(outside):
        forest = IsolationForest(n_estimators=50, random_state=rng.integers(2**31)).fit(scores[sample])
        limit = np.quantile(forest.score_samples(scores[sample]), _MAX_OUTLYING)
        outlying[outside] = forest.score_samples(scores[outside]) <= limit
    return outlying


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


def _standardized(numbers: Numbers, sample: NDArray[np.intp]) -> NDArray[np.float32]:
    """Robust scores of the columns that spread, with a missing value at the centre."""
    fitted = pd.DataFrame(numbers[sample]).replace([np.inf, -np.inf], np.nan)
    low, centre, high = fitted.quantile([0.25, 0.5, 0.75]).to_numpy()
    kept = (high > low) & (fitted.nunique().to_numpy() > 2) & (fitted.count().to_numpy() > len(sample) / 2)
    with np.errstate(over="ignore"):
        scores = (numbers if kept.all() else numbers[:, kept]) - centre[kept]
        scores /= (high - low)[kept] / 1.349
    scores[np.isnan(scores)] = 0
    return np.asarray(np.clip(scores, -1e6, 1e6, out=scores), np.float32)


def _outside_envelope(
    scores: NDArray[np.float32], sample: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """A robust covariance needs many rows a column, so a wide table gets an envelope for each few columns."""
    from scipy.stats import chi2
    from sklearn.covariance import EllipticEnvelope

    width = min(_ENVELOPE_COLUMNS, len(sample) // 10)
    blocks = np.array_split(np.arange(scores.shape[1]), -(-scores.shape[1] // width))
    outside = np.zeros(len(scores), bool)
    for block in blocks:
        # A little noise keeps rounded values and copied columns from flattening the envelope.
        rows = scores[np.ix_(sample, block)] + rng.normal(0, 0.1, (len(sample), len(block)))
        with warnings.catch_warnings(action="ignore"):
            envelope = EllipticEnvelope(support_fraction=0.9, random_state=rng.integers(2**31)).fit(
                rows[:500]
            )
        centred = scores[:, block] - envelope.location_
        distances = ((centred @ envelope.precision_) * centred).sum(axis=1)
        outside |= distances > chi2.isf(0.001 / len(blocks), len(block))
    return outside
