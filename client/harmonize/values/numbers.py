"""A measurement in the study's unit and range."""

import numpy as np

from wardround.client.harmonize.values.reading import Reading
from wardround.client.reading import Table
from wardround.client.reading.units import SAME, Conversion, conversion, is_no_unit, split_unit
from wardround.client.reading.units.labels import units_at_end
from wardround.client.reading.units.scales import likelier_unit, two_parts
from wardround.client.settings import ColumnSettings
from wardround.common.errors import InputError
from wardround.common.protocol.site_steps import DOUBT, LEFT_IN
from wardround.common.study.variables import Target, Variable

OTHER_UNIT = "its unit cannot be converted"


def study_unit(name: str, column: Variable | Target) -> str:
    return column.unit or split_unit(name)[1] or split_unit(column.description)[1]


def analyte(table: Table, source: str, name: str, column: Variable | Target) -> str:
    """All that the study and the site call a column, by which its substance is known."""
    return " ".join([name, column.description, *column.aliases, source, table.entry(source).description])


def read_numbers(
    table: Table, source: str, name: str, column: Variable | Target, own: ColumnSettings, missing: list[str]
) -> Reading:
    about = analyte(table, source, name, column)
    want = study_unit(name, column)
    numbers = table.numbers(source, missing, own.unit, want)
    have = numbers.unit or own.unit or table.unit(source)
    if source != name and not (have and want):
        have, want = _units_in_names(source, have, name, want, about)
    change = (
        Conversion(own.factor) if own.factor else conversion(have, want, about) if have and want else SAME
    )
    if change is None and is_no_unit(want):
        change = SAME
    if change is None and own.unit:
        raise InputError(
            f"{table.source}: no conversion from {have} to {want} is known for `{name}`. "
            f"Write its `factor` under [columns.{name}] in the site's TOML."
        )

    values = numbers.values
    remarks = []
    unit = "" if own.factor else have or want
    if parts := two_parts(values, unit, about):
        if parts.change:
            values = np.where(parts.odd, parts.change.apply(values), values)
            remark = f"is in {parts.unit}, and was converted"
        else:
            remark = f"seems to be in {parts.unit or 'another unit'}, and is used as it is"
        remarks.append(f"{DOUBT}part of it {remark}")
    if likelier := likelier_unit(values, unit, about):
        remarks.append(f"{DOUBT}its values seem to be in {likelier}, not {unit}")
    converted = bool(change and change != SAME)
    if change and converted:
        with np.errstate(over="ignore"):
            values = change.apply(values)
        remarks.insert(0, f"x {own.factor:g}" if own.factor else f"{have} to {want}")
    elif have and not want:
        remarks.insert(0, f"{LEFT_IN}{have}, because the study gives no unit")

    impossible = np.isinf(values)
    if column.range:
        low, high = column.range
        slack = 1e-9 * (high - low) if converted else 0.0  # A converted bound is still inside.
        impossible |= (values < low - slack) | (values > high + slack)
    values = np.where(impossible, np.nan, values) if impossible.any() else values
    misfit = "" if change else f"{OTHER_UNIT} to {want}"
    return Reading(
        values, numbers.unreadable, impossible, "; ".join(remarks), misfit, {}, have, likelier, parts
    )


def _units_in_names(source: str, have: str, name: str, want: str, about: str) -> tuple[str, str]:
    """The site's and the study's unit, with an unstated one from the end of a name such as `weight_lb`.

    A name's last word may mean anything, so it counts only if it converts to the other unit.
    """
    for own in [have] if have else units_at_end(source):
        for wanted in [want] if want else units_at_end(name):
            if conversion(own, wanted, about):
                return own, wanted
    return have, want
