"""The baseline hazard of a trained model, from all its real training rows.

A model learns against the hazard of all patients together. But those at high risk leave first, so that hazard falls
faster than any one patient's. This shrinks the scores a little, which `steepen` undoes.
"""

from collections.abc import Callable

import numpy as np

from wardround.common.models.calibration import Scaling
from wardround.common.models.family import Job
from wardround.common.models.predictor import Line, Predictor
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import TargetScale, blocks
from wardround.common.study.variables import Augmentation
from wardround.common.survival.hazard import ratio
from wardround.common.survival.times import cells, time_spent

ROUNDS = 2
EVENTS_A_UNIT, MOST_EXPECTED = 25, 4
REACH = 2.5  # Standard deviations up to which a score counts.
STEEPEST, FASTEST = 1.5, 3  # The most that one round may multiply the scores, and an interval's hazard, by.


class BaselineSums(SumStep):
    """Subclasses say how to score the rows."""

    scaling: Scaling | None = (
        None  # With it, the expected events are also weighed by the score and its square.
    )

    most: float = 1  # Events that one row is taken to expect in one interval.

    def scores(self, rows: Rows) -> Floats:
        raise NotImplementedError

    def cells(self, view: View) -> list[SumTable]:
        """In each interval: the events less those expected, and then the expected ones."""
        bounds = (
            self.most * view.layout.most_rows * np.array([1, 1, REACH, REACH**2][: 4 if self.scaling else 2])
        )
        return [SumTable((1, len(view.layout.outcome.baseline.increments), len(bounds)), bounds)]

    def answer(self, rows: Rows) -> list[Floats]:
        hazard, scores = rows.layout.outcome.baseline, self.scores(rows)
        weights, sums = rows.patients.weights(rows.layout.most_rows), np.zeros((len(hazard.increments), 4))
        standard = (
            self.scaling.standardize(scores[None])[0].clip(-REACH, REACH) if self.scaling else 0 * scores
        )
        for own in blocks(rows.size):
            times = rows.times.take(own)
            expected = time_spent(times, hazard.edges) * hazard.increments * ratio(scores[own])
            events = (times.cause == hazard.cause)[:, None] * np.eye(len(sums))[
                cells(times.exit, hazard.edges)
            ]
            sums[:, 0] += weights[own] @ (events - expected).clip(min=-self.most)
            sums[:, 1:] += expected.clip(max=self.most).T @ (
                weights[own, None] * standard[own] ** np.arange(3)
            )
        return [sums[None, :, : 4 if self.scaling else 2]]


class ExpectedEvents(BaselineSums):
    """The events in each of a few intervals against those that the model expects, to set its baseline hazard."""

    predictor: Shared[Predictor]

    def scores(self, rows: Rows) -> Floats:
        return self.predictor.scores(rows.values)


def _ask(step: BaselineSums, job: Job) -> Plan[tuple[Floats, float]]:
    """The sums and their noise. The more events an interval has, the more noise it bears, and the less is cut off."""
    events = job.patients.sum() * job.layout.outcome.evidence / len(job.layout.outcome.baseline.ranks)
    step = step.replace(most=float(np.clip(events / EVENTS_A_UNIT, 1, MOST_EXPECTED)))
    view = job.view.replace(augmentation=Augmentation(), remove_outliers=False, binned=False)
    [(sums,)] = yield [Sum(step, view, job.sites)]
    return np.asarray(sums[0].T), noise_of(len(job.sites)) * job.layout.most_rows * step.most


def refitted(step: BaselineSums, job: Job) -> Plan[TargetScale]:
    """One round. The job's outcome, with the baseline hazard under which the model expects the events that occurred."""
    (excess, expected), noise = yield from _ask(step, job)
    outcome = job.layout.outcome
    factors = (1 + excess / np.maximum(expected, 3 * noise)).clip(1 / FASTEST, FASTEST)
    return outcome.replace(hazard=outcome.baseline.replace(increments=outcome.baseline.increments * factors))


def steepen(ask: Callable[[Scaling], BaselineSums], examples: Floats, job: Job) -> Plan[Line]:
    """One Newton step on the partial likelihood's slope.

    It takes the slope to be right under the old hazard, so scores that were set on held-out rows gain no overfitting.
    """
    scaling = Scaling.of(examples[None], REACH)
    (excess, expected, first, second), noise = yield from _ask(ask(scaling), job)
    expected = np.maximum(expected, 0) + 3 * noise
    means = (first + 3 * noise * first.sum() / expected.sum()) / expected
    information = max(second.sum() - expected @ means**2, 0) + noise * REACH**2 * len(means) ** 0.5
    centre = np.average(means, weights=expected)
    slope = float(np.clip(1 - excess @ (means - centre) / information / scaling.spreads.item(), 1, STEEPEST))
    return Line(intercept=(1 - slope) * (scaling.centres + centre * scaling.spreads).ravel(), slope=slope)


def with_baseline(predictor: Predictor, job: Job) -> Plan[Predictor]:
    examples = predictor.scores(job.layout.examples())
    line = yield from steepen(
        lambda scaling: ExpectedEvents(predictor=predictor, scaling=scaling), examples, job
    )
    predictor = predictor.replace(line=line)
    return predictor.replace(outcome=(yield from refitted(ExpectedEvents(predictor=predictor), job)))
