"""What a column holds, judged from its own cells and its dictionary entry."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal, cast

import numpy as np

from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.quality.names import (
    AMOUNT_NAME,
    DATE_NAME,
    ID_NAME,
    KIND_NAME,
    may_name_a_patient,
    spaced,
)
from wardround.client.reading import Table
from wardround.client.reading.numbers import Numbers, parse
from wardround.client.reading.words import NO_YES, is_missing, meaning, value_key
from wardround.common.records import Flags, Floats, Ints

Kind = Literal["number", "binary", "category", "date", "text", "identifier", "empty"]
NO_MEASUREMENT = ("date", "text", "identifier")

_SAMPLE = 2000
_MAX_CODES = 6  # Whole numbers with more distinct values than this are taken for a measurement.
_MAX_NAMED_CODES = 20  # The same, where the name speaks of kinds.
_MANY_LEVELS = 60
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?([-/.]\d\d?([ T].*)?)?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?"
    r"|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?"
    r"|(\d\d?\.?[- /]?)[^\W\d]{3,9}\.?[- /,]*\d{2,4}(\W.*)?|[^\W\d]{3,9}\.? \d\d?,? \d{4}.*",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"-?[\d.]+")
_MONTH = re.compile(r"[^\W\d]{3}[- ](\d\d|\d{4})")


@dataclass(frozen=True)
class Levels:
    """A column's values once spellings are merged and codes have their labels."""

    names: list[str]
    rows: Ints  # Each row's position in `names`, or -1 where it is missing.

    @cached_property
    def counts(self) -> Ints:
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
    def missing(self) -> Flags:
        if self.numbers:
            return np.isnan(self.numbers.values) & ~self.numbers.unreadable
        return self.levels.rows < 0

    @cached_property
    def ordered(self) -> Floats:
        """The finite numbers, rising."""
        values = self.numbers.values if self.numbers else np.empty(0)
        return np.sort(values[np.isfinite(values)])

    @cached_property
    def distinct(self) -> Floats:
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
        if stated in NO_MEASUREMENT:
            return cast(Kind, stated)
        name = spaced(self.name)
        named_id = bool(ID_NAME.search(name) or ID_NAME.search(spaced(self.entry.description)[-25:]))
        return self._kind_of_numbers(name, named_id) if self.numbers else self._kind_of_words(name, named_id)

    def _kind_of_numbers(self, name: str, named_id: bool) -> Kind:
        distinct, count = self.distinct, len(self.ordered)
        if not count:
            return "number"
        whole = bool((distinct == np.round(distinct)).all())
        if DATE_NAME.search(name) and distinct[0] > 10_000:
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
        distinct, texts = self.distinct, [spaced(self.name), spaced(self.entry.description)]
        if not 1 < len(distinct) <= _MAX_NAMED_CODES or (distinct % 1).any():
            return False
        if self.entry.type == "number" or self.table.unit(self.name) or any(map(AMOUNT_NAME.search, texts)):
            return False
        if any(map(KIND_NAME.search, texts)):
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
            DATE_NAME.search(name) or 2 * len([*filter(_MONTH.fullmatch, sample)]) > len(sample)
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


def _is_count(ordered: Floats) -> bool:
    """Whether values get ever rarer as they rise."""
    counts = np.unique(ordered, return_counts=True)[1]
    return bool(len(counts) > 2 and (np.diff(counts) <= 0).all() and counts[-1] < len(ordered) / 10)
