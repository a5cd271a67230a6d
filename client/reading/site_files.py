"""The sites in a folder that are more than one file: each is a TOML that names its tables or its database."""

import os
from pathlib import Path
from typing import Any

from wardround.client.settings_files import has_query, is_study, is_toml_name, table_stem
from wardround.common.errors import InputError
from wardround.common.io.files import read_toml


def sites_by_toml(folder: Path) -> tuple[dict[str, Path], set[str]]:
    """Each such site's TOML by the site's name, and the names in `folder` of all that these TOMLs use.

    The TOML stands in `folder` and gives the site its name, or it stands in a subfolder, which does.
    """
    sites: dict[str, Path] = {}
    claimed = set()
    for path, name in _tomls(folder):
        try:
            content = read_toml(path)
        except InputError:
            continue  # It is refused with the table that it is for.
        if is_study(content) or not content.keys() & {"tables", "database"}:
            continue
        used = [Path(os.path.normpath(path.parent.absolute() / file)) for file in _files(content)]
        home = Path(os.path.normpath(folder.absolute()))
        claimed |= {file.relative_to(home).parts[0] for file in used if home in file.parents}
        if "data" in content or has_query(content):
            if name in sites:
                raise InputError(f"{sites[name]} and {path} are both the site `{name}`. Remove one.")
            sites[name] = path
            claimed.add(path.relative_to(folder).parts[0])
    return sites, claimed


def _tomls(folder: Path) -> list[tuple[Path, str]]:
    found = []
    with os.scandir(folder) as entries:
        for entry in sorted((each for each in entries if each.name[0] != "."), key=lambda each: each.name):
            if entry.is_dir():
                found += [(path, entry.name) for path in sorted(Path(entry.path).glob("[!.]*.toml"))]
            elif is_toml_name(entry.name):
                found.append((folder / entry.name, table_stem(entry.name)))
    return found


def _files(section: dict[str, Any]) -> list[str]:
    files = [
        section[key] for key in ("data", "dictionary", "password_file") if isinstance(section.get(key), str)
    ]
    if str(section.get("url")).startswith("sqlite"):
        files.append(section["url"].partition(":///")[2])
    return files + [file for inner in section.values() if isinstance(inner, dict) for file in _files(inner)]
