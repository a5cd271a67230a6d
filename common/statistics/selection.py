"""What a study's rules and formulas did to the patients. server/study/selection.py reads these sums.

A rule or a formula can be aimed at one patient. So no count here is exact, and none tells 0 from a few.
"""

from typing import ClassVar

import numpy as np

from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Sample, Whole


class CohortSizes(FloorTest):
    """Whether enough patients remain, leave by each rule, and meet each condition of a formula. No count is read."""

    sees: ClassVar = Whole

    def patients(self, rows: Sample) -> Floats:
        assert rows.selection
        return np.array([rows.patients.count, *rows.selection.excluded, *rows.selection.conditions], float)


class CohortDigest(SumStep):
    """A secret checksum of the rows before the rules. It gives the next sum new noise if anything has changed."""

    sees: ClassVar = Whole

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, 1), 0)]

    def answer(self, rows: Sample) -> list[Floats]:
        assert rows.selection
        return [np.full((1, 1, 1), float(rows.selection.digest))]


class Exclusions(SumStep):
    """How many patients each rule excluded, where that is at least the floor in total."""

    sees: ClassVar = Whole
    asked: list[int]  # Places in `Selection.excluded`.
    digest: int  # Noise otherwise depends only on the patients who remain.

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, len(self.asked)), 1)]

    def answer(self, rows: Sample) -> list[Floats]:
        assert rows.selection
        return [np.array([[[rows.selection.excluded[place] for place in self.asked]]], float)]
