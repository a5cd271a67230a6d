"""What a site does for `linear`."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.dense import Encoding, check_finite, may_relay
from wardround.common.models.linear.model import Objective
from wardround.common.moves import Cells, RelayStep, Release, Shape, SumStep
from wardround.common.records import Flags, Floats, Record
from wardround.common.rows import Rows, View

LARGEST_WEIGHT = 1e3


def _design(rows: Rows) -> Floats:
    """The encoded rows, and a last column of ones."""
    x = Encoding.of(rows.layout).encode(rows.values)
    return np.column_stack([x, np.ones(len(x))])


class Descent(Record):
    weights: Floats
    rows: int = Field(ge=0)
    loss: float  # The mean loss that the model had here on arrival.


class Descend(RelayStep):
    """The weights after whole passes over enough patients to hide each one, and the mean loss."""

    reply: ClassVar = Descent
    objective: Objective
    weights: Floats
    rate: Floats  # (columns + 1, 1)
    epochs: int = Field(ge=1, le=10_000)
    batch: int = Field(ge=1)
    seed: int

    def answer(self, rows: Rows) -> Release:
        x, weights, rng = _design(rows), self.weights, rows.rng(self.seed)
        teach, patients = may_relay(rows, x, rows.y, rows.layout.outcome)
        if not teach.any():
            return Release(Descent(weights=weights, rows=0, loss=0), 0)
        x, y = x[teach], rows.y[teach]
        arrival = self.objective.losses(x @ weights, y).mean()
        order = np.concatenate([rng.permutation(len(y)) for _ in range(self.epochs)])
        with np.errstate(over="ignore", invalid="ignore"):
            for at in range(0, len(order), self.batch):
                chosen = order[at : at + self.batch]
                gradient = x[chosen].T @ self.objective.slopes(x[chosen] @ weights, y[chosen]) / len(chosen)
                weights = self.objective.step(weights, gradient, self.rate * len(chosen) / self.batch)
        check_finite(weights, LARGEST_WEIGHT)
        return Release(Descent(weights=weights, rows=len(y), loss=arrival), patients)

    def check(self, reply: Descent, view: View) -> None:
        if reply.weights.shape != self.weights.shape or not 0 < reply.rows < 2**40:
            raise ValueError("its weights do not fit the model")


class LinearGradient(SumStep):
    """The loss and its gradient for a few candidate weights, and the number of rows."""

    objective: Objective
    candidates: Floats  # (candidates, columns + 1, outputs)

    def shapes(self, view: View) -> list[Shape]:
        return [(1, 1, self.candidates.size + len(self.candidates) + 1)]

    def answer(self, rows: Rows) -> list[Cells]:
        teach = rows.weight > 0
        x, y = _design(rows)[teach], rows.y[teach]
        scores = np.tensordot(x, self.candidates, (1, 1)).swapaxes(0, 1)
        gradients = np.tensordot(self.objective.slopes(scores, y), x, (1, 0)).swapaxes(1, 2)
        sums = [*gradients.ravel(), *self.objective.losses(scores, y).sum(axis=1), len(y)]
        return [Cells.single(sums, rows.counted.sum())]


class LinearCalibration(CalibrationSums):
    """The loss and its derivatives on real training rows, to turn scores into risks."""

    weights: Floats  # (columns, outputs)

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return (_design(rows)[:, :-1] @ self.weights)[None], rows.real
