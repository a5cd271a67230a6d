"""What the form of a column's cells says: dates, lengths of time, codes and pairs of numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.dates import MONTHS
from wardround.client.reading.written import DURATION
from wardround.common.protocol.records import Floats

_MONTH = rf"(?:{'|'.join(MONTHS)})[^\W\d]{{0,7}}\.?"
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?|(19|20|21)\d\d[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?"
    r"|\d\d?[-/.](19|20)\d\d|\d\d?:[0-5]\d(:[\d.]+)?( ?[ap]m)?"
    rf"|(\d\d?\.?[- /]?)?{_MONTH}[- /,]*\d{{2,4}}(\W.*)?|{_MONTH} \d\d?,? \d{{4}}.*|\d\d?[- ]{_MONTH}"
    r"|\d\d?\.?[- /][^\W\d]{3,12}\.?[- /]\d{4}(\W.*)?",
    re.IGNORECASE,
)
_MONTH_OF_YEAR = re.compile(r"[^\W\d]{3}[- ](\d\d|\d{4})")
_PAIR = re.compile(r"\d+([.,]\d+)? ?[/x×] ?\d+([.,]\d+)?( ?\w+)?")
LETTER_CODE = re.compile(r"[A-Za-z]\d[\d.]*[A-Za-z]?")  # V58.61
_ANY_CODE = re.compile(r"[A-Za-z]?\d[\d.]*")
SUFFIXED_CODE = re.compile(r"\d{1,3}[A-Za-z]{1,3}\d?[+-]?")  # 3a, 4ER+
_HOURS_A_DAY = 24


def are_dates(texts: Sequence[str]) -> bool:
    # A month in any language before its year, as in cze-91. An id such as PAT-01 has one start only.
    months = {text[:3] for text in texts if _MONTH_OF_YEAR.fullmatch(text)}
    return _mostly(_DATE, texts) or (_mostly(_MONTH_OF_YEAR, texts) and 6 <= len(months) <= 12)


def are_diagnoses(texts: Sequence[str]) -> bool:
    """Whether codes such as V58.61 stand beside others, such as 008.45, that look like numbers."""
    return any(map(LETTER_CODE.fullmatch, texts)) and _mostly(_ANY_CODE, texts)


def are_pairs(texts: Sequence[str]) -> bool:
    return _mostly(_PAIR, texts)


def are_durations(texts: Sequence[str], named_so: bool) -> bool:
    """Whether cells such as 06:30:00 are lengths of time. Within one day, only the name can tell."""
    if not _mostly(DURATION, texts):
        return False
    found = filter(None, map(DURATION.fullmatch, texts))
    return named_so or any(time["days"] or int(time["hours"]) > _HOURS_A_DAY for time in found)


def are_compact_dates(distinct: Floats) -> bool:
    """Whether rising whole numbers are dates written 20240131."""
    if distinct[0] < 1900_01_01 or distinct[-1] > 2200_12_31:
        return False
    months, days = distinct // 100 % 100, distinct % 100
    return bool(np.all((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)))


def zeros_matter(cells: pa.Array) -> bool:
    """Whether there is a 0389 beside a shorter 486. Zeros that only pad a number make all cells as long."""
    if not (padded := pc.match_substring_regex(cells, r"^0\d\d+$")).true_count:
        return False
    longest = max(map(len, cells.filter(padded).to_pylist()))
    return any(text.isdigit() and 2 < len(text) < longest for text in cells.drop_null().to_pylist())


def _mostly(form: re.Pattern[str], texts: Sequence[str]) -> bool:
    return 2 * sum(bool(form.fullmatch(text)) for text in texts) > len(texts)
