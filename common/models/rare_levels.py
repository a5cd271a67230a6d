"""Finding the variables that a model cannot learn from, because each site has too few patients to teach them."""

from typing import ClassVar

import numpy as np

from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.statistics.layout import Layout
from wardround.common.study.variables import DEFAULT_FLOOR


class UntaughtLevels(SumStep):
    """The patients at each level, and how many of them are at sites with too few to train on that level."""

    sees: ClassVar = Whole
    layout: Shared[Layout]
    least: int

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, len(self.layout.scales), 2 * self._width), 1)]

    @property
    def _width(self) -> int:
        return 1 + max(2, *self.layout.grid.levels)

    def answer(self, rows: Sample) -> list[Floats]:
        grid, sums = self.layout.grid, []
        for codes, levels, scale in zip(
            grid.encode(rows.values), grid.levels, self.layout.scales, strict=True
        ):
            if not levels:  # A number that differs for only a few patients is a rare level by another name.
                codes = (codes > 0) * (1 + (codes != 1 + scale.shares[1:].argmax()))
            patients = rows.patients.by_cell(codes, self._width)
            # Past the limit the count fades out. Were it to drop at once, one patient could move it by many.
            untaught = np.minimum(patients, 2 * (max(self.least, rows.floor) - 1) - patients).clip(min=0)
            untaught[1] *= bool(levels)
            sums.append(np.append(patients, untaught))
        return [np.array([sums])]


def untaught_variables(layout: Layout, sites: tuple[str, ...], least: int) -> Plan[list[int]]:
    """Those with a level that many patients have, and most of them at sites with under `least` or the floor."""
    [(sums,)] = yield [Sum(UntaughtLevels(layout=layout, least=least), Whole(), sites)]
    patients, untaught = (each[:, 1:] for each in np.split(sums[0], 2, axis=1))
    many = DEFAULT_FLOOR + 2 * noise_of(len(sites))
    blocked = ((untaught > many) & (3 * untaught > 2 * patients)).any(axis=1)
    return [j for j in np.flatnonzero(blocked).tolist() if j not in layout.unused]
