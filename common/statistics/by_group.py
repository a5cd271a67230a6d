"""The patient characteristics by outcome, which are exact where they meet the floor, and a site's own levels."""

from typing import ClassVar

import numpy as np

from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.moves import Blur, RelayStep, Release, SumStep, SumTable
from wardround.common.protocol.records import Codes, Flags, Floats, Record
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.statistics.characteristics import NOISY, SKIP
from wardround.common.statistics.survey import code_counts, level_codes

SHIELD = (
    3**0.5
)  # The margins give up to three estimates of a hidden cell. Their mean keeps a patient's noise.
FARTHEST = 1e3  # Spreads from the centre. A square beyond would not fit the fixed point.


def _groups(rows: Sample, inputs: int, classes: int) -> list[Flags]:
    """Everyone, and then each class."""
    return [np.ones(len(rows.values), bool), *(rows.values[:, inputs] == k for k in range(classes))]


class RareByOutcome(FloorTest):
    """Whether enough patients with each outcome have each level, and unusual values. No count is read."""

    sees: ClassVar = Whole
    levels: list[int]
    classes: int
    usual: Floats  # (variables, 2): the ends of a number's commonest values, if most patients have those.

    def patients(self, rows: Sample) -> Floats:
        counts = []
        for group in _groups(rows, len(self.levels), self.classes):
            patients, columns = rows.patients[group], rows.values[group].T
            for column, levels, size in zip(columns, self.levels, code_counts(self.levels), strict=False):
                counts += list(patients.by_cell(level_codes(column, levels), size))
            counts += [
                patients[(x <= low) | (x > high)].count
                for x, (low, high) in zip(columns, self.usual, strict=False)
            ]
        return np.array(counts, float)


class SumsByOutcome(SumStep):
    """In all and by outcome: the rows at each level, and each number's sum and sum of squares. Mostly exact."""

    sees: ClassVar = Whole
    exact: ClassVar = True
    levels: list[int]
    counting: Codes  # (groups, codes): SKIP, EXACT or NOISY.
    adding: Codes  # (groups, variables, 2): the same for a sum and a sum of squares.
    centres: Floats
    spreads: Floats

    def cells(self, view: Whole) -> list[SumTable]:
        adding = self.adding.reshape(len(self.adding), -1)
        return [
            SumTable((1, len(how), how.shape[1]), SHIELD * (how == NOISY)) for how in (self.counting, adding)
        ]

    def answer(self, rows: Sample) -> list[Floats]:
        counts, sums = [], []
        for group in _groups(rows, len(self.levels), len(self.counting) - 1):
            values = rows.values[group, : len(self.levels)]
            codes = zip(values.T, self.levels, code_counts(self.levels), strict=True)
            counts.append(
                np.concatenate([np.bincount(level_codes(x, levels), minlength=n) for x, levels, n in codes])
            )
            standard = np.nan_to_num((values - self.centres) / self.spreads).clip(-FARTHEST, FARTHEST)
            sums.append(np.column_stack([standard.sum(axis=0), (standard**2).sum(axis=0)]))
        asked = np.where(self.adding == SKIP, 0.0, sums)
        return [np.where(self.counting == SKIP, 0.0, counts)[None], asked.reshape(1, len(asked), -1)]


class SiteLevels(Record):
    rows: list[list[int | None]]  # For each variable and level. None is under the floor.


class CountLevels(RelayStep):
    """The site's rows at each level that meets its floor, with noise."""

    sees: ClassVar = Whole
    reply: ClassVar = SiteLevels
    levels: list[int]

    def answer(self, rows: Sample, blur: Blur) -> Release:
        found: list[list[int | None]] = []
        for column, levels in zip(rows.values.T, self.levels, strict=False):
            codes, size = level_codes(column, levels), 2 + levels
            counts = blur(
                np.bincount(codes, minlength=size).astype(float), rows.patients.rows_each.max(initial=1)
            )
            shown = zip(counts, rows.patients.by_cell(codes, size) >= rows.floor, strict=True)
            found.append(
                [max(round(count), rows.floor) if enough else None for count, enough in shown][1 : 1 + levels]
            )
        return Release(SiteLevels(rows=found), rows.patients.count)

    def check(self, reply: SiteLevels, view: Whole) -> None:
        if list(map(len, reply.rows)) != self.levels:
            raise ValueError("it counts other levels than the study's")
