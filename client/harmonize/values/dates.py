"""A site's column of dates."""

from wardround.client.harmonize.values.reading import Reading
from wardround.client.reading import Table
from wardround.client.reading.dates import UnsettledDates, read_dates
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError


def read_date_column(table: Table, source: str, name: str, site: SiteSettings, missing: list[str]) -> Reading:
    setting = site.column(name).dates or table.dates or site.dates
    try:
        dates = read_dates(table.cells[source], setting, [*missing, *table.entry(source).missing])
    except UnsettledDates as doubt:
        raise InputError(
            f"{table.source}: in `{source}`, {doubt} at the top of the site's TOML, or under [columns.{name}]."
        ) from None
    return Reading(dates.seconds, dates.unreadable, dates.impossible, dates.remark)
