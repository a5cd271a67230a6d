"""An OWL or SKOS ontology, as the names of each concept."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardround.client.matching.terms import name_key
from wardround.common.errors import InputError

MAX_ONTOLOGY_BYTES = 200_000_000
_SYNTAXES = {".owl": "xml", ".rdf": "xml", ".xml": "xml", ".ttl": "turtle", ".nt": "nt"}
_EXACT_SYNONYM = "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym"


def read_ontology(path: Path) -> dict[str, list[list[str]]]:
    from rdflib import OWL, RDF, RDFS, SKOS, Graph, URIRef

    cure = "Save the ontology as RDF/XML (.owl, .rdf), Turtle (.ttl) or N-Triples (.nt)."
    if path.suffix.lower() not in _SYNTAXES:  # JSON-LD is left out because reading it can fetch addresses.
        raise InputError(f"{path} is not in a known format. {cure}")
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
        raise InputError(f"{path} has no class or concept. {cure}")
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
