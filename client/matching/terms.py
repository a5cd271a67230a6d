"""What is matched, what comes of it, and the rule for exact names."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

MatchStatus = Literal["exact", "stringent", "flexible", "none"]

_SIGN = re.compile(r"(?<![^\s_(])-(?=\d)|(?<=[^\W_])-(?![\w\s-])")  # `day -1` and `CD4-`
_SEPARATORS = re.compile(r"[\s_\-‐–—.,:;/\\()\[\]{}\u200b\ufeff]+")
_NEEDLESS_GAP = re.compile(r"(?<!\d) | (?!\d)")


@dataclass(frozen=True)
class Term:
    """A column as a data dictionary describes it. `values` are the labels of its levels."""

    name: str
    description: str = ""
    synonyms: Sequence[str] = ()
    values: Sequence[str] = ()
    type: str = ""
    unit: str = ""


@dataclass(frozen=True)
class Match:
    """A candidate variable for one column.

    Attributes
    ----------
    source : str
        The column's name.
    variable : str
        The candidate's name.
    score : float
        From 0 to 1. It is not a probability.
    status : {"exact", "stringent", "flexible", "none"}
        How sure the match is. "none" is only a candidate.
    """

    source: str
    variable: str
    score: float
    status: MatchStatus


def name_key(name: str) -> str:
    """A name without its case, padding and separators.

    Signs such as % and + stay, and so does a gap between digits: `q1_1` is not `q11`.
    """
    text = _SIGN.sub("−", unicodedata.normalize("NFKC", name).casefold())
    return _NEEDLESS_GAP.sub("", _SEPARATORS.sub(" ", text)) or text.strip()


def same_name(a: str, b: str) -> bool:
    return name_key(a) == name_key(b)
