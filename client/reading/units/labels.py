"""Finding the unit in a column's header or label."""

import re
from functools import lru_cache

from wardround.client.reading.units.spelling import is_unit, read_unit

_IN_BRACKETS = re.compile(r"(.*?\S)\s*(?:\((?:in )?([^()]+)\)|\[(?:in )?((?:[^\[\]]|\[\w+\])+)\])\s*")
_AFTER_NAME = re.compile(r"(.*[^\s,])(?:, *| in | )(\S*[/%°]\S*)|(.*\S)(?:, | in )(\S+)")
_OTHER_MEANINGS = ("min", "l", "d", "s", "y")  # Minimum, left, dexter, sinister and yes.
_TEMPERATURE = re.compile("temp|fever", re.IGNORECASE)
_LIKE_A_UNIT = re.compile(
    r"[(\[]([^()\[\]]*/ ?(?:\d+ ?)?(?:[dmuµμ]?l|kg|min|h)\b[^()\[\]]*)[)\]]\s*$", re.IGNORECASE
)
_LONGEST_ENDING = 3  # words, as in creatinine_mg_per_dl


@lru_cache(maxsize=1 << 14)
def split_unit(label: str) -> tuple[str, str]:
    """`Glucose (mg/dL)` and `Glucose, mg/dL` are `Glucose` and `mg/dL`. What is no unit stays in the name."""
    if label.endswith("）"):  # The brackets of East Asian keyboards.
        name, unit = split_unit(label.replace("（", "(").replace("）", ")"))
        return (name, unit) if unit else (label, "")
    found = (_IN_BRACKETS if label.endswith((")", "]")) else _AFTER_NAME).fullmatch(label[:200])
    if not found:
        return label, ""
    name, unit = (part.strip() for part in found.groups() if part)
    if unit.upper() in ("C", "F") and _TEMPERATURE.search(name):
        return name, f"°{unit.upper()}"
    return (name, unit) if is_unit(unit) and unit.lower() not in _OTHER_MEANINGS else (label, "")


def unknown_unit(label: str) -> str:
    """What stands in a label's brackets if it has a unit's form, such as `ng FEU/mL`, but is not known."""
    found = _LIKE_A_UNIT.search(label)
    return found[1].strip() if found and not is_unit(found[1]) else ""


@lru_cache(maxsize=1 << 14)
def units_at_end(name: str) -> tuple[str, ...]:
    """The units that a name's last words may spell, longest first: `crea_umol_l` gives umol/l."""
    words = [word for word in re.split(r"[\W_]+|(?<=[a-z]{3})(?=[A-Z])", name) if word and word != "per"]
    units = []
    for start in range(max(1, len(words) - _LONGEST_ENDING), len(words)):
        ending = "/".join(words[start:])
        ending = re.sub(r"(?i)^(.?(?:mol|g))(d?l)$", r"\1/\2", ending)  # umoll and mgdl
        # The 6 in age_6_months makes it a time of measuring, and no unit.
        is_time = words[start - 1].isdigit() or ending[0].isdigit()
        if not is_time and ending.lower() not in _OTHER_MEANINGS and read_unit(ending):
            units.append(ending)
    return tuple(units)
