"""Turning a name or label into words, with abbreviations written out."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

Words = tuple[str, ...]

_SIGNS = {
    "%": "percent",
    "#": "count",
    "<": "below",
    "≤": "below",
    ">": "above",
    "≥": "above",
    "+": "positive",
}
_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "κ": "kappa", "λ": "lambda"}
_SPELLED_OUT = str.maketrans({sign: f" {word} " for sign, word in (_SIGNS | _GREEK).items()} | {"ß": "ss"})
_ACCENTS = re.compile("[\u0300-\u036f]|['’]s\\b")
_MINUS = re.compile(r"(?<![^\s_(])-(?=\d)|(?<=[^\W_])-$")
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PIECE = re.compile(r"\d+|[^\W\d_]+")
_NUMERALS = {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9", "xi": "11"}
_ENDING = re.compile(r"(?<=...[^sui])s$")
_LONGEST_FORM = 5  # pieces


@dataclass(frozen=True)
class Lexicon:
    filler: frozenset[str]
    meanings: dict[str, list[Words]]
    contrasts: list[frozenset[str]]
    contrasting_starts: list[list[str]]
    changing_starts: list[str]


@cache
def lexicon() -> Lexicon:
    lists = tomllib.loads((files(__package__) / "lexicon.toml").read_text(encoding="utf-8"))
    meanings = defaultdict(list)
    for phrase, forms in lists["phrases"].items():
        words = tuple(singular(piece) for piece in pieces(phrase))
        for form in dict.fromkeys("".join(pieces(form)) for form in [phrase, *forms.split(",")]):
            meanings[form].append(words)
    return Lexicon(
        frozenset(map(singular, lists["filler"].split())),
        dict(meanings),
        [frozenset(map(singular, group.split())) for group in lists["contrasts"]],
        [group.split() for group in lists["contrasting_starts"]],
        lists["changing_starts"].split(),
    )


def pieces(text: str) -> list[str]:
    """Cut at separators, changes of case and digits: `PTGender_02` gives pt, gender, 2."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).translate(_SPELLED_OUT)
    found = _PIECE.findall(_CASE_CHANGE.sub(" ", _MINUS.sub(" negative ", text)).lower())
    return [piece.lstrip("0") or "0" for piece in found]


def singular(word: str) -> str:
    """One spelling for singular and plural, British and American."""
    if len(word) < 5:
        return _NUMERALS.get(word) or ("day" if word == "days" else word)
    return _ENDING.sub("", word.replace("ae", "e").replace("oe", "e"))


@lru_cache(maxsize=50_000)
def words(text: str, guess: bool = True) -> Words:
    """The words of a text that carry meaning. An ambiguous abbreviation gives all its meanings if `guess`."""
    known, parts = lexicon(), pieces(text)
    found: list[str] = []
    start = 0
    while start < len(parts):
        end, meanings = _longest_form(parts, start)
        if len(meanings) == 1 or (meanings and guess):
            found += [word for meaning in meanings for word in meaning]
        else:
            found += map(singular, parts[start:end])
        start = end
    # In a short name, a last `a` or `y` is a label and no filler: hepatitis A, chromosome Y.
    kept = [w for i, w in enumerate(found, 1) if w not in known.filler or (len(w) == 1 and len(found) < 6)]
    return tuple(kept or found)


def _longest_form(parts: list[str], start: int) -> tuple[int, list[Words]]:
    known = lexicon().meanings
    for end in range(min(start + _LONGEST_FORM, len(parts)), start, -1):
        if meanings := known.get("".join(parts[start:end])):
            return end, meanings
    return start + 1, []
