"""The coordinator's side of `glm`, and what it says of the fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wardround.common.io.formatting import brief
from wardround.common.models.calibration import Guesses, Scaling, recalibrate
from wardround.common.models.family import Fit, Job
from wardround.common.models.glm.coefficients import coefficients, contrasts, fitted
from wardround.common.models.glm.estimate import Estimate, is_robust
from wardround.common.models.glm.exact_fit import OTHER_ROUNDS, USUAL_STEPS, fit_exact
from wardround.common.models.glm.hazards import REFITS, proportional_hazards
from wardround.common.models.glm.noisy_fit import fit_noisy, strides
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import GlmCalibration
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats

CALIBRATION_ROUNDS, FIXED_SLOPE = 2, 1e12


def rounds(settings: GlmSettings, job: Job) -> int:
    steps = OTHER_ROUNDS + USUAL_STEPS if job.on_everyone else len(strides(job))
    steps += (REFITS + 3) * bool(job.layout.outcome.hazard)
    return steps + is_robust(settings, job) + CALIBRATION_ROUNDS * (job.view.augmentation.train_on != "real")


def plan(settings: GlmSettings, job: Job) -> Plan[Fit]:
    found = yield from (fit_exact if job.on_everyone else fit_noisy)(settings, job)
    job = found.job
    if not (real := job.view.augmentation.train_on == "real"):
        found.weights[0] += yield from _shift_to_real_rows(found, job)
    if not job.saved:
        return Fit(fitted(found, job), "", outcome=job.layout.outcome)
    hazards = (yield from _hazards(found, job, real)) if job.layout.outcome.hazard else None
    return Fit(
        fitted(found, job),
        " ".join(_method(settings, job, found)),
        coefficients=coefficients(found, job, real),
        contrasts=contrasts(found, job, real),
        notes=list(_notes(settings, job, found)),
        rare_levels=found.chosen.rare,
        parameters=len(found.weights) - 1 - len(found.dropped),
        outcome=job.layout.outcome,
        hazards=hazards,
    )


def _hazards(found: Estimate, job: Job, real: bool) -> Plan[dict[str, Any]]:
    checks = (
        (yield from proportional_hazards(job, found.chosen.working, found.weights, found.covariance))
        if real
        else []
    )
    baseline = job.layout.outcome.baseline.cumulative(np.array(job.outcome.horizons))
    return {"checks": checks, "log_baseline": (np.log(baseline) + fitted(found, job).intercept).tolist()}


def _shift_to_real_rows(found: Estimate, job: Job) -> Plan[Floats]:
    """Added rows may hold more events than the real ones, which only the intercept should answer for."""
    model, view = fitted(found, job), job.view.replace(binned=False)

    def ask(guesses: Guesses) -> list[Sum]:
        return [Sum(GlmCalibration(model=model, guesses=guesses), view, job.sites)]

    scaling = Scaling.of(model.scores(job.layout.examples())[None], job.reach)
    line = yield from recalibrate(ask, job.layout.outcome, scaling, [1], FIXED_SLOPE, CALIBRATION_ROUNDS)
    return line.intercept[1:] - line.intercept[0] if len(line.intercept) > 1 else line.intercept


def _method(settings: GlmSettings, job: Job, found: Estimate) -> Iterator[str]:
    outcome, names, working = job.layout.outcome, list(job.variables), found.chosen.working
    kind = {"softmax": "multinomial logistic", "squared": "linear", "poisson": "proportional hazards"}.get(
        outcome.outcome_type.loss_name, "logistic"
    )
    penalty = {
        "none": "",
        "ridge": f" with a ridge penalty of {settings.strength:g} on standardized numbers and on levels",
        "firth": " with Firth's penalty" * job.on_everyone,
    }[settings.penalty]
    yield f"The model is a {kind} regression{penalty}, fitted by Newton's method on all training sites' masked sums."
    if job.on_everyone:
        like = "close to those of Cox's model" if outcome.hazard else "those of a fit"
        yield f"The gradient was exact, so the estimates are {like} on the pooled rows."
    else:
        yield (
            "It was fitted on part of the patients, so its sums included noise, and a weak ridge held its coefficients."
            " The intervals include that noise."
        )
    for name, knots in zip(names, working.design.knots, strict=True):
        if len(knots):
            yield f"For {name} we used a restricted cubic spline with knots at {brief(f'{knot:g}' for knot in knots)}."
    if settings.interactions:
        yield f"It has interactions of {brief((' with '.join(pair) for pair in settings.interactions), 20)}."
    if ranked := [name for name, each in job.variables.items() if each.labels and not each.unordered_levels]:
        yield f"The ordered levels of {brief(ranked, 20)} entered as their rank."
    if working.sites:
        yield "Each site had its own intercept. Predictions use the average one."
    if is_robust(settings, job):
        yield "Standard errors are robust (sandwich) ones, with each patient as a cluster."
    if job.view.augmentation.train_on == "real":
        caution = " With a penalty, they and the p-values are approximate." * (settings.penalty != "none")
        yield f"The 95% intervals of the coefficients are Wald intervals.{caution}"
    flagged = [names[j] for i, j in _flags(found) if i not in found.dropped]
    yield "Any missing number was replaced by its mean, or by the value that most have, and a level by a common one."
    if flagged:
        yield f"For {brief(flagged, 20)}, being missing was also a term of its own (the missing-indicator method)."


def _flags(found: Estimate) -> list[tuple[int, int]]:
    """Each flag of missing values, by column and variable."""
    terms = found.chosen.working.design.terms
    return [(i, term[0].variable) for i, term in enumerate(terms, 1) if term[0].kind == "missing"]


def _notes(settings: GlmSettings, job: Job, found: Estimate) -> Iterator[tuple[str, str]]:
    names = list(job.variables)
    if idle := [names[j] for j in found.chosen.idle]:
        yield (
            f"glm has no term for {brief(idle)}: too few patients differ from the others.",
            "Remove it, or add sites.",
        )
    if flagged := [names[j] for _, j in _flags(found)]:
        shared = [names[j] for i, j in _flags(found) if i in found.dropped]
        text = f"glm filled in missing values of {brief(flagged)}, and gave being missing a term."
        text += f" For {brief(shared)}, another term already stands for the same patients." * bool(shared)
        yield (
            text,
            "That suits prediction, but can bias an effect. Compare with complete_cases = true under [cohort].",
        )
    if job.repeats and not is_robust(settings, job):
        text = "Some patients have several rows, but glm's standard errors take each row as another patient."
        yield text, 'Set model.standard_errors = "robust", or one_row = true under [cohort].'
    if job.view.augmentation.train_on != "real":
        yield (
            "glm was trained on rows that are not real, so its coefficients have no intervals.",
            "Train on real rows to get them.",
        )
