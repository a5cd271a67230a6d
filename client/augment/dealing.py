"""From scores back to columns: the deck's values are dealt out to the rows by rank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardround.client.augment.features import MISSING, Features
from wardround.common.protocol.records import Flags, Floats, Ints, Singles

LOWEST = np.float32(-1e30)  # under any score


class Dealer:
    """The deck decides which values the virtual rows hold. Scores decide only which row gets which."""

    def __init__(self, features: Features, deck: Floats, weights: Floats | None) -> None:
        """`weights` have a mean of 1. A row uses up that much of the deck, which undoes `rare_share`."""
        self.features = features
        self.deck = deck
        self.weights = weights
        self.normal = features.normal_scores(deck)
        self.normal[: features.flags].sort(axis=1)
        self.missing = np.sum(deck[features.column] == MISSING, axis=1)
        self.missing[: features.flags] = 0

    def deal(self, scores: Singles) -> Singles:
        """The normal scores of the rows that `columns` would give."""
        return self._rank(scores)[0]

    def columns(self, scores: Singles) -> Floats:
        """(columns, rows): the highest scores get each flag, and each number's highest values."""
        features = self.features
        dealt, places, cards = self._rank(scores)
        columns = np.repeat(features.remainder[:, None], scores.shape[1], axis=1)
        numbers = features.column[features.flags :]
        if len(numbers):
            amounts = np.empty(places.shape)
            amounts.reshape(-1)[places] = _pick(self.deck[numbers], cards)
            columns[numbers] = amounts
        flag, row = np.nonzero(dealt[: features.flags] > 0)
        columns[features.column[flag], row] = features.level[flag]
        return columns

    def _rank(self, scores: Singles) -> tuple[Singles, Ints, Ints | None]:
        """Deal stage by stage. Also gives the last stage's order, as flat positions, and its cards."""
        count = scores.shape[1]
        dealt = np.empty(scores.shape, np.float32)
        taken: Flags = np.zeros((len(self.deck), count), bool)
        places, cards = np.empty((0, count), np.intp), None
        for stage in self.features.stages:
            column = self.features.column[stage]
            # A cell that an earlier flag took ranks lowest, where no flag is raised and numbers are missing.
            places = np.argsort(np.where(taken[column], LOWEST, scores[stage]), axis=1)
            if self.weights is not None:
                cards = _cards(self.weights[places], taken[column].sum(axis=1), self.missing[stage])
            places += np.arange(0, places.size, count)[:, None]
            dealt[stage].reshape(-1)[places] = _pick(self.normal[stage], cards)
            taken[column] |= dealt[stage] > 0
        return dealt, places, cards


def _cards(weights: Floats, taken: Ints, missing: Ints) -> Ints:
    """The place in the deck of each ranked row. Only the `taken` first rows may draw a missing number."""
    count = weights.shape[1]
    cards = (weights.cumsum(axis=1) - weights / 2).astype(np.intp).clip(missing[:, None], count - 1)
    return np.where(np.arange(count) < taken[:, None], 0, cards)


def _pick(deck: NDArray[Any], cards: Ints | None) -> NDArray[Any]:
    return deck if cards is None else np.take_along_axis(deck, cards, axis=1)
