"""Undoing the shrinkage that averaging makes needless.

Held-out patients calibrate single members, whose scores are noisy and so get shrunk. Their average is less
noisy. If a member is the average plus noise that knows nothing of the outcome, the average's slopes are the
members' times the ratio of their covariances.
"""

from dataclasses import replace

import numpy as np

from wardround.common.models.calibration import Calibration, Scaling
from wardround.common.models.trees.steps import ADDITIVE_SHARE, PartialModel, members_parts
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Rows, View

MOST_GAIN = 0.3  # Beyond this change in a slope the members hold little but noise, and shrinking is right.
SCATTER = 0.4  # Of a score's reach: how far a member counts as lying from the average.
RIDGE = 5  # Times the noise. The two scores are much alike, so noise decides how a small study's differ.


class MemberSpread(SumStep):
    """Sums and squares of the members' average score, and of their scatter around it, over all training rows."""

    drafts: list[Shared[PartialModel]]
    scaling: Scaling

    def cells(self, view: View) -> list[SumTable]:
        """Products of (1, additive score, trees' score), and then of the last two's deviations."""
        layout, reach = view.layout, np.array([1, self.scaling.reach, self.scaling.reach])
        most = layout.most_curvature * layout.outcome.outputs
        return [
            SumTable((1, 3, 3), most * np.outer(reach, reach)),
            SumTable((1, 2, 2), most * (SCATTER * reach[1]) ** 2),
        ]

    def answer(self, rows: Rows) -> list[Floats]:
        parts = members_parts(self.drafts, rows)
        mean = parts.mean(axis=0)
        outcome = rows.layout.outcome
        reach = self.scaling.reach
        weight = outcome.outcome_type.derivatives(outcome.start + ADDITIVE_SHARE * mean[0] + mean[1], rows.y)[
            1
        ]
        weight = weight * rows.patients.weights(rows.layout.most_rows)[:, None]
        average = np.concatenate([np.ones_like(mean[:1]), self.scaling.standardize(mean).clip(-reach, reach)])
        scatter = ((parts - mean) / self.scaling.spreads).clip(-SCATTER * reach, SCATTER * reach)
        return [
            np.einsum("nk,ink,jnk->ij", weight, average, average)[None],
            np.einsum("nk,mink,mjnk->ij", weight, scatter, scatter)[None] / len(parts),
        ]


def for_the_average(
    calibration: Calibration, scaling: Scaling, sums: list[Floats], noise: float
) -> Calibration:
    """`noise` is that on the squares of the average."""
    products, scatter = ((each[0] + each[0].T) / 2 for each in sums)
    means, spreads = products[0, 1:] / max(products[0, 0], 1), scaling.spreads.ravel()
    covariance = products[1:, 1:] - np.outer(means, products[0, 1:])
    slopes = calibration.slopes * spreads
    change = np.linalg.solve(covariance + RIDGE * noise * np.eye(2), scatter @ slopes)
    change = change / max(1, np.abs(change).max() / (MOST_GAIN * slopes.max() + 1e-9))
    change = np.maximum(change, -slopes) / spreads
    centre = scaling.centres[:, 0] + (means * spreads)[:, None]
    return replace(
        calibration, intercept=calibration.intercept - change @ centre, slopes=calibration.slopes + change
    )
