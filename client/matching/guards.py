"""Guards against look-alikes: close names that mean something else."""

import re
from itertools import permutations, product, starmap

from rapidfuzz.distance import Hamming, Levenshtein

from wardround.client.matching.spelling import is_ordered, same_word, same_wording
from wardround.client.matching.terms import Term
from wardround.client.matching.words import caption, is_code, labels, lexicon, pieces, stem, words
from wardround.client.reading.units import split_unit


def contradict(a: str, b: str) -> bool:
    """Whether two texts name opposites, or different members of a numbered series."""
    ours, theirs = set(words(a)), set(words(b))
    only_ours, only_theirs = ours - theirs, theirs - ours
    if any(group & only_ours and group & only_theirs for group in lexicon().contrasts):
        return True
    if any(map(str.isdigit, only_ours)) and any(map(str.isdigit, only_theirs)):
        return True
    return any(_opposed(x, y) for x in only_ours for y in only_theirs)


def label_pairs(source: Term, reference: Term) -> list[tuple[str, str]]:
    """Each name of the one with each name of the other, without their units; their own names first."""
    ours, theirs = ([split_unit(label)[0] for label in labels(term)] for term in (source, reference))
    return list(product(ours, theirs))


def look_alike(source: Term, reference: Term) -> bool:
    """Whether two terms are too close to tell by score, and yet give signs of meaning different things."""
    ours, theirs = ([term.name, caption(term)] for term in (source, reference))
    if any(contradict(a, b) for a, b in zip(ours, theirs, strict=True)):
        return True
    if _narrows(source.name, reference) or _narrows(reference.name, source):
        return True
    pairs = label_pairs(source, reference)
    if any(same_wording(a, b) for a, b in pairs):
        return False
    if set(words(source.name)).isdisjoint(words(reference.name)) and (
        _narrows(caption(source), reference) or _narrows(caption(reference), source)
    ):
        return True
    if any(starmap(contradict, product(ours, theirs))):
        return True
    if is_code(source) and is_code(reference):
        del pairs[0]  # How two codes differ says nothing.
    return any(_swap_a_word(a, b) or _next_in_series(a, b) or _other_abbreviation(a, b) for a, b in pairs)


def _narrows(text: str, other: Term) -> bool:
    """Whether a text is narrowed by a word that the other term never mentions: urine creatinine."""
    mentioned = {word for said in [*labels(other), other.description, other.unit] for word in words(said)}
    return bool(lexicon().qualifiers.intersection(words(text)) - mentioned)


def _next_in_series(a: str, b: str) -> bool:
    """Whether one name is the other and a number: IgG and IgG4."""
    short, long = sorted([words(a), words(b)], key=len)
    return bool(long) and long[:-1] == short and long[-1].isdigit()


def _other_abbreviation(a: str, b: str) -> bool:
    """Whether both are known abbreviations, and of different things: MCH and MCHC."""
    return words(a) != words(b) and all("".join(pieces(text)) in lexicon().meanings for text in (a, b))


def _swap_a_word(a: str, b: str) -> bool:
    """Whether two names are the same but for one word put for another, or for the order of their words."""
    ours, theirs = ({stem(word) for word in words(text)} for text in (a, b))
    if ours == theirs:
        return is_ordered(a) and sorted(words(a)) == sorted(words(b))
    if len(ours - theirs) != 1 or len(theirs - ours) != 1:
        return False
    short, long = sorted(ours ^ theirs, key=lambda word: (len(word), word))
    if same_word(short, long) or _other_vowel(a, b) or _abbreviates(short, long):
        return False
    return bool(ours & theirs) or Levenshtein.normalized_similarity(short, long) >= 0.5


def _other_vowel(a: str, b: str) -> bool:
    """One vowel for another, deep inside a long word. Meaning turns on those near an end: micro-, -ase."""
    odd = list(set(words(a)) ^ set(words(b)))
    if len(odd) != 2 or len(odd[0]) != len(odd[1]) or Hamming.distance(*odd) != 1:
        return False
    (at,) = (edit.src_pos for edit in Hamming.editops(*odd))
    return 5 <= at < len(odd[0]) - 4 and {word[at] for word in odd} <= set("aeo")


def _opposed(a: str, b: str) -> bool:
    if a[-4:] != b[-4:]:
        return False
    known = lexicon()
    return any(a == start + b or b == start + a for start in known.changing_starts) or any(
        a.startswith(x) and b == y + a[len(x) :]
        for group in known.contrasting_starts
        for x, y in permutations(group, 2)
    )


def _abbreviates(short: str, long: str) -> bool:
    """A word cut short, or written without its vowels."""
    bare = long[0] + re.sub("[aeiou]", "", long[1:])
    return (
        len(short) > 1 and len(long) - len(short) > 1 and (long.startswith(short) or bare.startswith(short))
    )
