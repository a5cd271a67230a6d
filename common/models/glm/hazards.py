"""`glm` for a time to an event: a baseline hazard that follows the fit, and a check that hazards are proportional."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from wardround.common.models.family import Job
from wardround.common.models.glm.steps import REACH, OnColumns
from wardround.common.models.glm.working import Working
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumTable
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Rows, View
from wardround.common.survival.baseline import BaselineSums, refitted
from wardround.common.survival.hazard import Hazard, ratio
from wardround.common.survival.times import cells

REFITS = (
    5  # Of the baseline hazard, between the first Newton steps. Each leaves about a quarter of its error.
)
DEGREE = 3  # Of the polynomial in time by which the baseline's uncertainty enters the standard errors.
MOST_TREND = 2.5  # That one row adds, in units of a column.


def _polynomials(hazard: Hazard) -> Floats:
    """(degrees, intervals), of the events' rank in time. The first has about a variance of 1."""
    degree = min(DEGREE, len(hazard.ranks) - 1)
    return np.asarray(3**0.5 * np.polynomial.legendre.legvander(2 * hazard.ranks - 1, degree)[:, 1:].T)


class _Scored(OnColumns):
    weights: Floats

    def scores(self, rows: Rows) -> Floats:
        return self.columns(rows) @ self.weights

    def expected(self, rows: Rows, by_interval: Floats) -> Floats:
        return ratio(self.scores(rows))[:, 0] * rows.layout.outcome.baseline.exposure(rows.times, by_interval)


class GlmBaseline(_Scored, BaselineSums):
    """The events in each of a few intervals against those that the regression expects, to set its baseline hazard."""


class BaselineTrends(_Scored):
    """The final fit's Hessian between each term and a smooth change of the baseline hazard, exact."""

    exact: ClassVar = True

    def cells(self, view: View) -> list[SumTable]:
        degree = len(_polynomials(view.layout.outcome.baseline))
        return [SumTable((1, degree, self.working.size + degree), 0)]

    def answer(self, rows: Rows) -> list[Floats]:
        trends = _polynomials(rows.layout.outcome.baseline)
        across = [self.expected(rows, own) @ self.columns(rows) for own in trends]
        own = [[self.expected(rows, one * other).sum() for one in trends] for other in trends]
        return [np.hstack([across, own])[None]]


class TrendScores(_Scored):
    """For each term, how its residuals change with time. It tests whether the hazards are proportional."""

    def cells(self, view: View) -> list[SumTable]:
        bounds = MOST_TREND * view.layout.most_rows * self.working.bounds(REACH)
        return [SumTable((1, 1, self.working.size), bounds)]

    def answer(self, rows: Rows) -> list[Floats]:
        hazard, reach = rows.layout.outcome.baseline, self.working.bounds(REACH)
        trend = _polynomials(hazard)[0]
        residuals = np.floor(rows.y) * trend[cells(rows.times.exit, hazard.edges)] - self.expected(
            rows, trend
        )
        residuals = residuals.clip(-MOST_TREND, MOST_TREND) * rows.patients.weights(rows.layout.most_rows)
        return [(residuals @ self.columns(rows).clip(-reach, reach))[None, None]]


def with_new_baseline(job: Job, working: Working, weights: Floats, turn: int) -> Plan[Job]:
    """One round in each of the first turns, if the outcome has a hazard."""
    if not job.layout.outcome.hazard or turn >= REFITS:
        return job
    outcome = yield from refitted(GlmBaseline(working=working, weights=weights), job)
    return replace(job, view=job.view.replace(layout=job.layout.replace(outcome=outcome)))


def with_baseline_unknown(inverse: Floats, job: Job, working: Working, weights: Floats) -> Plan[Floats]:
    """The inverse of the Hessian, once the baseline hazard counts as estimated too. That makes it Cox's."""
    if not job.layout.outcome.hazard:
        return inverse
    [(sums,)] = yield [
        Sum(BaselineTrends(working=working, weights=weights), job.view.replace(binned=False), job.sites)
    ]
    across, own = np.split(sums[0], [working.size], axis=1)
    moved = across @ inverse
    return np.asarray(inverse + moved.T @ np.linalg.pinv(own - moved @ across.T, 1e-8) @ moved)


def proportional_hazards(
    job: Job, working: Working, weights: Floats, covariance: Floats
) -> Plan[list[dict[str, Any]]]:
    """For each variable: Grambsch and Therneau's (1994) test for an effect that changes with the rank of time."""
    from scipy.special import chdtrc

    step, view = TrendScores(working=working, weights=weights), job.view.replace(binned=False)
    [(sums,)] = yield [Sum(step, view, job.sites)]
    noise = noise_of(len(job.sites)) * np.asarray(step.cells(view)[0].bound)
    changes, variance = covariance @ sums.ravel(), covariance + covariance * noise**2 @ covariance
    found = []
    for j, name in enumerate(job.variables):
        own = [i for i, owners in enumerate(working.owners) if set(owners) == {j} and not working.is_spare[i]]
        if own:
            statistic = float(changes[own] @ np.linalg.pinv(variance[np.ix_(own, own)]) @ changes[own])
            found.append(
                {
                    "variable": name,
                    "chi2": statistic,
                    "degrees": len(own),
                    "p": float(chdtrc(len(own), statistic)),
                }
            )
    return found
