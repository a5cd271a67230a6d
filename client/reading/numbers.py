"""Numbers as people write them: decimal commas, grouped thousands, bounds and units."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.units import is_unit
from wardround.common.protocol.records import Flags, Floats

_WRITTEN = re.compile(
    r"(?P<bound>[<>]=?|[≤≥])? ?(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d+)?"
    r"(?P<plus>\+)? ?(?P<unit>.*)"
)
EITHER = r"[1-9]\d{0,2}[.,]\d{3}"
_FORMS = {
    "": re.compile(r"\d+|[1-9]\d{0,2}([' ]\d{3})+"),
    "?": re.compile(EITHER),
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
_COMMON_MARKS = pc.SetLookupOptions(pa.array(["", " ", "NA", "N/A", "n/a", "?", ".", "NULL"]))
_NULL = pa.scalar(None, pa.string())
_TO_FLOAT = pc.CastOptions(pa.float64())
ACCOUNTING = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")  # As accounting software writes it.
FEW = 300  # Below this many distinct cells, Python is done before Arrow has compiled a pattern.
_PROBE = 64  # cells that are tried before a whole column


class Written(NamedTuple):
    """One number. `mark` is the decimal mark that it proves, "" for none, or "?" for one like 1,234."""

    value: float
    mark: str
    bound: bool
    unit: str


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. `values` is NaN where a cell is missing or unreadable."""

    values: Floats
    unreadable: Flags
    bounds: int = 0
    unit: str = ""  # that the cells themselves name
    flagged: int = 0  # Rows such as `10.9 L`, read without the laboratory's flag.
    undetected: int = 0  # Rows such as "not detected", read as 0.


@lru_cache(maxsize=1 << 16)
def parse(text: str) -> Written | None:
    """Read one cell. A bound such as `> 89` is read as the bound itself, and 1,234 for now as 1.234."""
    text = unicodedata.normalize("NFKC", re.sub("[²³¹]", r"^\g<0>", text))  # 10³ is not 103.
    text = text.replace("−", "-").replace("’", "'").strip().lstrip("'$€£")
    if negative := ACCOUNTING.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    found = _WRITTEN.fullmatch(text)
    if not found:
        return None
    # 98.6 F is a temperature, where 45 F may be an age and a sex.
    unit = f"°{found['unit']}" if found["unit"] in ("C", "F") and "." in found["digits"] else found["unit"]
    if unit and not is_unit(unit):
        return None
    mark = next((mark for mark, form in _FORMS.items() if form.fullmatch(found["digits"])), None)
    if mark is None:
        return None
    grouping = {".": "[,' ]", ",": "[.' ]"}.get(mark, "[' ]")
    digits = re.sub(grouping, "", found["digits"]).replace(",", ".")
    if mark == "?" and found["power"]:
        mark = found["digits"][-4]
    value = float(found["sign"] + digits + (found["power"] or ""))
    return Written(value, mark, bool(found["bound"] or found["plus"]), unit)


def beyond_doubt(number: str) -> str:
    """Write a number that a file holds as a number so that it is never taken for thousands."""
    return f"{number}0" if number[-4:-3] == "." and _FORMS["?"].fullmatch(number.lstrip("-")) else number


def plain_numbers(cells: pa.Array) -> Floats | None:
    """The fast path: a column that holds nothing but plain numbers and the commonest marks for missing."""
    if cells.type != pa.string():
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if len(cells) <= FEW:
        return _cast(_without_marks(cells)) if (numbers := _cast(cells)) is None else numbers
    # A cast that fails is slow on a long column, so a few cells go first.
    if (numbers := _cast(cells[:_PROBE])) is not None:
        numbers = _cast(cells)
    elif _cast(_without_marks(cells[:_PROBE])) is None:
        return None
    return _cast(_without_marks(cells)) if numbers is None else numbers


def _cast(texts: pa.Array) -> Floats | None:
    try:
        return np.asarray(pc.call_function("cast", [texts], _TO_FLOAT).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _without_marks(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(texts, options=_COMMON_MARKS), _NULL, texts)
