"""A site's spellings and codes as the study's levels. Nothing is guessed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from wardround.client.harmonize.values import events
from wardround.client.harmonize.values.reading import FEW_STRAYS, Reading
from wardround.client.reading import Table
from wardround.client.reading.numbers import parse
from wardround.client.reading.words import NO_YES, SEXES, is_missing, labels_a_gap, meaning, value_key
from wardround.client.settings import ColumnSettings
from wardround.common.errors import InputError
from wardround.common.protocol.records import Floats, Ints
from wardround.common.study.variables import Target, Variable

_MISSING, _UNKNOWN = -1, -2
_LONG_CODE = re.compile(r"\d{3,}")
_MOST_STRAYS = 0.25  # of an outcome's values, beyond which it has another coding
_MOST_INPUT_STRAYS = 0.1  # The same for an input in which only one level is known.
_ABOUT_SEX = re.compile(r"(?<![a-z])(sex[eo]?|(fe)?male)(?![a-z])|gender|geschlecht", re.IGNORECASE)


def read_levels(
    table: Table, source: str, name: str, column: Variable | Target, own: ColumnSettings, missing: list[str]
) -> Reading:
    cells, entry = table.cells[source], table.entry(source)
    code_of = _coder(name, column, cells.texts)
    targets = {"": _MISSING} | {label: code for code, label in enumerate(column.labels)}
    confirmed = {value_key(text): targets.get(level, code_of(level)) for text, level in own.levels.items()}
    if None in confirmed.values():
        raise InputError(
            f"{table.source}: `levels` under [columns.{name}] in the site's TOML names a level the study "
            f'does not have. Use {", ".join(column.labels)}, or "" for missing.'
        )
    absent = {value_key(code) for code in (*missing, *entry.missing)}

    def read(text: str) -> int:
        key = value_key(text)
        label = entry.labels.get(key, "")
        if (code := confirmed.get(key)) is not None:
            return code
        if not key or key in absent or value_key(label) in absent:
            return _MISSING
        for spelling in filter(None, (label, text)):  # A label says more than its code.
            if (code := code_of(spelling)) is not None:
                return code
            if labels_a_gap(label) if spelling is label else is_missing(text):
                return _MISSING
        return _UNKNOWN

    codes = np.array([read(text) for text in cells.texts], float)
    misfit = ""
    counts = cells.counts
    if isinstance(column, Target) and (codes == _UNKNOWN).any():
        # "Lost to follow-up" is neither class, and no sign of another coding either.
        words = [entry.labels.get(value_key(text), text) for text in cells.texts]
        counts = np.where((codes == _UNKNOWN) & np.array(list(map(events.is_unknown, words))), 0, counts)
    if isinstance(column, Target) and column.positive and not column.negative:
        if (codes == _UNKNOWN).any():
            misfit = _settle_negatives(codes, cells.texts, words, counts, column)
    elif (codes == _UNKNOWN).any() or (confirmed and not confirmed.keys() >= _keys(cells.texts, codes)):
        misfit = _shifted(codes, cells.texts, column)
    unknown = np.zeros(len(cells), bool)
    if (codes == _UNKNOWN).any():
        unknown = (codes == _UNKNOWN)[cells.codes]
        misfit = misfit or _other_vocabulary(codes, counts, column)
    names = [*column.labels, ""]
    found = zip(cells.texts, codes.tolist(), strict=True)
    levels = {text: names[max(int(code), -1)] for text, code in found if code != _MISSING}
    values = np.where(codes < 0, np.nan, codes)[cells.codes]
    return Reading(values, unknown, np.zeros(len(values), bool), "", misfit, levels)


def _keys(texts: Sequence[str], codes: Floats) -> set[str]:
    return {value_key(text) for text, code in zip(texts, codes, strict=True) if code != _MISSING}


def _declared(column: Variable | Target) -> list[Sequence[str]]:
    """The spellings that the study gives for each code."""
    if isinstance(column, Target) and column.positive:
        return [column.negative, column.positive]
    if isinstance(column, Target) and column.negative:
        return [column.negative, ["yes"]]
    return [[level, *column.level_aliases.get(level, [])] for level in column.labels]


def _coder(name: str, column: Variable | Target, texts: Sequence[str]) -> Callable[[str], int | None]:
    """Find a value's code: by its spelling, else by its meaning among no and yes, or the sexes."""
    declared = _declared(column)
    exact = {text: code for code, spellings in enumerate(declared) for text in spellings}
    keyed = {value_key(text): code for text, code in exact.items()}
    pair, sides = _pair(tuple(map(tuple, declared)))
    keys = {value_key(text) for text in texts} if sides else set()
    # 0389 and 389 are two diagnoses, in a table that writes both.
    held = {code.lstrip("0") for code in exact if _LONG_CODE.fullmatch(code) and code in texts}
    if pair == NO_YES and sides and "+" in keys:
        keyed = {"-": sides[0], "−": sides[0]} | keyed
    if pair == SEXES and keys & {"h", "v"} and "m" in keys and "f" not in keys:
        return lambda text: None  # Beside H or V, M is "mujer".
    # Beside M, or in a column about sex, F is not false.
    female = pair == NO_YES and "f" in keys and "t" not in keys
    female = female and ("m" in keys or bool(_ABOUT_SEX.search(f"{name} {column.description}")))

    def code_of(text: str) -> int | None:
        if text.lstrip("0") in held:
            return exact.get(text)
        code = exact.get(text, keyed.get(value_key(text)))
        if code is None and female and value_key(text) == "f":
            return None
        if code is None and sides and (side := meaning(text, pair)) is not None:
            return sides[side]
        return code

    return code_of


@lru_cache(maxsize=1 << 12)
def _pair(declared: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, str], list[int]]:
    """Whether the levels hold the two sexes, or no and yes, and the code of each of the two."""
    for pair in (SEXES, NO_YES):
        meanings = [{meaning(text, pair) for text in spellings} - {None} for spellings in declared]
        if not declared[0] and meanings[1] == {1}:
            meanings[0] = {0}
        scale = pair == NO_YES and len(declared) > 2 and any(parse(spellings[0]) for spellings in declared)
        if meanings.count({0}) == meanings.count({1}) == 1 and not scale:
            return pair, [meanings.index({0}), meanings.index({1})]
    return NO_YES, []


def _settle_negatives(
    codes: Floats, texts: Sequence[str], words: Sequence[str], counts: Ints, column: Target
) -> str:
    """With `positive` alone, find the values that are no event. Changes `codes` in place.

    They are the commonest other value, and those of its scale or its meaning. `words` has each text's label.
    """
    numbers = [parse(value) for value in column.positive]
    if not any(numbers) and all(meaning(value, NO_YES) == 1 for value in column.positive):
        return _shifted(codes, texts, column)
    others = [at for at in np.flatnonzero((codes == _UNKNOWN) | (codes == 0)).tolist() if counts[at]]
    if all(numbers):
        values = {at: number.value for at in others if (number := parse(texts[at]))}
        rows: Counter[float] = Counter()
        for at, value in values.items():
            rows[value] += int(counts[at])
        controls = events.numbers_without_event(rows, [number.value for number in numbers if number])
        for at, value in values.items():
            if value in controls or events.sense(words[at]) == events.NO_EVENT:
                codes[at] = 0
        return ""

    sizes: Counter[str] = Counter()
    for at in others:
        if not parse(words[at]):
            sizes[value_key(words[at])] += int(counts[at])
    could_be_events = any(events.sense(key) != events.NO_EVENT for key in sizes)
    if could_be_events and len(sizes) > 1 and not (codes == 1).any():
        return "it has several values, and none of them is `positive`"
    positives = int(counts[codes == 1].sum())
    candidates = [
        key
        for key, size in sizes.most_common()
        if not events.may_be_event(key, size, column.positive, positives)
    ]
    opposite = -events.sense(column.positive[0]) or events.NO_EVENT
    chosen = {*candidates[:1], *(key for key in candidates if events.sense(key) == opposite)}
    codes[[at for at in others if value_key(words[at]) in chosen]] = 0
    return ""


def _other_vocabulary(codes: Floats, counts: Ints, column: Variable | Target) -> str:
    """Notice a column of two values that the study knows by half: F/M is not false/true, nor N/R no/yes."""
    unknown = int(counts[codes == _UNKNOWN].sum())
    if len(column.labels) != 2 or unknown < 2:
        return ""
    share = unknown / counts[codes != _MISSING].sum()
    one_sided = (codes == 0).any() != (codes == 1).any()
    if isinstance(column, Variable):
        return "only one of its two levels is known" if one_sided and share > _MOST_INPUT_STRAYS else ""
    if one_sided:
        return "it has only one of the two classes, and its other values are not understood"
    most = _MOST_STRAYS if column.positive else _MOST_STRAYS / 5
    undeclared = not column.negative and not column.levels and unknown > FEW_STRAYS and share > most
    return "many of its values are not known as event or no event" if undeclared else ""


def _shifted(codes: Floats, texts: Sequence[str], column: Variable | Target) -> str:
    """Notice codes that are off by one, as 1/2 is from 0/1, where the shared ones would be misread."""
    declared = [parse(text) for spellings in _declared(column) for text in spellings]
    usual = {0.0, 1.0} if len(column.labels) == 2 else set()
    known = {number.value for number in declared if number} or usual
    seen = {number.value for key in _keys(texts, codes) if (number := parse(key))}
    if len(known) < 2 or not known & seen:
        return ""
    low, high = min(known), max(known)
    if (low not in seen and high + 1 in seen) or (high not in seen and low - 1 in seen and low - 1 >= 0):
        return "its codes are shifted from the study's by one, such as 1/2 instead of 0/1"
    return ""
