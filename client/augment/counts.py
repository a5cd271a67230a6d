"""How many rows and how many distinct patients have each value of a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardround.common.protocol.records import Floats, Ints


@dataclass(frozen=True)
class ValueCounts:
    values: Floats  # distinct, and in rising order
    rows: Ints
    patients: Ints

    @classmethod
    def of(cls, cells: Floats, patient: Ints | None) -> Self:
        """`patient` numbers each cell's patient from 0. It is None where every patient has one row."""
        values, rows = np.unique(cells, return_counts=True)
        if patient is None or not len(cells):
            return cls(values, rows, rows)
        pairs = np.sort(patient * len(values) + values.searchsorted(cells))
        is_new = np.append(True, pairs[1:] != pairs[:-1])
        return cls(values, rows, np.bincount(pairs[is_new] % len(values)))


def count_patients(patient: Ints) -> int:
    return int(np.count_nonzero(np.bincount(patient)))


def effective_patients(patient: Ints) -> float:
    """Kish's effective sample size: the number of patients, or less where some have most of the rows."""
    rows = np.bincount(patient)
    return float(rows.sum() ** 2 / (rows @ rows))
