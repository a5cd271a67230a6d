"""Nearly every metric is a ratio of two sums over patients, such as true positives over cases.

Five sums give the ratio and its variance. They add up over sites, and the variance allows for patients
who have several rows.
"""

from typing import NamedTuple

import numpy as np

from wardround.common.records import Floats, Ints

SUMS = 5


def ratio_sums(top: Floats, bottom: Floats, patient: Ints) -> Floats:
    """Two arrays of (terms, rows) -> (terms, 5)."""
    _, index = np.unique(patient, return_inverse=True)
    if len(index) and index.max() + 1 < len(index):
        top, bottom = (
            np.array([np.bincount(index, term) for term in terms], float) for terms in (top, bottom)
        )
    return np.column_stack([a.sum(axis=1) for a in (top, bottom, top * top, top * bottom, bottom * bottom)])


class Ratio(NamedTuple):
    value: float
    variance: float
    size: float  # The denominator.

    @classmethod
    def of(cls, sums: Floats) -> "Ratio | None":
        top, bottom, top2, cross, bottom2 = sums.tolist()
        if bottom <= 0:
            return None
        value = top / bottom
        return cls(value, max(top2 - 2 * value * cross + value**2 * bottom2, 0) / bottom**2, bottom)
