"""The additive start: a ridge-penalized sum of one curve for each variable.

It is fitted by L-BFGS on summed gradients. The preconditioner is each variable's own curvature, which the
layout already gives, so no cross-product of two variables is ever asked for.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wardround.common.floor import merge_thin_bins
from wardround.common.models.losses import derivatives, loss
from wardround.common.models.trees.basis import Basis
from wardround.common.models.trees.search import Search
from wardround.common.moves import Cells, Plan, Shape, Sum, SumStep
from wardround.common.records import Floats, Shared
from wardround.common.rows import Rows, View

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ADDITIVE_ROUNDS = 8
# Ridge strengths, fitted side by side for the held-out rows to choose from. Squared loss curves more.
PENALTIES = np.array([1.25, 7.5, 50])
REGRESSION_FACTOR = 8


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
        design, fewest = rows.last("design", None, lambda: _design(rows))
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

    codes, counted = rows.codes.copy(), rows.counted[rows.train]
    for variable in np.flatnonzero(np.array(rows.layout.grid.levels) == 0):
        codes[variable, rows.train] = merge_thin_bins(codes[variable, rows.train], counted, rows.floor)
    (variables, count), width = codes.shape, rows.layout.grid.width
    cells = np.add(codes.T, np.arange(variables, dtype=np.int32) * width, order="C").ravel()
    starts = np.arange(count + 1, dtype=np.int32) * variables
    design = csr_array((np.ones(len(cells), np.int8), cells, starts), (count, variables * width))
    patients = design.T @ np.append(counted, np.zeros(count - rows.size))
    return design, patients[patients > 0].min(initial=counted.sum())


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
    searches = [[Search(*pair, zero, zero) for pair in zip(penalties, inverses, strict=True)] for _ in views]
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
