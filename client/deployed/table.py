"""Finding a site's table, harmonizing it, and noticing when it changes."""

import hashlib
from functools import lru_cache
from pathlib import Path

from wardround import __version__
from wardround.client.answering.prepared import Prepared
from wardround.client.reading import find_dictionary, find_site_tables, read_table
from wardround.client.settings import SiteSettings
from wardround.client.settings_files import is_toml_name
from wardround.common.errors import InputError
from wardround.common.io.files import explained
from wardround.common.study.study import Study

LARGE = 20 * 10**6  # Bytes, from which a file is hashed again only when its size or its times have changed.


def locate(data: Path) -> tuple[Path, SiteSettings]:
    """`data` is a table, a folder with one table, or a site's TOML that names its table."""
    if data.is_dir():
        data, *others = find_site_tables(data, subfolders_matter=False).values()
        if others:
            raise InputError(f"{data} and {others[0]} are both tables. Keep one, or give --data.")
    data, settings = (
        SiteSettings.with_table(data) if is_toml_name(data.name) else (data, SiteSettings.beside(data))
    )
    if not data.is_file():
        raise InputError(f"There is no table at {data}. Put it there, or name it with --data.")
    return data, settings


def prepare(name: str, data: Path, study: Study) -> Prepared:
    table, settings = locate(data)
    return Prepared.of(name, read_table(table, settings), study, settings)


def describe_table(data: Path) -> str:
    """Reads it, to show that it can be read."""
    table, settings = locate(data)
    read_table(table, settings)
    return f"{table} can be read. The floor is {settings.floor}."


def identity(data: Path, study: Study) -> str:
    """Everything that the harmonized table depends on. Vocabularies are large, and go by size and time.

    A database's rows are no part of it: a run keeps the snapshot that its worker has read.
    """
    table, settings = locate(data)
    parts: list[object] = [__version__, study.digest, settings.model_dump_json(), table]
    for own, path in [(settings, table), *((own, own.data) for own in settings.tables.values())]:
        parts += map(_content, filter(None, [path, own.dictionary or (path and find_dictionary(path))]))
    for source in filter(None, [settings.athena, settings.ontology]):
        files = [path for path in (source, *sorted(source.glob("*"))) if path.is_file()]
        parts += [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _content(path: Path) -> bytes:
    with explained(f"read {path}", "Check the path and its owner."):
        about = path.stat()
        if about.st_size < LARGE:
            return _hash(path)
        return _hash_once(path, about.st_size, about.st_mtime_ns, about.st_ctime_ns)


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@lru_cache(maxsize=256)
def _hash_once(path: Path, *version: int) -> bytes:
    return _hash(path)
