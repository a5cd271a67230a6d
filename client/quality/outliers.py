"""Outlying rows, by an elliptic envelope and an isolation forest.

scikit-learn takes about a second to import, so it is imported only for a table that has numbers to judge.
"""

import numpy as np
import pandas as pd

from wardround.common.protocol.records import Flags, Floats, Ints

_MIN_ROWS = 20
_FIT_ROWS = 2000  # A longer table sets its limits on a random sample.
_ENVELOPE_ROWS = 500  # Above this, scikit-learn changes to a slower search for the envelope.
_ENVELOPE_COLUMNS = 25
_MAX_ENVELOPES = 4  # Each takes about a tenth of a second.
_ROWS_PER_COLUMN = 10  # A robust covariance needs at least so many.
_SUPPORT = 0.9  # the share of rows to which the envelope is fitted
_ENVELOPE_TAIL = 0.001  # the share of Gaussian rows that lie outside the envelope
_JITTER = (
    0.1  # In standard deviations. It keeps rounded values and copied columns from flattening the envelope.
)
_TREES = 50
_FOREST_TAIL = 0.05  # the share of rows that the forest may call outliers
_NORMAL_IQR = 1.349  # in standard deviations
_MAX_SCORE = 1e4  # Larger scores would make the covariance singular in floating point.


def outlier_rows(numbers: Floats, seed: int) -> Flags:
    """The rows that both an elliptic envelope and an isolation forest find unusual.

    A clean table loses almost no row to the envelope. But clinical values are skewed, so the forest must agree.
    """
    outlying = np.zeros(len(numbers), bool)
    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(numbers))[:_FIT_ROWS]
    if len(numbers) < _MIN_ROWS or not (scores := _standardized(numbers, sample)).size:
        return outlying
    from sklearn.ensemble import IsolationForest

    outlying = _outside_envelope(scores, sample, rng)
    if outlying.any():
        forest = IsolationForest(n_estimators=_TREES, contamination=_FOREST_TAIL, random_state=_state(rng))
        outlying[outlying] = forest.fit(scores[sample]).predict(scores[outlying]) < 0
    return outlying


def _outside_envelope(scores: Floats, sample: Ints, rng: np.random.Generator) -> Flags:
    """Each few columns get an envelope. A very wide table is judged on its first principal components."""
    from scipy.stats import chi2
    from sklearn.covariance import EllipticEnvelope
    from sklearn.decomposition import PCA

    width = min(_ENVELOPE_COLUMNS, len(sample) // _ROWS_PER_COLUMN)
    if scores.shape[1] > width * _MAX_ENVELOPES:
        scores = PCA(width * _MAX_ENVELOPES, random_state=_state(rng)).fit(scores[sample]).transform(scores)
    blocks = np.array_split(scores, -(-scores.shape[1] // width), axis=1)
    outside = np.zeros(len(scores), bool)
    for block in blocks:
        envelope = EllipticEnvelope(support_fraction=_SUPPORT, random_state=_state(rng))
        distances = envelope.fit(rng.normal(block[sample[:_ENVELOPE_ROWS]], _JITTER)).mahalanobis(block)
        # The fitted rows are narrower than the whole table, so the limit is scaled to the distances of all.
        scale = np.quantile(distances[sample], _SUPPORT) / chi2.ppf(_SUPPORT, block.shape[1])
        outside |= distances > scale * chi2.isf(_ENVELOPE_TAIL / len(blocks), block.shape[1])
    return outside


def _state(rng: np.random.Generator) -> np.random.RandomState:
    return np.random.RandomState(rng.bit_generator)


def _standardized(numbers: Floats, sample: Ints) -> Floats:
    """Robust scores of the columns that spread, with a missing value at the centre."""
    fitted = pd.DataFrame(numbers[sample]).replace([np.inf, -np.inf], np.nan)
    low, centre, high = fitted.quantile([0.25, 0.5, 0.75]).to_numpy()
    kept = (high > low) & (fitted.nunique().to_numpy() > 2) & (fitted.count().to_numpy() > len(sample) / 2)
    with np.errstate(over="ignore"):
        scores: Floats = (numbers if kept.all() else numbers[:, kept]) - centre[kept]
        scores /= (high - low)[kept] / _NORMAL_IQR
    scores[np.isnan(scores)] = 0
    return np.clip(scores, -_MAX_SCORE, _MAX_SCORE, out=scores)
