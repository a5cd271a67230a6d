"""A site's own file: where its table is, how to read it, its confirmed mapping and its limits."""

import codecs
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, field_validator

from wardround.client.settings_files import find_settings, usual_path
from wardround.common.errors import InputError
from wardround.common.io.files import explain, read_toml
from wardround.common.study.variables import DEFAULT_FLOOR, Label, Settings

_PATHS = ("data", "dictionary", "athena", "ontology")


class ColumnSettings(Settings):
    """How this site holds one of the study's columns."""

    source: Label | None = Field(None, description='The site\'s column; "" withholds the variable.')
    rejected: list[Label] = Field([], description="Site columns that are not this variable.")
    unit: str = ""
    factor: float | None = Field(None, gt=0, description="Multiplies values into the study's unit.")
    levels: dict[str, Label] = Field({}, description='The study\'s level for each site value; "" is missing.')
    missing: list[Label] = Field([], description="Codes that mean missing.")


_NO_SETTINGS = ColumnSettings()


class SiteSettings(Settings):
    """A site's own settings. No study can change them.

    Attributes
    ----------
    format : int
        The version of the file's layout.
    floor : int
        The minimum cell size: the fewest patients behind a readable reply or a published count.
    min_partners : int
        The fewest other sites in any masked sum.
    secret : str
        A private text that is mixed into the key of this site's noise.
    data : Path or None
        The table.
    id : str or None
        The patient column, whatever the study says. With "", none is searched for.
    sheet : str or None
        The sheet to read in a workbook.
    header_row : int or None
        The row that has the column names, counted from 1.
    separator, encoding, decimal : str or None
        How a text file is written. Each is detected if it is not given.
    dictionary : Path or None
        The table's data dictionary.
    missing : list of str
        Codes that mean missing in every column.
    columns : dict of str to ColumnSettings
        How the site stores each column, by the study's name for it.
    athena, ontology : Path or None
        An OHDSI Athena download and an OWL or SKOS file, for synonyms.
    """

    format: Literal[1] = 1
    floor: int = Field(DEFAULT_FLOOR, ge=1)
    min_partners: int = Field(0, ge=0, description="The fewest other sites in any masked sum.")
    secret: str = Field("", repr=False, description="Mixed into the key of this site's noise.")
    data: Path | None = None
    id: Label | None = Field(None, description='The patient column; "" to guess none.')

    sheet: Label | None = None
    header_row: int | None = Field(None, ge=1)
    separator: str | None = Field(None, pattern=r"^[\t !#-~]$")
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    dictionary: Path | None = None

    missing: list[Label] = Field([], description="Codes that mean missing.")
    columns: dict[str, ColumnSettings] = Field({}, description="By the study's name for the column.")
    athena: Path | None = None
    ontology: Path | None = None

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, name: str | None) -> str | None:
        try:
            codecs.decode(b"", name or "utf-8")
            "".encode(name or "utf-8")
        except (LookupError, ValueError, TypeError):
            raise ValueError('this encoding is unknown. Name one such as "utf-8" or "cp1252".') from None
        return name

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a site's TOML. The paths in it count from its own folder."""
        path = Path(path)
        content = read_toml(path)
        if any("\0" in str(content.get(key)) for key in _PATHS):
            raise InputError(f"{path}: a path contains a character that is not allowed. Correct it.")
        paths = {key: path.parent / content[key] for key in _PATHS if isinstance(content.get(key), str)}
        try:
            return cls.model_validate(content | paths)
        except ValidationError as error:
            raise explain(error, path) from None

    @classmethod
    def beside(cls, table_path: Path | str) -> Self:
        """The settings in the TOML that belongs to a table, or the defaults."""
        path = find_settings(Path(table_path), cls.model_fields)
        return cls.load(path) if path else cls()

    @classmethod
    def with_table(cls, path: Path) -> tuple[Path, Self]:
        """The table that the TOML at `path` names as its `data`, and the settings."""
        settings = cls.load(path)
        if settings.data is None:
            raise InputError(f'{path} does not say where the table is. Add: data = "FILE"')
        find_settings(settings.data, cls.model_fields, path)  # A second file would be ignored.
        return settings.data, settings

    def column(self, name: str) -> ColumnSettings:
        """The settings of one of the study's columns, or the defaults."""
        return self.columns.get(name, _NO_SETTINGS)

    def missing_codes(self, name: str) -> list[str]:
        """The site's codes for missing in one of the study's columns."""
        return [*self.column(name).missing, *self.missing]


def settings_path(table_path: Path) -> Path:
    """The TOML that holds a table's settings, or would."""
    return find_settings(table_path, SiteSettings.model_fields) or usual_path(table_path)
