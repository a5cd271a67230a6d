"""Whose each row is. The floor counts patients, and noise must cover all of one patient's rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardround.common.protocol.records import Flags, Floats, Ints

VIRTUAL = -1  # The patient of a virtual or resampled row, which never counts.


@dataclass(frozen=True)
class Patients:
    index: Ints  # For each row; equal for the rows of one patient.
    repeat: bool  # Whether any patient may have several rows. Most tables have none, and are far quicker.

    def __getitem__(self, rows: Flags | Ints | slice) -> "Patients":
        return Patients(self.index[rows], self.repeat)

    @cached_property
    def real(self) -> Flags:
        return np.not_equal(self.index, VIRTUAL)

    @cached_property
    def count(self) -> int:
        real = self.index[self.real]
        return int(np.count_nonzero(np.bincount(real))) if self.repeat else len(real)

    @cached_property
    def _dense(self) -> Ints:
        """`index` without gaps, and with a number of its own for each virtual row."""
        index = np.where(self.real, self.index + len(self.index), np.arange(len(self.index)))
        return np.cumsum(np.bincount(index) > 0)[index] - 1

    @cached_property
    def rows_each(self) -> Floats:
        """For each row, how many rows its patient has."""
        if not self.repeat:
            return np.ones(len(self.index))
        return np.bincount(self._dense)[self._dense].astype(float)

    def by_cell(self, cells: NDArray[np.integer[Any]], size: int) -> Floats:
        """How many patients have a row in each of `size` cells."""
        found = cells[self.real]
        if self.repeat:
            pairs = np.sort(self.index[self.real] * size + found)
            found = pairs[np.diff(pairs, prepend=-1) > 0] % size
        return np.bincount(found, minlength=size).astype(float)

    def totals(self, terms: Floats) -> Floats:
        """(terms, rows) -> (terms, patients)."""
        if not self.repeat or not terms.size:
            return terms
        return np.array([np.bincount(self._dense, term) for term in terms])

    def limit(self, terms: Floats, bound: Floats | float) -> Floats:
        """Scale down (rows, terms) where one patient would add more than `bound` to any sum of a term."""
        if not self.repeat or not terms.size:
            return terms.clip(-bound, bound)
        sizes = self.totals(np.abs(terms).T).T
        return np.asarray(terms * (bound / np.maximum(sizes, np.maximum(bound, 1e-300)))[self._dense])

    def weights(self, most_rows: float) -> Floats:
        """1 for each row, or less where its patient would count for more than `most_rows`."""
        return np.minimum(most_rows / self.rows_each, 1)
