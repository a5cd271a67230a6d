"""Opening what a user gives as a table."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from wardround.client.reading import Site, Table, read_table
from wardround.client.settings import SiteSettings

Source = str | PathLike[str] | pd.DataFrame


def open_site(
    source: Source, name: str = "the table", *, sheet: str | None = None, settings: SiteSettings | None = None
) -> Site:
    """A file or a DataFrame, read with the settings given or else those beside it."""
    if not isinstance(source, str | PathLike):
        settings = settings or SiteSettings()
        return Site(replace(Table.from_frame(source, name), decimal=settings.decimal), settings)
    settings = settings or SiteSettings.beside(Path(source))
    if sheet:
        settings = settings.model_copy(update={"sheet": sheet})
    return Site(read_table(Path(source), settings), settings)
