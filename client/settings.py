"""A site's own file: where its table is, how to read it, its confirmed mapping and its limits."""

import codecs
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from wardround.client.settings_files import find_settings, is_toml_name, usual_path
from wardround.common.errors import InputError
from wardround.common.io.files import explain, read_toml
from wardround.common.protocol.records import added
from wardround.common.study.variables import DEFAULT_FLOOR, Label, Settings

_PATHS = ("data", "dictionary", "athena", "ontology", "password_file")
MAX_TABLES = 100
DateSpelling = Literal[
    "dmy", "mdy", "ymd", "excel", "stata", "sas", "r", "spss", "sas_seconds", "unix", "stata_milliseconds"
]


class ColumnSettings(Settings):
    """How this site holds one of the study's columns."""

    source: Label | None = Field(None, description='The site\'s column; "" withholds the variable.')
    rejected: list[Label] = Field([], description="Site columns that are not this variable.")
    unit: str = ""
    factor: float | None = Field(None, gt=0, description="Multiplies values into the study's unit.")
    levels: dict[str, Label] = Field({}, description='The study\'s level for each site value; "" is missing.')
    missing: list[Label] = Field([], description="Codes that mean missing.")
    dates: DateSpelling | None = added(None)


_NO_SETTINGS = ColumnSettings()


class FileSettings(Settings):
    """Where one table is, and how to read it."""

    data: Path | None = None
    id: Label | None = Field(None, description='The patient column; "" to guess none.')
    sheet: Label | None = None
    header_row: int | None = Field(None, ge=1)
    separator: str | None = Field(None, pattern=r"^[\t !#-~]$")
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: DateSpelling | None = added(None)
    dictionary: Path | None = None
    missing: list[Label] = Field([], description="Codes that mean missing.")

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, name: str | None) -> str | None:
        try:
            codecs.decode(b"", name or "utf-8")
            "".encode(name or "utf-8")
        except (LookupError, ValueError, TypeError):
            raise ValueError('this encoding is unknown. Name one such as "utf-8" or "cp1252".') from None
        return name


class LinkedSettings(FileSettings):
    """A further table, with a row for each visit or for each measurement."""

    query: str | None = None
    time: Label | None = Field(None, description="The column with each row's date.")
    name: Label | None = Field(None, description="The column that says what was measured.")
    value: Label | None = None
    unit: Label | None = None
    names: dict[str, list[Label]] = Field({}, description="Names that are one measurement, under a new name.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.data is None) == (self.query is None):
            raise ValueError("give the table as a file in `data`, or as a `query`.")
        if (self.name or self.value or self.unit or self.names) and not (self.name and self.value):
            raise ValueError("a table of measurements needs its columns `name` and `value`. Give both.")
        return self


class Database(Settings):
    url: str = Field(repr=False)
    query: str | None = Field(None, description="For the table of patients.")
    password_variable: str | None = None
    password_file: Path | None = None
    folder: Path = Field(Path(), description="From which a SQLite file's path counts: that of the TOML.")

    @field_validator("url")
    @classmethod
    def _has_no_password(cls, url: str) -> str:
        if re.search(r"(?i)://[^/:]*:.*@|(password|passwd|pwd)(=|%3d)", url) and not url.startswith("sqlite"):
            raise ValueError(
                "it has a password. Remove that, and give `password_variable` or `password_file`."
            )
        return url


class SiteSettings(FileSettings):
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
    dates : str or None
        How dates are written, where their column cannot settle it: "dmy", "mdy", "excel" and others.
    tables : dict
        Further tables by name, with a row for each visit or measurement. They are joined by patient.
    database : Database or None
        The site's own database, and the query for its table of patients.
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
    columns: dict[str, ColumnSettings] = Field({}, description="By the study's name for the column.")
    athena: Path | None = None
    ontology: Path | None = None
    tables: dict[str, LinkedSettings] = added({}, max_length=MAX_TABLES)
    database: Database | None = added(None)

    @model_validator(mode="after")
    def _tables_can_be_joined(self) -> Self:
        if self.tables and not self.id:
            raise ValueError(
                'tables are joined by patient. Name the column at the top, as in id = "patient".'
            )
        if self.database is None and any(own.query for own in self.tables.values()):
            raise ValueError("a `query` needs a [database], with its `url`. Add it.")
        if self.data and self.query:
            raise ValueError("the table of patients is in `data` or in the database's `query`. Keep one.")
        return self

    @property
    def query(self) -> str | None:
        return self.database.query if self.database else None

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a site's TOML. The paths in it count from its own folder."""
        path = Path(path)
        try:
            return cls.model_validate(_with_paths(read_toml(path), path))
        except ValidationError as error:
            raise explain(error, path) from None

    @classmethod
    def beside(cls, table_path: Path | str) -> Self:
        """The settings in the TOML that belongs to a table, or the defaults."""
        path = find_settings(Path(table_path), cls.model_fields)
        return cls.load(path) if path else cls()

    @classmethod
    def with_table(cls, path: Path) -> tuple[Path, Self]:
        """The table that the TOML at `path` names as its `data`, and the settings. For a query, it is `path`."""
        settings = cls.load(path)
        if settings.query:
            return path, settings
        if settings.data is None:
            raise InputError(
                f'{path} does not say where the table is. Add: data = "FILE", or a [database] with a `query`.'
            )
        find_settings(settings.data, cls.model_fields, path)  # A second file would be ignored.
        return settings.data, settings

    def column(self, name: str) -> ColumnSettings:
        """The settings of one of the study's columns, or the defaults."""
        return self.columns.get(name, _NO_SETTINGS)

    def missing_codes(self, name: str) -> list[str]:
        """The site's codes for missing in one of the study's columns."""
        return [*self.column(name).missing, *self.missing]


def _with_paths(section: dict[str, Any], toml: Path) -> dict[str, Any]:
    found = dict(section)
    for key, value in section.items():
        if key in _PATHS and isinstance(value, str):
            if "\0" in value:
                raise InputError(f"{toml}: a path contains a character that is not allowed. Correct it.")
            found[key] = toml.parent / value
        elif isinstance(value, dict) and key not in ("columns", "names"):
            found[key] = _with_paths(value, toml) | ({"folder": toml.parent} if "url" in value else {})
    return found


def settings_path(table_path: Path) -> Path:
    """The TOML that holds a table's settings, or would."""
    if is_toml_name(table_path.name):
        return table_path
    return find_settings(table_path, SiteSettings.model_fields) or usual_path(table_path)
