"""What a site does for `linear`."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.dense import MISSING, Encoding, check_finite, may_relay, without_rare_values
from wardround.common.models.linear.model import Objective
from wardround.common.protocol.moves import Blur, RelayStep, Release, SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats, Record
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout

LARGEST_WEIGHT = 1e3  # Beyond it, training has diverged.
RESTORED = 5  # One over the curvature that a row usually has.
MOST_LOSS = 4  # That a row counts for in the mean.


def _design(values: Floats, layout: Layout) -> Floats:
    """The encoded rows, and a last column of ones."""
    x = Encoding.of(layout).encode(values)
    return np.column_stack([x, np.ones(len(x))])


class Descent(Record):
    weights: Floats
    loss: float  # The mean loss that the model had here on arrival.


class Descend(RelayStep):
    """The weights after whole passes over enough patients to hide each one, and the mean loss. With noise."""

    reply: ClassVar = Descent
    objective: Objective
    weights: Floats
    rate: Floats  # (columns + 1, 1)
    epochs: int = Field(ge=1, le=10_000)
    batch: int = Field(ge=1)
    seed: int

    def answer(self, rows: Rows, blur: Blur) -> Release:
        layout = rows.layout
        x = _design(without_rare_values(rows), layout)
        weights = self.weights
        rng = rows.rng(self.seed)
        teach, patients = may_relay(rows, x, rows.y, rows.layout.outcome)
        if not teach.any():
            return Release(Descent(weights=weights, loss=0), 0)
        x, y = x[teach], rows.y[teach]
        arrival = self.objective.losses(x @ weights, y).clip(max=MOST_LOSS).mean()
        order = np.concatenate([rng.permutation(len(y)) for _ in range(self.epochs)])
        with np.errstate(over="ignore", invalid="ignore"):
            for at in range(0, len(order), self.batch):
                chosen = order[at : at + self.batch]
                gradient = x[chosen].T @ self.objective.slopes(x[chosen] @ weights, y[chosen]) / len(chosen)
                weights = self.objective.step(weights, gradient, self.rate * len(chosen) / self.batch)
        check_finite(weights, LARGEST_WEIGHT)
        # How far one patient's rows can pull a weight. Over many epochs, the other patients pull it back.
        pull = np.minimum(
            self.epochs * self.rate / self.batch, RESTORED / len(y) / (x.var(axis=0)[:, None] + 0.05)
        )
        weights = blur(weights, pull * self.objective.most_slope(layout))
        loss = float(blur(arrival, MOST_LOSS * layout.most_rows / len(y)))
        return Release(Descent(weights=weights, loss=max(loss, 0)), patients)

    def check(self, reply: Descent, view: View) -> None:
        if reply.weights.shape != self.weights.shape:
            raise ValueError("its weights do not fit the model")


class LinearGradient(SumStep):
    """The gradient of the loss for a few candidate weights."""

    objective: Objective
    candidates: Floats  # (candidates, columns + 1, outputs)
    reach: Floats  # A residual is weighed by each column only up to here, which bounds a patient's part.

    def cells(self, view: View) -> list[SumTable]:
        variants, size, outputs = self.candidates.shape
        layout, encoding = view.layout, Encoding.of(view.layout)
        # A missing value is 0 in its variable's columns, apart from the flag.
        sparse = (layout.most_known < layout.most_rows)[encoding.variable] & (encoding.holds != MISSING)
        known = layout.most_known[encoding.variable] * layout.most_error / layout.most_gradient
        shares = np.append(np.where(sparse, np.minimum(known, 1), 1), 1)
        bounds = view.copies * self.objective.most_slope(layout) * shares * self.reach
        return [SumTable((variants, size, outputs), bounds[:, None])]

    def answer(self, rows: Rows) -> list[Floats]:
        x = _design(rows.values, rows.layout)
        slopes = self.objective.slopes(np.tensordot(x, self.candidates, (1, 1)).swapaxes(0, 1), rows.y)
        slopes = slopes.swapaxes(0, 1).reshape(len(x), self.candidates[:, 0].size) * rows.weight[:, None]
        most = self.objective.most_slope(rows.layout)
        of_a_row = most * rows.layout.most_error / rows.layout.most_gradient
        x = x.clip(-self.reach, self.reach, out=x)
        if rows.patients.repeat:
            x[:, :-1] *= rows.known_weights(~np.isnan(rows.values.T))[Encoding.of(rows.layout).variable].T
        gradients = x.T @ rows.patients.limit(slopes.clip(-of_a_row, of_a_row), most)
        return [gradients.reshape(len(self.reach), len(self.candidates), -1).swapaxes(0, 1)]


class LinearCalibration(CalibrationSums):
    """The loss and its derivatives on real training rows, to turn scores into risks."""

    weights: Floats  # (columns, outputs)

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return (Encoding.of(rows.layout).encode(rows.values) @ self.weights)[None], rows.real
