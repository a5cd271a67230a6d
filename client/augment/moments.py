"""The means, covariances and shapes that virtual rows should have: the real ones, less what is sampling noise.

Sampling noise is what single patients add to a statistic, so it is what gives them away. A statistic that
stands clear of its standard error is kept. Any other is shrunk, and more so where there are few patients
for many features.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from wardround.client.augment.features import TINY
from wardround.common.protocol.records import Floats, Singles

# What the noise in a covariance matrix tells of a patient grows with features^1.5 / patients. Half of
# the noise is kept at this load.
COVARIANCE_LOAD = 1.2
MEAN_LOAD = 3.5  # The same for a class's means, in features for each of its patients.
SLICE_PATIENTS = 10  # A class's shape is the means of sorted slices of at least this many patients.
MAX_SLICES = 12
FACTOR_MARGIN = 1.1  # A factor is real if it is this far above the largest that noise would give.
FACTORS_FROM = 0.3  # features for each patient; with fewer, single covariances show the factors well enough
NORMAL_KURTOSIS = 3
RIDGE = 2.0  # added to each eigenvalue before the covariance is inverted

Load = TypeVar("Load", float, Singles)


@dataclass(frozen=True)
class Covariance:
    """The covariance within classes. They share one, since a small class's own would lead to its patients."""

    root: Singles  # (features, features), which turns independent normal draws into correlated ones
    strengths: Singles  # (features,) eigenvalues
    directions: Singles  # (features, features) eigenvectors

    @classmethod
    def of(cls, deviations: Singles, patients: float, caution: float) -> Self:
        """`deviations` is (features, rows), each from the mean of its class."""
        features, rows = deviations.shape
        sample = deviations @ deviations.T / rows
        squares = deviations**2
        error = np.maximum(squares @ squares.T / rows - sample**2, 0) / np.float32(patients)
        load = features / patients
        factors = _factors(deviations, load, caution) if load > FACTORS_FROM else np.zeros_like(sample)
        kept = share_kept(load * features**0.5 * caution, COVARIANCE_LOAD)
        target = factors + _shrink(sample - factors, error * _evidence(features**2 // 2, caution), kept)
        np.fill_diagonal(target, sample.diagonal())
        strengths, directions = np.linalg.eigh(target)
        strengths = np.maximum(strengths, 0)
        root = directions * np.sqrt(strengths)
        root *= np.sqrt(sample.diagonal() / ((root**2).sum(axis=1) + TINY))[:, None]
        return cls(root, strengths, directions)

    @cached_property
    def matrix(self) -> Singles:
        return self.root @ self.root.T

    @cached_property
    def inverse(self) -> Singles:
        """With a ridge, which keeps steps small along directions that hardly vary."""
        return (self.directions / (self.strengths + RIDGE)) @ self.directions.T


def class_mean(
    own: Singles, variance: Singles, kurtosis: Singles, patients: float, share: float, caution: float
) -> Singles:
    """(features,) from one class's normal scores, which are this `share` of the site's."""
    error = np.maximum(own.var(axis=1), variance) * np.float32((1 - share) / patients)
    # The mean of a rare flag rests on fewer patients than the class has.
    rarity = np.maximum(kurtosis / NORMAL_KURTOSIS, 1)
    load = np.asarray(rarity * len(own) / patients * caution, np.float32)
    kept = share_kept(load, MEAN_LOAD)
    return _shrink(own.mean(axis=1), error * _evidence(len(own), caution), kept)


def class_shape(own: Singles, everyone: Singles, patients: float, caution: float) -> Singles:
    """(features, slices): how far one class's quantiles lie from those of all classes, where they clearly do.

    Both are sorted deviations from the class means. So this holds a wider spread, a skew or two peaks.
    """
    slices = int(np.clip(patients // SLICE_PATIENTS, 1, MAX_SLICES))
    difference = _slice_means(own, slices) - _slice_means(everyone, slices)
    size = np.sqrt((difference**2).mean(axis=1, keepdims=True))
    noise = everyone.var(axis=1, keepdims=True) * (_evidence(len(own), caution) / patients)
    return np.asarray(difference * _shrink(size, noise, 0) / (size + TINY))


def _slice_means(ordered: Singles, slices: int) -> Singles:
    edges = np.arange(slices + 1) * ordered.shape[1] // slices
    return np.asarray(np.add.reduceat(ordered, edges[:-1], axis=1) / np.diff(edges), np.float32)


def share_kept(load: Load, half: float) -> Load:
    """Near 1 under a light load, one half at the load `half`, and near 0 under a heavy one."""
    kept: Load = 1 / (1 + (load / half) ** 3)
    return kept


def _evidence(statistics: int, caution: float) -> float:
    """The squared z-score under which a statistic counts as noise. The more there are, the higher."""
    return float(np.log(statistics + 2) * (1 + np.log(max(caution, 1)) / 2))


def _shrink(effect: Singles, noise: Singles | Floats, kept: Singles | float) -> Singles:
    """Keep nearly all of an effect whose square is well above `noise`, and the share `kept` of any other."""
    doubt = np.minimum(noise / (effect**2 + TINY), 1)
    return np.asarray(effect * np.maximum(1 - doubt**2, kept), np.float32)


def _factors(deviations: Singles, load: float, caution: float) -> Singles:
    """The covariance from principal components above the Marchenko-Pastur edge.

    Many weak correlations can be sure together although none is sure alone.
    """
    scaled = deviations / np.float32(deviations.shape[1] ** 0.5)
    is_wide = scaled.shape[0] > scaled.shape[1]  # The smaller product has the same eigenvalues.
    strengths, vectors = np.linalg.eigh(scaled.T @ scaled if is_wide else scaled @ scaled.T)
    is_real = strengths > FACTOR_MARGIN * (1 + load**0.5) ** 2 * max(caution, 1) ** 0.5
    strengths, vectors = strengths[is_real], vectors[:, is_real]
    if is_wide:
        vectors = scaled @ vectors / np.sqrt(strengths)
    return np.asarray((vectors * (strengths - 1 - load)) @ vectors.T, np.float32)
