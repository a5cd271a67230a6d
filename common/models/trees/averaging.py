"""Undoing the shrinkage that averaging makes needless.

Held-out patients calibrate single members, whose scores are noisy and so get shrunk. Their average is less
noisy. If a member is the average plus noise that knows nothing of the outcome, the average's slope is the
members' times the ratio of their variances.
"""

from dataclasses import replace

import numpy as np

from wardround.common.models.calibration import Calibration
from wardround.common.models.losses import derivatives
from wardround.common.models.trees.steps import ADDITIVE_SHARE, Draft
from wardround.common.moves import Cells, Shape, SumStep
from wardround.common.records import Floats
from wardround.common.rows import Rows, View

MOST_GAIN = 1.2  # Beyond this the members hold little but noise, and shrinking is right.


class MemberSpread(SumStep):
    """Sums and squares of the members' scores, and of their average, over all training rows."""

    drafts: list[Draft]

    def shapes(self, view: View) -> list[Shape]:
        return [(1, 1, 11 * view.layout.outcome.outputs)]

    def answer(self, rows: Rows) -> list[Cells]:
        parts = np.array([draft.parts(rows) for draft in self.drafts])  # (members, 2, rows, outputs)
        mean, outcome = parts.mean(axis=0), rows.layout.outcome
        weight = derivatives(outcome.task, outcome.start + ADDITIVE_SHARE * mean[0] + mean[1], rows.y)[1]
        sums = [
            weight.sum(axis=0),
            np.einsum("nk,ink->ik", weight, mean),
            np.einsum("nk,ink,jnk->ijk", weight, mean, mean),
            np.einsum("nk,mink,mjnk->ijk", weight, parts, parts) / len(parts),
        ]
        return [Cells.single(np.concatenate(sums, axis=None), rows.counted.sum())]


def for_the_average(calibration: Calibration, spread: Floats) -> Calibration:
    sums, slopes = spread.reshape(11, -1), calibration.slopes
    weight = np.maximum(sums[0], 1e-9)
    centre = slopes @ sums[1:3] / weight
    of_average, of_members = (
        (np.outer(slopes, slopes).ravel() @ squares - weight * centre**2).sum()
        for squares in (sums[3:7], sums[7:])
    )
    gain = float(np.clip(of_members / max(of_average, 1e-9), 1, MOST_GAIN))
    return replace(calibration, intercept=calibration.intercept + (1 - gain) * centre, slopes=gain * slopes)
