"""Bags of words as sparse matrices, and the similarity of single words."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq, Levenshtein, Prefix
from rapidfuzz.process import cdist
from scipy.sparse import csr_array

from wardround.client.matching.words import lexicon, stem

Matrix = NDArray[np.float32]
Bag = Collection[str]

_HINTED = 0.7  # the similarity of an ambiguous abbreviation to each word that it may stand for


class Bags:
    """Some bags, in which each word weighs by its rarity among them (its inverse document frequency)."""

    def __init__(self, bags: Sequence[Bag], among: Sequence[Bag] | None = None) -> None:
        among = bags if among is None else among
        self._counts = Counter(chain.from_iterable(map(set, among)))
        self._total = len(among)
        self.places = {word: i for i, word in enumerate(sorted(set().union(*bags)))}
        self.words = list(self.places)
        self.held = self._held(bags)
        self._weights = self.rarity(self.words)
        weights = self.held * self._weights
        self.shares = scale_rows(weights, weights.sum(axis=1))
        self.directions = scale_rows(weights, np.sqrt((weights**2).sum(axis=1)))

    def rarity(self, words: Bag) -> Matrix:
        counts = np.array([self._counts.get(word, 1) for word in words], np.float32)
        strengths = np.array(list(map(lexicon().strength, words)), np.float32)
        return strengths * np.log1p((self._total + 10) / counts, dtype=np.float32)

    def cosine(self, bags: Sequence[Bag]) -> Matrix:
        """The TF-IDF cosine of other `bags` (rows) with these (columns)."""
        lengths = np.array([np.linalg.norm(self.rarity(sorted(set(bag)))) for bag in bags], np.float32)
        theirs = scale_rows(self._held(bags) * self._weights, lengths)
        return np.asarray((theirs @ self.directions.T).toarray())

    def share_found(self, bags: Sequence[Bag]) -> Matrix:
        """The share of the weight of other `bags` (rows) that each of these (columns) holds."""
        totals = np.array([self.rarity(sorted(set(bag))).sum() for bag in bags], np.float32)
        return np.asarray((scale_rows(self._held(bags) * self._weights, totals) @ self.held.T).toarray())

    def best(self, similarity: Matrix) -> Matrix:
        """Given some words' `similarity` to these bags' words, their similarity to the closest in each bag."""
        power = csr_array(similarity**8)  # An 8-norm is close to the maximum, and is a matrix product.
        sums = power @ self.held.T
        sums.data = np.minimum(sums.data, 1) ** (1 / 8)
        return np.asarray(sums.toarray())

    def _held(self, bags: Sequence[Bag]) -> csr_array:
        rows = [sorted({self.places[word] for word in bag if word in self.places}) for bag in bags]
        starts = np.cumsum([0, *map(len, rows)])
        columns = np.fromiter(chain.from_iterable(rows), np.int64)
        return csr_array((np.ones(len(columns), np.float32), columns, starts), (len(bags), len(self.places)))


def scale_rows(matrix: csr_array, totals: Matrix) -> csr_array:
    return csr_array(matrix * (1 / np.maximum(totals, 1e-9))[:, None], dtype=np.float32)


def word_similarity(ours: list[str], theirs: list[str]) -> Matrix:
    """1 for the same word, and less for a shortened, misspelled, glued or related one."""
    similarity = np.zeros((len(ours), len(theirs)), np.float32)
    if not ours or not theirs:
        return similarity
    sizes = [np.array([len(word) for word in side], np.int16) for side in (ours, theirs)]
    common = cdist(ours, theirs, scorer=LCSseq.similarity, dtype=np.int16)
    i, j = np.nonzero((common >= 3) & (common >= 0.6 * np.minimum.outer(*sizes)))
    a, b = np.array(ours)[i], np.array(theirs)[j]
    short, long = np.minimum(sizes[0][i], sizes[1][j]), np.maximum(sizes[0][i], sizes[1][j])
    start = cdist(ours, theirs, scorer=Prefix.similarity, dtype=np.int16)[i, j]
    edits = 1 - cdist(ours, theirs, scorer=Levenshtein.distance, dtype=np.int16)[i, j] / long
    within = common[i, j] == short
    inside = np.zeros(len(i), bool)
    k = np.flatnonzero(within & (short >= 4))
    inside[k] = (np.strings.find(a[k], b[k]) >= 0) | (np.strings.find(b[k], a[k]) >= 0)
    stems = [np.array(list(map(stem, side))) for side in (ours, theirs)]
    # The factors order the kinds of evidence. Most grow with the share of the longer word that is explained.
    kinds = [
        (start == short) * (0.45 + 0.05 * np.minimum(short, 6) + 0.2 * short / long),  # cut short
        (start >= 4) * (0.3 + 0.6 * start / long),  # the same start
        (edits >= 0.7) * (short >= 5) * edits * 0.95,  # misspelled
        within * (start > 0) * (short / long >= 0.4) * (0.2 + 0.6 * short / long),  # letters left out
        (stems[0][i] == stems[1][j]) * 0.95,  # another form, or another language's
        inside * (0.4 + 0.4 * short / long),  # glued to another
    ]
    similarity[i, j] = np.max(kinds, axis=0, initial=0) * ~np.strings.isdigit(a)

    rows, columns = ({word: k for k, word in enumerate(side)} for side in (ours, theirs))
    for word, hinted in lexicon().hints.items():
        for x, y in chain.from_iterable([(word, other), (other, word)] for other in hinted):
            if x in rows and y in columns:
                similarity[rows[x], columns[y]] = _HINTED
    for word in rows.keys() & columns.keys():
        similarity[rows[word], columns[word]] = 1
    return similarity
