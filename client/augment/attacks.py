"""Tests that an attacker can run on virtual rows, to guess whether a known patient was in the real table.

Each gives every patient a score that is higher where the virtual rows seem to know that patient.
"""

import numpy as np

from wardround.client.augment.features import MISSING, TINY, Features
from wardround.common.protocol.records import Flags, Floats, Ints, Singles

VALUE_TESTS = ("same value", "nearest value")
DISTANCE_TESTS = ("distance", "distance in ranks", "angle", "Mahalanobis distance")
DENSITY_TESTS = ("frequency", "crowding")

MAX_WHITENED = 2_000  # features; a wider table is not tested by Mahalanobis distance
WHITENING_RIDGE = 0.05
RANK_SPREAD = 12**-0.5  # the standard deviation of ranks from 0 to 1
NEAR = 0.007  # The share of the virtual values, on each side of a value, that shows the density right at it.
AROUND = 0.07  # The same for the density that one would expect there.
MAX_PRODUCT = 20_000_000  # distances held at once


class NumberLine:
    """Every number of a table on one line, each column on a stretch of its own, for one search to serve all."""

    def __init__(self, real: Floats, numbers: Ints) -> None:
        """`real` is (columns, rows), and sets the scale."""
        cells = real[numbers]
        self.numbers = numbers
        self.lowest = cells.min(axis=1, where=cells > MISSING, initial=np.inf, keepdims=True)
        self.span = cells.max(axis=1, keepdims=True) - self.lowest
        self.start = 4.0 * np.arange(len(numbers))[:, None]

    def place(self, columns: Floats) -> Floats:
        """(numbers, rows). A column's values lie from its start to 1 after it, and missing ones at 2."""
        cells = columns[self.numbers]
        shares = ((cells - self.lowest) / self.span).clip(0, 1)
        return np.asarray(self.start + np.where(cells > MISSING, shares, 2))

    def is_held(self, places: Floats) -> Flags:
        return np.asarray(places < self.start + 2)


def by_value(line: NumberLine, patients: Floats, virtual: Floats) -> dict[str, Floats]:
    """A score for each (number, patient), which is NaN where either side lacks the number."""
    if not virtual.shape[1]:
        virtual = np.full((len(virtual), 1), MISSING)
    places = line.place(patients)
    ordered = np.sort(line.place(virtual), axis=1)
    held = line.is_held(ordered).sum(axis=1, keepdims=True)
    first = ordered.shape[1] * np.arange(len(ordered))[:, None]
    flat = ordered.ravel()
    left = flat.searchsorted(places, "left")
    equal = flat.searchsorted(places, "right") - left

    def at(position: Ints) -> Floats:
        return np.asarray(flat[position.clip(first, first + np.maximum(held - 1, 0))])

    def width(share: float) -> Floats:
        reach = np.ceil(share * held).astype(np.intp)
        return at(left + reach) - at(left - reach - 1) + 1e-4  # Ties have no width.

    scores = {
        "same value": np.minimum(equal, 1) - 1.0,
        "nearest value": -np.minimum(np.abs(at(left) - places), np.abs(at(left - 1) - places)),
        "frequency": np.log1p(equal),
        "crowding": np.log(width(AROUND) / width(NEAR)),
    }
    is_known = line.is_held(places) & (held > 0)
    return {name: np.where(is_known, score, np.nan) for name, score in scores.items()}


def by_distance(
    features: Features, patients: Floats, virtual: Floats, groups: list[tuple[Ints, Ints]]
) -> dict[str, Floats]:
    """A score for each patient: how near the nearest virtual row is, by four kinds of distance.

    `groups` pairs some patients with the virtual rows of their class, which the attacker is taken to know.
    """
    from scipy.special import ndtr

    columns = np.hstack([patients, virtual])
    standardized = features.standardized(columns)
    ranks = standardized.copy()
    ranks[features.flags :] = (ndtr(features.normal_scores(columns)[features.flags :]) - 0.5) / RANK_SPREAD
    spaces = {
        "distance": standardized,
        "distance in ranks": ranks,
        "angle": standardized / (np.linalg.norm(standardized, axis=0) + TINY),
    }
    count = patients.shape[1]
    if len(features) <= MAX_WHITENED:
        spaces["Mahalanobis distance"] = _whitened(standardized, standardized[:, count:])
    scores = {name: np.zeros(count) for name in spaces}
    for name, space in spaces.items():
        for own, others in groups:
            scores[name][own] = -_nearest(space[:, own], space[:, count + others])
    return scores


def _whitened(points: Singles, virtual: Singles) -> Singles:
    from scipy.linalg import solve_triangular

    virtual = virtual.astype(np.float64)
    covariance = virtual @ virtual.T / virtual.shape[1] + WHITENING_RIDGE * np.eye(len(virtual))
    root = np.linalg.cholesky(covariance).astype(np.float32)
    return np.asarray(solve_triangular(root, points, lower=True, check_finite=False))


def _nearest(points: Singles, others: Singles) -> Floats:
    """The squared distance from each point to the nearest other, rounded so that ties stay ties."""
    if not others.shape[1]:
        return np.full(points.shape[1], np.inf)
    lengths = (others**2).sum(axis=0)
    pieces = np.array_split(points, points.shape[1] * others.shape[1] // MAX_PRODUCT + 1, axis=1)
    nearest = np.concatenate([(lengths - 2 * piece.T @ others).min(axis=1) for piece in pieces])
    return np.asarray(nearest + (points**2).sum(axis=0), np.float64).round(3)
