"""A fit on part of the patients, as in a fold. Every sum carries noise, so a weak ridge holds what it would move."""

import numpy as np

from wardround.common.models.family import Job
from wardround.common.models.glm.choosing import choose, site_groups, surveyed_as_enough
from wardround.common.models.glm.curvature import positive, sandwich, toward_independence
from wardround.common.models.glm.estimate import Estimate, ask, is_robust, ridge, start
from wardround.common.models.glm.hazards import with_new_baseline
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import NoisyNewton
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan

# The share of Newton's step that each round takes. The last ones average the noise.
STRIDES, LINEAR_STRIDES = (0.9, 1, 1, 0.8, 0.6, 0.5, 0.35, 0.3), (0.9, 0.8, 0.5, 0.35)
MEMORY = 0.5  # The share of the Hessian that comes from the rounds before.
CAUTION = 2  # Standard deviations of its noise, under which no curvature is believed.
LONGEST_STEP = 2.5
WEAK_RIDGE = 0.5  # As from a normal prior with a standard deviation of 1.4.


def strides(job: Job) -> tuple[float, ...]:
    return STRIDES if job.layout.outcome.outcome_type.has_classes else LINEAR_STRIDES


def fit_noisy(settings: GlmSettings, job: Job) -> Plan[Estimate]:
    chosen = choose(settings, job, surveyed_as_enough(job), site_groups(settings, job))
    working, weights = chosen.working, start(chosen.working, job)
    has_classes = job.layout.outcome.outcome_type.has_classes
    weak = np.append(1e-6, np.full(working.size - 1, WEAK_RIDGE * (1 if has_classes else 4)))
    penalty = np.diag(np.tile(ridge(settings, working) + weak, weights.shape[1]))
    # The Hessian counts each patient once, which needs less noise. So it is scaled up to the rows again.
    rows_each = max(float(job.rows.sum() / job.patients.sum()), 1)
    step = NoisyNewton(working=working, weights=weights, reach=job.reach)
    doubt = noise_of(len(job.sites)) * np.broadcast_to(step.cells(job.view)[0].bound, weights.shape).T.ravel()
    hessian = np.zeros(penalty.shape)
    for turn, stride in enumerate(strides(job)):
        (gradient, _, squares), seen, noise = yield from ask(step.replace(weights=weights), job)
        fresh = rows_each * positive(toward_independence(seen, noise, working), CAUTION * noise)
        hessian += (fresh - hessian) * (1 - MEMORY * (turn > 1))
        # The gradient varies by chance, as the Hessian says, and by noise. The noisier, the more the ridge counts.
        trust = hessian @ np.linalg.inv(hessian + np.diag(doubt**2))
        pull = trust @ gradient.T.ravel() + penalty @ weights.T.ravel()
        move = stride * np.linalg.solve(trust @ hessian + penalty, pull)
        weights = weights - move.reshape(weights.T.shape).T / max(np.abs(move).max() / LONGEST_STEP, 1)
        if turn % 2:
            job = yield from with_new_baseline(job, working, weights, turn // 2)

    rows = float(job.rows.sum())
    total, count = squares.ravel()
    scatter = 1 if has_classes else max(total / max(count - working.size, 1), 1e-6)
    inverse = np.linalg.inv(trust @ hessian + penalty)
    covariance = scatter * hessian
    if is_robust(settings, job):
        _, meat, noise = yield from ask(step.replace(weights=weights, robust=True), job)
        covariance = sandwich(np.eye(len(meat)), meat, noise, covariance)
    covariance = (
        inverse @ (trust @ (covariance + np.diag(doubt**2)) @ trust.T + scatter * penalty) @ inverse.T
    )
    return Estimate(chosen, weights, covariance, rows, job)
