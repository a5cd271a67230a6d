"""Telling site tables from the other files in their folder."""

import os
import re
from pathlib import Path

from wardround.common.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
LABELLED_SUFFIXES = (".sav", ".zsav", ".dta", ".sas7bdat", ".xpt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", *LABELLED_SUFFIXES)

_DATE = r"([-_ ]\d{4}-\d\d-\d\d[-_\d]*)?"  # REDCap stamps its exports.
_DICTIONARY = re.compile(
    rf"(?:(.*?)[-_. ])??(?:(?:data[-_ ]?)?dictionary|codebook|(variables|labels)){_DATE}"
)
_REDCAP_DATA = re.compile(rf"_data{_DATE}$")
_PROSE = re.compile(r"(readme|licen[cs]e|notes|changelog|requirements)\b.*\.txt")


def find_site_tables(folder: Path | str) -> dict[str, Path]:
    """Each site's table, by the site's name, which is the file's stem."""
    folder = Path(folder)
    try:
        paths = [folder / name for name in _table_names(folder) if (folder / name).is_file()]
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Give a folder with one table a site."
        ) from None
    subjects = {_subject(path) for path in paths}
    tables: dict[str, Path] = {}
    for path in paths:
        named = _DICTIONARY.fullmatch(path.stem.lower())
        if named and (not named[2] or not named[1] or named[1] in subjects):
            continue
        if path.stem in tables:
            raise InputError(f"{tables[path.stem]} and {path} are both the site `{path.stem}`. Remove one.")
        tables[path.stem] = path
    if not tables:
        raise InputError(f"{folder} holds no table. Put one file a site there: {', '.join(TABLE_SUFFIXES)}.")
    return dict(sorted(tables.items()))


def find_dictionary(table: Path) -> Path | None:
    """`<stem>_dictionary.csv` and its like, else `labels/<stem>.csv`, else the folder's `dictionary.csv`."""
    if is_dictionary_name(table.stem):
        return None
    found = {}
    try:
        for name in _table_names(table.parent, ("dictionary", "codebook", "variables", "labels")):
            if named := _DICTIONARY.fullmatch(Path(name).stem.lower()):
                found[named[1]] = table.parent / name
    except OSError:
        return None
    labels = table.parent / "labels" / f"{table.stem}.csv"
    own = found.get(table.stem.lower()) or found.get(_subject(table))
    return own or (labels if labels.is_file() else found.get(None))


def is_dictionary_name(stem: str) -> bool:
    return bool(_DICTIONARY.fullmatch(stem.lower()))


def _subject(table: Path) -> str:
    return _REDCAP_DATA.sub("", table.stem.lower())


def _table_names(folder: Path, containing: tuple[str, ...] = ("",)) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208  Each site lists a folder of up to 500, and paths are slow.
    everything = "/".join(names).lower()
    words = [word for word in containing if word in everything]
    return sorted(
        name
        for name in (names if words else [])
        if (lower := name.lower()).endswith(TABLE_SUFFIXES)
        and any(word in lower for word in words)
        and not (name.startswith((".", "~$")) or _PROSE.fullmatch(lower))
    )
