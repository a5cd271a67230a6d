"""The coordinator's side of `linear`: laps of Eq. 2, closing steps on all sites' gradient, recalibration."""

from collections.abc import Callable
from itertools import product
from math import ceil

import numpy as np

from wardround.common.io.formatting import counted
from wardround.common.models.calibration import Guesses, Scaling, recalibrate
from wardround.common.models.dense import Encoding, require_enough_patients
from wardround.common.models.family import Fit, Job
from wardround.common.models.laps import relay_laps
from wardround.common.models.linear.model import Linear, LinearSettings, Objective
from wardround.common.models.linear.steps import Descend, Descent, LinearCalibration, LinearGradient
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats, derive_seed

CALIBRATION_ROUNDS = 2
STEPS_A_LAP, LEAST_BATCH = 300, 16  # A large study takes up to ten times the steps, and then larger batches.
RATES = {"logistic": 4, "hinge": 1, "squared": 0.5}  # Over the number of columns. A flatter loss allows more.
SLOWING, CLOSING_RATE = (
    3,
    4,
)  # Each lap's rate is 1 / (1 + 3 lap) of the first's, and the closing one 4 times it.
RAREST = 0.05  # The variance under which a flag's rate rises no further.
# The ridge on the calibration slope and the slopes to try first, where it must stay at 1 and where it is free.
FIXED_SLOPE, FREE_SLOPE = (1e12, [1.0]), (0.1, [0.5, 1, 1.5, 2.2, 3.3, 5])
# The default penalty, in units of the noise on a column's gradient, which would otherwise move correlated weights far.
RIDGE_STRENGTH = 2.5
# Tried side by side in each closing round, since a second try would cost a round.
STRIDES, MOMENTA = (0.3, 1, 3), (0, 0.5, 1, 2)


def rounds(settings: LinearSettings, job: Job) -> int:
    return settings.laps * len(job.visited) + settings.closing_rounds + CALIBRATION_ROUNDS


def plan(settings: LinearSettings, job: Job) -> Plan[Fit]:
    view = job.view.replace(binned=False)
    outcome = job.layout.outcome
    encoding = Encoding.of(job.layout)
    patients, loss = float(job.patients.sum()), settings.loss_for(outcome.outcome_type)
    require_enough_patients(patients, encoding, outcome)
    reach = np.append(np.minimum(encoding.reach(job.layout), job.reach), 1)
    alpha = np.full(encoding.width, settings.alpha)
    if settings.alpha is None:
        alpha = _default_penalty(job, encoding, reach[:-1]) / patients
    objective = Objective(outcome=outcome, loss=loss, penalty=settings.penalty, alpha=alpha[:, None])

    # A flag varies little, and would learn slowly at the rate that suits a number.
    scale = np.append(1 / np.maximum(encoding.variance, RAREST), 1)[:, None]
    # The mean squared length of a row bounds the curvature, so this rate is stable for any inputs.
    rate = settings.learning_rate or RATES[loss] / (len(scale) + 10) / _steepness(job)
    rows = job.rows.sum() * view.augmentation.growth
    batch = max(LEAST_BATCH, ceil(rows / (10 * STEPS_A_LAP)))
    epochs = ceil(STEPS_A_LAP * batch / rows)

    weights = np.zeros((len(scale), outcome.outputs))
    weights[-1] = outcome.start if loss == "logistic" else 0
    progress, sizes = [], dict(zip(job.sites, job.patients + 1e-9, strict=True))

    def step(lap: int, state: Descent) -> Descend:
        slower, seed = scale * rate / (1 + SLOWING * lap), derive_seed(job.seed, lap)
        return Descend(
            objective=objective, weights=state.weights, rate=slower, epochs=epochs, batch=batch, seed=seed
        )

    def size(site: str, _: Descent, reply: Descent) -> float:
        progress.append((site, reply.loss))
        return float(sizes[site])

    start = Descent(weights=weights, loss=0)
    _, weights, idle = yield from relay_laps(settings.laps, job.visited, view, start, step, size)

    def gradients(candidates: Floats) -> Plan[Floats]:
        step = LinearGradient(objective=objective, candidates=candidates, reach=reach)
        [(totals,)] = yield [Sum(step, view, job.sites)]
        return np.asarray(totals / rows)

    weights = yield from _close(
        objective, weights, CLOSING_RATE * rate * scale, gradients, settings.closing_rounds
    )

    def ask(guesses: Guesses) -> list[Sum]:
        return [Sum(LinearCalibration(weights=weights[:-1], guesses=guesses), view, job.sites)]

    # The likelihood's own loss needs only its intercept set on real rows. Any other gives no log odds.
    natural = loss == "logistic" or not outcome.outcome_type.has_classes
    examples = (encoding.encode(job.layout.examples()) @ weights[:-1])[None]
    ridge_strength, tries = FIXED_SLOPE if natural else FREE_SLOPE
    calibration = yield from recalibrate(
        ask, outcome, Scaling.of(examples, job.reach), [1], ridge_strength, CALIBRATION_ROUNDS, tries=tries
    )
    fitted = Linear(
        encoding=encoding, weights=calibration.slopes[0] * weights[:-1], intercept=calibration.intercept
    )
    strength = " to ".join(dict.fromkeys(f"{each:.3g}" for each in (alpha.min(), alpha.max())))
    method = (
        f"The model is linear in standardized inputs, with the {'Poisson' if outcome.hazard else loss} "
        f"loss and an {settings.penalty.upper()} "
        f"penalty (α = {strength}). It was fitted by stochastic gradient descent at one site after another in "
        f"{counted(settings.laps, 'lap')}, then by {counted(settings.closing_rounds, 'step')} on all "
        "sites' masked gradient. "
        f"Its {'intercept was set' if natural else 'scores were recalibrated'} on the real training patients."
    )
    least = None if settings.closing_rounds else 0
    return Fit(
        fitted, method, "Loss at each site as the model arrived", progress, idle=idle, least_at_a_site=least
    )


def _steepness(job: Job) -> float:
    """How much more the loss may curve than `RATES` allow for."""
    return max(4 * job.layout.outcome.curvature, 1) if job.layout.outcome.hazard else 1


def _default_penalty(job: Job, encoding: Encoding, reach: Floats) -> Floats:
    """For each column. A rare level is held less, since few patients must outweigh the penalty."""
    rarity = np.where(encoding.holds >= 0, 2 * np.sqrt(encoding.variance), 1)
    return np.asarray(np.maximum(RIDGE_STRENGTH * job.noise * job.layout.most_gradient * reach * rarity, 1))


def _close(
    objective: Objective,
    weights: Floats,
    rate: Floats,
    ask: Callable[[Floats], Plan[Floats]],
    rounds: int,
) -> Plan[Floats]:
    """Eq. 2 on all patients at once. It removes the trace of the sites' order, and lets small sites count."""
    candidates, tried = weights[None], [(1.0, 0.0)]
    moved, gradient = 0 * weights, 0 * weights
    for turn in range(rounds):
        gradients = yield from ask(candidates)
        # The change in the loss follows from the gradients at both ends, with far less noise than a sum of it.
        changes = ((candidates - weights) * (gradients + gradient) / 2).sum(axis=(1, 2))
        changes += objective.cost(candidates) - objective.cost(weights)
        if changes[best := int(changes.argmin())] < 0 or not turn:
            moved, weights = candidates[best] - weights, candidates[best]
            gradient, rate = gradients[best], rate * tried[best][0]
        else:  # All went too far.
            moved, rate = moved / 4, rate / 10
        tried = list(product(STRIDES, MOMENTA))
        candidates = np.array([objective.step(weights + m * moved, gradient, s * rate) for s, m in tried])
    return weights
