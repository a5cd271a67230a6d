"""Conversions between units. Pint is imported only once two units differ."""

import re
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from wardround.client.reading.units.measures import HBA1C, substance, words_of
from wardround.client.reading.units.spelling import Unit, read_unit
from wardround.common.protocol.records import Floats

Amount = TypeVar("Amount", float, Floats)


class Conversion(NamedTuple):
    """A converted value is `value * factor + offset`."""

    factor: float = 1.0
    offset: float = 0.0

    def apply(self, values: Amount) -> Amount:
        return values * self.factor + self.offset


SAME = Conversion()
_NGSP = Conversion(0.09148, 2.152)  # The master equation from IFCC mmol/mol to NGSP %.
_IFCC, _PERCENT = read_unit("mmol/mol"), read_unit("%")
_CELLS = re.compile(r"wbc|leu[ck]ocyte|platelet|plt|thrombocyte|lymphocyte|neutrophil|monocyte|white|count")
_NO_UNIT = re.compile(r"[-–1n]|none|n/?a|no unit|unitless|points?|pts|score|count|number|index|ratio|\{.*\}")
_DIGITS = 12  # kept of a factor, so that 10 is not 10.000000000000002
_ONE_AT_A_TIME = Lock()  # Sites are read in threads, and Pint's registry fills its caches unguarded.


@lru_cache(maxsize=1 << 12)
def conversion(source: str, target: str, analyte: str = "") -> Conversion | None:
    """How to turn the unit `source` into `target`, or None if that is unknown.

    `analyte` names what is measured, which going between mass, amount and charge needs.
    """
    have, want = _unit(source, analyte), _unit(target, analyte)
    if not have or not want:
        spellings = {"".join(text.casefold().split()) for text in (source, target)}
        return SAME if len(spellings) == 1 or (is_no_unit(source) and is_no_unit(target)) else None
    if have == want:
        return SAME
    if _IFCC in (have, want):
        return _glycated(have, want) if re.search(HBA1C, words_of(analyte)) else None
    with _ONE_AT_A_TIME:
        return _by_pint(have, want, analyte)


def is_no_unit(text: str) -> bool:
    """Whether a dictionary's word, such as "points", says that a number has no unit."""
    return bool(_NO_UNIT.fullmatch(text.strip().lower()))


def _unit(text: str, analyte: str) -> Unit | None:
    is_giga = text.strip() in ("G/L", "G/l") and _CELLS.search(analyte.lower())
    return read_unit("10^9/L" if is_giga else text)


def _glycated(have: Unit, want: Unit) -> Conversion | None:
    if _PERCENT not in (have, want):
        return None
    return _NGSP if have == _IFCC else Conversion(1 / _NGSP.factor, -_NGSP.offset / _NGSP.factor)


def _by_pint(have: Unit, want: Unit, analyte: str) -> Conversion | None:
    import pint

    units = _registry()
    source, target = (
        units.Unit(units.UnitsContainer({name: power for name, power in unit.powers if power}))
        for unit in (have, want)
    )
    if source.dimensionless and _counts_moles(have) != _counts_moles(want):
        return None  # A ratio of masses is another number than the ratio of amounts.
    try:
        if source.dimensionality == target.dimensionality:
            zero, one = (units.convert(value, source, target) for value in (0.0, 1.0))
        else:
            zero, one = 0.0, (_in_moles(source, analyte) / _in_moles(target, analyte)).m_as("")
    except pint.PintError:
        return None
    factor = (one - zero) * have.scale / want.scale
    return Conversion(float(f"{factor:.{_DIGITS}g}"), float(f"{zero:.{_DIGITS}g}"))


def _counts_moles(unit: Unit) -> bool:
    return any(name.endswith("mole") for name, _ in unit.powers)


def _in_moles(unit: Any, analyte: str) -> Any:
    """One of a unit, with the grams or equivalents of a known substance put as moles."""
    units = _registry()
    known = substance(analyte)
    quantity = units.Quantity(1.0, unit)
    if known and unit.dimensionality.get("[mass]") == 1:
        return quantity / units.Quantity(known.grams_a_mole, "gram / mole")
    if known and known.charge and unit.dimensionality.get("[charge]") == 1:
        return quantity / units.Quantity(known.charge, "equivalent / mole")
    return quantity


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(Path(__file__).with_name("definitions.txt"))
