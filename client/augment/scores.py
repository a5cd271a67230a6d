"""The scores that decide which row gets which value: drawn for each class, then corrected toward the target moments."""

from dataclasses import dataclass

import numpy as np

from wardround.client.augment import forest
from wardround.client.augment.counts import effective_patients
from wardround.client.augment.features import TINY
from wardround.client.augment.moments import Covariance, class_mean, class_shape, share_kept
from wardround.client.augment.rank_matching import RankMatcher
from wardround.common.protocol.records import Floats, Ints, Singles

FOREST_SHARE = 0.6  # The most of a draw's variance that comes from the forest. The rest is the site's.
FOREST_LOAD = 0.5  # At this load, in features^1.5 for each patient of the class, it has half of that share.
MIN_FOREST_SHARE = 0.05  # A forest with less is not worth growing.
MAX_COVARIANCE_FEATURES = 3_000  # The time of an eigendecomposition grows with the cube of these.
MAX_CORRECTION_WORK = 3e10  # rows times features squared: some ten seconds
CORRECTIONS = 4  # steps toward the target means and covariance
MEAN_CORRECTIONS = 2  # where the covariance is left as it was drawn
ROWS_PER_FEATURE = 2  # The covariance is corrected only with more virtual rows than this.
STEP = 0.9  # The share of the remaining difference that one step corrects, for covariances.
MEAN_STEP = 0.7  # For means, as a share of STEP.


@dataclass(frozen=True)
class Stratum:
    """Where one class, or one band of a regression's outcome, lies among the real and the virtual rows."""

    real: slice
    virtual: slice


def draw_scores(
    real: Floats,
    patient: Ints,
    strata: list[Stratum],
    matcher: RankMatcher,
    caution: float,
    rng: np.random.Generator,
) -> Singles:
    """(features, virtual rows) from real (columns, rows)."""
    features = matcher.features
    count = matcher.marginals.shape[1]
    normal = features.normal_scores(real)
    deviations = _centred(normal, strata)
    variance = (deviations**2).mean(axis=1)
    scores = rng.standard_normal((len(features), count), np.float32)
    covariance = None
    if len(features) <= MAX_COVARIANCE_FEATURES:
        covariance = Covariance.of(deviations, effective_patients(patient), caution)
        scores = covariance.root @ scores
    else:
        scores *= np.sqrt(variance)[:, None]

    means = _class_means(normal, variance, patient, strata, caution)
    numbers = slice(features.flags, None)
    everyone = np.sort(deviations[numbers], axis=1)
    for stratum, mean in zip(strata, means, strict=True):
        own = deviations[:, stratum.real]
        drawn = scores[:, stratum.virtual]
        patients = effective_patients(patient[stratum.real])
        _add_forest(drawn, own, patients, caution, rng)
        shape = class_shape(np.sort(own[numbers], axis=1), everyone, patients, caution)
        _reshape(drawn[numbers], shape, variance[numbers])
        drawn += mean[:, None]
    # With too few virtual rows for the features, their own covariance is too noisy to steer by.
    may_steer = count > ROWS_PER_FEATURE * len(features) and count * len(features) ** 2 <= MAX_CORRECTION_WORK
    _correct(scores, strata, matcher, means, covariance if may_steer else None)
    return scores


def _add_forest(
    drawn: Singles, own: Singles, patients: float, caution: float, rng: np.random.Generator
) -> None:
    """In place: mix in draws from the class's density forest, as far as its patients are many enough."""
    share = FOREST_SHARE * share_kept(len(own) ** 1.5 / patients * caution, FOREST_LOAD)
    if share >= MIN_FOREST_SHARE:
        drawn *= (1 - share) ** 0.5
        drawn += share**0.5 * forest.draw(own.T.copy(), drawn.shape[1], round(patients), rng).T


def _reshape(drawn: Singles, shape: Singles, variance: Singles) -> None:
    """In place: give a class's scores the spread of all classes, and then move their quantiles by `shape`."""
    middles = (np.arange(shape.shape[1]) + 0.5) / shape.shape[1]
    ranks = (np.arange(drawn.shape[1]) + 0.5) / drawn.shape[1]
    for feature in np.flatnonzero(shape.any(axis=1)):
        scores = drawn[feature]
        scores *= np.sqrt(variance[feature]) / (scores.std() + TINY)
        scores[np.argsort(scores)] += np.interp(ranks, middles, shape[feature])


def _centred(real: Singles, strata: list[Stratum]) -> Singles:
    parts = [real[:, stratum.real] for stratum in strata]
    return np.hstack([part - part.mean(axis=1, keepdims=True) for part in parts])


def _class_means(
    normal: Singles, variance: Singles, patient: Ints, strata: list[Stratum], caution: float
) -> Singles:
    """(strata, features), which average to the site's mean of 0."""
    parts = [stratum.real for stratum in strata]
    shares = np.array([(part.stop - part.start) / len(patient) for part in parts], np.float32)
    kurtosis = np.square(np.square(normal)).mean(axis=1)
    means = np.empty((len(parts), len(normal)), np.float32)
    for index, part in enumerate(parts):
        patients = effective_patients(patient[part])
        means[index] = class_mean(normal[:, part], variance, kurtosis, patients, shares[index], caution)
    # The large classes make up the difference. A small one would get its own noise back that way.
    return np.asarray(means - np.outer(shares**2 / (shares**3).sum(), shares @ means))


def _correct(
    scores: Singles,
    strata: list[Stratum],
    matcher: RankMatcher,
    means: Singles,
    covariance: Covariance | None,
) -> None:
    """Shift the scores until the rows that they give have the target means and covariance.

    Matching by rank weakens both, most of all for flags. Adding ½ Δ C⁻¹ Y to rows Y of covariance C adds Δ
    to that covariance, to first order.
    """
    step = np.full((len(scores), 1), STEP, np.float32)
    previous = np.zeros((len(scores), 1), np.float32)
    root_weights = 1 if matcher.weights is None else np.sqrt(matcher.weights, dtype=np.float32)
    for _ in range(CORRECTIONS if covariance else MEAN_CORRECTIONS):
        matched = matcher.match(scores)
        for stratum, mean in zip(strata, means, strict=True):
            reached = matched[:, stratum.virtual].mean(axis=1, keepdims=True)
            matched[:, stratum.virtual] -= reached
            scores[:, stratum.virtual] += MEAN_STEP * step * (mean[:, None] - reached)
        if covariance:
            weighted = matched * root_weights
            shift = (covariance.matrix - weighted @ weighted.T / scores.shape[1]) @ covariance.inverse
            # A feature whose scores crowd together overshoots, and takes smaller steps from then on.
            step[(shift * previous).sum(axis=1) < 0] /= 2
            previous = shift
            scores += (step * shift) @ matched
