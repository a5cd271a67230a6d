"""Recalibration on real training rows, so that a risk is a risk.

A model's score has one or more parts. The recalibrated score is an intercept for each output plus a
slope times each part, fitted by Newton's method on masked sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats, Record
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import TargetScale

STEP_SIZES = np.array([1, 0.5, 1.6])  # Tried side by side, since a second try would cost a round.
INTERCEPT_RIDGE = 0.1  # Just enough to keep it finite where a class is nearly absent.


class Scaling(Record):
    """Standardizes the parts of a score, so that one patient's share of a sum can be bounded."""

    centres: Floats  # (parts, 1, outputs)
    spreads: Floats  # (parts, 1, 1)
    # A residual is weighed by its score only up to here. That does not move a calibrated model's gradient from 0.
    reach: float

    @classmethod
    def of(cls, examples: Floats, reach: float) -> "Scaling":
        """`examples` has the parts for `Layout.examples`, as (parts, rows, outputs)."""
        centres = examples.mean(axis=1, keepdims=True)
        spreads = np.sqrt(((examples - centres) ** 2).mean(axis=(1, 2), keepdims=True))
        return cls(centres=centres, spreads=np.where(spreads > 1e-9, spreads, 1), reach=reach)

    def standardize(self, parts: Floats) -> Floats:
        return (parts - self.centres) / self.spreads


class Guesses(Record):
    """Intercepts and slopes to try, for the standardized parts."""

    points: Floats  # (candidates, intercepts and slopes)
    scaling: Scaling


class CalibrationSums(SumStep):
    """Subclasses say which rows to use and how to score them."""

    guesses: Guesses

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        """The score's parts as (parts, rows, outputs), and which rows count."""
        raise NotImplementedError

    def cells(self, view: View) -> list[SumTable]:
        """For each candidate and equation: the gradient, and then its derivatives."""
        layout, (candidates, size) = view.layout, self.guesses.points.shape
        is_slope = np.arange(size) >= layout.outcome.outputs
        weight, score = (np.where(is_slope, times * self.guesses.scaling.reach, 1) for times in (1, 2))
        if layout.outcome.outputs > 1:  # A slope's terms add up over the classes.
            weight, score = weight * (1 + is_slope), score * (1 + is_slope)
        bounds = np.column_stack(
            [layout.most_residual * weight, layout.most_curvature * np.outer(weight, score)]
        )
        return [SumTable((candidates, size, 1 + size), bounds, f"{view.held and view.held.index}")]

    def answer(self, rows: Rows) -> list[Floats]:
        parts, chosen = self.parts(rows)
        layout = rows.layout
        y = rows.y[chosen]
        patients = rows.patients[chosen]
        scaling = self.guesses.scaling
        outcome_type = layout.outcome.outcome_type
        outputs = layout.outcome.outputs
        parts = scaling.standardize(parts[:, chosen])
        intercepts = np.broadcast_to(np.eye(outputs)[:, None], (outputs, len(y), outputs))
        design = np.concatenate([intercepts, parts])
        weights, scores = (design.clip(-reach, reach) for reach in (scaling.reach, 2 * scaling.reach))
        counts, sums = patients.weights(layout.most_rows)[:, None], []
        for point in self.guesses.points:
            score = np.tensordot(point, design, 1)
            mean = outcome_type.mean(score)
            slopes, bends = outcome_type.derivatives(score, y)
            residuals = patients.limit(slopes, layout.most_residual)
            if outputs > 1:  # The softmax ties the classes together. A row's residuals add up to 2 at most.
                sizes = np.abs(residuals).sum(axis=1, keepdims=True) + 1e-12
                residuals *= patients.limit(sizes, 2 * layout.most_residual) / sizes
            gradient = np.tensordot(weights, residuals, 2)
            curvature = counts * (mean if outputs > 1 else bends)
            derivatives = np.tensordot(weights * curvature, scores, ((1, 2), (1, 2)))
            if outputs > 1:
                derivatives -= (weights * curvature).sum(axis=2) @ (scores * mean).sum(axis=2).T
            sums.append(np.column_stack([gradient, derivatives]))
        return [np.array(sums)]


@dataclass(frozen=True)
class Calibration:
    intercept: Floats
    slopes: Floats
    errors: Floats  # The slopes' standard errors, noise included.


def recalibrate(
    ask: Callable[[Guesses], list[Sum]],
    outcome: TargetScale,
    scaling: Scaling,
    slopes: Sequence[float],
    ridge_strength: float,
    rounds: int,
    least: Floats | float = 0,
    tries: Sequence[float] = (1,),
) -> Plan[Calibration]:
    """Fit the intercepts and slopes.

    Parameters
    ----------
    ask
        Makes the sums for some guesses. Their totals are added.
    slopes, ridge_strength
        Where the slopes start, and the ridge that holds them there.
    least
        No slope ends under it. A negative one would turn a model that learned nothing the wrong way round.
    tries
        Multiples of `slopes` that the first round tries side by side.
    """
    spreads, outputs = scaling.spreads.ravel(), outcome.outputs
    prior = np.concatenate([outcome.start, slopes * spreads])
    ridge = np.concatenate([np.full(outputs, INTERCEPT_RIDGE), ridge_strength / spreads**2])
    points = np.array([np.append(outcome.start, each * prior[outputs:]) for each in tries])
    for _ in range(rounds):
        moves = ask(Guesses(points=points, scaling=scaling))
        sums = np.sum([total for (total,) in (yield list(moves))], axis=0)
        [cells] = moves[0].step.cells(moves[0].view)
        noise = noise_of(len(moves[0].sites)) * len(moves) ** 0.5 * np.asarray(cells.bound)
        found = [_newton(own, noise, ridge, point - prior) for own, point in zip(sums, points, strict=True)]
        best = min(range(len(points)), key=lambda i: found[i][0])
        point, (_, step, errors) = points[best], found[best]
        step = step / max(1.0, float(np.abs(step).max()) / 2)
        points = point - STEP_SIZES[:, None] * step
    point = point - step / max(1.0, float(np.abs(step).max()))  # The last step goes untried, so bound it.
    fitted = np.maximum(point[outputs:] / spreads, least)
    return Calibration(point[:outputs] - fitted @ scaling.centres[:, 0], fitted, errors[outputs:] / spreads)


def _newton(sums: Floats, noise: Floats, ridge: Floats, moved: Floats) -> tuple[float, Floats, Floats]:
    """How much loss is left to gain, the step that gains it, and each parameter's standard error."""
    gradient, derivatives = sums[:, 0], (sums[:, 1:] + sums[:, 1:].T) / 2
    # Noise can bend a flat direction the wrong way, so none counts as flatter than the noise can tell.
    unit = np.sqrt(np.diag(noise[:, 1:]))
    values, vectors = np.linalg.eigh(derivatives / np.outer(unit, unit))
    hessian = (vectors * np.maximum(values, 1)) @ vectors.T * np.outer(unit, unit)
    # The gradient varies by chance, as the Hessian says, and by noise. The noisier it is, the more the start counts.
    trust = hessian @ np.linalg.inv(hessian + np.diag(noise[:, 0] ** 2))
    gradient, inverse = trust @ gradient + ridge * moved, np.linalg.inv(trust @ hessian + np.diag(ridge))
    return float(gradient @ inverse @ gradient), inverse @ gradient, np.sqrt(np.diag(inverse))
