"""The floor, or minimum cell size: finding out which pooled counts are under it, and nothing more about them."""

from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats, Ints, Words

PRIME = 2**31 - 1


class Size(IntEnum):
    NONE, FEW, ENOUGH = range(3)


class FloorTest(SumStep):
    """Subclasses count a site's patients in some cells. The coordinator learns only each total's `Size`.

    For each j under the floor, in a secret order, the sites sum r·(count − j) modulo a prime. That is 0 if the
    total is j. Otherwise it is random, since the coordinator lacks the factor r.
    """

    modular: ClassVar = True
    floor: int
    size: int  # How many cells.
    # Whether j = 0 comes first, for all to see. Never for a count of outcomes, where none tells of everyone.
    tells_none: bool

    def cells(self, view: Any) -> list[SumTable]:
        return [SumTable((1, self.size, self.floor), 0)]

    def patients(self, rows: Any) -> Floats:
        raise NotImplementedError

    def read(self, totals: Words) -> Ints:
        """The `Size` of each cell."""
        equal = totals[0] % np.uint64(PRIME) == 0
        return np.select(
            [equal[:, 0] & self.tells_none, equal.any(axis=1)], [Size.NONE, Size.FEW], Size.ENOUGH
        )
