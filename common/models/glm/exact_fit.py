"""The final fit on all sites. Its gradient is exact, so it ends where R's would on the pooled rows."""

import numpy as np

from wardround.common.models.family import Job
from wardround.common.models.glm.curvature import Secant, corrected, positive, sandwich
from wardround.common.models.glm.estimate import Estimate, ask, is_robust, ridge, start
from wardround.common.models.glm.faults import about, redundant_columns, refuse_empty_cells, separation
from wardround.common.models.glm.hazards import REFITS, with_baseline_unknown, with_new_baseline
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import CrossProducts, Earlier, ExactNewton, derivatives
from wardround.common.models.glm.support import supported_cells, supported_terms
from wardround.common.protocol.moves import Plan
from wardround.common.protocol.records import Floats

OTHER_ROUNDS, USUAL_STEPS, MOST_STEPS = 3, 7, 17
SETTLED = 1e-8  # The squared distance to the best weights, in standard errors.
SHORT_STEP, MOST_SECANTS = 0.3, 8
STILL_MOVING = 0.1  # A last step of this size, in the log odds of one unit, is a sign of separation.
LONGEST_STEP = 3
DOUBT_LEFT = 0.2  # The share of a cell's noise that is left once the thin cells are known.
# On a site's intercept and a flag of missing values, which may well have no event. It moves nothing else visibly.
SPARE_RIDGE = 0.005


def fit_exact(settings: GlmSettings, job: Job) -> Plan[Estimate]:
    chosen = yield from supported_terms(settings, job)
    outcome = job.layout.outcome
    has_classes = outcome.outcome_type.has_classes
    working, noisy, thin = yield from supported_cells(chosen.working, job)
    (by_class, _), gram, gram_noise = yield from ask(CrossProducts(working=working, noisy=noisy), job)
    dropped = redundant_columns(settings, job, working, thin.denoised(gram, gram_noise, gram), gram_noise)
    if has_classes and settings.penalty == "none":
        refuse_empty_cells(job, working, gram[0], by_class)

    weights = start(working, job)
    outputs = weights.shape[1]
    free = np.tile(~np.isin(np.arange(working.size), dropped), outputs)
    penalty = np.tile(ridge(settings, working) + SPARE_RIDGE * working.is_spare * has_classes, outputs)
    secants: list[Secant] = []

    def inverted(seen: Floats, noise: Floats) -> tuple[Floats, Floats]:
        hessian = corrected(thin.denoised(seen, noise, gram), DOUBT_LEFT * noise, secants[-MOST_SECANTS:])
        inverse, at = np.zeros(seen.shape), np.ix_(free, free)
        doubt = DOUBT_LEFT * noise / (1 + len(secants)) ** 2
        inverse[at] = np.linalg.inv(positive((hessian + np.diag(penalty))[at], doubt[at]))
        return hessian, inverse

    # At the best constant every row has one curvature, so the cross-products give the first step.
    residual, curvature = derivatives(
        outcome.outcome_type, weights[:1], np.full(1, outcome.outcome_type.usual_label), outcome.outputs
    )
    gradient = (np.outer(gram[0], residual) - by_class).T.ravel()
    hessian, inverse = inverted(np.kron(curvature[0], gram), np.kron(np.abs(curvature[0]), gram_noise))
    move = inverse @ gradient
    refits = REFITS if outcome.hazard else 0  # Until then the loss itself changes.
    for turn in range(refits + MOST_STEPS):
        earlier = Earlier(weights=weights, inverse=inverse) if settings.penalty == "firth" else None
        move, before = move / max(has_classes * np.abs(move).max() / LONGEST_STEP, 1), gradient
        weights = weights - move.reshape(outputs, -1).T
        job = yield from with_new_baseline(job, working, weights, turn)
        step = ExactNewton(working=working, noisy=noisy, weights=weights, firth=earlier)
        (slopes, _, squares), seen, noise = yield from ask(step, job)
        gradient = slopes.T.ravel() + penalty * weights.T.ravel()
        steady = not earlier and turn >= refits
        if steady and (not has_classes or np.abs(move).max() < SHORT_STEP):
            secants.append(
                Secant.of(move, before - gradient - penalty * move, (hessian + seen) / 2, noise, has_classes)
            )
        hessian, inverse = inverted(seen, noise)
        scatter = 1 if has_classes else squares.item() / max(gram[0, 0] - free.sum(), 1)
        if (
            not earlier and has_classes and -(gradient @ move) > before @ move > 0
        ):  # It went over twice too far.
            move = move * (gradient @ move) / (before @ move - gradient @ move)
            continue
        move = inverse @ gradient
        if turn >= refits - 1 and gradient @ move < SETTLED * scatter + 1e-14:
            break
    weights = weights - move.reshape(outputs, -1).T
    moving = (np.abs(move).reshape(outputs, -1).max(axis=0) > STILL_MOVING) & ~working.is_spare
    if has_classes and moving[1:].any():
        raise separation(about(job, working, np.flatnonzero(moving)), settings, job)
    inverse = yield from with_baseline_unknown(inverse, job, working, weights)
    covariance = scatter * inverse
    if is_robust(settings, job):
        _, meat, noise = yield from ask(step.replace(weights=weights, firth=None, robust=True), job)
        covariance = sandwich(inverse, meat, noise, scatter * hessian)
    return Estimate(chosen, weights, covariance, gram[0, 0], job, dropped)
