"""What the words for an outcome mean: the event, its absence, or that nobody knows."""

import re
from collections.abc import Collection, Sequence

from wardround.client.harmonize.values.reading import FEW_STRAYS
from wardround.client.reading.words import NO_YES, labels_a_gap, meaning, value_key

EVENT, NO_EVENT, UNCLEAR = 1, -1, 0

_DEATH = (
    r"dead|died|deaths?|deceased|expired|fatal|mortality|exitus|non ?surviv\w+|tot|verstorben|gestorben"
    r"|décédée?|décès|mort|fallecid[oa]|muert[oa]|decedut[oa]|mort[oa]|óbito|overleden|θάνατος"
)
_ALIVE = r"alive|living|lived|surviv\w+|lebt|lebend|überlebt|vivante?|viv[oa]|levend"
_WELL = (
    rf"{_ALIVE}|healthy|normal|benign|controls?|censored|recovered|recovery|cured|remission|stable|well|good|mild"
    r"|favou?rable|success(ful)?|responders?|negative|absence|absent|none|ned|discharged?|home|ward|floor"
    r"|rehab\w*|nursing|snf|gesund|sano"
)
_ILL = (
    r"cases?|events?|malignant|cancer|relapsed?|recurr\w+|progress\w+|abnormal|patholog\w+|diseased?|sick|ill"
    r"|positive|presence|present|poor|bad|severe|unfavou?rable|unhealthy|fail(ed|ure)|readmi\w+|complications?"
)
_NEGATION = r"no|not|non|without|never|free|kein\w*|nicht|ohne|sans|pas|sin|sem|senza"
_UNKNOWN = re.compile(
    r"^(lost|ltfu?|lfu|withdr[ae]w\w*|drop(ped)? ?out|pending|ongoing|uncertain|unclear|unsure|indeterminate"
    r"|undetermined|not (evaluable|assessable|applicable|assessed|followed)|no follow|loss to|still in)\b"
    r"|\b(unknown|lost to follow)\b"
)
_SHORTEST_TYPO = 4  # letters. Shorter words that differ in one are other words.


def sense(value: str) -> int:
    """`EVENT` for "1:DECEASED" and "Non-survivor", `NO_EVENT` for "Alive" and "no sepsis", else `UNCLEAR`."""
    if (side := meaning(value, NO_YES)) is not None:
        return EVENT if side else NO_EVENT
    words = _words(value)
    senses = ((_DEATH, EVENT), (_WELL, NO_EVENT), (_ILL, EVENT))
    found = next(
        ((hit, own) for pattern, own in senses if (hit := re.search(rf"\b({pattern})\b", words))), None
    )
    if not found:
        return NO_EVENT if re.search(rf"\b({_NEGATION})\b", words) else UNCLEAR
    hit, own = found
    # The "no" of "Alive, no disease" comes after the word that decides, and does not turn it round.
    negated = re.search(rf"\b({_NEGATION})\b", words[: hit.start()]) or words[hit.end() :] == " free"
    return -own if negated and not (own == NO_EVENT and " free " in words[: hit.start()]) else own


def is_unknown(value: str) -> bool:
    """Whether a value says that the outcome is not known, as "Lost to follow-up" does."""
    return labels_a_gap(value, among_levels=True) or bool(_UNKNOWN.search(_words(value)))


def event_of(one: str, other: str) -> str | None:
    """Which of two values is the event, if their words tell."""
    for plain, negated in ((one, other), (other, one)):
        letters = _words(plain).replace(" ", "")
        if letters and re.fullmatch(f"(no|not|non|un){letters}", _words(negated).replace(" ", "")):
            return negated if sense(plain) == NO_EVENT else plain
    if sense(one) == sense(other) or not (_words(one) and _words(other)):
        return None
    return max(one, other, key=sense)


def may_be_event(value: str, rows: int, positive: Collection[str], events: int) -> bool:
    """Whether a value in so many `rows` is another word for a `positive` one, or a misspelling of it."""
    from rapidfuzz.distance import OSA

    words, wanted = _words(value), [_words(event) for event in positive]
    for family in (_DEATH, _ALIVE):
        if re.fullmatch(family, words) and any(re.match(rf"({family})\b", event) for event in wanted):
            return True
    if meaning(value, NO_YES) == 1 and words:
        return any(sense(event) == EVENT for event in positive)
    # A common look-alike is a class of its own, as NSTEMI is beside STEMI. So is another grade or stage.
    is_grade = re.search(r"\d| [ivx]+$| \w$", value.lower())
    if rows > max(FEW_STRAYS, events / 5) or len(words) < _SHORTEST_TYPO or is_grade:
        return False
    return any(OSA.distance(words, event) <= 1 + (len(event) > 2 * _SHORTEST_TYPO) for event in wanted)


def numbers_without_event(rows: dict[float, int], positive: Sequence[float]) -> set[float]:
    """Of the numbers that are not `positive`, with their `rows`, the commonest and the rest of its scale."""
    low, high = min(positive), max(positive)
    steps = sorted(value for value in rows if value >= 0)
    # Above the events, a scale goes on without a gap. A 9 or a 99 beyond that is a code for unknown.
    above: list[float] = []
    for value in (step for step in steps if step > high):
        if value - max([high, *above]) <= 1 or not re.fullmatch(r"[789]+", f"{value:g}"):
            above.append(value)
    sides = [[step for step in steps if step < low], above, *([step] for step in steps if low < step < high)]
    side = max(sides, key=lambda values: max(map(rows.__getitem__, values), default=0))
    if not side:
        return {-1.0} if set(rows) == {-1.0} and high == 1 else set()  # The coding -1/1.
    commonest = max(side, key=rows.__getitem__)
    is_scale = len(side) > 2 or len(positive) > 1
    return {value for value in side if is_scale or rows[value] > rows[commonest] / 5}


def _words(value: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value)
    return " ".join(re.findall(r"[^\W\d_]+", value_key(spaced)))
