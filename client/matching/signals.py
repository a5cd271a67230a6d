"""Cheap signals of likeness, each a matrix of sources by references with entries from 0 to 1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wardround.client.matching.terms import Term
from wardround.client.matching.words import words

Matrix = NDArray[np.float32]


def signals(sources: Sequence[Term], references: Sequence[Term]) -> dict[str, Matrix]:
    ours = [" ".join([t.name, t.description]) for t in sources]
    names = [t.name for t in references]
    texts = [" ".join([t.name, t.description, *t.synonyms]) for t in references]
    return {
        "letters": cosine([grams(t.name) for t in sources], map(grams, names)),
        "words": cosine(map(words, ours), map(words, names)),
        "text": cosine(map(words, ours), map(words, texts)),
    }


def grams(text: str) -> list[str]:
    text = f" {' '.join(words(text))} "
    return [text[i : i + 3] for i in range(len(text) - 2)]


def cosine(ours: Iterable[Iterable[str]], theirs: Iterable[Iterable[str]]) -> Matrix:
    a, b = [set(x) for x in ours], [set(x) for x in theirs]
    counts = Counter(chain(*a, *b))
    shared = {word: i for i, word in enumerate(sorted(set().union(*a) & set().union(*b)))}
    weight = {word: np.log(1 + (len(a) + len(b)) / count) for word, count in counts.items()}

    def matrix(bags: list[set[str]]) -> Matrix:
        out = np.zeros((len(bags), len(shared)), np.float32)
        for row, bag in enumerate(bags):
            norm = sum(weight[w] ** 2 for w in bag) ** 0.5
            for w in bag & shared.keys():
                out[row, shared[w]] = weight[w] / norm
        return out

    return matrix(a) @ matrix(b).T
