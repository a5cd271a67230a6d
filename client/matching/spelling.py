"""Whether two names are the same words, however they are spelled."""

import re

from rapidfuzz.distance import Hamming, Levenshtein

from wardround.client.matching.words import NameWords, lexicon, stem, undoubled, words

_SHORTEST_MISSPELT = 7  # letters. Shorter words that differ a little are other words.
_SHORTEST_WITH_GAP = 9  # The same for a dropped letter.
_ORDERED = re.compile(r"/|ratio(?!n)|[\W_](to|per|over|minus|than|before|after)[\W_]", re.IGNORECASE)


def same_wording(a: str, b: str) -> bool:
    """The stringent matcher: the same words, but for abbreviations, order and typing errors."""
    ours, theirs = words(a), words(b)
    if not ours or not theirs or _numbers(ours) != _numbers(theirs):
        return False
    if "".join(ours) == "".join(theirs):
        return True
    if not is_ordered(a) and not is_ordered(b):
        ours, theirs = tuple(sorted(set(ours))), tuple(sorted(set(theirs)))
    return len(ours) == len(theirs) and all(map(same_word, ours, theirs))


def cognate(a: str, b: str) -> bool:
    """Whether two names are the same words in other forms or languages."""
    return bool(words(a)) and list(map(stem, words(a))) == list(map(stem, words(b)))


def same_analyte(a: str, b: str) -> bool:
    """Whether two names agree but for a remark on the specimen: sodium, and "Sodium, frozen serum"."""

    def analyte(text: str) -> str:
        head, _, remark = text.rpartition(",")
        return head if head and lexicon().specimen.issuperset(words(remark)) else text

    bare = analyte(a), analyte(b)
    return bare != (a, b) and same_wording(*bare)


def same_word(a: str, b: str) -> bool:
    """A changed letter is never a typing error, since it so often changes the meaning: lactose, lactase."""
    if a == b:
        return True
    shortest = min(len(a), len(b))
    if shortest < _SHORTEST_MISSPELT or a[:2] != b[:2] or a.isdigit():
        return False
    if undoubled(a).removesuffix("e") == undoubled(b).removesuffix("e"):
        return True
    if len(a) == len(b):  # Two neighbours swapped.
        places = [edit.src_pos for edit in Hamming.editops(a, b)]
        return len(places) == 2 and places[1] - places[0] == 1 and sorted(a) == sorted(b)
    return shortest >= _SHORTEST_WITH_GAP and Levenshtein.distance(a, b) == 1 and a[-2:] == b[-2:]


def is_ordered(text: str) -> bool:
    """Whether the order of the words counts: a ratio of A to B, or dose 2 of visit 1."""
    return bool(_ORDERED.search(text)) or len(_numbers(words(text))) > 1


def _numbers(found: NameWords) -> list[str]:
    return [word for word in found if word.isdigit()]
