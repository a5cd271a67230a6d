"""Data dictionaries: a row for each column, in REDCap's layout or a plain one."""

import html
import re
from functools import lru_cache

from wardround.client.reading.cells import Entry
from wardround.client.reading.numbers import parse
from wardround.client.reading.table import Table
from wardround.client.reading.units import is_unit
from wardround.client.reading.units.labels import unknown_unit
from wardround.client.reading.words import value_key
from wardround.common.errors import InputError

# The headers under which each fact may stand, reduced to their letters.
_HEADERS = {
    "name": "variablefieldname fieldname variablename variable columnname column name field",
    "description": "fieldlabel variablelabel description label",
    "type": "fieldtype type datatype",
    "values": "choicescalculationsorsliderlabels selectchoicesorcalculations "
    "values valuelabels levels choices codes",
    "unit": "unit units",
    "note": "fieldnote",
    "validation": "textvalidationtypeorshowslidernumber",
    "low": "min minimum",
    "high": "max maximum",
    "expected_low": "textvalidationmin",
    "expected_high": "textvalidationmax",
    "identifier": "identifier",
    "missing": "missing missingcodes missingvalues",
}
_TYPES = {
    "number": "number numeric integer int float double decimal continuous calc slider",
    "binary": "binary boolean bool yesno truefalse checkbox",
    "category": "category categorical nominal ordinal factor radio dropdown",
    "date": "date datetime time",
    "text": "notes file descriptive email phone",
    "identifier": "identifier id",
}
_TYPE_OF = {word: kind for kind, words in _TYPES.items() for word in words.split()}
_CHOICE = re.compile(r"\s*(-?[\w.]+)\s*[,=:]\s*(.*?)\s*", re.DOTALL)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


def is_dictionary(table: Table) -> bool:
    """Whether a table describes columns rather than patients."""
    found = _headers(table)
    if "name" not in found or len(found) < 2:
        return False
    return "validation" in found or 2 * len(found) > len(table.cells)


def read_entries(dictionary: Table) -> dict[str, Entry]:
    found = _headers(dictionary)
    if "name" not in found:
        raise InputError(
            f"{dictionary.source} is named like a data dictionary, but has no column `name` or `variable`. "
            "Add one, or rename the file."
        )
    columns = (dictionary.cells[name] for name in found.values())
    entries = {}
    for row in zip(*([cells.texts[code] for code in cells.codes.tolist()] for cells in columns), strict=True):
        facts = dict.fromkeys(_HEADERS, "") | dict(zip(found, row, strict=True))
        entry = _entry(**facts)
        if facts["type"] == "checkbox":  # REDCap exports one column of 0 and 1 for each choice.
            for code, label in entry.labels.items():
                name = f"{facts['name']}___{code.replace('-', '_')}"
                entries[name] = Entry(f"{entry.description}: {label}", type="binary")
        elif facts["name"] and facts["type"] != "descriptive":
            entries[facts["name"]] = entry
    return entries


def _headers(table: Table) -> dict[str, str]:
    names = {re.sub("[^a-z]", "", name.lower()): name for name in table.cells}
    found = {fact: [names[key] for key in keys.split() if key in names] for fact, keys in _HEADERS.items()}
    return {fact: names[0] for fact, names in found.items() if names}


@lru_cache(maxsize=1 << 12)  # Sites often share a dictionary.
def _entry(**facts: str) -> Entry:
    words = (re.split("[_ ]", facts[fact].lower())[0] for fact in ("type", "validation"))
    kind = next((_TYPE_OF[word] for word in words if word in _TYPE_OF), "")
    note = facts["note"].strip("()[] ").removeprefix("in ")
    return Entry(
        description=_plain(facts["description"]),
        unit=facts["unit"] or (note if is_unit(note) else unknown_unit(f"({note})")),
        type="identifier" if facts["identifier"].lower() in ("y", "yes") else kind,
        labels={} if facts["type"] in ("calc", "slider", "sql") else _labels(facts["values"]),
        range=_limits(facts["low"], facts["high"]),
        expected=_limits(facts["expected_low"], facts["expected_high"]),
        missing=tuple(code.strip() for code in re.split("[|;]", facts["missing"]) if code.strip()),
    )


def _limits(lowest: str, highest: str) -> tuple[float, float] | None:
    low, high = parse(lowest), parse(highest)
    return (low.value, high.value) if low and high and low.value < high.value else None


def _labels(choices: str) -> dict[str, str]:
    """Read `0, No | 1, Yes`, `0=No; 1=Yes`, `0=No, 1=Yes`, or bare levels such as `mild|severe`."""
    between = r"\|" if "|" in choices else r";|\n|,(?=\s*-?\w+\s*[=:])"
    parts = [part.strip() for part in re.split(between, choices) if part.strip()]
    coded = [found for part in parts if (found := _CHOICE.fullmatch(part))]
    if len(coded) == len(parts):
        return {value_key(found[1]): _plain(found[2]) for found in coded}
    return {value_key(part): part for part in parts} if len(parts) > 1 else {}


def _plain(label: str) -> str:
    return " ".join(html.unescape(_TAG.sub(" ", label)).split())
