"""The DET score: the median of FPR / FNR over the score's percentiles 1 to 99, leaving out those where either is 0."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.protocol.records import Floats

PERCENTILES = np.arange(1, 100) / 100
RESAMPLES = 200
ANY = np.log(2)  # Under so many expected errors, none is likelier than not.


def det_score(scores: Outline) -> float:
    """Where each count of errors leaves 0 turns on one patient, so noise lets that be known to a few percentiles."""
    controls, cases = scores.counts.sum(axis=1)
    true_negatives, false_negatives = scores.upto(scores.snapped(scores.quantile(PERCENTILES), 0))
    false_positives = controls - true_negatives
    kept = np.minimum(false_positives, false_negatives) >= ANY
    ratios = false_positives[kept] / controls / (false_negatives[kept] / cases)
    return float(np.median(ratios)) if kept.any() else np.nan


def resampled(scores: Outline) -> Floats:
    """DET scores, with patients drawn anew from the distributions."""
    rows = scores.counts.ravel()
    draws = np.random.default_rng(0).multinomial(round(rows.sum()), rows / rows.sum(), RESAMPLES)
    found = [
        det_score(scores.replace(counts=each))
        for each in draws.reshape(RESAMPLES, 2, -1)
        if each.any(1).all()
    ]
    return np.array([score for score in found if np.isfinite(score)])
