"""Cheap signals of similarity, each a matrix of sources by references with entries from 0 to 1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from rapidfuzz.distance import Hamming, Levenshtein
from rapidfuzz.process import cdist

from wardround.client.matching.bags import Bags, Matrix, word_similarity
from wardround.client.matching.codes import Speller
from wardround.client.matching.terms import Term, name_key
from wardround.client.matching.words import (
    NameWords,
    caption,
    is_code,
    labels,
    lexicon,
    pieces,
    unglue,
    words,
)

Signals = Iterator[tuple[str, Matrix]]

_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_OPENING = 30  # words of a description from which a code may have been made


class Wording:
    """The references' names and descriptions, prepared once for any number of sources."""

    def __init__(self, references: Sequence[Term], sources: Sequence[Term]) -> None:
        self._known = {word for term in [*references, *sources] for word in words(term.name)}
        own_labels = [labels(term) for term in references]
        named = [[self._words(label) for label in own] for own in own_labels]
        described = [self._words(term.description, term.unit) for term in references]
        self._starts = np.cumsum([0, *map(len, named)])[:-1]
        self._keys = [name_key(label) for label in chain(*own_labels)]
        self._names = [self._words(caption(t) if is_code(t) else t.name) for t in references]
        self._everyone = [*(tuple(chain(*own)) for own in named), *(self._words(t.name) for t in sources)]

        self.names = Bags(self._names)
        self._labels = Bags(list(chain(*named)), self._everyone)
        self._firsts = Bags([label[:1] for label in chain(*named)])
        self._texts = Bags([tuple(chain(text, *own)) for text, own in zip(described, named, strict=True)])
        self._letters = Bags([_trigrams(label) for label in chain(*own_labels)])
        self._name_speller = Speller(
            [[*own, tuple(pieces(term.name))] for term, own in zip(references, named, strict=True)]
        )
        self._text_speller = Speller([[text[:_OPENING]] for text in described])

    def compare(self, sources: Sequence[Term]) -> Signals:
        yield from self._by_words(sources)
        yield from self._by_letters([term.name for term in sources])

    def _by_words(self, sources: Sequence[Term]) -> Signals:
        said = [self._words(term.name, term.description, term.unit) for term in sources]
        ours = Bags(said, self._everyone)
        to_texts = word_similarity(ours.words, self._texts.words)
        to_labels = to_texts[:, [self._texts.places[word] for word in self._labels.words]]
        in_label, in_source = self._labels.best(to_labels), ours.best(to_labels.T)
        found, asked = ours.shares @ in_label, (self._labels.shares @ in_source).T
        firsts = in_source[[self._labels.places[word] for word in self._firsts.words]]
        yield "source words found", self._best_label(found)
        yield "reference words found", self._best_label(asked)
        yield "both found", self._best_label(found * asked)
        yield "first word found", self._best_label((self._firsts.shares @ firsts).T)
        yield "found in description", ours.shares @ self._texts.best(to_texts)
        yield "description cosine", self._texts.cosine(said)

        numbers = frozenset(filter(str.isdigit, [*ours.words, *self.names.words]))
        yield "opposites", _contrast(said, self._names, lexicon().contrasts)
        yield "another number", _contrast(said, self._names, [numbers])
        narrowing = Bags([lexicon().qualifiers.intersection(name) for name in self._names])
        unmentioned = 1 - ours.best(word_similarity(narrowing.words, ours.words))
        yield "narrower", (narrowing.shares @ unmentioned).T
        slight = np.array([word.isdigit() or len(word) == 1 for word in ours.words], np.float32)
        by_chance = self._best_label(ours.shares @ (in_label * slight[:, None]))
        yield "only a number found", by_chance * (self._best_label(found) - by_chance < 0.05)

    def _by_letters(self, names: list[str]) -> Signals:
        yield "trigrams", self._best_label(self._letters.cosine([_trigrams(name) for name in names]))
        keys = [name_key(name) for name in names]
        for signal, metric in [("levenshtein", Levenshtein), ("hamming", Hamming)]:
            close = cdist(keys, self._keys, scorer=metric.normalized_similarity, dtype=np.float32)
            yield signal, self._best_label(close) ** 2
        codes = ["".join(pieces(_ASIDE.sub(" ", name))) for name in names]
        spelled = np.array([self._name_speller.spelled(code) for code in codes])
        yield "spelled by name", spelled
        yield "fully spelled", spelled**2
        yield "spelled by text", np.maximum(spelled, [self._text_speller.spelled(code) for code in codes])
        lengths = np.array([len(name) or 1 for name in self._names], np.float32)
        yield "short name", np.broadcast_to(lengths**-0.5, spelled.shape)

    def _words(self, *texts: str) -> NameWords:
        return tuple(part for text in texts for word in words(text) for part in unglue(word, self._known))

    def _best_label(self, by_label: Matrix) -> Matrix:
        return np.maximum.reduceat(by_label, self._starts, axis=1)


def _trigrams(text: str) -> list[str]:
    text = f" {''.join(pieces(text))} "
    return [text[i : i + 3] for i in range(len(text) - 2)]


def _contrast(
    ours: Sequence[NameWords], theirs: Sequence[NameWords], groups: Iterable[frozenset[str]]
) -> Matrix:
    """Where both hold a member of a group, and none in common."""
    clash = np.zeros((len(ours), len(theirs)), np.float32)
    for group in groups:
        a = {i: group.intersection(bag) for i, bag in enumerate(ours) if not group.isdisjoint(bag)}
        b = {j: group.intersection(bag) for j, bag in enumerate(theirs) if a and not group.isdisjoint(bag)}
        if b:
            clash[np.ix_(list(a), list(b))] += Bags(list(b.values())).cosine(list(a.values())) == 0
    return np.minimum(clash, 1)
