"""Units of measurement: how they are spelled, and how one turns into another."""

from wardround.client.reading.units.converting import SAME, Conversion, conversion, is_no_unit
from wardround.client.reading.units.labels import split_unit
from wardround.client.reading.units.spelling import is_unit

__all__ = ["SAME", "Conversion", "conversion", "is_no_unit", "is_unit", "split_unit"]
