"""What is known of common measurements: molar masses, and the values and units in which they come.

The values are model-written, and no clinician has reviewed them. They only rank units and raise doubts.
"""

import re
from functools import lru_cache
from typing import NamedTuple


class Measurement(NamedTuple):
    """`usual` is an adult's value and `possible` holds nearly anyone's, both in the first of `units`."""

    units: tuple[str, ...]
    usual: float
    possible: tuple[float, float]


class Substance(NamedTuple):
    grams_a_mole: float
    charge: int = 0


_CREATININE = r"creatinine?|kreatinin|creatinina|crea?t?|krea|scr"
_GLUCOSE = r"glucose|glukose|glucosa|glycemia|glu"
_TRIGLYCERIDES = r"triglycerides?|trig|tg"
_UREA_NITROGEN = r"bun|urea nitrogen"
_HEMOGLOBIN = r"ha?emoglobin|hgb|hb"
_SUBSTANCES = {
    _CREATININE: Substance(113.12),
    _GLUCOSE: Substance(180.16),
    _TRIGLYCERIDES: Substance(885.7),
    r"cholesterol|chol|hdl|ldl": Substance(386.65),
    r"bilirubin|bili": Substance(584.66),
    _UREA_NITROGEN: Substance(28.014),
    r"urea(?! nitrogen)|harnstoff": Substance(60.06),
    r"uric acid|urate": Substance(168.11),
    _HEMOGLOBIN: Substance(16114.5),  # Per haem, as laboratories report it.
    r"albumin": Substance(66500.0),
    r"lactate": Substance(90.08, 1),
    r"calcium": Substance(40.078, 2),
    r"magnesium": Substance(24.305, 2),
    r"sodium|natrium|na": Substance(22.990, 1),
    r"potassium|kalium|(?<!vitamin )k": Substance(39.098, 1),
    r"chloride|cl": Substance(35.45, 1),
    r"bicarbonate|hco3": Substance(61.017, 1),
    r"phosphate|phosphorus": Substance(30.974),
    r"iron": Substance(55.845),
    r"cortisol": Substance(362.46),
    r"testosterone": Substance(288.42),
    r"thyroxine|f?t4": Substance(776.87),
    r"vitamin d": Substance(400.64),
    r"b12|cobalamin": Substance(1355.37),
}

HBA1C = r"(hb ?)?a1c|glyc(ated |osylated |o ?)ha?emoglobin"
_SHARE = ("%", "fraction")
_BY_MASS = ("mg/dL", "mmol/L")
_COUNT = ("10^9/L", "/µL")
# The first that fits a name holds.
_MEASURES = {
    HBA1C: Measurement(("%", "mmol/mol", "fraction"), 6, (2, 20)),
    r"temp|temperature?|temperatura": Measurement(("°C", "°F"), 37, (20, 46)),
    r"(admission|body)?weight|wt|gewicht|poids|peso": Measurement(("kg", "lb", "g"), 77, (0.2, 400)),
    r"(admission|body)?height|ht|größe|talla": Measurement(("cm", "m", "in"), 168, (20, 250)),
    _CREATININE: Measurement(("mg/dL", "µmol/L", "mmol/L"), 1, (0.15, 25)),
    _GLUCOSE: Measurement((*_BY_MASS, "g/L"), 115, (20, 2000)),
    _TRIGLYCERIDES: Measurement(_BY_MASS, 130, (15, 10_000)),
    r"hdl": Measurement(_BY_MASS, 50, (5, 200)),
    r"ldl": Measurement(_BY_MASS, 115, (10, 800)),
    r"cholesterol|chol": Measurement(_BY_MASS, 200, (30, 1200)),
    r"bilirubin|bili": Measurement(("mg/dL", "µmol/L"), 0.7, (0.02, 70)),
    _UREA_NITROGEN: Measurement(_BY_MASS, 16, (1, 300)),
    _HEMOGLOBIN: Measurement(("g/dL", "g/L", "mmol/L"), 13, (2, 25)),
    r"albumin": Measurement(("g/dL", "g/L"), 3.8, (0.5, 7)),
    r"lactate": Measurement(("mmol/L", "mg/dL"), 1.6, (0.1, 35)),
    r"ha?ematocrit|hct": Measurement(_SHARE, 39, (5, 80)),
    r"fio2": Measurement(_SHARE, 40, (15, 100)),
    r"s[ap]o2|oxygen saturation": Measurement(_SHARE, 96, (20, 100)),
    r"(lv)?ef|ejection fraction": Measurement(_SHARE, 52, (4, 95)),
    r"pa?co2": Measurement(("mmHg", "kPa"), 40, (10, 200)),
    r"pao2": Measurement(("mmHg", "kPa"), 90, (15, 700)),
    r"wbc|leu[ck]ocytes?": Measurement(_COUNT, 8, (0.01, 600)),
    r"platelets?|plt|thrombocytes?": Measurement(_COUNT, 240, (1, 3000)),
}
# With one of these words, a name speaks of something else than the usual measurement.
_QUALIFIED = re.compile(
    r"\b(urine|urinary|csf|clearance|ratio|change|delta|diff|loss|gain|corpuscular|cell hemoglobin|kinase"
    r"|dehydrogenase|birth|fetal|score|z|percentile|index|time|date|days?|volume|width|sampl(e|ing)|survey)\b"
)


@lru_cache(maxsize=1 << 14)
def words_of(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower())


@lru_cache(maxsize=1 << 12)
def substance(name: str) -> Substance | None:
    """The one substance that a name speaks of. "Albumin-corrected calcium" names two, and gets None."""
    known = {facts for names, facts in _SUBSTANCES.items() if re.search(rf"\b({names})\b", words_of(name))}
    return known.pop() if len(known) == 1 else None


@lru_cache(maxsize=1 << 14)
def measure(name: str) -> Measurement | None:
    """The common measurement that a column's name and label speak of."""
    words = words_of(name)
    if not re.search(rf"\b({'|'.join(_MEASURES)})\b", words) or _QUALIFIED.search(words):
        return None
    return next(facts for names, facts in _MEASURES.items() if re.search(rf"\b({names})\b", words))
