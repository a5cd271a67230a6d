"""A table as read: its cells, what its dictionary says of them, and what was done to read it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from wardround.client.reading.cell_units import in_one_unit
from wardround.client.reading.cells import NO_ENTRY, Cells, Entry
from wardround.client.reading.frames import as_arrow, as_series
from wardround.client.reading.limits import check_shape
from wardround.client.reading.numbers import Numbers, parse
from wardround.client.reading.units import is_no_unit, split_unit
from wardround.client.reading.units.labels import unknown_unit
from wardround.client.reading.words import is_missing, labels_a_gap
from wardround.common.errors import InputError
from wardround.common.protocol.records import Floats, Ints

_SAMPLE = 200
_LABELS = "wardround.labels"
_FEWEST_AMOUNTS = 5  # A column with fewer unlabelled values is a scale or a category, not a measurement.
_APART = 1.4  # A labelled value this many times above all others is a code.
# In PCR, nothing detected is the highest value.
_CYCLES = re.compile(r"(?i)(?<![a-z])(c[tq]|cycles?)(?![a-z])")


class AmbiguousNumber(InputError):
    """A column holds numbers like 1,234, and nothing says whether that is a thousand or about one."""


Timer = Callable[
    [bool | None], Floats
]  # A table's times: as dates, as numbers, or with None as they seem to be.


@dataclass(frozen=True, eq=False)
class Linked:
    """A table of visits, or the values of one measurement, beside a table with one row for each patient."""

    name: str  # Under [tables] in the site's TOML.
    table: "Table"
    patient: Ints  # For each row, the patient's row in the other table.
    timer: Timer | None
    rows: Ints | None = None  # Of a measurement, among those of its file.

    @property
    def is_measurement(self) -> bool:
        return self.rows is not None

    def times(self, as_dates: bool | None) -> Floats:
        assert self.timer
        return self.timer(as_dates) if self.rows is None else self.timer(as_dates)[self.rows]


@dataclass
class Table:
    """Its rows are those of its first column. A column that is `linked` has the rows of its own table."""

    source: str
    cells: dict[str, Cells]
    entries: dict[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    separator: str = ""  # Of delimited text, where it hints at the decimal mark.
    # Each row's number as a spreadsheet shows it, if the file is text or a workbook.
    lines: Ints | None = None
    own_lines: dict[str, Ints] = field(default_factory=dict)  # The same by column, where rows were joined.
    repeated: dict[str, list[str]] = field(default_factory=dict)  # What each repeated header became.
    remarks: dict[str, str] = field(default_factory=dict)  # How a column was changed. They quote no cell.
    dates: str | None = None  # How they are written, if the settings of a linked table say so.
    linked: dict[str, Linked] = field(default_factory=dict)  # By column.

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def home(self, name: str) -> "Table":
        """The table whose rows a column has."""
        return self.linked[name].table if name in self.linked else self

    def rename(self, name: str, new: str) -> None:
        self.cells = {new if other == name else other: cells for other, cells in self.cells.items()}
        self.entries[new] = self.entries.pop(name, NO_ENTRY)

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

    def row_numbers(self, name: str = "") -> Ints:
        """The row of the file in which each row stands, or each cell of the column `name`."""
        if name in self.linked:
            return self.home(name).row_numbers(name)
        return self.own_lines.get(name, np.arange(1, len(self) + 1) if self.lines is None else self.lines)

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
        if entry.unit:
            return "" if is_no_unit(entry.unit) else entry.unit
        labels = (name, entry.description)
        return (
            split_unit(name)[1]
            or split_unit(entry.description)[1]
            or next(filter(None, map(unknown_unit, labels)), "")
        )

    def numbers(self, name: str, missing: Iterable[str] = (), unit: str = "", assumed: str = "") -> Numbers:
        """Read a column as numbers. `missing` codes, and codes with a label like "Refused", become NaN.

        Where only some cells name a unit, the others are in `unit`, or the table's own, or else `assumed`.
        """
        cells, entry = self.cells[name], self.entry(name)
        numbers = self.written_numbers(name, unit, assumed)
        codes = [*missing, *entry.missing, *_labelled_gaps(entry, numbers.values)]
        if not codes:
            return numbers
        coded = np.isin(numbers.values, [number.value for code in codes if (number := parse(code))])
        unreadable = numbers.unreadable
        if unreadable.any() or numbers.undetected:
            coded |= cells.among(codes)
            unreadable = unreadable & ~coded
        return replace(numbers, values=np.where(coded, np.nan, numbers.values), unreadable=unreadable)

    def written_numbers(self, name: str, unit: str = "", assumed: str = "") -> Numbers:
        """A column's numbers as they are written, codes for missing among them."""
        if name in self.linked:
            return self.home(name).written_numbers(name, unit, assumed)
        cells = self.cells[name]
        if cells.plain is not None and not self._points_may_group(cells):
            return Numbers(cells.plain, np.zeros(len(cells.plain), bool))
        spellings = cells.spellings
        values = self.distinct_numbers(name)
        label = f"{name} {self.entry(name).description}"
        own_unit = ""
        flagged = spellings.flagged
        if spellings.units:
            own_unit, letters = in_one_unit(
                values, spellings, cells.counts, unit or self.unit(name), assumed, label
            )
            flagged = flagged | letters
        unreadable = spellings.unreadable | (np.isnan(values) & ~np.isnan(spellings.values))
        # Nothing detected is the least amount, in a column of amounts.
        amounts = np.count_nonzero(values > 0) > np.count_nonzero(unreadable & ~spellings.undetected)
        undetected = spellings.undetected & (amounts and not (values < 0).any() and not _CYCLES.search(label))
        values[undetected] = 0
        bounds, flags, zeros = (
            int(cells.counts[rows].sum()) for rows in (spellings.bound, flagged, undetected)
        )
        return Numbers(
            values[cells.codes], (unreadable & ~undetected)[cells.codes], bounds, own_unit, flags, zeros
        )

    def distinct_numbers(self, name: str) -> Floats:
        """The number in each of a column's distinct cells, in whichever unit the cell names."""
        spellings = self.cells[name].spellings
        values = spellings.values.copy()
        for mark in ".,":
            undecided = {index: text for index, text in spellings.undecided.items() if mark in text}
            if undecided and self._groups_thousands(name, mark, next(iter(undecided.values()))):
                values[list(undecided)] = np.round(values[list(undecided)] * 1000)
        return values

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
            f'{self.source}: in column `{name}`, {example} is ambiguous: "{mark}" may be the decimal mark, or '
            'separate thousands. Write decimal = "," or decimal = "." in the table\'s settings (TOML).'
        )

    @cached_property
    def _marks(self) -> set[str]:
        return set().union(*(_marks(cells) for cells in self.cells.values() if cells.is_text))


def _labelled_gaps(entry: Entry, values: Floats) -> list[str]:
    """The labelled codes that are no amounts: by their label, or as they stand apart from a measurement."""
    gaps = [code for code, label in entry.labels.items() if labels_a_gap(label)]
    codes = {number.value: code for code in entry.labels if (number := parse(code))}
    amounts = np.unique(values[np.isfinite(values) & ~np.isin(values, list(codes))]) if codes else np.empty(0)
    if len(amounts) < max(_FEWEST_AMOUNTS, len(codes)):
        return gaps
    for value, code in codes.items():
        apart = value < 0 <= amounts[0] or 0 < _APART * amounts[-1] < value
        if apart and code not in entry.labels[code]:  # 90 may be "90 or older".
            gaps.append(code)
    return gaps


def _marks(cells: Cells) -> set[str]:
    """The decimal marks that a column's first cells prove, if they are mostly numbers."""
    numbers = [parse(text) for text in cells.array[:_SAMPLE].to_pylist() if text and not is_missing(text)]
    marks = [number.mark for number in numbers if number]
    return set(marks) & {".", ","} if 2 * len(marks) > len(numbers) else set()
