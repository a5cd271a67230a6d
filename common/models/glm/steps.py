"""What a site does for `glm`. Weights are (columns, outputs). Among several classes, the first has none."""

from typing import ClassVar

import numpy as np

from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.glm.design import Design, Regression
from wardround.common.models.glm.groups import Group, as_grouped, members
from wardround.common.models.glm.working import Working
from wardround.common.outcomes.base import OutcomeType
from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Codes, Flags, Floats, Record, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout

REACH = 3  # Standard deviations up to which a number counts in a noisy cell of the exact fit.
MOST_EXPECTED = 3  # Events of one row.
FAR = 3  # Times its reach, up to which a number counts for its own curvature in a noisy fit.


class RareGroups(FloorTest):
    """Whether all sites together have enough patients for each term, and for each pair. The counts stay hidden."""

    groups: list[Group]
    design: Shared[Design] | None = None  # With it, each pair of groups is tested, as it reads the values.
    sites: list[list[str]]

    def patients(self, rows: Rows) -> Floats:
        values = as_grouped(self.design, rows.values) if self.design else rows.values
        site = next((i for i, names in enumerate(self.sites) if rows.site in names), -1)
        inside = members(self.groups, values, site, np.floor(rows.y))
        if not self.design:
            return np.array([rows.patients[own].count for own in inside], float)
        if not rows.patients.repeat:
            return _upper(inside.astype(float) @ inside.T.astype(float))
        pairs = (rows.patients[own].totals(inside[i:, own].astype(float)) for i, own in enumerate(inside))
        return np.concatenate([np.count_nonzero(each, axis=1) for each in pairs]).astype(float)


class NoisyCells(Record):
    cells: Codes  # (columns, columns): 1 where a cell may rest on fewer patients than the floor.


class OnColumns(SumStep):
    working: Shared[Working]

    def columns(self, rows: Rows) -> Floats:
        return rows.last(
            "columns", self.working.encoded.digest, lambda: self.working.columns(rows.values, rows.site)
        )


class _MostlyExact(OnColumns):
    exact: ClassVar = True
    noisy: Shared[NoisyCells]

    def table(self, outputs: int, most: float) -> SumTable:
        """For a symmetric matrix over columns and outputs, to whose cells of flags one patient adds `most`."""
        bounds = most * np.outer(self.working.bounds(REACH), self.working.bounds(REACH)) * self.noisy.cells
        return _triangle(np.tile(bounds, (outputs, outputs)))

    def clipped(self, x: Floats) -> Floats:
        return x.clip(-self.working.bounds(REACH), self.working.bounds(REACH))

    def products(self, rows: Rows, weights: Floats, most: float) -> Floats:
        """Exact, but in the noisy cells no patient may exceed the bound."""
        x, outputs = self.columns(rows), weights.shape[1]
        exact = _products(x, weights)
        if not self.noisy.cells.any():
            return _upper(exact)
        limited = _products(
            self.clipped(x),
            weights.clip(max=most) * rows.patients.weights(rows.layout.most_rows)[:, None, None],
        )
        return _upper(np.where(np.tile(self.noisy.cells, (outputs, outputs)), limited, exact))


class CrossProducts(_MostlyExact):
    """Each term's sum in each class, exact, and the sums of products of terms, with noise where few have both."""

    def cells(self, view: View) -> list[SumTable]:
        return [
            SumTable((1, self.working.size, free_outputs(view.layout)), 0),
            self.table(1, view.layout.most_rows),
        ]

    def answer(self, rows: Rows) -> list[Floats]:
        outcome = rows.layout.outcome
        target = outcome.outcome_type.target(rows.y, outcome.outputs)[:, -free_outputs(rows.layout) :]
        return [
            (self.columns(rows).T @ target)[None],
            self.products(rows, np.ones((rows.size, 1, 1)), 1)[None, None],
        ]


class Earlier(Record):
    weights: Floats
    inverse: Floats  # Of the Hessian there.


class ExactNewton(_MostlyExact):
    """The final fit's gradient, exact. Its Hessian, with noise in each cell that may rest on few patients."""

    weights: Floats
    firth: Earlier | None = None  # Firth's term needs an inverse, which is known only for the round before.
    robust: bool = False  # Whether the products of patients' gradients take the Hessian's place.

    def cells(self, view: View) -> list[SumTable]:
        layout, (size, outputs) = view.layout, self.weights.shape
        most = (
            layout.most_residual**2
            if self.robust
            else layout.most_rows * _most_curvature(layout) * min(outputs, 2)
        )
        return [SumTable((1, size, outputs), 0), self.table(outputs, most), SumTable((1, 1, 1), 0)]

    def answer(self, rows: Rows) -> list[Floats]:
        x, layout = self.columns(rows), rows.layout
        outcome_type = layout.outcome.outcome_type
        residuals, curvature = derivatives(outcome_type, x @ self.weights, rows.y, layout.outcome.outputs)
        gradient = x.T @ residuals
        if self.firth:
            gradient -= x.T @ _firth(outcome_type, x, self.firth, rows)
        if self.robust:
            limited = rows.patients.limit(residuals, layout.most_residual)
            cells = np.tile(self.noisy.cells, (self.weights.shape[1],) * 2)
            matrix = _upper(np.where(cells, _meat(self.clipped(x), limited, rows), _meat(x, residuals, rows)))
        else:
            matrix = self.products(rows, curvature, _most_curvature(layout))
        squares = 0 if outcome_type.has_classes else (residuals**2).sum()  # The gradient for the variance.
        return [gradient[None], matrix[None, None], np.full((1, 1, 1), squares, float)]


class NoisyNewton(OnColumns):
    """The gradient and the Hessian of a regression on part of the patients, as in a fold."""

    weights: Floats
    # A number weighs a residual only up to here, which does not move a right model's gradient from 0.
    reach: float
    robust: bool = False

    def cells(self, view: View) -> list[SumTable]:
        layout, (size, outputs), bounds = view.layout, self.weights.shape, self.working.bounds(self.reach)
        most = layout.outcome.outcome_type.most_curvature * min(outputs, 2)
        most = layout.most_gradient**2 if self.robust else most
        products = np.tile(np.outer(bounds, bounds), (outputs, outputs))
        if not self.robust:
            np.fill_diagonal(products, np.tile(bounds * self.working.bounds(FAR * self.reach), outputs))
        return [
            SumTable((1, size, outputs), view.copies * layout.most_gradient * bounds[:, None]),
            _triangle(view.copies * most * products),
            SumTable((1, 1, 2), view.copies * np.array([layout.most_error**2, 1])),
        ]

    def answer(self, rows: Rows) -> list[Floats]:
        x, layout = self.columns(rows), rows.layout
        outcome_type = layout.outcome.outcome_type
        near, far = (x.clip(-ends, ends) for ends in map(self.working.bounds, (self.reach, FAR * self.reach)))
        residuals, curvature = derivatives(outcome_type, x @ self.weights, rows.y, layout.outcome.outputs)
        residuals = residuals.clip(-layout.most_error, layout.most_error) * rows.weight[:, None]
        limited = rows.patients.limit(residuals, layout.most_gradient)
        counts = rows.weight * rows.patients.weights(1)
        if self.robust:
            matrix = _meat(near, limited, rows)
        else:
            curvature = curvature.clip(max=outcome_type.most_curvature) * counts[:, None, None]
            matrix = _products(near, curvature)
            np.fill_diagonal(matrix, np.einsum("ni,nkk->ki", near * far, curvature).ravel())
        squares = np.array([counts @ residuals[:, 0] ** 2, counts.sum()]) * (not outcome_type.has_classes)
        return [(near.T @ limited)[None], _upper(matrix)[None, None], squares[None, None]]


class GlmCalibration(CalibrationSums):
    """The derivatives of the loss on real training rows, to set the intercept after training on added rows."""

    model: Regression

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return self.model.scores(rows.values)[None], rows.real


def _most_curvature(layout: Layout) -> float:
    """Of one row in a noisy cell. To cut much off there, but not in the exact cells, would bend the Hessian."""
    return MOST_EXPECTED if layout.outcome.hazard else layout.outcome.outcome_type.most_curvature


def free_outputs(layout: Layout) -> int:
    return max(layout.outcome.outputs - 1, 1)


def derivatives(outcome_type: OutcomeType, scores: Floats, y: Floats, outputs: int) -> tuple[Floats, Floats]:
    """Of each row's loss by the free scores: (rows, free) and (rows, free, free)."""
    free = scores.shape[1]
    mean = outcome_type.exposure(y) * outcome_type.mean(np.pad(scores, ((0, 0), (outputs - free, 0))))
    residuals = (mean - outcome_type.target(y, outputs))[:, -free:]
    if outputs == 1:
        return residuals, outcome_type.variance(mean)[..., None]
    return residuals, mean[:, 1:, None] * (np.eye(free) - mean[:, None, 1:])


def _products(x: Floats, weights: Floats) -> Floats:
    """(outputs × columns) squared, output by output."""
    outputs = range(weights.shape[1])
    return np.block([[x.T @ (x * weights[:, k, j, None]) for j in outputs] for k in outputs])


def _meat(x: Floats, residuals: Floats, rows: Rows) -> Floats:
    """Of the sandwich estimator, in which a patient's rows add up first (Liang and Zeger 1986)."""
    by_patient = rows.patients.totals(np.hstack([x * own[:, None] for own in residuals.T]).T)
    return by_patient @ by_patient.T


def _firth(outcome_type: OutcomeType, x: Floats, earlier: Earlier, rows: Rows) -> Floats:
    """The slope of ½ log|Hessian| by each row's scores (Firth 1993). For two classes it is h·(½ − p)."""
    size, free = earlier.weights.shape
    outputs = rows.layout.outcome.outputs
    scores = x @ earlier.weights
    risks = outcome_type.mean(np.pad(scores, ((0, 0), (outputs - free, 0))))[:, -free:]
    spread = np.einsum(
        "ni,kilj,nj->nkl", x, earlier.inverse.reshape(free, size, free, size), x, optimize=True
    )
    pull = np.einsum("nkk->nk", spread) - 2 * np.einsum("nkl,nl->nk", spread, risks)
    return np.asarray(
        np.einsum("nkl,nl->nk", derivatives(outcome_type, scores, rows.y, outputs)[1], pull) / 2
    )


def _upper(matrix: Floats) -> Floats:
    """Each cell once. Its mirror image would get other noise, and the two could be averaged."""
    return matrix[np.triu_indices(len(matrix))]


def _triangle(bounds: Floats) -> SumTable:
    return SumTable((1, 1, len(_upper(bounds))), _upper(bounds))


def symmetric(upper: Floats | float, size: int) -> Floats:
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = np.ravel(upper)
    return matrix + np.triu(matrix, 1).T
