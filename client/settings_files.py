"""Which file holds a table's settings. A file that is ignored could set a floor or withhold a column."""

import os
import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from wardround.common.errors import InputError
from wardround.common.io.files import read_toml

PACKED_SUFFIXES = (".gz", ".bz2", ".xz")
# Notepad adds .txt, and Windows hides the first .toml.
_TOML = re.compile(r"(?P<subject>.+?)(\.toml)+(\.txt)?")
_OTHER_LANGUAGES = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".tml")
_KEY_LINE = re.compile(rb"(?m)^\W*(floor|min_partners|source|columns)\b")


def table_stem(name: str) -> str:
    """A table's file name without its ending, or its two endings if it is packed."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122  A folder of 500 sites asks often, and paths are slow.
    return table_stem(stem) if suffix.lower() in PACKED_SUFFIXES else stem


def is_toml_name(name: str) -> bool:
    return bool(_TOML.fullmatch(name.lower()))


def is_study(content: dict[str, Any]) -> bool:
    """Whether a TOML is a study, which people often name after their table."""
    return "outcome" in content and "variables" in content


def has_query(content: dict[str, Any]) -> bool:
    """Whether a site's TOML takes its table of patients from a database."""
    return isinstance(database := content.get("database"), dict) and "query" in database


def usual_path(table: Path) -> Path:
    return table.parent / f"{table_stem(table.name)}.toml"


def find_settings(table: Path, keys: Collection[str], chosen: Path | None = None) -> Path | None:
    """The one file of settings for `table`: named after it in any case, or naming it as its `data`.

    A TOML with any of the settings' `keys` that belongs to no table is refused, and so is a second file for this
    one. `chosen` is a file that the user has named.
    """
    try:
        names = tuple(os.listdir(table.parent))  # noqa: PTH208
    except OSError:  # A folder may forbid listing, and still let its files be read.
        names = (usual_path(table).name,) if os.path.isfile(usual_path(table)) else ()  # noqa: PTH113
    by_subject, orphans = _settings_by_table(names)
    subjects = dict.fromkeys([table_stem(table.name).casefold(), table.name.casefold()])
    own = [table.parent / name for subject in subjects for name in by_subject.get(subject, [])]
    if foreign := [path for path in own if not is_toml_name(path.name)]:
        raise InputError(
            f"{foreign[0]} looks like settings for {table.name}, but only TOML is read. "
            f"Write them in {usual_path(table).name}, or move the file away."
        )
    found = [path for path in own if not is_study(read_toml(path))]
    found += [table.parent / name for name in orphans if _claims(table.parent / name, table, keys, chosen)]
    found = list({path.resolve(): path for path in filter(None, [chosen, *found])}.values())
    if len(found) > 1:
        raise InputError(
            f"{found[0]} and {found[1]} both contain settings for {table.name}. Merge them into one."
        )
    return found[0] if found else None


@lru_cache(maxsize=4)
def _settings_by_table(names: tuple[str, ...]) -> tuple[dict[str, list[str]], list[str]]:
    """A folder's settings by the name of the file that they are for, and the TOMLs that are named after none."""
    by_subject: dict[str, list[str]] = {}
    others = set()
    for name in sorted(name for name in names if not name.startswith((".", "~$"))):
        folded = name.casefold()
        if toml := _TOML.fullmatch(folded):
            by_subject.setdefault(toml["subject"], []).append(name)
        elif folded.endswith(_OTHER_LANGUAGES):
            by_subject.setdefault(table_stem(folded), []).append(name)
        elif not folded.endswith((".html", ".md", ".pdf", ".log", ".json")):
            others |= {folded, table_stem(folded)}
    loose = (name for subject, files in by_subject.items() if subject not in others for name in files)
    return by_subject, [name for name in loose if is_toml_name(name)]


def _claims(path: Path, table: Path, keys: Collection[str], chosen: Path | None) -> bool:
    """Whether a TOML that is named after no table is this table's. Raises if that cannot be told."""
    if not path.is_file() or (chosen and path.resolve() == chosen.resolve()):
        return False
    try:
        content = read_toml(path)
    except InputError:
        text = path.read_bytes().replace(b"\0", b"")
        if _KEY_LINE.search(text) and b"[variables" not in text:
            raise
        return False
    if isinstance(data := content.get("data"), str):
        return os.path.normpath(path.parent.absolute() / data) == os.path.normpath(table.absolute())
    if (
        content.keys() & {"outcome", "variables"}
        or has_query(content)
        or not content.keys() & set(keys) - {"format"}
    ):
        return False
    raise InputError(
        f"{path} looks like a site's settings, but belongs to no table. Its floor and its withheld columns "
        f"would not apply. If it is for {table.name}, rename it to {usual_path(table).name}, or add the line "
        f'data = "{table.name}". Otherwise move it out of the folder.'
    )
