"""Units as laboratories and UCUM spell them, put into the names that Pint knows."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple, TypeVar

Meaning = TypeVar("Meaning", str, float)

_LONGEST = 40


class Unit(NamedTuple):
    """`10^9/L` has the scale 1e9, and the one power ("liter", -1)."""

    scale: float
    powers: tuple[tuple[str, int], ...]


def _by_spelling(names: dict[Meaning, str]) -> dict[str, Meaning]:
    return {spelling: name for name, spellings in names.items() for spelling in spellings.split()}


_PREFIXES = _by_spelling(
    {
        "kilo": "k kilo",
        "deci": "d deci",
        "centi": "c centi",
        "milli": "m milli",
        "micro": "u mc micro mikro",
        "nano": "n nano",
        "pico": "p pico",
        "femto": "f femto",
    }
)
_METRIC = _by_spelling(
    {
        "gram": "g gm gms gr gram grams gramm",
        "meter": "m meter meters metre metres",
        "liter": "l lt liter liters litre litres",
        "second": "s sec secs second seconds",
        "mole": "mol mole moles",
        "equivalent": "eq val",
        "osmole": "osm osmol",
        "enzyme_unit": "u iu ie ui unit units",
        "katal": "kat",
        "pascal": "pa",
    }
)
_NAMES = (
    {start + end: prefix + name for start, prefix in _PREFIXES.items() for end, name in _METRIC.items()}
    | _METRIC
    | _by_spelling(
        {
            "kilogram": "kgs kilo kilos",
            "pound": "lb lbs pound pounds lb_av",
            "ounce": "oz ounce ounces oz_av",
            "stone": "stone stones stone_av",
            "centimeter": "cms",
            "inch": "in inch inches in_i",
            "foot": "ft foot feet ft_i",
            "milliliter": "cc",
            "microliter": "cumm cmm",
            "minute": "min mins minute minutes minuten minutos",
            "hour": "h hr hrs hour hours stunden heures horas ore",
            "day": "d day days tage jours días dias giorni",
            "week": "wk wks week weeks wochen semaines semanas settimane",
            "month": "mo mos month months monate mois meses mesi",
            "year": "a y yr yrs year years yearsold jahre ans années años anos anni jaar",
            "kelvin": "kelvin",
            "degree_Celsius": "c °c degc cel celsius degreesc degreescelsius centigrade",
            "degree_Fahrenheit": "f °f degf fahrenheit degreesf degreesfahrenheit",
            "millimeter_Hg": "mmhg torr",
            "centimeter_H2O": "cmh2o",
            "percent": "% percent percentage pct",
            "permille": "‰",
            "fraction": "fraction proportion",
        }
    )
)
_MULTIPLES = {"": 1.0} | _by_spelling({1e3: "k thou thousand", 1e5: "lakh", 1e6: "million mio mill"})
# Spellings that the rules below would misread, or cannot read.
_IDIOMS = {
    "bpm": "/min",
    "mg%": "mg/dl",
    "g%": "g/dl",
    "gm%": "g/dl",
    "ug%": "ug/dl",
    "vol%": "%",
    "m/ul": "million/ul",
    "m/mm3": "million/ul",
    "gpt/l": "/nl",
    "t/l": "/pl",
    "tpt/l": "/pl",
    "ml/min/1.73": "ml/min/1.73m2",
}
_MOLAR = re.compile(r"([mμunp])M")  # mM is millimolar, and mm a millimetre.
_COUNTED = re.compile(r"\{[^}]*\}|cells?|beats?|breaths?|copies|insp")
_POWER_OF_TEN = re.compile(r"[x×*]?10(?:[\^*e]+\+?(\d\d?)|(3|6|9|12)(?![\d.]))")
_TERM = re.compile(r"(?P<scale>\d+(?:\.\d+)?)?(?P<name>cmh2o|[^\d^-]*)\^?(?P<power>-?[123])?")
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# Alone in a cell or in brackets, these are more often something else, such as F for female or pm for a time.
_DOUBTFUL = re.compile(
    r"[acfu]|[pnfdk][ms]|[cdfkmnpu]u|cs|us|lt|gr|val|units?|ie|ui|pa|ore|cc|moles?|stones?|foot|feet|second"
)
_CALENDAR = re.compile(r"(?i)((d|m|y|mm|day|month|year)s?\b/?){2,}")  # (m/d/y) is how a date is written.


@lru_cache(maxsize=1 << 12)
def read_unit(text: str) -> Unit | None:
    """The unit that a text spells, or None."""
    if len(text) > _LONGEST:
        return None
    scale = 1.0
    powers: dict[str, int] = {}
    above, *below = _plain(text).split("/")
    for part, sign in [(above, 1), *((part, -1) for part in below)]:
        # UCUM multiplies with a dot, and journals with a space before a negative power.
        for term in re.split(r"\.(?!\d)|·", part):
            if not (found := _TERM.fullmatch(term)) or (sign < 0 and not found["name"]):
                return None
            scale *= float(found["scale"] or 1) ** sign if float(found["scale"] or 1) else 0
            if name := _NAMES.get(found["name"]):
                powers[name] = powers.get(name, 0) + sign * int(found["power"] or 1)
            elif found["name"] in _MULTIPLES and sign > 0:
                scale *= _MULTIPLES[found["name"]]
            else:
                return None
    if not powers or not scale or (scale != 1 and not below):
        return None
    return Unit(scale, tuple(sorted(powers.items())))


def _plain(text: str) -> str:
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text.strip().replace("º", "°"))
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if molar := _MOLAR.fullmatch(text):
        text = f"{molar[1]}mol/l"
    text = text.lower().replace("μ", "u").replace("**", "^")
    text = text.replace("{1.73_m2}", "1.73m2").replace("1,73", "1.73")  # the body surface in an eGFR's unit
    text = re.sub(r"\bper\b(?! ?cent)", "/", text)
    text = re.sub(r" (?=[a-z]+\^?-\d)", ".", text)
    text = re.sub(r"[\s\[\]()]|(?<=cu)\.|\.$", "", _COUNTED.sub("", text))
    text = _POWER_OF_TEN.sub(lambda found: str(10 ** int(found[1] or found[2])), text)
    text = re.sub(r"^[x×](?=1000)", "", text)
    return _IDIOMS.get(text, text)


@lru_cache(maxsize=1 << 12)
def is_unit(text: str) -> bool:
    """Whether a text is a unit beyond doubt."""
    text = text.strip()
    doubtful = (_DOUBTFUL.fullmatch(text.lower()) and not _MOLAR.fullmatch(text)) or _CALENDAR.fullmatch(text)
    # A number before the unit belongs to a value, as in "5 mg/dL".
    is_value = re.match(r"(?!1/|10 ?[\^*eE³⁶⁹¹]|10(3|6|9|12|00) ?(cells)?/)\d", text)
    return not doubtful and not is_value and read_unit(text) is not None
