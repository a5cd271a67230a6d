"""Undoing the shrinkage that averaging makes needless.

Held-out patients calibrate single members, whose scores are noisy and so get shrunk. Their average is less
noisy. If a member is the average plus noise that knows nothing of the outcome, the average's slope is the
members' times the ratio of their variances.
"""

from dataclasses import replace

import numpy as np

from wardround.common.models.calibration import Calibration
from wardround.common.models.losses import derivatives
from wardround.common.models.trees.steps import Draft
from wardround.common.moves import Cells, SumStep
from wardround.common.records import Floats
from wardround.common.rows import Rows, View

MOST_GAIN = 1.2  # Beyond this the members hold little but noise, and shrinking is right.
REACH, MOST_SCATTER = 3, 0.5  # Up to which a row's score, and its variance among the members, count.


class MemberSpread(SumStep):
    """Sums and squares of the members' average score, and their scatter around it, over all training rows."""

    drafts: list[Draft]
    slopes: Floats  # Of the additive score and the trees' score.

    def cells(self, view: View) -> list[Cells]:
        curvature = view.layout.most_rows * (1 if view.layout.outcome.task == "regression" else 0.25)
        return [
            Cells(
                (1, view.layout.outcome.outputs, 4), curvature * np.array([1, REACH, REACH**2, MOST_SCATTER])
            )
        ]

    def answer(self, rows: Rows) -> list[Floats]:
        scores = np.array([np.tensordot(self.slopes, draft.parts(rows), 1) for draft in self.drafts])
        mean, outcome = scores.mean(axis=0), rows.layout.outcome
        weight = derivatives(outcome.task, outcome.start + mean, rows.y)[1]
        weight = weight * rows.patients.weights(rows.layout.most_rows)[:, None]
        near = mean.clip(-REACH, REACH)
        terms = [np.ones_like(mean), near, near**2, scores.var(axis=0).clip(max=MOST_SCATTER)]
        return [(weight * terms).sum(axis=1).T[None]]


def for_the_average(calibration: Calibration, spread: Floats) -> Calibration:
    weight, total, squares, scatter = spread[0].T
    centre = total / np.maximum(weight, 1)
    of_average = (squares - weight * centre**2).sum()
    gain = float(np.clip(1 + scatter.sum() / max(of_average, 1e-9), 1, MOST_GAIN))
    return replace(
        calibration, intercept=calibration.intercept + (1 - gain) * centre, slopes=gain * calibration.slopes
    )
