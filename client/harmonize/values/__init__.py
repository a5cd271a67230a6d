"""Turning one site column into one study column, and judging whether its values fit at all."""

from dataclasses import replace

import numpy as np

from wardround.client.harmonize.values.dates import read_date_column
from wardround.client.harmonize.values.levels import read_levels
from wardround.client.harmonize.values.numbers import read_numbers
from wardround.client.harmonize.values.reading import FEW_STRAYS, Reading
from wardround.client.reading import Table
from wardround.client.settings import SiteSettings
from wardround.common.study.variables import Target, Variable


def read_column(
    table: Table, source: str, name: str, column: Variable | Target, site: SiteSettings
) -> Reading:
    table, missing = table.home(source), [*column.missing, *site.missing_codes(name)]
    if column.value_type == "date":
        reading = read_date_column(table, source, name, site, missing)
    else:
        read = read_levels if column.labels else read_numbers
        reading = read(table, source, name, column, site.column(name), missing)
    unreadable, impossible = np.count_nonzero(reading.unreadable), np.count_nonzero(reading.impossible)
    if reading.misfit or not unreadable + impossible:
        return reading
    good = int(np.count_nonzero(~np.isnan(reading.values)))
    if good and unreadable + impossible <= max(good, FEW_STRAYS):
        return reading
    expected = (
        "among its levels" if column.labels else "in its range" if impossible > unreadable else "numbers"
    )
    expected = "dates" if column.value_type == "date" else expected
    return replace(reading, misfit=f"most values are not {expected}")
