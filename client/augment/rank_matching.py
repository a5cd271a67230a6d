"""From scores back to columns: each row gets the value of the same rank, as in Iman and Conover's method."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardround.client.augment.features import MISSING, Features
from wardround.common.protocol.records import Flags, Floats, Ints, Singles

LOWEST = np.float32(-1e30)  # under any score


class RankMatcher:
    """The marginals decide which values the virtual rows hold. Scores decide only which row gets which."""

    def __init__(self, features: Features, marginals: Floats, weights: Floats | None) -> None:
        """`weights` have a mean of 1. A row uses up that much of a marginal, which undoes `rare_share`."""
        self.features = features
        self.marginals = marginals
        self.weights = weights
        self.normal = features.normal_scores(marginals)
        self.normal[: features.flags].sort(axis=1)
        self.missing = np.sum(marginals[features.column] == MISSING, axis=1)
        self.missing[: features.flags] = 0

    def match(self, scores: Singles) -> Singles:
        """The normal scores of the rows that `columns` would give."""
        return self._rank(scores)[0]

    def columns(self, scores: Singles) -> Floats:
        """(columns, rows): the highest scores get each flag, and each number's highest values."""
        features = self.features
        matched, places, ranks = self._rank(scores)
        columns = np.repeat(features.remainder[:, None], scores.shape[1], axis=1)
        numbers = features.column[features.flags :]
        if len(numbers):
            amounts = np.empty(places.shape)
            amounts.reshape(-1)[places] = _pick(self.marginals[numbers], ranks)
            columns[numbers] = amounts
        flag, row = np.nonzero(matched[: features.flags] > 0)
        columns[features.column[flag], row] = features.level[flag]
        return columns

    def _rank(self, scores: Singles) -> tuple[Singles, Ints, Ints | None]:
        """Match stage by stage. Also gives the last stage's order, as flat positions, and its ranks."""
        count = scores.shape[1]
        matched = np.empty(scores.shape, np.float32)
        taken: Flags = np.zeros((len(self.marginals), count), bool)
        places = np.empty((0, count), np.intp)
        ranks = None
        for stage in self.features.stages:
            column = self.features.column[stage]
            # A cell that an earlier flag took ranks lowest, where no flag is raised and numbers are missing.
            places = np.argsort(np.where(taken[column], LOWEST, scores[stage]), axis=1)
            if self.weights is not None:
                ranks = _weighted_ranks(self.weights[places], taken[column].sum(axis=1), self.missing[stage])
            places += np.arange(0, places.size, count)[:, None]
            matched[stage].reshape(-1)[places] = _pick(self.normal[stage], ranks)
            taken[column] |= matched[stage] > 0
        return matched, places, ranks


def _weighted_ranks(weights: Floats, taken: Ints, missing: Ints) -> Ints:
    """The place in the marginal of each ranked row. Only the `taken` first rows may draw a missing number."""
    count = weights.shape[1]
    ranks = (weights.cumsum(axis=1) - weights / 2).astype(np.intp).clip(missing[:, None], count - 1)
    return np.where(np.arange(count) < taken[:, None], 0, ranks)


def _pick(marginals: NDArray[Any], ranks: Ints | None) -> NDArray[Any]:
    return marginals if ranks is None else np.take_along_axis(marginals, ranks, axis=1)
