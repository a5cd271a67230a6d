"""What a column holds, judged from its own cells and its dictionary entry."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal, cast

import numpy as np

from wardround.client.quality import forms, names
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.quality.names import Naming, patient_naming, spaced
from wardround.client.quality.patient_ids import patient_column as patient_column
from wardround.client.reading import Table
from wardround.client.reading.numbers import Numbers, parse
from wardround.client.reading.words import NO_YES, is_missing, labels_a_gap, meaning, value_key
from wardround.client.reading.written import are_titres, without_flag
from wardround.common.protocol.records import Flags, Floats, Ints

ColumnKind = Literal["number", "binary", "category", "date", "text", "identifier", "empty"]
NO_MEASUREMENT = ("date", "text", "identifier")

_SAMPLE = 2000
_FIRST = 200  # cells, by which their form is judged
_MAX_CODES = 6  # Whole numbers with more distinct values than this are taken for a measurement.
_MAX_NAMED_CODES = 20  # The same, where the name speaks of kinds.
_FEW_LEVELS = 12
_MANY_LEVELS = 60
_FIRST_DAY = 10_000  # Spreadsheets count days from 1900, and SAS from 1960.
_FEWEST_CODES = 5  # So many cells such as V58.61 among numbers are not typing errors.
_LONG_ID = (1e15, 1e40)  # Whole numbers this long differ in digits that a float does not keep.
_DIGITS = re.compile(r"-?[\d.]+")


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
        self.table = table.home(name)
        self.name = name
        self.entry = table.entry(name)
        self.cells = table.cells[name]
        self._codes = [*missing, *self.entry.missing]
        self.numbers: Numbers | None = None if as_text else self._as_numbers()
        # Such as diagnoses, whose spelling is their value: 0389, 428.0.
        self.is_code = (
            self._are_codes(self.numbers) if self.numbers else forms.are_diagnoses(self._first_texts)
        )
        self._is_long_id = self.numbers is not None and self._are_long_ids(self.numbers)
        if self.is_code or self._is_long_id:
            self.numbers = None
            self.ordered = self.distinct = np.empty(0)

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
        return np.append(self.ordered[:1], self.ordered[1:][self.ordered[1:] > self.ordered[:-1]])

    @cached_property
    def levels(self) -> Levels:
        texts, labels = self.cells.texts, self.entry.labels
        if len(texts) > _SAMPLE:  # Free text or identifiers, whose spellings are not worth merging.
            kept = ~self.cells.marks & ~np.isin(texts, self._codes) if self._codes else ~self.cells.marks
            positions = np.where(kept, kept.cumsum() - 1, -1)
            return Levels(list(compress(texts, kept.tolist())), positions[self.cells.codes])
        keys = [value_key(text) for text in texts]
        plain = [
            key if _DIGITS.fullmatch(key) and not self.is_code else text
            for key, text in zip(keys, texts, strict=True)
        ]
        shown = [labels.get(key) or text for key, text in zip(keys, plain, strict=True)]
        absent = {value_key(code) for code in self._codes}
        real = {value_key(text) for text in shown if not is_missing(text)}
        # "None" is a fair treatment, but among numbers, or among yes and no, it is a gap.
        strict = all(parse(key) or meaning(key, NO_YES) is not None for key in real) and not labels
        strict = strict and "+" not in real
        found: dict[str, tuple[int, str]] = {}
        positions = np.full(len(texts), -1)
        for at in np.argsort(-self.cells.counts, kind="stable").tolist():
            key = shown[at].upper() if self.is_code else value_key(shown[at])
            gap = keys[at] in labels and labels_a_gap(shown[at], among_levels=not self._is_measured)
            if not (gap or {key, keys[at]} & absent or is_missing(shown[at], among_levels=not strict)):
                positions[at] = found.setdefault(key, (len(found), " ".join(shown[at].split())))[0]
        return Levels([name for _, name in found.values()], positions[self.cells.codes])

    def _as_numbers(self) -> Numbers | None:
        if self.cells.plain is None:
            sample = self.cells.array[:: len(self.table) // _SAMPLE + 1].unique().to_pylist()
            words = [text for text in sample if text and not is_missing(text)]
            if words and not any(map(parse, words)) and not self._hide_numbers(words):
                return None
        numbers = self.table.numbers(self.name, self._codes)
        good, bad = np.count_nonzero(~np.isnan(numbers.values)), np.count_nonzero(numbers.unreadable)
        limits = numbers.bounds + numbers.undetected
        if not bad + limits:
            return numbers if good else None
        # A few values, of which over 30% are bounds or words, are bands such as <50, 50-70 and >70.
        is_banded = len(self.cells.distinct) <= _FEW_LEVELS and bad + limits > 0.3 * (good + bad)
        if is_banded and not are_titres(self.cells.texts):
            return None
        return numbers if good > 1.5 * bad else None  # Over 60% of the cells are numbers.

    def _hide_numbers(self, words: list[str]) -> bool:
        """Whether cells that are no plain numbers are titres, lengths of time or flagged values."""
        words = [word.strip() for word in words[:_FIRST]]
        named = bool(names.DURATION_NAME.search(spaced(f"{self.name} {self.entry.description}")))
        return are_titres(words) or forms.are_durations(words, named) or all(map(without_flag, words))

    def _are_long_ids(self, numbers: Numbers) -> bool:
        if np.fmax.reduce(np.abs(numbers.values)) <= _LONG_ID[0] or not len(self.ordered):
            return False
        return bool(_LONG_ID[0] < abs(self.ordered[len(self.ordered) // 2]) < _LONG_ID[1])

    def _are_codes(self, numbers: Numbers) -> bool:
        """Whether cells that read as numbers are codes, which can be neither added nor respelled."""
        if self.entry.type == "number" or self.entry.labels or numbers.unit or self.table.unit(self.name):
            return False
        if numbers.unreadable.any():
            odd = [self.cells.texts[code] for code in self.cells.codes[numbers.unreadable][:_SAMPLE]]
            # One ending on many values is rather a unit that is not known.
            endings = {text.lstrip("0123456789") for text in odd}
            coded = sum(bool(forms.LETTER_CODE.fullmatch(text)) for text in odd)
            if len(self.cells.distinct) <= _MAX_NAMED_CODES or len(endings) > 2:
                coded += sum(bool(forms.SUFFIXED_CODE.fullmatch(text)) for text in odd)
            if coded >= max(_FEWEST_CODES, len(odd) / 2, min(len(self.table), _SAMPLE) / 100):
                return True
        named = any(
            names.CODE_NAME.search(spaced(text)) for text in (self.name, self.entry.description[-25:])
        )
        if named and not names.AMOUNT_NAME.search(spaced(self.name)) and len(self.distinct):
            return bool(
                len(self.distinct) > _MAX_NAMED_CODES or self.distinct[0] > 9 or (self.distinct % 1).any()
            )
        first = numbers.values[:_FIRST]
        return (
            self.cells.is_text
            and bool(np.any(first == first.round()))
            and forms.zeros_matter(self.cells.array[:_FIRST])
        )

    @property
    def _first_texts(self) -> list[str]:
        return self.cells.array[:_FIRST].drop_null().unique().to_pylist() if self.cells.is_text else []

    @property
    def _is_measured(self) -> bool:
        """Whether it holds amounts, with labels on a few codes only."""
        return len(self.distinct) > len(self.entry.labels) + 2

    @cached_property
    def kind(self) -> ColumnKind:
        stated = self.entry.type
        if self.missing.all():
            return "empty"
        if stated in NO_MEASUREMENT:
            return cast(ColumnKind, stated)
        name = spaced(self.name)
        texts = name, spaced(self.entry.description)[-25:]
        naming = patient_naming(self.name, self.entry.description)
        if self._is_long_id or naming == Naming.PLAIN or names.OTHER_ID_NAME.search(name):
            return "identifier"
        named_id = naming != Naming.NONE or any(
            names.ID_NAME.search(t) and not names.KIND_ID_NAME.search(t) for t in texts
        )
        return self._kind_of_numbers(name, named_id) if self.numbers else self._kind_of_words(name, named_id)

    def _kind_of_numbers(self, name: str, named_id: bool) -> ColumnKind:
        distinct = self.distinct
        count = len(self.ordered)
        if not count:
            return "number"
        whole = bool((distinct == np.round(distinct)).all())
        named_date = names.DATE_NAME.search(name) or (whole and names.DAY_NAME.fullmatch(name))
        if (named_date and distinct[len(distinct) // 10] > _FIRST_DAY) or (
            whole and forms.are_compact_dates(distinct)
        ):
            return "date"
        if whole and ((named_id and len(distinct) > min(_MAX_CODES, count - 1)) or self._is_serial()):
            return "identifier"
        if self.entry.type == "number" or self.table.unit(self.name):
            return "number"
        labelled = np.isin(self.ordered, [n.value for code in self.entry.labels if (n := parse(code))])
        if set(distinct[:3]) <= {0, 1}:
            return "binary"
        is_labelled = labelled.mean() > 0.9 and len(distinct) <= len(self.entry.labels) + 2
        if not is_labelled and not self.holds_codes:
            if not whole or len(distinct) > _MAX_CODES or distinct[0] < -9 or np.median(distinct) > 9:
                return "number"
            if distinct[0] == 0 and _is_count(self.ordered):
                return "number"
        return "binary" if len(distinct) == 2 else "category"

    @cached_property
    def holds_codes(self) -> bool:
        """Whether bare numbers are plainly no amounts: by their name, or as answers 1, 2 beside 7 and 9."""
        distinct = self.distinct
        texts = [spaced(self.name), spaced(self.entry.description)]
        if not 1 < len(distinct) <= _MAX_NAMED_CODES or (distinct % 1).any():
            return False
        if (
            self.entry.type == "number"
            or self.table.unit(self.name)
            or any(map(names.AMOUNT_NAME.search, texts))
        ):
            return False
        if any(map(names.KIND_NAME.search, texts)):
            return True
        answers = self.ordered[~np.isin(self.ordered, [c for c in suspected_codes(self.ordered) if c > 0])]
        if not 0 < len(answers) < len(self.ordered):
            return False
        return bool(answers[0] in (0, 1) and answers[-1] - answers[0] < _MAX_CODES and not _is_count(answers))

    def _is_serial(self) -> bool:
        """Whole numbers that never repeat, and are a row count or too long for a measurement."""
        count = len(self.ordered)
        low, high = self.distinct[[0, -1]]
        if (
            len(self.distinct) == count > _MAX_CODES
            and names.ROW_NAME.fullmatch(spaced(self.name))
            and low >= 0
        ):
            return True
        if len(self.distinct) < count or count < max(20, 0.9 * len(self.table)):
            return False
        assert self.numbers
        rising = bool((self.numbers.values[np.isfinite(self.numbers.values)] == self.ordered).all())
        # Ages or pressures of a few patients can be dense and distinct too, so small numbers need more rows.
        dense = high - low < 3 * count and (count > 120 or not 1 < low < 1000)
        return bool(dense or (low >= 1000 and rising) or (low >= 1e7 and high < 10 * low))

    def _kind_of_words(self, name: str, named_id: bool) -> ColumnKind:
        counts = self.levels.counts
        sample = self.levels.names[:100]
        if forms.are_dates(sample) or (len(counts) > _FEW_LEVELS and names.DATE_NAME.search(name)):
            return "date"
        varied = len(counts) > max(_MAX_CODES, counts.sum() / 2)
        if named_id and (len(counts) > _MAX_CODES or counts.max() == 1):
            return "identifier"
        in_common_levels = counts[counts >= _FEWEST_CODES].sum()  # rows
        if varied or (len(counts) > _MANY_LEVELS and in_common_levels < 0.95 * counts.sum()):
            if self.is_code or names.CODE_NAME.search(name):
                return "category" if in_common_levels > counts.sum() / 2 else "text"
            lone_words = not any(" " in text for text in sample) and not forms.are_pairs(sample)
            return "identifier" if varied and lone_words else "text"
        return "binary" if len(counts) == 2 else "category"


def _is_count(ordered: Floats) -> bool:
    """Whether values get ever rarer as they rise."""
    counts = np.unique(ordered, return_counts=True)[1]
    return bool(len(counts) > 2 and (np.diff(counts) <= 0).all() and counts[-1] < len(ordered) / 10)
