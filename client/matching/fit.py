"""What two dictionaries say about values: levels, types and units."""

import re

from wardround.client.matching.terms import Term
from wardround.client.reading.units import conversion, is_unit, split_unit

_MOST_LEVELS = 5_000
_NUMBER_TYPES = {"number", "regression", "numeric", "integer", "float"}
_LETTER = re.compile(r"[^\W\d_]")


def level_labels(term: Term) -> list[str]:
    """The levels that are words, and no codes or measurements."""
    return [value for value in term.values[:_MOST_LEVELS] if _LETTER.search(value)]


def holds_numbers(term: Term) -> bool:
    return term.type.lower() in _NUMBER_TYPES


def misfit(source: Term, reference: Term) -> bool:
    """Whether the dictionaries show that a column's values cannot serve as the reference's."""
    if holds_numbers(reference) and not holds_numbers(source) and level_labels(source):
        return True
    if source.type and reference.type and (source.type == "date") != (reference.type == "date"):
        return True
    have, want = (term.unit or split_unit(term.name)[1] for term in (source, reference))
    analyte = f"{reference.name} {reference.description}"
    return is_unit(have) and is_unit(want) and conversion(have, want, analyte) is None
