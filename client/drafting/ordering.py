"""Levels that have an order: stages, grades, bands and degrees."""

import re
from collections.abc import Sequence
from itertools import pairwise

from wardround.client.quality.names import spaced

ORDERED = "Its levels seem to have this order. If they have none, remove `ordered`."
_RANKING = re.compile(
    r"\b(stages?|stadium|grades?|grading|severity|nyha|ecog|asa|killip|rankin|mrs|gleason|figo|quartile|quintile)\b"
)
_DEGREES = (
    "none|no|absent|normal < minimal|trace|trivial < mild|slight < moderate < severe|marked < very severe|critical",
    "none|no < very low < low < medium|mid|middle|moderate|intermediate|normal < high < very high",
    "very poor < poor < fair < good < very good < excellent",
    "never < rarely|seldom < sometimes|occasionally < often|frequently < always",
    "underweight < normal|normal weight < overweight < obese",
)
_ROMAN = ("0", "i", "ii", "iii", "iv", "v", "vi")
_STAGE = re.compile(r"(?P<word>[a-z]+ |[cp]?[tnmgf](?=\d))?(?P<rank>\d|iv|vi?|i{1,3})(?P<step>[a-d]\d?)?")
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_UNIT = r" ?[a-z%/²]*\d?"
_BANDS = {
    rf"(?:<=?|≤|under|below|less than) ?{_NUMBER}{_UNIT}": lambda high: (-1e300, high),
    rf"[\[(]?{_NUMBER} ?(?:[-–]|to|, ) ?<? ?{_NUMBER}[\])]?{_UNIT}": lambda low, high: (low, high),
    rf"(?:>=?|≥|over|above|more than) ?{_NUMBER}{_UNIT}": lambda low: (low, 1e300),
    rf"{_NUMBER} ?(?:\+|(?:and|or) (?:over|older|more|above)){_UNIT}": lambda low: (low, 1e300),
    _NUMBER: lambda value: (value, value),
}


def in_order(name: str, levels: Sequence[str]) -> list[str] | None:
    """The levels from low to high, if they have an order. `name` is all that the column is called."""
    texts = [" ".join(level.casefold().split()) for level in levels]
    for ranks in (_bands(texts), _stages(texts, bool(_RANKING.search(spaced(name)))), _degrees(texts)):
        if ranks and len(set(ranks)) == len(levels):
            return [level for _, level in sorted(zip(ranks, levels, strict=True))]
    return None


def _bands(texts: list[str]) -> list[tuple[float, ...]]:
    """As in <50, 50 - 59 and 60+. They must not overlap, and bare numbers alone may be codes."""
    bands: list[tuple[float, ...]] = []
    for text in texts:
        for form, ends in _BANDS.items():
            if found := re.fullmatch(form, text):
                bands.append(ends(*(float(end.replace(",", ".")) for end in found.groups())))  # type: ignore[operator]
                break
    apart = all(one[0] <= one[1] <= other[0] for one, other in pairwise(sorted(bands)))
    return bands if len(bands) == len(texts) and apart and any(low < high for low, high in bands) else []


def _stages(texts: list[str], named_so: bool) -> list[tuple[float, ...]]:
    """As in II and IIIa, T1 or grade 2. Bare digits count only under a name such as `stage`."""
    stages = [stage for text in texts if (stage := _STAGE.fullmatch(text))]
    if len(stages) < len(texts) or len(words := {stage["word"] or "" for stage in stages}) > 1:
        return []
    word, roman = words.pop(), any(not stage["rank"].isdigit() for stage in stages)
    plainly = (roman and word in ("", "class ")) or word.lstrip("cp") in ("t", "n") or _RANKING.match(word)
    ranks = [
        int(stage["rank"]) if stage["rank"].isdigit() else _ROMAN.index(stage["rank"]) for stage in stages
    ]
    if not (plainly or named_so) or max(ranks) > max(len(ranks) + 2, 6):  # A far 9 may mean unknown.
        return []
    return [(rank, *map(ord, stage["step"] or "")) for rank, stage in zip(ranks, stages, strict=True)]


def _degrees(texts: list[str]) -> list[tuple[float, ...]]:
    for scale in _DEGREES:
        ranks = {word: rank for rank, words in enumerate(scale.split(" < ")) for word in words.split("|")}
        if ranks.keys() >= set(texts):
            return [(ranks[text],) for text in texts]
    return []
