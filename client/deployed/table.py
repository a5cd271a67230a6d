"""Finding a site's table, and keeping it harmonized on the site's own disk between messages."""

import hashlib
from pathlib import Path

import numpy as np

from wardround import __version__
from wardround.client.answering.prepared import Facts, Prepared
from wardround.client.reading import find_dictionary, find_site_tables, read_table
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, atomic, explained
from wardround.common.study.study import Study


def locate(data: Path) -> tuple[Path, SiteSettings]:
    """`data` is a table, a folder with one table, or a site's TOML that names its table."""
    if data.suffix.lower() == ".toml":
        data, settings = SiteSettings.with_table(data)
    else:
        if data.is_dir():
            data, *others = find_site_tables(data, subfolders_matter=False).values()
            if others:
                raise InputError(f"{data} and {others[0]} are both tables. Keep one, or give --data.")
        settings = SiteSettings.beside(data)
    if not data.is_file():
        raise InputError(f"There is no table at {data}. Put it there, or name it with --data.")
    return data, settings


def prepare(name: str, data: Path, study: Study) -> Prepared:
    table, settings = locate(data)
    return Prepared.of(name, read_table(table, settings), study, settings)


def prepare_cached(name: str, data: Path, study: Study, cache: Path) -> Prepared:
    key = _key(data, study)
    if cache.exists():
        with np.load(cache) as stored:
            if stored.get("key") == key:
                facts = Facts.model_validate_json(stored["facts"].item())
                return Prepared(
                    name,
                    study,
                    facts,
                    stored["values"],
                    stored["patient"],
                    stored.get("ids"),
                    stored["extras"],
                )
    made = prepare(name, data, study)
    if _key(data, study) == key:  # Unless an export replaced the file while it was read.
        with atomic(cache, overwrite=True, mode=PRIVATE) as draft:
            ids = {} if made.ids is None else {"ids": made.ids}
            arrays = {"values": made.values, "patient": made.patient, "extras": made.extras} | ids
            np.savez(draft, allow_pickle=False, key=key, facts=made.facts.model_dump_json(), **arrays)
    return made


def _key(data: Path, study: Study) -> str:
    """Everything that the harmonized table depends on. Vocabularies are large, and go by size and time."""
    table, settings = locate(data)
    parts: list[object] = [__version__, study.digest, settings.model_dump_json(), table]
    for path in filter(None, [table, settings.dictionary or find_dictionary(table)]):
        with explained(f"read {path}", "Check the path and its owner."), path.open("rb") as file:
            parts.append(hashlib.file_digest(file, "sha256").digest())
    for source in filter(None, [settings.athena, settings.ontology]):
        files = [path for path in (source, *sorted(source.glob("*"))) if path.is_file()]
        parts += [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
