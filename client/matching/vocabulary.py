"""Synonyms from an OHDSI Athena download and from an OWL or SKOS ontology."""

import csv
import hashlib
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from wardround.client.matching.terms import name_key, same_name
from wardround.common.errors import InputError
from wardround.common.files import atomic

Finder = Callable[[str], list[list[str]]]  # From a name key to concepts, each with its own name first.

INDEX_FORMAT = 1
MAX_ONTOLOGY_BYTES = 200_000_000
_LONGEST_NAME = 120
_MOST_SYNONYMS = 50
_SYNTAXES = {".owl": "xml", ".rdf": "xml", ".xml": "xml", ".ttl": "turtle", ".nt": "nt"}
_EXACT_SYNONYM = "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym"


@dataclass(frozen=True)
class Vocabulary:
    """Athena's `index` on disk, and for each name key the ontology's `concepts` as lists of names."""

    index: Path | None = None
    concepts: dict[str, list[list[str]]] = field(default_factory=dict)

    def synonyms(self, texts: Iterable[str]) -> dict[str, list[str]]:
        """The names of the concept that each text names. A name that two concepts share joins nothing."""
        with closing(sqlite3.connect(self.index or ":memory:")) as database:
            finders: list[Finder] = [lambda key: self.concepts.get(key, [])]
            if self.index:
                finders.append(cache(partial(_look_up, database)))
            found = {text: [name for find in finders for name in _names(text, find)] for text in set(texts)}
        return {text: names for text, names in found.items() if names}


def load_vocabulary(athena: Path | None = None, ontology: Path | None = None) -> Vocabulary:
    """Open an unzipped Athena download, which is indexed on first use, and an ontology file."""
    return Vocabulary(
        _index_athena(Path(athena)) if athena else None, _read_ontology(Path(ontology)) if ontology else {}
    )


def _names(text: str, find: Finder) -> list[str]:
    names = list(dict.fromkeys(chain(*_meant(text, find))))[:_MOST_SYNONYMS]
    return [name for name in names if any(same_name(own[0], names[0]) for own in _meant(name, find))]


def _meant(text: str, find: Finder) -> list[list[str]]:
    """The concept that a text clearly names, once for each vocabulary that repeats it, or else none."""
    key = name_key(text)
    concepts = [names for names in find(key) if name_key(names[0]) == key] or find(key)
    return concepts if len({name_key(names[0]) for names in concepts}) == 1 else []


def _look_up(database: sqlite3.Connection, key: str) -> list[list[str]]:
    query = """SELECT concept, name FROM names
               WHERE concept IN (SELECT concept FROM names WHERE key = ? LIMIT 100) ORDER BY rowid"""
    concepts = defaultdict(list)
    for concept, name in database.execute(query, [key]):
        concepts[concept].append(name)
    return list(concepts.values())


def _index_athena(folder: Path) -> Path:
    concepts, synonyms = folder / "CONCEPT.csv", folder / "CONCEPT_SYNONYM.csv"
    if not concepts.is_file():
        raise InputError(f"{folder} holds no CONCEPT.csv. Unzip the Athena download and name its folder.")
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


def _read_ontology(path: Path) -> dict[str, list[list[str]]]:
    from rdflib import OWL, RDF, RDFS, SKOS, Graph, URIRef

    cure = "Save the ontology as RDF/XML (.owl, .rdf), Turtle (.ttl) or N-Triples (.nt)."
    if path.suffix.lower() not in _SYNTAXES:  # JSON-LD is left out because reading it can fetch addresses.
        raise InputError(f"{path} is in no known format. {cure}")
    if not path.is_file():
        raise InputError(f"Cannot read {path}. Check the path.")
    if path.stat().st_size > MAX_ONTOLOGY_BYTES:
        raise InputError(f"{path} is over {MAX_ONTOLOGY_BYTES // 10**6} MB. Extract the part that you need.")
    try:
        graph = Graph().parse(data=path.read_bytes(), format=_SYNTAXES[path.suffix.lower()])
    except Exception as error:  # Each of rdflib's parsers has errors of its own.
        raise InputError(f"Cannot read {path}: {str(error)[:200]}. {cure}") from None

    names = defaultdict(list)
    for label in (SKOS.prefLabel, RDFS.label, SKOS.altLabel, SKOS.hiddenLabel, URIRef(_EXACT_SYNONYM)):
        for entity, text in sorted(graph.subject_objects(label)):
            names[entity].append(str(text))
    for kind in (OWL.Class, OWL.DatatypeProperty, OWL.ObjectProperty, SKOS.Concept):
        for entity in graph.subjects(RDF.type, kind):
            if isinstance(entity, URIRef) and entity not in names:
                names[entity].append(re.split("[#/]", entity)[-1])
    if not names:
        raise InputError(f"{path} names no class or concept. {cure}")
    links = (OWL.equivalentClass, OWL.equivalentProperty, OWL.sameAs, SKOS.exactMatch)
    return _merge(names, [pair for link in links for pair in graph.subject_objects(link)])


def _merge(names: Mapping[Any, list[str]], equivalent: list[tuple[Any, Any]]) -> dict[str, list[list[str]]]:
    """Join equivalent entities into one concept each, and list the concepts by their names' keys."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(names)
    for one, other in equivalent:
        if one in names and other in names:
            groups.merge(one, other)
    concepts = defaultdict(list)
    for group in groups.subsets():
        own = [name for entity in sorted(group) for name in names[entity]]
        for key in set(map(name_key, own)):
            concepts[key].append(own)
    return dict(concepts)
