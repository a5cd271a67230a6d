"""The additive start: a ridge-penalized model of levels, missing flags and a few bends for each number.

It is fitted by L-BFGS on summed gradients. The preconditioner is each variable's own curvature, which the
layout already gives, so no cross-product of two variables is ever asked for.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wardround.common.floor import merge_thin_bins
from wardround.common.layout import Layout, Scale
from wardround.common.models.losses import derivatives, loss
from wardround.common.moves import Cells, Plan, Shape, Sum, SumStep
from wardround.common.records import Floats, Ints, Record, Shared
from wardround.common.rows import Rows, View

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ADDITIVE_ROUNDS = 8
BENDS = (0.25, 0.5, 0.75)  # Quantiles at which a number's effect may change its slope.
# Ridge strengths, fitted side by side for the held-out rows to choose from. Squared loss curves more.
PENALTIES = np.array([1.25, 7.5, 50])
REGRESSION_FACTOR = 8
INTERCEPT_SCALE = 20  # Large, so that the ridge leaves the intercept alone.


def _columns(scale: Scale, levels: int) -> Floats:
    """One variable's basis as (codes, columns), centred on the training population."""
    codes = len(scale.shares)
    columns = np.eye(codes)
    if not levels and codes > 3:
        shares = scale.shares[1:] / scale.shares[1:].sum()

        def standard(curve: Floats) -> Floats:
            curve = curve - curve @ shares
            return np.asarray(curve / max(np.sqrt(curve**2 @ shares), 1e-9))

        rank = np.cumsum(shares) - shares / 2
        # Half value and half rank: a straight line for a symmetric variable, log-like for a skewed one.
        trend = standard(np.clip(standard(scale.centres[1:]), -3, 3) + standard(rank)) / 2
        curves = np.column_stack([trend, *(standard(np.abs(rank - bend)) / 4 for bend in BENDS)])
        columns = np.column_stack([columns[:, 0], np.pad(curves, ((1, 0), (0, 0)))])
    elif codes == 3:  # Two levels share one contrast, so that it is penalized like any other level.
        columns = np.array([[1, 0], [0, -0.5], [0, 0.5]])
    return np.asarray(columns - scale.shares @ columns)


class Basis(Record):
    """A sparse map from weights to a table of effects by variable and code."""

    cell: Ints
    weight: Ints
    value: Floats

    @classmethod
    def of(cls, layout: Layout) -> tuple["Basis", list[Floats]]:
        """Also gives each variable's second moments, the intercept's first."""
        cells, weights, values, blocks, first = [], [], [], [np.full((1, 1), INTERCEPT_SCALE**2.0)], 1
        for variable, (scale, levels) in enumerate(zip(layout.scales, layout.grid.levels, strict=True)):
            columns = _columns(scale, levels)
            code, column = np.indices(columns.shape).reshape(2, -1)
            cells.append(variable * layout.grid.width + code)
            weights.append(first + column)
            values.append(columns.ravel())
            blocks.append(columns.T @ (columns * scale.shares[:, None]))
            first += columns.shape[1]
        basis = cls(cell=np.concatenate(cells), weight=np.concatenate(weights), value=np.concatenate(values))
        return basis, blocks

    def table(self, weights: Floats, layout: Layout) -> Floats:
        """(weights, any) -> (variables * codes, any)."""
        size = len(layout.scales) * layout.grid.width
        table = np.column_stack(
            [np.bincount(self.cell, self.value * w[self.weight], size) for w in weights.T]
        )
        table[: layout.grid.width] += INTERCEPT_SCALE * weights[0]  # Every row has one code of variable 0.
        return table.astype(float)

    def gradient(self, by_cell: Floats, layout: Layout) -> Floats:
        """The transpose of `table`."""
        gradient = np.column_stack([np.bincount(self.weight, self.value * g[self.cell]) for g in by_cell.T])
        gradient[0] = INTERCEPT_SCALE * by_cell[: layout.grid.width].sum(axis=0)
        return gradient.astype(float)


class AdditiveGradient(SumStep):
    """The loss of an additive model and its gradient, one variable at a time."""

    basis: Shared[Basis]
    weights: Floats  # (weights, penalties, outputs)

    @cached_property
    def _tables(self) -> dict[str, Floats]:
        return {}

    def shapes(self, view: View) -> list[Shape]:
        penalties = self.weights.shape[1]
        return [(1, 1, self.weights.size + penalties), (1, 1, penalties)]

    def answer(self, rows: Rows) -> list[Cells]:
        layout, (size, *shape) = rows.layout, self.weights.shape
        if (key := layout.encoded.digest) not in self._tables:  # Simulated sites share the step.
            self._tables[key] = self.basis.table(self.weights.reshape(size, -1), layout)
        design, fewest = _design(rows)
        scores = layout.outcome.start + (design @ self._tables[key]).reshape(-1, *shape).swapaxes(0, 1)
        losses = loss(layout.outcome.task, scores, rows.y)
        weight = rows.weight.copy()
        weight[rows.held] = 0
        slopes = derivatives(layout.outcome.task, scores, rows.y)[0] * weight[:, None]
        by_cell = design.T @ slopes.swapaxes(0, 1).reshape(len(weight), self.weights[0].size)
        sums = np.append(self.basis.gradient(by_cell, layout), (losses * weight).sum(axis=1))
        return [
            Cells.single(sums, fewest),
            Cells.single(losses[:, rows.held].sum(axis=1), rows.counted[rows.held].sum()),
        ]


def _design(rows: Rows) -> tuple["csr_array", float]:
    """Rows against (variable, code), with thin bins merged, and the patients in the thinnest that is left."""
    from scipy.sparse import csr_array

    if "design" not in rows.memo:
        codes, counted = rows.codes.copy(), rows.counted[rows.train]
        for variable in np.flatnonzero(np.array(rows.layout.grid.levels) == 0):
            codes[variable, rows.train] = merge_thin_bins(codes[variable, rows.train], counted, rows.floor)
        (variables, count), width = codes.shape, rows.layout.grid.width
        cells = np.add(codes.T, np.arange(variables, dtype=np.int32) * width, order="C").ravel()
        starts = np.arange(count + 1, dtype=np.int32) * variables
        design = csr_array((np.ones(len(cells), np.int8), cells, starts), (count, variables * width))
        patients = design.T @ np.append(counted, np.zeros(count - rows.size))
        rows.memo["design"] = design, patients[patients > 0].min(initial=counted.sum())
    found: tuple[csr_array, float] = rows.memo["design"]
    return found


@dataclass
class _Search:
    """L-BFGS that spends one gradient a round: a step that went too far is halved, not searched along."""

    penalty: float
    preconditioner: "csr_array"
    trial: Floats
    best: Floats
    gradient: Floats | None = None
    loss: float = np.inf
    held_loss: float = np.inf
    damping: float = 1
    pairs: list[tuple[Floats, Floats]] = field(default_factory=list)

    def advance(self, gradient: Floats, loss: float, held_loss: float) -> None:
        gradient = gradient + self.penalty * self.trial
        loss += self.penalty * np.vdot(self.trial, self.trial) / 2
        if self.gradient is not None:
            moved, change = self.trial - self.best, gradient - self.gradient
            if np.vdot(moved, change) > 1e-12:
                self.pairs.append((moved, change))
        if self.gradient is None or loss < self.loss:
            self.best, self.gradient, self.loss, self.held_loss = self.trial, gradient, loss, held_loss
            self.damping = 1
        else:
            self.damping /= 2
        self.trial = self.best - self.damping * self._direction(self.gradient)

    def _direction(self, gradient: Floats) -> Floats:
        shares = []
        for moved, change in reversed(self.pairs):
            shares.append(np.vdot(moved, gradient) / np.vdot(moved, change))
            gradient = gradient - shares[-1] * change
        scale = 0.4  # Variables overlap, so a full first step for each would overshoot.
        if self.pairs:
            moved, change = self.pairs[-1]
            scale = np.vdot(moved, change) / np.vdot(change, self.preconditioner @ change)
        direction: Floats = scale * (self.preconditioner @ gradient)
        for (moved, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + moved * (share - np.vdot(change, direction) / np.vdot(moved, change))
        return direction


def centred(table: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """A table whose effects average 0 for each variable, and the constant that was in it."""
    means = np.array(
        [s.shares @ effects[: len(s.shares)] for s, effects in zip(layout.scales, table, strict=True)]
    )
    return table - means[:, None], means.sum(axis=0)


def fit_additive(views: list[View], sites: tuple[str, ...], rows: float) -> Plan[list[Floats]]:
    """A table of (variables, codes, outputs) for each view, each of which teaches with about `rows` rows."""
    from scipy.sparse import block_diag

    layout = views[0].layout
    outcome, (basis, blocks) = layout.outcome, Basis.of(layout)
    regression = outcome.task == "regression"
    curvature = rows * (1 if regression else float((outcome.shares * (1 - outcome.shares)).max()))
    penalties = PENALTIES * (REGRESSION_FACTOR if regression else 1)
    inverses = [
        block_diag([np.linalg.inv(curvature * b + penalty * np.eye(len(b))) for b in blocks], format="csr")
        for penalty in penalties
    ]
    zero = np.zeros((sum(map(len, blocks)), outcome.outputs))
    searches = [[_Search(*pair, zero, zero) for pair in zip(penalties, inverses, strict=True)] for _ in views]
    for _ in range(ADDITIVE_ROUNDS):
        steps = [
            AdditiveGradient(basis=basis, weights=np.stack([s.trial for s in own], 1)) for own in searches
        ]
        totals = yield [Sum(step, view, sites) for step, view in zip(steps, views, strict=True)]
        for own, step, (sums, held) in zip(searches, steps, totals, strict=True):
            gradients, losses = np.split(sums.ravel(), [step.weights.size])
            for i, search in enumerate(own):
                search.advance(gradients.reshape(step.weights.shape)[:, i], losses[i], held.ravel()[i])
    held_losses = np.sum([[search.held_loss for search in own] for own in searches], axis=0)
    chosen = int(held_losses.argmin()) if held_losses.any() else 1  # Sites may be too small to hold any out.
    shape = (len(layout.scales), layout.grid.width, outcome.outputs)
    return [basis.table(own[chosen].best, layout).reshape(shape) for own in searches]
