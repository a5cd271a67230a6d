"""A table as read: its cells, what its dictionary says of them, and what was done to read it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from wardround.client.reading.cells import NO_ENTRY, Cells, Entry
from wardround.client.reading.frames import as_arrow, as_series
from wardround.client.reading.limits import check_shape
from wardround.client.reading.numbers import Numbers, parse
from wardround.client.reading.words import is_missing
from wardround.client.units import split_unit
from wardround.common.errors import InputError

_SAMPLE = 200
_LABELS = "wardround.labels"


class AmbiguousNumber(InputError):
    """A column holds numbers like 1,234, and nothing says whether that is a thousand or about one."""


@dataclass
class Table:
    source: str
    cells: dict[str, Cells]
    entries: dict[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    separator: str = ""  # Of delimited text, where it hints at the decimal mark.

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "the table") -> "Table":
        """Take a DataFrame of any dtypes. Every row is kept, and a named index becomes a column."""
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} is a {type(frame).__name__}. Give a DataFrame or the path of a table.")
        described = frame.attrs.get(_LABELS, {})
        frame = pd.DataFrame(frame)  # Without its attributes, which pandas would copy for each column.
        if levels := [level for level in frame.index.names if level and level not in frame.columns]:
            frame = frame.reset_index(levels)
        names = [" ".join(str(label).split()) for label in frame.columns]
        check_shape(name, names, len(frame))
        arrays = (Cells(as_arrow(series)) for _, series in frame.items())
        table = cls(name, dict(zip(names, arrays, strict=True)))
        table.describe({column: Entry(**facts) for column, facts in described.items()})
        return table

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cells as they stand: numbers where a column holds nothing else, otherwise unpadded text."""
        return pd.DataFrame({name: as_series(cells) for name, cells in self.cells.items()})

    def labelled_frame(self) -> pd.DataFrame:
        """The frame, carrying the dictionary's entries for `from_frame` to take up again."""
        frame = self.frame.copy(deep=False)
        if self.entries:
            frame.attrs[_LABELS] = {name: vars(entry) for name, entry in self.entries.items()}
        return frame

    def entry(self, name: str) -> Entry:
        return self.entries.get(name, NO_ENTRY)

    def describe(self, entries: dict[str, Entry]) -> None:
        """Take a dictionary's entries, which win over what the file says of itself."""
        folded = {name.casefold(): entry for name, entry in entries.items()}
        for name in self.cells:
            if entry := entries.get(name) or folded.get(name.casefold()):
                self.entries[name] = entry.over(self.entry(name))

    def unit(self, name: str) -> str:
        """The unit that the dictionary, the header or the label gives, as in `Glucose (mg/dL)`."""
        entry = self.entry(name)
        return entry.unit or split_unit(name)[1] or split_unit(entry.description)[1]

    def numbers(self, name: str, missing: Iterable[str] = ()) -> Numbers:
        """Read a column as numbers. Missing codes, and codes with a label like "Refused", become NaN."""
        cells, entry = self.cells[name], self.entry(name)
        numbers = self.written_numbers(name)
        codes = [*missing, *entry.missing, *(code for code, label in entry.labels.items() if _refusal(label))]
        if not codes:
            return numbers
        coded = np.isin(numbers.values, [number.value for code in codes if (number := parse(code))])
        unreadable = (
            numbers.unreadable & ~cells.among(codes) if numbers.unreadable.any() else numbers.unreadable
        )
        return Numbers(np.where(coded, np.nan, numbers.values), unreadable, numbers.bounds, numbers.unit)

    def written_numbers(self, name: str) -> Numbers:
        """A column's numbers as they are written, codes for missing among them."""
        cells = self.cells[name]
        if cells.plain is not None and not self._points_may_group(cells):
            return Numbers(cells.plain, np.zeros(len(cells.plain), bool))
        spellings = cells.spellings
        values = spellings.values.copy()
        for mark in ".,":
            undecided = {index: text for index, text in spellings.undecided.items() if mark in text}
            if undecided and self._groups_thousands(name, mark, next(iter(undecided.values()))):
                values[list(undecided)] = np.round(values[list(undecided)] * 1000)
        bounds = int(cells.counts[spellings.bound].sum())
        return Numbers(values[cells.codes], spellings.unreadable[cells.codes], bounds, spellings.unit)

    def _points_may_group(self, cells: Cells) -> bool:
        """Whether plain numbers could be thousands written 1.234, judged cheaply before a closer look."""
        if self.decimal == "." or (self.separator == "," and not self.decimal):
            return False
        if not cells.is_text or cells.plain is None:
            return False
        return bool((cells.plain > np.floor(cells.plain)).any()) and "." not in _marks(cells)

    def _groups_thousands(self, name: str, mark: str, example: str) -> bool:
        """Decide 1,234 or 1.234: by the column's other cells, then the setting, then the other columns."""
        spellings = self.cells[name].spellings
        if len(spellings.marks) == 1:
            return mark not in spellings.marks
        if self.decimal:
            return mark != self.decimal
        if not spellings.marks:
            if self._marks == {mark} or (mark == "." and self.separator == ","):
                return False
            if mark == "," and self._marks == {"."} and self.separator == ",":
                return True
            whole = np.isfinite(spellings.values).sum() > len(spellings.undecided)
            if mark == "." and not self._marks and not (whole and self.separator == ";"):
                return False
        raise AmbiguousNumber(
            f"{self.source}: in column `{name}`, {example} is ambiguous: its mark may be decimal or group "
            'thousands. Write decimal = "," or decimal = "." in the TOML named after the table.'
        )

    @cached_property
    def _marks(self) -> set[str]:
        return set().union(*(_marks(cells) for cells in self.cells.values() if cells.is_text))


def _refusal(label: str) -> bool:
    return bool(label) and is_missing(label, among_levels=True)


def _marks(cells: Cells) -> set[str]:
    """The decimal marks that a column's first cells prove, if they are mostly numbers."""
    numbers = [parse(text) for text in cells.array[:_SAMPLE].to_pylist() if text and not is_missing(text)]
    marks = [number.mark for number in numbers if number]
    return set(marks) & {".", ","} if 2 * len(marks) > len(numbers) else set()
