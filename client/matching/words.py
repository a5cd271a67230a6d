"""Turning a name or label into words, with abbreviations written out."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain

from wardround.client.matching.terms import Term
from wardround.client.reading.units import is_unit

NameWords = tuple[str, ...]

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
_DOUBLED = re.compile(r"(.)\1")
_SOUNDS = str.maketrans("kzy", "cci")
_SUFFIX = re.compile(r"(?<=....)(ing|ed|er|en|ion|ic|al|ia|ie|ies|[aeio])$")
_ACRONYM = re.compile(r"\s*\([A-Z][A-Z\d_-]+\)$")
_LONGEST_FORM = 5  # pieces
_LONGEST_LABEL = 8  # words; a longer description explains a variable and no longer names it
_LONGEST_TEXT = 1_000  # characters; the rest is not read


@dataclass(frozen=True)
class Lexicon:
    filler: frozenset[str]
    weak: frozenset[str]
    specimen: frozenset[str]
    qualifiers: frozenset[str]
    meanings: dict[str, NameWords]  # By form, written without separators.
    hints: dict[str, set[str]]  # The words that a word may stand for or point to.
    contrasts: list[frozenset[str]]
    contrasting_starts: list[list[str]]
    changing_starts: list[str]

    def strength(self, word: str) -> float:
        return 0.4 if word in self.weak else 1.0


@cache
def lexicon() -> Lexicon:
    lists = tomllib.loads((files(__package__) / "lexicon.toml").read_text(encoding="utf-8"))
    phrases, hints = _by_form(lists["phrases"]), _by_form(lists["hints"])
    meanings: dict[str, NameWords] = {form: (singular(form),) for form in [*hints, *phrases]}
    meanings |= {form: found[0] for form, found in phrases.items() if len(found) == 1}
    hints |= {form: found for form, found in phrases.items() if len(found) > 1}
    return Lexicon(
        _word_set(lists["filler"]),
        _word_set(lists["weak"]),
        _word_set(lists["specimen"]),
        _word_set(lists["qualifiers"]),
        meanings,
        {singular(form): set(chain(*found)) for form, found in hints.items()},
        list(map(_word_set, lists["contrasts"])),
        [group.split() for group in lists["contrasting_starts"]],
        lists["changing_starts"].split(),
    )


def _word_set(text: str) -> frozenset[str]:
    return frozenset(map(singular, text.split()))


def _by_form(table: dict[str, str]) -> dict[str, list[NameWords]]:
    phrases = defaultdict(list)
    for phrase, forms in table.items():
        for form in {form.replace(" ", "") for form in forms.split(",")}:
            phrases[form].append(tuple(map(singular, phrase.split())))
    return phrases


def pieces(text: str) -> list[str]:
    """Cut at separators, changes of case and digits: `PTGender_02` gives pt, gender, 2."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text[:_LONGEST_TEXT])).translate(_SPELLED_OUT)
    found = _PIECE.findall(_CASE_CHANGE.sub(" ", _MINUS.sub(" negative ", text)).lower())
    return [piece.lstrip("0") or "0" for piece in found]


def singular(word: str) -> str:
    """One spelling for singular and plural, British and American."""
    if len(word) < 5:
        return _NUMERALS.get(word) or ("day" if word == "days" else word)
    return _ENDING.sub("", word.replace("ae", "e").replace("oe", "e"))


def undoubled(word: str) -> str:
    return _DOUBLED.sub(r"\1", word)


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """What a word shares with its other forms and its cognates: Kreatinin, creatinina, creatinine."""
    if len(word) < 5 or word.isdigit():
        return word
    word = word.translate(_SOUNDS).replace("ph", "f").replace("th", "t").replace("ch", "c")
    return _SUFFIX.sub("", undoubled(word))


@lru_cache(maxsize=50_000)
def words(text: str) -> NameWords:
    """The words of a text that carry meaning, with unambiguous abbreviations written out."""
    known = lexicon()
    parts = pieces(text)
    found: list[str] = []
    while parts:
        size = min(_LONGEST_FORM, len(parts))
        while size > 1 and "".join(parts[:size]) not in known.meanings:
            size -= 1
        found += known.meanings.get("".join(parts[:size])) or [singular(parts[0])]
        del parts[:size]
    # In a short name, or at the end, a little word is a label and no filler: hepatitis A IgM, fluid in.
    labels = {"a"} if len(found) < 6 else set()
    labels.update(word for word in found[-1:] if len(word) < 3)
    kept = [word for word in found if word not in known.filler or word in labels]
    return tuple(kept or found)


def is_prose(description: str) -> bool:
    """Whether a description says more than a unit."""
    parts = [part.strip() for part in description.split("|")]
    return any(
        re.search(r"[^\W\d_]{3}", part) and not is_unit(part) and ("/" not in part or " " in part)
        for part in parts
    )


def caption(term: Term) -> str:
    """A term's description, if it is short enough to be a name."""
    short = len(words(term.description)) <= _LONGEST_LABEL
    return term.description if short and is_prose(term.description) else ""


def is_code(term: Term) -> bool:
    """Whether a term's meaning stands in its caption alone."""
    return bool(caption(term)) and set(words(term.name)).isdisjoint(words(caption(term)))


def labels(term: Term) -> list[str]:
    """The texts that name a term, its own name first."""
    others = [*term.synonyms, caption(term), _ACRONYM.sub("", term.name)]
    return list(dict.fromkeys([term.name, *filter(None, others)]))


def unglue(word: str, known: Container[str]) -> NameWords:
    """Cut a word that is two known words run together: systolicpressure."""
    for cut in range(4, len(word) - 3):
        if singular(word[:cut]) in known and word[cut:] in known:
            return words(f"{word[:cut]} {word[cut:]}")
    return (word,)
