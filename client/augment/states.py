"""The states of columns that a rule can speak of: a level, zero, missing, or any other number."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardround.client.augment.features import MISSING
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.study import Study

MAX_CODES = 5  # A number with at most this many values is a code, and each value is a state.
MAX_STATES = 5_000  # Pairs of states are counted in one table. Columns beyond this many get no states.


@dataclass(frozen=True)
class States:
    """Each cell of a column is in exactly one of its states. A column that is in one throughout has none."""

    column: Ints  # (states,) in rising order
    value: Floats  # (states,) the value that a cell in this state has, rising within a column
    is_rest: Flags  # (states,) whether the state is instead any number but `value`; it comes last

    @classmethod
    def of(cls, real: Floats, study: Study) -> Self:
        found: list[tuple[int, float, bool]] = []
        for index, declared in enumerate(study.columns.values()):
            values, rows = np.unique(real[index], return_counts=True)
            is_held = values > MISSING
            if declared.labels or is_held.sum() <= MAX_CODES:
                own = [(index, value, False) for value in values]
            else:
                # "Does not apply" is mostly written as 0, and else as some code that many rows have.
                commonest = (rows * is_held).argmax()
                usual = values[commonest] if rows[commonest] > rows[is_held].sum() / MAX_CODES else 0
                own = [(index, value, False) for value in values[~is_held | (values == usual)]]
                own.append((index, usual if usual in values else MISSING, True))
            if 1 < len(own) <= MAX_STATES - len(found):
                found += own
        column, value, is_rest = np.array(found, dtype=np.float64).reshape(-1, 3).T
        return cls(column.astype(np.intp), value, is_rest.astype(bool))

    def of_column(self, column: int) -> slice:
        return slice(*self.column.searchsorted([column, column + 1]))

    def membership(self, columns: Floats, chosen: Ints | slice = slice(None)) -> Flags:
        """(states, rows): which rows of (columns, rows) are in each of the chosen states."""
        cells = columns[self.column[chosen]]
        is_equal: Flags = cells == self.value[chosen, None]
        return np.where(self.is_rest[chosen, None], ~is_equal & (cells > MISSING), is_equal)

    def position(self, column: int, cells: Floats) -> Ints:
        """The state of each of a column's cells, counted from the column's first."""
        own = self.of_column(column)
        values = self.value[own][~self.is_rest[own]]
        place = np.minimum(values.searchsorted(cells), len(values) - 1)
        return np.where(values[place] == cells, place, own.stop - own.start - 1)
