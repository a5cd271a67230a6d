"""Telling another spelling of a name from a look-alike: a close name that means something else."""

import re
from itertools import permutations

from rapidfuzz.distance import Hamming, Levenshtein

from wardround.client.matching.words import Words, lexicon, words

_DOUBLED = re.compile(r"(.)\1")
_SOUNDS = str.maketrans("kzy", "cci")
_SUFFIX = re.compile(r"(?<=....)(ing|ed|er|en|ion|ic|al|ia|ie|ies|[aeio])$")
_ORDERED = {"ratio", "per", "over", "minus", "than"}


def same_wording(a: str, b: str) -> bool:
    """The stringent matcher: the same words, but for abbreviations, order and slips of the pen."""
    ours, theirs = words(a, guess=False), words(b, guess=False)
    if not ours or not theirs or _numbers(ours) != _numbers(theirs):
        return False
    if "".join(ours) == "".join(theirs):
        return True
    if not (_ORDERED.intersection(ours) or len(_numbers(ours)) > 1 or "/" in a + b or " to " in a + b):
        ours, theirs = tuple(sorted(set(ours))), tuple(sorted(set(theirs)))
    return len(ours) == len(theirs) and all(map(_same_word, ours, theirs))


def _same_word(a: str, b: str) -> bool:
    """A changed letter is never a slip, since it so often changes the meaning: lactose, lactase."""
    if a == b:
        return True
    shortest = min(len(a), len(b))
    if shortest < 7 or a[:2] != b[:2] or a.isdigit():
        return False
    if _DOUBLED.sub(r"\1", a).removesuffix("e") == _DOUBLED.sub(r"\1", b).removesuffix("e"):
        return True
    if len(a) == len(b):  # Two neighbours swapped.
        places = [edit.src_pos for edit in Hamming.editops(a, b)]
        return len(places) == 2 and places[1] - places[0] == 1 and sorted(a) == sorted(b)
    return shortest >= 9 and Levenshtein.distance(a, b) == 1 and a[-2:] == b[-2:]


def contradict(a: str, b: str) -> bool:
    """Whether two texts name opposites, or different members of a numbered or lettered series."""
    ours, theirs = set(words(a)), set(words(b))
    only_ours, only_theirs = ours - theirs, theirs - ours
    if not only_ours or not only_theirs:
        return False
    if any(group & only_ours and group & only_theirs for group in lexicon().contrasts):
        return True
    if any(map(str.isdigit, only_ours)) and any(map(str.isdigit, only_theirs)):
        return True
    return any(_opposed(x, y) for x in only_ours for y in only_theirs)


def look_alike(a: str, b: str) -> bool:
    """Whether two names contradict each other, negate each other, or differ by one word put for another."""
    if contradict(a, b):
        return True
    ours, theirs = ({_stem(word) for word in words(text)} for text in (a, b))
    if (ours ^ theirs) & {"no", "non", "not", "without"} and ours & theirs:
        return True
    if len(ours - theirs) != 1 or len(theirs - ours) != 1:
        return False
    short, long = sorted(ours ^ theirs, key=len)
    if _same_word(short, long) or _abbreviates(short, long):
        return False
    return bool(ours & theirs) or Levenshtein.normalized_similarity(short, long) >= 0.5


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


def _stem(word: str) -> str:
    """What a word shares with its other forms and its cognates: Kreatinin, creatinina, creatinine."""
    if len(word) < 5:
        return word
    word = word.translate(_SOUNDS).replace("ph", "f").replace("th", "t").replace("ch", "c")
    return _SUFFIX.sub("", _DOUBLED.sub(r"\1", word))


def _numbers(found: Words) -> list[str]:
    return [word for word in found if word.isdigit()]
