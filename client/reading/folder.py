"""Telling site tables from the other files in their folder."""

import os
import re
from pathlib import Path

from wardround.client.reading.site_files import sites_by_toml
from wardround.client.settings_files import PACKED_SUFFIXES, is_toml_name, table_stem
from wardround.common.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
LABELLED_SUFFIXES = (".sav", ".zsav", ".dta", ".sas7bdat", ".xpt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", *LABELLED_SUFFIXES)
ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz")
_READ = (*TABLE_SUFFIXES, *(text + packed for text in TEXT_SUFFIXES for packed in PACKED_SUFFIXES))

_DATE = r"([-_ ]\d{4}-\d\d-\d\d[-_\d]*)?"  # REDCap stamps its exports.
_DICTIONARY = re.compile(
    rf"(?:(.*?)[-_. ])??(?:(?:data[-_ ]?)?dictionary|codebook|(variables|labels)){_DATE}"
)
_REDCAP_DATA = re.compile(rf"_data{_DATE}$")
_PROSE = re.compile(r"(readme|licen[cs]e|notes|changelog|requirements)\b.*\.txt")
# The files that are surely no site's table. Any other that cannot be read may be one.
_NO_TABLE = re.compile(
    r"(readme|licen[cs]e|notes|changelog|makefile|\w*sums)\b[^.]*|thumbs\.db|(.*[-_])?(model|results|check|report)\.json"
    r"|.*\.(md|rst|rtf|pdf|docx?|odt|pptx?|html?|png|jpe?g|gif|svg|log|names|info|bib|ini|cfg|ya?ml|lock|tmp|md5|sha\d*"
    r"|sig|pem|key|py|ipynb|r|rmd|rproj|do|sps|spv|sas|sas7bcat|sql|sh|bat|ps1|lnk|url|onnx)"
)


def find_site_tables(folder: Path | str, *, subfolders_matter: bool = True) -> dict[str, Path]:
    """Each site's table in `folder`, by the site's name, which is the file's stem. For a site with several tables or a
    database, it is the site's TOML.

    A file that may be a site's table but cannot be read is refused. So is a subfolder with tables, if
    `subfolders_matter`.
    """
    folder = Path(folder)
    try:
        tables, claimed = sites_by_toml(folder)
        paths = [folder / name for name in _table_names(folder) if name not in claimed]
        paths = [path for path in paths if not path.is_dir()]
        _refuse_unread(folder, {path.name for path in paths} | claimed, subfolders_matter)
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Give a folder with one table for each site."
        ) from None
    subjects = {_subject(path) for path in paths}
    for path in paths:
        stem = table_stem(path.name)
        named = _DICTIONARY.fullmatch(stem.lower())
        if named and (not named[2] or not named[1] or named[1] in subjects):
            continue
        if stem in tables:
            raise InputError(f"{tables[stem]} and {path} are both the site `{stem}`. Remove one.")
        tables[stem] = path
    if not tables:
        raise InputError(
            f"{folder} has no table. Put one file for each site in it: {', '.join(TABLE_SUFFIXES)}."
        )
    return dict(sorted(tables.items()))


def _refuse_unread(folder: Path, tables: set[str], subfolders_matter: bool) -> None:
    stems = {table_stem(name) for name in tables}
    for path in sorted(folder.iterdir()):
        name = path.name
        if name in tables or _is_hidden(name) or is_toml_name(name) or _PROSE.fullmatch(name.lower()):
            continue
        if path.is_dir():
            if subfolders_matter and name != "labels" and (inside := _table_names(path)):
                raise InputError(
                    f"{path} contains {inside[0]}, but subfolders are not read. If it is a site's table, move it up "
                    f"into {folder}. Otherwise move the subfolder out."
                )
        elif not _NO_TABLE.fullmatch(name.lower()) and name.partition(".")[0] not in stems:
            raise InputError(
                f"{path} may be a site's table, but cannot be read. Unpack it, or save it as one of "
                f"{', '.join(TABLE_SUFFIXES)}. If it is not a site's table, move it out of the folder."
            )


def find_dictionary(table: Path) -> Path | None:
    """`<stem>_dictionary.csv` and its like, else `labels/<stem>.csv`, else the folder's `dictionary.csv`."""
    stem = table_stem(table.name)
    if is_dictionary_name(stem):
        return None
    found = {}
    try:
        for name in _table_names(table.parent, ("dictionary", "codebook", "variables", "labels")):
            if named := _DICTIONARY.fullmatch(table_stem(name).lower()):
                found[named[1]] = table.parent / name
    except OSError:
        return None
    labels = table.parent / "labels" / f"{stem}.csv"
    own = found.get(stem.lower()) or found.get(_subject(table))
    return own or (labels if labels.is_file() else found.get(None))


def is_dictionary_name(stem: str) -> bool:
    return bool(_DICTIONARY.fullmatch(stem.lower()))


def _subject(table: Path) -> str:
    return _REDCAP_DATA.sub("", table_stem(table.name).lower())


def _table_names(folder: Path, containing: tuple[str, ...] = ("",)) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208  Each site lists a folder of up to 500, and paths are slow.
    everything = "/".join(names).lower()
    words = [word for word in containing if word in everything]
    return sorted(
        name
        for name in (names if words else [])
        if (lower := name.lower()).endswith(_READ)
        and any(word in lower for word in words)
        and not (_is_hidden(name) or _PROSE.fullmatch(lower) or is_toml_name(lower))
    )


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))
