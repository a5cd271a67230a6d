"""A column's distinct cells as numbers, with what laboratories and people write beside them."""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.numbers import ACCOUNTING, EITHER, FEW, Written, parse
from wardround.client.reading.words import is_missing
from wardround.common.protocol.records import Flags, Ints

# A laboratory's mark for a value outside its reference range. The letters H and L alone may also be units.
_FLAG = r"hh|ll|hi|lo|high|low|crit(?:ical)?|abn(?:ormal)?|[hl][*!]|[*!][hl]|[*!↑↓▲▼]+"
_FLAGGED = re.compile(
    rf"(?i)(?:{_FLAG}|[hl] |\([hl]\)) ?(?P<after>[-<>\d].*)"
    rf"|(?P<before>.*?\d.*?)(?: ?(?:{_FLAG})| [hlan]| ?[(\[](?:{_FLAG}|[hlan+-])[)\]])"
)
_UNDETECTED = re.compile(
    r"(?i)(target |none |not? |non[- ]?|un)+detect(ed|able|ible)|tnd|bl[dq]|bdl|bql|neg(ative?)?\.?|non[- ]?reactive"
    r"|(< ?|below |under )(the )?(l?lo[dq]|dl|(detection|quantification)( limit)?|limit of \w+)"
    r"|nicht nachweisbar|ind[eé]tectable|no detectable"
)
DURATION = re.compile(
    r"(?:(?P<days>\d{1,5}) days?,? \+?)?(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
)
_FEWEST_NEGATIVES = 5
_TITRE = re.compile(r"([<>]=?|[≤≥])? ?1 ?[:/] ?([1-9]\d{0,5})")


class Spellings:
    """The distinct cells of a column, each read as a number where it is one, in the unit that it names."""

    def __init__(self, texts: pa.Array, counts: Ints) -> None:
        """`counts` are the rows of each of the `texts`."""
        self.values = np.full(len(texts), math.nan)
        self.unreadable = np.zeros(len(texts), bool)
        self.bound = np.zeros(len(texts), bool)
        self.flagged = np.zeros(len(texts), bool)
        self.undetected = np.zeros(len(texts), bool)
        self.marks: set[str] = set()
        self.undecided: dict[int, str] = {}
        self.units: dict[str, list[int]] = {}
        rest = np.flatnonzero(~self._read_simple(texts)) if len(texts) > FEW else np.arange(len(texts))
        odd = dict(zip(rest.tolist(), texts.take(rest).to_pylist(), strict=True))
        # A lone (5.2) is rather a doubtful value than a negative one. A (1) in many rows is the code -1.
        negatives = counts[[index for index, text in odd.items() if ACCOUNTING.fullmatch(text)]]
        accounting = len(negatives) > max(2, len(texts) / 10) or negatives.max(initial=0) >= _FEWEST_NEGATIVES
        words = {}
        for index, text in odd.items():
            if (number := parse(text)) and (accounting or not ACCOUNTING.fullmatch(text)):
                self._keep(index, text, number)
            elif not is_missing(text):
                words[index] = text
        if words:
            self._read_words(words)

    def _keep(self, index: int, text: str, number: Written) -> None:
        self.values[index] = number.value
        self.bound[index] = number.bound
        if number.unit:
            self.units.setdefault(number.unit, []).append(index)
        if number.mark == "?":
            self.undecided[index] = text
        elif number.mark:
            self.marks.add(number.mark)

    def _read_words(self, words: dict[int, str]) -> None:
        """Cells that are numbers only in the light of the rest of their column."""
        plain = np.count_nonzero(~np.isnan(self.values)) - sum(map(len, self.units.values()))
        titres = are_titres(list(words.values()))
        durations = sum(bool(DURATION.fullmatch(text)) for text in words.values()) > plain
        for index, text in words.items():
            if number := (titres and _titre(text)) or (durations and _duration(text)):
                self._keep(index, text, number)
            elif number := without_flag(text):
                self._keep(index, text, number)
                self.flagged[index] = True
            else:
                self.unreadable[index] = True
                self.undetected[index] = bool(_UNDETECTED.fullmatch(text))

    def _read_simple(self, texts: pa.Array) -> Flags:
        simple = pc.and_not(
            pc.match_substring_regex(texts, r"^-?\d+([.,]\d+)?$"),
            pc.match_substring_regex(texts, f"^-?{EITHER}$"),
        )
        chosen, mask = texts.filter(simple), np.asarray(simple)
        self.marks = {mark for mark in ".," if pc.match_substring(chosen, mark).true_count}
        self.values[mask] = pc.replace_substring(chosen, ",", ".").cast(pa.float64())
        return mask


def without_flag(text: str) -> Written | None:
    """The number in `10.9 (L)`, `*17.6` or `8.1 g/dL LL`."""
    found = _FLAGGED.fullmatch(text) if len(text) < 40 else None
    return parse(found["after"] or found["before"]) if found else None


def are_titres(texts: list[str]) -> bool:
    """Whether the cells that hold digits are dilutions such as 1:80. Their steps double, unlike a clock's."""
    found = [_TITRE.fullmatch(text) for text in texts if re.search(r"\d", text)]
    steps = [int(titre[2]) for titre in found if titre]
    doubling = [step for step in steps if step // (step & -step) in (1, 5, 25, 125)]
    return len(doubling) > 0.8 * len(found)


def _titre(text: str) -> Written | None:
    found = _TITRE.fullmatch(text)
    return Written(float(found[2]), "", bool(found[1]), "") if found else None


def _duration(text: str) -> Written | None:
    if not (found := DURATION.fullmatch(text)):
        return None
    hours = 24 * int(found["days"] or 0) + int(found["hours"])
    return Written(hours + int(found["minutes"]) / 60 + float(found["seconds"]) / 3600, "", False, "h")
