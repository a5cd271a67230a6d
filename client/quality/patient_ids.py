"""Finding the column that names the patient, by its name and by its values."""

import re

import numpy as np
import pandas as pd

from wardround.client.quality.names import DATE_NAME, NUMBERING, OTHER_THING, Naming, patient_naming, spaced
from wardround.client.reading import Cells, Table
from wardround.client.reading.redcap import record_column
from wardround.client.reading.words import NO_YES, meaning
from wardround.common.protocol.records import Ints

_SAMPLE = 5000
_FEWEST_PATIENTS = 10  # Fewer values, or
_MOST_ROWS = 20  # more rows for each, may as well be hospitals or trials.
_FEWEST_REPEATS = 10
_AGREEMENT = 0.8  # the share of a patient's rows that must agree in age, birth date and sex
_AGE = re.compile(r"(patient |anchor )?(age|alter|edad|âge|idade|età)( (years?|yrs?|at \w+))?")
_BIRTH = re.compile(r"\b(dob|birth ?date|date of birth|birth ?year|year of birth|yob)\b")
_SEX = re.compile(r"(patient )?(sex[eo]?|gender|geschlecht|(fe)?male)")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w-]{4,}")


def patient_column(table: Table) -> str | None:
    """The column that names the patient, if any.

    The plainest name wins, and among equals the column whose values repeat most, since a patient has many stays.
    """
    if record := record_column(table):
        return record
    namings = {name: patient_naming(name, table.entry(name).description) for name in table.cells}
    for naming in (Naming.PLAIN, Naming.LIKELY, Naming.POSSIBLE, Naming.NONE):
        found = [name for name in table.cells if namings[name] == naming and _fits(table, name, naming)]
        if found:
            return min(found, key=lambda name: len(table.cells[name].distinct))
    return None


def _fits(table: Table, name: str, naming: Naming) -> bool:
    if naming == Naming.NONE and not _may_be_a_key(table, name):
        return False
    cells = table.cells[name]
    if cells.counts[cells.marks].sum() > len(table) / 2 or table.entry(name).labels:
        return False
    if cells.plain is not None and (np.modf(cells.plain)[0] > 0).any():
        return False
    values = np.count_nonzero(~cells.marks)
    many = values >= _FEWEST_PATIENTS and len(table) <= _MOST_ROWS * values
    if naming == Naming.PLAIN and values > 1:
        return True
    if naming != Naming.NONE and (many or values == len(table)):
        return True
    if naming != Naming.PLAIN and values <= 2 and any(meaning(text, NO_YES) == 0 for text in cells.texts):
        return False  # PID is also a disease.
    same = _same_person(table, cells)
    return same is not False if naming in (Naming.PLAIN, Naming.LIKELY) else bool(same)


def _may_be_a_key(table: Table, name: str) -> bool:
    """A cheap look at a column whose name says nothing of patients."""
    words = spaced(name)
    if DATE_NAME.search(words) or _BIRTH.search(words):
        return False
    if re.fullmatch(r"hosp(ital)? ?(no|num|number)", words):  # In Britain that is the patient's.
        return True
    if OTHER_THING.search(words) or OTHER_THING.search(spaced(table.entry(name).description)):
        return False
    first = table.cells[name].first
    is_leading = name == next(iter(table.cells)) and first.isdigit() and len(first) > 3
    return bool(re.search(rf"\b({NUMBERING}|hash)$|nummer$", words) or _CODE.fullmatch(first) or is_leading)


def _same_person(table: Table, cells: Cells) -> bool | None:
    """Whether rows that share a value share their age, birth date and sex, or None if that cannot be seen."""
    rows = np.flatnonzero(~cells.marks[cells.codes[:_SAMPLE]])
    groups = pd.factorize(cells.codes[rows])[0]
    firsts = rows[np.unique(groups, return_index=True)[1]][groups]
    later, earlier = rows[rows != firsts], firsts[rows != firsts]
    proven = False
    for name, trait in table.cells.items():
        words = spaced(name)
        if trait is cells or not (_AGE.fullmatch(words) or _BIRTH.search(words) or _SEX.fullmatch(words)):
            continue
        agree, pairs = _agreement(trait, later, earlier, is_age=bool(_AGE.fullmatch(words)))
        if pairs and agree < _AGREEMENT * pairs:
            return False
        # A ward may have one sex, but not one age.
        proven |= pairs >= _FEWEST_REPEATS and not _SEX.fullmatch(words) and len(trait.distinct) > 1
    return proven or None


def _agreement(trait: Cells, later: Ints, earlier: Ints, is_age: bool) -> tuple[int, int]:
    """How many pairs of rows agree, of how many that have both values."""
    known = ~trait.marks[trait.codes[later]] & ~trait.marks[trait.codes[earlier]]
    same = trait.codes[later] == trait.codes[earlier]
    if is_age:
        ages = trait.spellings.values[trait.codes]
        same |= np.abs(ages[later] - ages[earlier]) <= 2  # Patients age between visits.
    return int((same & known).sum()), int(known.sum())
