"""Units of common measurements, and the conversions between them.

Going from mass to amount needs the analyte's molar mass, and laboratories write `G/L` and `K/uL` for cell
counts, so a small table serves better than a general units library.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """A value in this unit is `value * size + zero` in its dimension's base unit."""

    dimension: str
    size: float
    zero: float = 0.0


class Conversion(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0


_PREFIXES = {"k": 1e3, "": 1.0, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_AMOUNTS = {
    "g": "mass",
    "mol": "amount",
    "eq": "charge",
    "u": "activity",
    "iu": "activity",
    "kat": "activity",
}
_SPELLINGS = {
    "y yr yrs year years jahre ans": Unit("time", 365.25),
    "mo month months": Unit("time", 365.25 / 12),
    "wk wks week weeks": Unit("time", 7),
    "d day days": Unit("time", 1),
    "h hr hrs hour hours": Unit("time", 1 / 24),
    "min mins minute minutes": Unit("time", 1 / 1440),
    "s sec seconds": Unit("time", 1 / 86400),
    "ms msec": Unit("time", 1 / 86400e3),
    "kg kgs": Unit("weight", 1),
    "g grams": Unit("weight", 1e-3),
    "mg": Unit("weight", 1e-6),
    "pg": Unit("weight", 1e-15),
    "lb lbs pounds": Unit("weight", 0.45359237),
    "m": Unit("length", 1),
    "cm": Unit("length", 0.01),
    "mm": Unit("length", 1e-3),
    "in inch inches": Unit("length", 0.0254),
    "l": Unit("volume", 1),
    "ml": Unit("volume", 1e-3),
    "fl": Unit("volume", 1e-15),
    "°c degc celsius": Unit("temperature", 1),
    "°f degf fahrenheit": Unit("temperature", 5 / 9, -160 / 9),
    "mmhg torr": Unit("pressure", 1),
    "kpa": Unit("pressure", 7.50062),
    "cmh2o": Unit("pressure", 0.735559),
    "% percent": Unit("share", 0.01),
    "fraction l/l": Unit("share", 1),
    "mmol/mol": Unit("ifcc", 1),
    "bpm /min 1/min beats/min breaths/min": Unit("rate", 1),
    "kg/m2": Unit("bmi", 1),
    "mm/h mm/hr": Unit("sedimentation", 1),
    "ml/min": Unit("flow", 1),
    "ml/min/1.73m2": Unit("filtration", 1),
    "/ul cells/ul /mm3 cells/mm3 106/l": Unit("count", 1e6),
    "109/l 103/ul 103/mm3 k/ul /nl 1000cells/ul gpt/l": Unit("count", 1e9),
    "1012/l 106/ul 106/mm3 m/ul /pl t/l millioncells/ul": Unit("count", 1e12),
}
_UNITS = {spelling: unit for spellings, unit in _SPELLINGS.items() for spelling in spellings.split()} | {
    f"{prefix}{amount}/{per}l": Unit(dimension, size / _PREFIXES[per] * (6e7 if amount == "kat" else 1))
    for amount, dimension in _AMOUNTS.items()
    for prefix, size in _PREFIXES.items()
    for per in ("", "d", "m")
}

# Grams a mole, and charge.
_ANALYTES = {
    r"creatinine?|kreatinin|creatinina|crea?t?|krea|scr": (113.12, 0),
    r"glucose|glukose|glucosa|glycemia|glu": (180.16, 0),
    r"triglycerides?|trig|tg": (885.7, 0),
    r"cholesterol|chol|hdl|ldl": (386.65, 0),
    r"bilirubin|bili": (584.66, 0),
    r"bun|urea nitrogen": (28.014, 0),
    r"urea(?! nitrogen)|harnstoff": (60.06, 0),
    r"uric acid|urate": (168.11, 0),
    r"ha?emoglobin|hgb|hb": (16114.5, 0),  # Per haem, as laboratories report it.
    r"albumin": (66500.0, 0),
    r"lactate": (90.08, 1),
    r"calcium": (40.078, 2),
    r"magnesium": (24.305, 2),
    r"sodium|natrium|na": (22.990, 1),
    r"potassium|kalium|(?<!vitamin )k": (39.098, 1),
    r"chloride|cl": (35.45, 1),
    r"bicarbonate|hco3": (61.017, 1),
    r"phosphate|phosphorus": (30.974, 0),
    r"iron": (55.845, 0),
    r"cortisol": (362.46, 0),
    r"testosterone": (288.42, 0),
    r"thyroxine|f?t4": (776.87, 0),
    r"vitamin d": (400.64, 0),
    r"b12|cobalamin": (1355.37, 0),
}
_HBA1C = re.compile(r"a1c|glyc(ated|osylated|o) ?ha?emoglobin")
_NGSP = Conversion(0.09148, 2.152)  # The master equation from IFCC mmol/mol to NGSP %.
_CELLS = re.compile(r"wbc|leu[ck]ocyte|platelet|plt|thrombocyte|lymphocyte|neutrophil|monocyte|white|count")
_IN_BRACKETS = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]\s*")


@lru_cache(maxsize=4096)
def _key(unit: str) -> str:
    key = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower().replace("μ", "u").replace("mc", "u")
    return re.sub(r"[\s^*]|^[x×]\s*(?=10)|(?<=10)e", "", key)


def is_unit(text: str) -> bool:
    return len(text) < 30 and _key(text) in _UNITS


def split_unit(label: str) -> tuple[str, str]:
    """`Glucose (mg/dL)` is `Glucose` and `mg/dL`. Brackets that hold no unit stay in the name."""
    found = _IN_BRACKETS.fullmatch(label) if label.endswith((")", "]")) else None
    # "(min)" as often means minimum, and "(L)" left.
    if found and is_unit(found[2]) and found[2].lower() not in ("min", "l", "d", "s"):
        return found[1], found[2].strip()
    return label, ""


def conversion(source: str, target: str, analyte: str = "") -> Conversion | None:
    """How to turn `source` into `target`, or None if that is unknown. `analyte` names what is measured."""
    analyte = re.sub(r"[\W_]+", " ", analyte.lower())
    have, want = (_unit(unit, analyte) for unit in (source, target))
    if have == want and (have or _key(source) == _key(target)):
        return Conversion()
    if not have or not want:
        return None
    if _HBA1C.search(analyte) and {have, want} == {_UNITS["%"], _UNITS["mmol/mol"]}:
        return (
            _NGSP if have.dimension == "ifcc" else Conversion(1 / _NGSP.factor, -_NGSP.offset / _NGSP.factor)
        )
    factor = have.size / want.size
    if have.dimension != want.dimension:
        known = {facts for names, facts in _ANALYTES.items() if re.search(rf"\b({names})\b", analyte)}
        mass, charge = known.pop() if len(known) == 1 else (0.0, 0)  # "Albumin-corrected calcium" names two.
        per_mole = {"amount": 1.0, "mass": mass, "charge": charge}
        if not per_mole.get(have.dimension) or not per_mole.get(want.dimension):
            return None
        factor *= per_mole[want.dimension] / per_mole[have.dimension]
    return Conversion(float(f"{factor:.12g}"), (have.zero - want.zero) / want.size)


def usual_units(target: str, analyte: str) -> dict[str, Conversion]:
    """The other units in which laboratories report an analyte, each with its conversion to `target`."""
    usual = (
        "mg/dL g/dL g/L mg/L mmol/L µmol/L mmol/mol % fraction kg lb cm m in °C °F kPa mmHg years months /µL"
    )
    found = {unit: conversion(unit, target, analyte) for unit in [*usual.split(), "10^9/L"]}
    return {unit: change for unit, change in found.items() if change and change != Conversion()}


def _unit(text: str, analyte: str) -> Unit | None:
    if text.strip().startswith("G/") and _key(text) == "g/l" and _CELLS.search(analyte):
        return _UNITS["109/l"]
    return _UNITS.get(_key(text))
