"""Reading a code such as SYSBLDPR as bits of a reference's words: SYStolic BLooD PRessure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wardround.client.matching.bags import Matrix
from wardround.client.matching.words import NameWords, lexicon

_LONGEST_CODE = 32
_LONGEST_BIT = 12
_BY_CHANCE = 1.3  # letters of each bit that earn nothing, since short bits often fit by chance
_VOWELS = re.compile("[aeiou]")


class Speller:
    def __init__(self, names: Sequence[Sequence[NameWords]]) -> None:
        """`names` holds, for each reference, the words of each of its names."""
        by_word, by_initials, by_form = defaultdict(list), defaultdict(list), defaultdict(list)
        for reference, own in enumerate(names):
            for name in own:
                by_initials["".join(word[0] for word in name if not word.isdigit())].append(reference)
                for word in name:
                    by_word[word].append(reference)
                    for form, meaning in _forms().get(word, []):
                        if meaning.issubset(name):
                            by_form[form].append(reference)
        self._size = len(names)
        # For each bit, how well it stands for some references, and which they are.
        self._bits = defaultdict(list, {form: [(1.0, owners)] for form, owners in by_form.items()})
        for texts, shorten in [(by_word, _shortenings), (by_initials, _acronyms)]:
            for text, owners in texts.items():
                for bit, quality in shorten(text):
                    self._bits[bit].append((quality, owners))
        self._gains: dict[str, tuple[NDArray[np.intp], Matrix]] = {}

    def spelled(self, code: str) -> Matrix:
        """How much of the code each reference spells, by the best cut of the code into bits."""
        code = code[:_LONGEST_CODE]
        best = np.zeros((len(code) + 1, self._size), np.float32)
        for end in range(1, len(code) + 1):
            so_far = best[end - 1].copy()
            for start in range(max(0, end - _LONGEST_BIT), end):
                if code[start:end] in self._bits:
                    owners, gains = self._gain(code[start:end])
                    so_far[owners] = np.maximum(so_far[owners], best[start][owners] + gains)
            best[end] = so_far
        return np.asarray(best[-1] / max(len(code) - _BY_CHANCE, 3), np.float32)

    def _gain(self, bit: str) -> tuple[NDArray[np.intp], Matrix]:
        if bit not in self._gains:
            qualities = np.zeros(self._size, np.float32)
            for quality, references in sorted(self._bits[bit], key=lambda pair: pair[0]):
                qualities[references] = quality
            owners = np.flatnonzero(qualities)
            length = np.float32(max(len(bit) - _BY_CHANCE, 0.15))
            self._gains[bit] = owners, qualities[owners] * length
        return self._gains[bit]


def _acronyms(initials: str) -> Iterator[tuple[str, float]]:
    for start in range(len(initials)):
        for end in range(start + 2, min(start + 6, len(initials)) + 1):
            yield initials[start:end], 1 if start == 0 else 0.6


def _shortenings(word: str) -> Iterator[tuple[str, float]]:
    """A word's starts, with and without its later vowels."""
    found: dict[str, float] = {}
    for kept in (1, 2, 3):
        bare = word[:kept] + _VOWELS.sub("", word[kept:-1]) + word[kept:][-1:]
        found |= {bare[:end]: 0.75 for end in range(2, len(bare))} | {bare: 0.9}
    found |= {word[:end]: 1 for end in range(1, min(len(word), _LONGEST_BIT) + 1)}
    strength = lexicon().strength(word)
    return ((bit, quality * strength) for bit, quality in found.items())


@cache
def _forms() -> dict[str, list[tuple[str, frozenset[str]]]]:
    """The lexicon's abbreviations, by the first word of their meaning."""
    forms = defaultdict(list)
    for form, meaning in lexicon().meanings.items():
        forms[meaning[0]].append((form, frozenset(meaning)))
    return forms
