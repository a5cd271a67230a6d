"""Synonyms from an OHDSI Athena download and from an OWL or SKOS ontology."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path

from wardround.client.matching.athena import index_athena, look_up
from wardround.client.matching.ontology import read_ontology
from wardround.client.matching.terms import name_key, same_name

Finder = Callable[[str], list[list[str]]]  # From a name key to concepts, each with its own name first.

_MOST_SYNONYMS = 50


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
                finders.append(cache(partial(look_up, database)))
            found = {text: [name for find in finders for name in _names(text, find)] for text in set(texts)}
        return {text: names for text, names in found.items() if names}


def load_vocabulary(athena: Path | None = None, ontology: Path | None = None) -> Vocabulary:
    """Open an unzipped Athena download, which is indexed on first use, and an ontology file."""
    return Vocabulary(
        index_athena(Path(athena)) if athena else None, read_ontology(Path(ontology)) if ontology else {}
    )


def _names(text: str, find: Finder) -> list[str]:
    names = list(dict.fromkeys(chain(*_meant(text, find))))[:_MOST_SYNONYMS]
    return [name for name in names if any(same_name(own[0], names[0]) for own in _meant(name, find))]


def _meant(text: str, find: Finder) -> list[list[str]]:
    """The concept that a text clearly names, once for each vocabulary that repeats it, or else none."""
    key = name_key(text)
    concepts = [names for names in find(key) if name_key(names[0]) == key] or find(key)
    return concepts if len({name_key(names[0]) for names in concepts}) == 1 else []
