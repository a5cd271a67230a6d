"""An OHDSI Athena download, as an index of names on disk."""

import csv
import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from wardround.client.matching.terms import name_key
from wardround.common.errors import InputError
from wardround.common.io.files import atomic

INDEX_FORMAT = 1
_LONGEST_NAME = 120


def look_up(database: sqlite3.Connection, key: str) -> list[list[str]]:
    query = """SELECT concept, name FROM names
               WHERE concept IN (SELECT concept FROM names WHERE key = ? LIMIT 100) ORDER BY rowid"""
    concepts = defaultdict(list)
    for concept, name in database.execute(query, [key]):
        concepts[concept].append(name)
    return list(concepts.values())


def index_athena(folder: Path) -> Path:
    concepts, synonyms = folder / "CONCEPT.csv", folder / "CONCEPT_SYNONYM.csv"
    if not concepts.is_file():
        raise InputError(f"{folder} has no CONCEPT.csv. Unzip the Athena download and name its folder.")
    stamps = [
        (p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in (concepts, synonyms) if p.exists()
    ]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wardround"
    index = home / f"athena-{INDEX_FORMAT}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.sqlite"
    if not index.exists():
        with atomic(index, overwrite=True) as draft, closing(sqlite3.connect(draft)) as database:
            database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE names (key, concept, name)")
            rows = ((name_key(name), concept, name) for concept, name in _athena_names(concepts, synonyms))
            database.executemany("INSERT INTO names VALUES (?, ?, ?)", rows)
            database.executescript(
                "CREATE INDEX by_key ON names (key); CREATE INDEX by_id ON names (concept)"
            )
    return index


def _athena_names(concepts: Path, synonyms: Path) -> Iterator[tuple[str, str]]:
    left_out = set()
    columns = ["concept_id", "concept_name", "vocabulary_id", "concept_code", "invalid_reason"]
    for concept, name, vocabulary, code, invalid in _stream(concepts, columns):
        if invalid or len(name) > _LONGEST_NAME:
            left_out.add(concept)
            continue
        yield concept, name
        if vocabulary == "LOINC":  # Laboratory exports often name a column by its code.
            yield concept, code
    if synonyms.exists():
        for concept, name in _stream(synonyms, ["concept_id", "concept_synonym_name"]):
            # LOINC's lists of keywords, set off by semicolons, are no names.
            if concept not in left_out and ";" not in name and len(name) <= _LONGEST_NAME:
                yield concept, name


def _stream(path: Path, columns: list[str]) -> Iterator[list[str]]:
    """Athena quotes nothing, so a quotation mark in a name must not start a quoted field."""
    cure = "Use the file as Athena gives it: UTF-8, separated by tabs."
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            header = [name.lower() for name in next(rows, [])]
            if absent := [column for column in columns if column not in header]:
                raise InputError(f"{path} has no column `{absent[0]}`. {cure}")
            places = [header.index(column) for column in columns]
            for row in filter(None, rows):
                if len(row) != len(header):
                    raise InputError(f"{path}: line {rows.line_num} does not fit the header. {cure}")
                yield [row[place] for place in places]
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. {cure}") from None
