"""The additive start: a ridge-penalized sum of one curve for each variable.

It is fitted by L-BFGS on summed gradients. The preconditioner is each variable's own curvature, which the
layout already gives, so no cross-product of two variables is ever asked for.
"""

from typing import TYPE_CHECKING

import numpy as np

from wardround.common.models.trees.basis import Basis
from wardround.common.models.trees.search import Search
from wardround.common.privacy.noise import FRESH, noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Rows, View

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ADDITIVE_ROUNDS = 7
# Ridge strengths, fitted side by side for the held-out rows to choose from. Squared loss curves more.
PENALTIES = np.array([2.0, 10, 50])
REGRESSION_FACTOR = 8
PRIOR_ODDS = np.array([1, 2, 1])
MOST_LOSS_GAP = 1  # By which a held-out patient's loss counts as differing between two penalties.


class AdditiveGradient(SumStep):
    """The gradient of an additive model's loss, and how its variants compare on held-out training rows."""

    basis: Shared[Basis]
    weights: Floats  # (weights, penalties, outputs)
    judged: bool

    def cells(self, view: View) -> list[SumTable]:
        size, penalties, outputs = self.weights.shape
        return [
            SumTable((penalties, size, outputs), view.copies * self.basis.bounds(view.layout)[:, None]),
            SumTable(
                (1, 1, (penalties - 1) * self.judged),
                MOST_LOSS_GAP * view.layout.most_losses,
                f"{view.held and view.held.index}",
            ),
        ]

    def answer(self, rows: Rows) -> list[Floats]:
        layout = rows.layout
        (size, *shape) = self.weights.shape
        held = rows.held
        if (key := layout.encoded.digest) not in self.memo:
            self.memo[key] = self.basis.table(self.weights.reshape(size, -1), layout)
        design, weighted = rows.last("design", None, lambda: _design(rows))
        scores = layout.outcome.start + (design @ self.memo[key]).reshape(-1, *shape).swapaxes(0, 1)
        slopes = layout.outcome.outcome_type.derivatives(scores, rows.y)[0] * rows.weight[:, None]
        slopes[:, held] = 0
        slopes = slopes.swapaxes(0, 1).reshape(len(rows.y), self.weights[0].size)
        slopes = rows.patients.limit(slopes.clip(-layout.most_error, layout.most_error), layout.most_gradient)
        gradient = self.basis.gradient(weighted.T @ slopes, layout)
        gaps = np.empty(0)
        if self.judged:
            losses = layout.outcome.outcome_type.loss(scores[:, held], rows.y[held])
            gaps = rows.judges.limit(np.diff(losses, axis=0).T, MOST_LOSS_GAP * layout.most_losses).sum(
                axis=0
            )
        return [gradient.reshape(self.weights.shape).swapaxes(0, 1), gaps[None, None]]


def _design(rows: Rows) -> tuple["csr_array", "csr_array"]:
    """Rows against (variable, code): as they are, and as they count in the gradient."""
    from scipy.sparse import csr_array

    layout, (variables, count) = rows.layout, rows.codes.shape
    cells = np.add(rows.codes.T, np.arange(variables, dtype=np.int32) * layout.grid.width, order="C").ravel()
    starts, shape = np.arange(count + 1, dtype=np.int32) * variables, (count, variables * layout.grid.width)
    design = csr_array((np.ones(len(cells), np.int8), cells, starts), shape)
    if (layout.most_known == layout.most_rows).all():
        return design, design
    return design, csr_array((rows.known_weights(rows.codes > 0).T.ravel(), cells, starts), shape)


def fit_additive(views: list[View], sites: tuple[str, ...], rows: float) -> Plan[list[Floats]]:
    """A table of (variables, codes, outputs) for each view, each of which teaches with about `rows` rows."""
    from scipy.sparse import block_diag

    layout = views[0].layout
    outcome, (basis, blocks) = layout.outcome, Basis.of(layout)
    curvature = rows * outcome.curvature
    noise = noise_of(len(sites)) * views[0].copies * basis.bounds(layout)
    # Where a weight's gradient is mostly noise, as for a level that few patients have, the ridge holds it harder.
    doubt = 1 + noise**2 / (curvature * np.concatenate([np.diag(block) for block in blocks]) + 1)
    sizes = [len(block) for block in blocks]
    # A patient's rows tell little more than one.
    doubt *= np.repeat([1, *(scale.rows_each for scale in layout.scales)], sizes)
    ends = np.cumsum(sizes)[:-1]
    zero, starts = np.zeros((len(doubt), outcome.outputs)), []
    for penalty in PENALTIES * (1 if outcome.outcome_type.has_classes else REGRESSION_FACTOR):
        ridges = np.split(penalty * doubt, ends)
        inverses = [
            np.linalg.inv(curvature * b + np.diag(ridge)) for b, ridge in zip(blocks, ridges, strict=True)
        ]
        starts.append((penalty * doubt[:, None], block_diag(inverses, format="csr"), FRESH * noise[:, None]))
    searches = [[Search(*start, zero, zero) for start in starts] for _ in views]
    for turn in range(ADDITIVE_ROUNDS):
        # All penalties start at 0, so the first turn asks once for them all.
        trials = [np.stack([s.trial for s in own[: None if turn else 1]], 1) for own in searches]
        steps = [
            AdditiveGradient(basis=basis, weights=each, judged=turn == ADDITIVE_ROUNDS - 1) for each in trials
        ]
        totals = yield [Sum(step, view, sites) for step, view in zip(steps, views, strict=True)]
        for own, (gradients, _) in zip(searches, totals, strict=True):
            for i, search in enumerate(own):
                search.advance(gradients[i if turn else 0])
    held_losses = np.append(0, np.cumsum(np.sum([gaps.ravel() for _, gaps in totals], axis=0)))
    # Noise blurs which penalty was best, so each counts as much as it is likely to be.
    blur = FRESH * noise_of(len(sites)) * len(views) ** 0.5 * MOST_LOSS_GAP * layout.most_losses
    odds = np.exp((held_losses.min() - held_losses) / blur) * PRIOR_ODDS
    shape = (len(layout.scales), layout.grid.width, outcome.outputs)
    return [
        basis.table(np.average([search.trial for search in own], 0, odds), layout).reshape(shape)
        for own in searches
    ]
