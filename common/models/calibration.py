"""Recalibration on real training rows, so that a risk is a risk.

A model's score has one or more parts. The recalibrated score is an intercept for each output plus a
slope times each part, fitted by Newton's method on masked sums.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wardround.common.layout import TargetScale
from wardround.common.models.losses import as_target, loss, mean_of
from wardround.common.moves import Cells, Move, Plan, Shape, SumStep
from wardround.common.records import Flags, Floats
from wardround.common.rows import Rows, View

STEP_SIZES = np.array([1, 0.4, 0.1, 1.8])  # Tried side by side, since a second try would cost a round.


class CalibrationSums(SumStep):
    """Subclasses say which rows to use and how to score them."""

    points: Floats  # (candidates, intercepts and slopes)

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        """The score's parts as (parts, rows, outputs), and which rows count."""
        raise NotImplementedError

    def shapes(self, view: View) -> list[Shape]:
        candidates, size = self.points.shape
        return [(1, 1, candidates * (1 + size + size**2))]

    def answer(self, rows: Rows) -> list[Cells]:
        parts, chosen = self.parts(rows)
        parts, y, task = parts[:, chosen], rows.y[chosen], rows.layout.outcome.task
        outputs = parts.shape[2]
        intercepts = np.broadcast_to(np.eye(outputs)[:, None], (outputs, len(y), outputs))
        design = np.concatenate([intercepts, parts])
        scores = np.einsum("cj,jnk->cnk", self.points, design)
        mean = mean_of(task, scores)
        gradient = np.einsum("cnk,jnk->cj", mean - as_target(task, y, outputs), design)
        weight = {"binary": mean * (1 - mean), "multiclass": mean, "regression": np.ones_like(mean)}[task]
        hessian = np.einsum("cnk,ink,jnk->cij", weight, design, design)
        if task == "multiclass":
            expected = np.einsum("cnk,jnk->cjn", mean, design)
            hessian -= np.einsum("cin,cjn->cij", expected, expected)
        sums = np.column_stack([loss(task, scores, y).sum(1), gradient, hessian.reshape(len(scores), -1)])
        return [Cells.single(sums, rows.counted[chosen].sum())]


@dataclass(frozen=True)
class Calibration:
    intercept: Floats
    slopes: Floats
    loss: float  # The lowest total that was tried, with its ridge.


def recalibrate(
    ask: Callable[[Floats], list[Move]],
    outcome: TargetScale,
    slopes: list[float],
    firmness: float,
    rounds: int,
    least: Floats | float = 0,
) -> Plan[Calibration]:
    """Start from `slopes`, and hold on to them with a ridge of `firmness`. The moves' totals are added.

    No slope ends under `least`.
    """
    prior = np.concatenate([outcome.start, slopes])
    ridge = np.concatenate([np.full(outcome.outputs, 1e-3), np.full(len(slopes), firmness)])
    size, points = len(prior), prior[None]
    lowest, point, step = np.inf, prior, np.zeros(size)
    for _ in range(rounds):
        totals = yield ask(points)
        sums = np.sum([total for (total,) in totals], axis=0).reshape(len(points), -1)
        losses = sums[:, 0] + (points - prior) ** 2 @ ridge / 2
        best = int(losses.argmin())
        if losses[best] <= lowest:
            lowest, point = losses[best], points[best]
            hessian = sums[best, 1 + size :].reshape(size, size) + np.diag(ridge)
            step = np.linalg.solve(hessian, sums[best, 1 : 1 + size] + ridge * (point - prior))
        else:
            step = step * STEP_SIZES.min() / 4
        points = point - STEP_SIZES[:, None] * step
    point = point - step / max(1.0, float(np.abs(step).max()))  # The last step goes untried, so bound it.
    # A negative slope would turn a model that learned nothing into one that points the wrong way.
    return Calibration(point[: outcome.outputs], np.maximum(point[outcome.outputs :], least), lowest)
