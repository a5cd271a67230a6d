"""A measurement in the study's unit and range."""

import numpy as np

from wardround.client.reading import Table
from wardround.client.settings import ColumnSettings, SiteSettings
from wardround.client.units import Conversion, conversion, is_unit, split_unit, usual_units
from wardround.client.values.reading import Reading
from wardround.common.errors import InputError
from wardround.common.variables import Target, Variable


def study_unit(name: str, column: Variable | Target) -> str:
    return column.unit or split_unit(name)[1]


def analyte(name: str, column: Variable | Target) -> str:
    return " ".join([name, column.description, *column.aliases])


def fitting_units(
    table: Table, source: str, name: str, column: Variable | Target, site: SiteSettings
) -> list[str]:
    """The usual units in which nearly all of a column's values would lie in the study's range."""
    values = table.numbers(source, [*column.missing, *site.missing]).values
    values = values[np.isfinite(values)]
    if not column.range or not len(values):
        return []
    low, high = column.range
    units = usual_units(study_unit(name, column), f"{analyte(name, column)} {source}")
    converted = {unit: values * change.factor + change.offset for unit, change in units.items()}
    return [
        unit for unit, numbers in converted.items() if np.mean((numbers >= low) & (numbers <= high)) > 0.9
    ]


def read_numbers(
    table: Table, source: str, name: str, column: Variable | Target, own: ColumnSettings, missing: list[str]
) -> Reading:
    numbers = table.numbers(source, missing)
    have, want = own.unit or numbers.unit or table.unit(source), study_unit(name, column)
    change: Conversion | None = Conversion(own.factor or 1.0)
    if have and want and not own.factor:
        change = conversion(have, want, f"{analyte(name, column)} {source}")
    if change is None and own.unit:
        raise InputError(
            f"{table.source}: no conversion from {have} to {want} is known for `{name}`. "
            f"Write its `factor` under [columns.{name}] in the site's TOML."
        )
    values, applied, misfit = numbers.values, "", ""
    if change is None:
        misfit = f"its unit cannot be converted to {want}" if is_unit(have) and is_unit(want) else ""
    elif change != Conversion():
        values = values * change.factor + change.offset
        applied = f"x {own.factor:g}" if own.factor else f"{have} to {want}"
    impossible = np.isinf(values)
    if column.range:
        low, high = column.range
        slack = 1e-9 * (high - low) if applied else 0.0  # A converted bound is still inside.
        impossible |= (values < low - slack) | (values > high + slack)
    values = np.where(impossible, np.nan, values) if impossible.any() else values
    return Reading(values, numbers.unreadable, impossible, applied, misfit)
