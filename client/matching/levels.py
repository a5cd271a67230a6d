"""Signals from the labels of levels, and from types."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from wardround.client.matching.bags import Bags, word_similarity
from wardround.client.matching.fit import holds_numbers, level_labels
from wardround.client.matching.signals import Signals
from wardround.client.matching.terms import Term, name_key
from wardround.client.matching.words import NameWords, words


class LevelIndex:
    """The references' levels, prepared once for any number of sources."""

    def __init__(self, references: Sequence[Term]) -> None:
        levels = [level_labels(term) for term in references]
        self._whole = Bags([list(map(name_key, own)) for own in levels])
        self._parts = [_words(own) for own in levels]
        self._words = Bags(self._parts)
        self._texts = Bags([words(f"{term.name} | {term.description}") for term in references])
        self._labelled = np.array([bool(own) for own in levels])
        self._numeric = np.array([holds_numbers(term) for term in references])
        # A list of a thousand levels holds almost any word.
        self._focus = np.array([max(len(own) / 20, 1) ** -0.15 for own in levels], np.float32)

    def compare(self, sources: Sequence[Term]) -> Signals:
        levels = [level_labels(term) for term in sources]
        keys = [list(map(name_key, own)) for own in levels]
        said = [_words(own) for own in levels]
        ours = Bags(said, self._parts)
        found = ours.shares @ self._words.best(word_similarity(ours.words, self._words.words))
        yield "same levels", self._whole.share_found(keys) * self._focus
        yield "level words found", found * self._focus
        yield "level cosine", self._words.cosine(said)
        yield "levels in description", self._texts.share_found(said)
        yield "name among levels", self._words.share_found([words(t.name) for t in sources]) * self._focus
        labelled = np.array([bool(own) for own in levels])
        numeric = np.array([holds_numbers(term) for term in sources])
        clash = np.outer(labelled, self._numeric) | np.outer(numeric, self._labelled)
        yield "another type", clash.astype(np.float32)


def _words(levels: list[str]) -> NameWords:
    return tuple(set(chain.from_iterable(map(words, levels))))
