"""What a column holds, judged from its own cells and its dictionary entry."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wardround.client.reading import Table
from wardround.client.reading.numbers import Numbers, parse
from wardround.client.reading.words import NO_YES, is_missing, meaning, value_key

Kind = Literal["number", "binary", "category", "date", "text", "identifier", "empty"]

_SAMPLE = 2000
_MAX_CODES = 6  # Whole numbers with more distinct values than this are taken for a measurement.
_MAX_NAMED_CODES = 20  # The same, where the name speaks of kinds.
_MANY_LEVELS = 60
_KIND_NAME = re.compile(
    r"\b(mode|type|kind|group|category|code|disposition|destination|source|route|method|reason|cause"
    r"|race|ethnicity|marital|occupation|religion|language|insurance|region|country|ward|department"
    r"|specialty|diagnosis|location)$"
    r"|^(mode|type|kind|route|method|reason|cause|source|place|country) (of|for)\b"
)
_AMOUNT_NAME = re.compile(
    r"\b(n|no|num|number|count|score|scale|total|per|times|(hour|day|week|month|year)s?)\b"
)
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?([-/.]\d\d?([ T].*)?)?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?"
    r"|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?"
    r"|(\d\d?\.?[- /]?)[^\W\d]{3,9}\.?[- /,]*\d{2,4}(\W.*)?|[^\W\d]{3,9}\.? \d\d?,? \d{4}.*",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"-?[\d.]+")
_MONTH = re.compile(r"[^\W\d]{3}[- ](\d\d|\d{4})")
_DATE_NAME = re.compile(r"\b(date|datum|dob|fecha|timestamp)\b|(birth|visit|admit|admission)date")
_ID_NAME = re.compile(
    r"\b(id|identifier|mrn|ssn|seqn|uuid|guid|phone|zip|postcode|e ?mail|unnamed 0)\b"
    r"|\b(u?p|pt|pat|u?subj?|subject|case|record|study|site|cent(er|re)|hospital|ward|visit|unique\w*)id\b"
    r"|(patient|stay|encounter|person)id\b|^((first|last|full|patient|sur) ?)?name$"
    r"|^(patient|subject|participant|record)$"
    r"|\b(patient|pat|hosp|hospital|record|case|subject|sequence|cent(er|re)|nhs|chart)"
    r" ?(no|nr|nbr|num|number)$"
)
_PATIENT_NAME = re.compile(r"patient|\bpat|pid\b|subj|record|mrn|participant|person|seqn|^(study )?id$")


@dataclass(frozen=True)
class Levels:
    """A column's values once spellings are merged and codes have their labels."""

    names: list[str]
    rows: NDArray[np.intp]  # Each row's position in `names`, or -1 where it is missing.

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.rows + 1, minlength=len(self.names) + 1)[1:]


class Profile:
    """Raises AmbiguousNumber where the column's numbers cannot be read without a setting."""

    def __init__(
        self, table: Table, name: str, missing: Collection[str] = (), *, as_text: bool = False
    ) -> None:
        self.table, self.name, self.entry, self.cells = table, name, table.entry(name), table.cells[name]
        self._codes = [*missing, *self.entry.missing]
        self.numbers: Numbers | None = None if as_text else self._as_numbers()

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        if self.numbers:
            return np.isnan(self.numbers.values) & ~self.numbers.unreadable
        return self.levels.rows < 0

    @cached_property
    def ordered(self) -> NDArray[np.float64]:
        """The finite numbers, rising."""
        values = self.numbers.values if self.numbers else np.empty(0)
        return np.sort(values[np.isfinite(values)])

    @cached_property
    def distinct(self) -> NDArray[np.float64]:
        return self.ordered[np.diff(self.ordered, prepend=-np.inf) > 0]

    @cached_property
    def levels(self) -> Levels:
        texts, labels = self.cells.texts, self.entry.labels
        if len(texts) > _SAMPLE:  # Free text or identifiers, whose spellings are not worth merging.
            kept = ~self.cells.marks & ~np.isin(texts, self._codes) if self._codes else ~self.cells.marks
            positions = np.where(kept, kept.cumsum() - 1, -1)
            return Levels(list(compress(texts, kept.tolist())), positions[self.cells.codes])
        keys = [value_key(text) for text in texts]
        plain = [key if _DIGITS.fullmatch(key) else text for key, text in zip(keys, texts, strict=True)]
        shown = [labels.get(key) or text for key, text in zip(keys, plain, strict=True)]
        absent = {value_key(code) for code in self._codes}
        real = {value_key(text) for text in shown if not is_missing(text)}
        # "None" is a fair treatment, but among numbers, or among yes and no, it is a gap.
        strict = all(parse(key) or meaning(key, NO_YES) is not None for key in real) and not labels
        strict = strict and "+" not in real
        names: dict[str, tuple[int, str]] = {}
        positions = np.full(len(texts), -1)
        for at in np.argsort(-self.cells.counts, kind="stable").tolist():
            key = value_key(shown[at])
            if not ({key, keys[at]} & absent or is_missing(shown[at], among_levels=not strict)):
                positions[at] = names.setdefault(key, (len(names), " ".join(shown[at].split())))[0]
        return Levels([name for _, name in names.values()], positions[self.cells.codes])

    def _as_numbers(self) -> Numbers | None:
        if self.cells.plain is None:
            sample = self.cells.array[:: len(self.table) // _SAMPLE + 1].unique().to_pylist()
            words = [text for text in sample if text and not is_missing(text)]
            if words and not any(map(parse, words)):
                return None
        numbers = self.table.numbers(self.name, self._codes)
        good, bad = np.count_nonzero(~np.isnan(numbers.values)), np.count_nonzero(numbers.unreadable)
        if not bad + numbers.bounds:
            return numbers if good else None
        if len(self.cells.distinct) <= 12 and bad + numbers.bounds > 0.3 * (good + bad):
            return None  # Bands, such as <50, 50-70 and >70.
        return numbers if good > 1.5 * bad else None

    @cached_property
    def kind(self) -> Kind:
        stated = self.entry.type
        if self.missing.all():
            return "empty"
        if stated in ("date", "text", "identifier"):
            return "date" if stated == "date" else "text" if stated == "text" else "identifier"
        name = _words(self.name)
        named_id = bool(_ID_NAME.search(name) or _ID_NAME.search(_words(self.entry.description)[-25:]))
        return self._kind_of_numbers(name, named_id) if self.numbers else self._kind_of_words(name, named_id)

    def _kind_of_numbers(self, name: str, named_id: bool) -> Kind:
        distinct, count = self.distinct, len(self.ordered)
        if not count:
            return "number"
        whole = bool((distinct == np.round(distinct)).all())
        if _DATE_NAME.search(name) and distinct[0] > 10_000:
            return "date"
        if whole and ((named_id and len(distinct) > min(_MAX_CODES, count - 1)) or self._is_serial()):
            return "identifier"
        if self.entry.type == "number" or self.table.unit(self.name):
            return "number"
        labelled = np.isin(self.ordered, [n.value for code in self.entry.labels if (n := parse(code))])
        if set(distinct[:3]) <= {0, 1}:
            return "binary"
        if labelled.mean() > 0.9 and len(distinct) <= len(self.entry.labels) + 2:
            return "binary" if len(distinct) == 2 else "category"
        if self.holds_codes:
            return "binary" if len(distinct) == 2 else "category"
        if not whole or len(distinct) > _MAX_CODES or distinct[0] < -9 or np.median(distinct) > 9:
            return "number"
        if distinct[0] == 0 and _is_count(self.ordered):
            return "number"
        return "binary" if len(distinct) == 2 else "category"

    @cached_property
    def holds_codes(self) -> bool:
        """Whether bare numbers are plainly no amounts: by their name, or as answers 1, 2 beside 7 and 9."""
        distinct, texts = self.distinct, [_words(self.name), _words(self.entry.description)]
        if not 1 < len(distinct) <= _MAX_NAMED_CODES or (distinct % 1).any():
            return False
        if self.entry.type == "number" or self.table.unit(self.name) or any(map(_AMOUNT_NAME.search, texts)):
            return False
        if any(map(_KIND_NAME.search, texts)):
            return True
        answers = self.ordered[~np.isin(self.ordered, [c for c in suspected_codes(self.ordered) if c > 0])]
        if not 0 < len(answers) < len(self.ordered):
            return False
        return bool(answers[0] in (0, 1) and answers[-1] - answers[0] < _MAX_CODES and not _is_count(answers))

    def _is_serial(self) -> bool:
        """Whole numbers that never repeat, and are a row count or too long for a measurement."""
        count, low, high = len(self.ordered), self.distinct[0], self.distinct[-1]
        if len(self.distinct) < count or count < max(20, 0.9 * len(self.table)):
            return False
        assert self.numbers
        rising = bool((self.numbers.values[np.isfinite(self.numbers.values)] == self.ordered).all())
        dense = high - low < 3 * count and (count > 120 or not 1 < low < 1000)
        return bool(dense or (low >= 1000 and rising) or (low >= 1e7 and high < 10 * low))

    def _kind_of_words(self, name: str, named_id: bool) -> Kind:
        names, counts = self.levels.names, self.levels.counts
        sample = names[:100]
        if 2 * sum(bool(_DATE.fullmatch(text)) for text in sample) > len(sample):
            return "date"
        if len(names) > 12 and (
            _DATE_NAME.search(name) or 2 * len([*filter(_MONTH.fullmatch, sample)]) > len(sample)
        ):
            return "date"
        varied = len(names) > max(_MAX_CODES, counts.sum() / 2)
        if named_id and (len(names) > _MAX_CODES or counts.max() == 1):
            return "identifier"
        if varied or (len(names) > _MANY_LEVELS and counts[counts >= 5].sum() < 0.95 * counts.sum()):
            return "identifier" if varied and not any(" " in text for text in sample) else "text"
        return "binary" if len(names) == 2 else "category"


def patient_column(table: Table) -> str | None:
    """The column that seems to name the patient: of those named so, the one whose values repeat most."""
    named = (Profile(table, name) for name in table.cells if may_name_a_patient(name))
    sizes = {
        p.name: len(p.cells.distinct) for p in named if p.kind == "identifier" and p.missing.mean() < 0.5
    }
    return min(sizes, key=sizes.__getitem__, default=None)


def may_name_a_patient(name: str) -> bool:
    return bool(_PATIENT_NAME.search(_words(name)))


def suspected_codes(ordered: NDArray[np.float64]) -> dict[float, int]:
    """The usual codes for missing that stand apart from the other values, with their counts."""
    if len(ordered) < 10:
        return {}

    def count(value: float) -> int:
        return int(np.searchsorted(ordered, value, "right") - np.searchsorted(ordered, value, "left"))

    found, rest = {}, ordered
    lows = {-1.0, *(-float(digit * length) for digit in "789" for length in range(1, 6))}
    while len(rest) and rest[0] in lows:
        found[float(rest[0])], rest = count(rest[0]), rest[count(rest[0]) :]
    if len(rest) and rest[0] < 0:  # Among other negative values, only a far one is a code.
        found = {code: rows for code, rows in found.items() if code < 3 * rest[0] and code < -9}
    elif (
        len(rest) and rest[-1] <= 1 and set(found) == {-1.0} and np.isin(rest, [0, 1]).all() and 0 not in rest
    ):
        found = {}  # The coding -1/1.
    highs = {97.0, 98.0, 997.0, 998.0, *(float(digit * length) for digit in "789" for length in range(1, 8))}
    tops = {}
    while len(rest) and rest[-1] in highs:
        tops[float(rest[-1])], rest = count(rest[-1]), rest[: -count(rest[-1])]
    if not len(rest):
        return found
    found |= {code: rows for code, rows in tops.items() if code >= max(1.4 * rest[-1], rest[-1] + 2)}
    positive = rest[count(0) :]
    if rest[0] == 0 and len(steps := np.diff(np.unique(positive))) >= 10:
        apart = positive[len(positive) // 100] > max(
            0.25 * positive[len(positive) // 2], 8 * np.median(steps)
        )
        found |= {0.0: count(0)} if apart else {}
    return found


def _is_count(ordered: NDArray[np.float64]) -> bool:
    """Whether values get ever rarer as they rise."""
    counts = np.unique(ordered, return_counts=True)[1]
    return bool(len(counts) > 2 and (np.diff(counts) <= 0).all() and counts[-1] < len(ordered) / 10)


@lru_cache(maxsize=1 << 16)
def _words(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower().split())
