"""The fits of a study: each fold of each arm, for each seed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wardround.common.models.family import Fit, Job
from wardround.common.models.predictor import Line, Predictor
from wardround.common.models.registry import family
from wardround.common.protocol.moves import Plan, together
from wardround.common.protocol.records import Floats, derive_seed
from wardround.common.protocol.rows import View
from wardround.common.protocol.site_steps import Description
from wardround.common.statistics.layout import Layout
from wardround.common.study.study import Arm, Study
from wardround.common.survival import baseline
from wardround.common.survival.times import COMPETING
from wardround.server.study.descriptions import Descriptions
from wardround.server.study.folds import A_FEW, Design, Fold

FEW_COMPETING = 20  # With fewer such events, their hazard is taken to be the same for everyone.
LEAST_EVIDENCE = 0.01  # For each patient, so that every site teaches a little. A regression has no other.


class Planned(NamedTuple):
    run: int  # Arms in order, each with its repeats.
    fold: Fold
    study: Study
    job: Job
    competing: Job | None = None  # Of the events that rule out the outcome's own.


@dataclass
class Trained:
    run: int
    fold: Fold
    layout: Layout
    fit: Fit
    predictor: Predictor


def jobs(
    chosen: Design, surveyed: Descriptions, described: dict[str, Description], arms: list[Arm], repeats: int
) -> list[Planned]:
    planned = []
    repeated = any(
        surveyed.greetings[site].rows != surveyed.greetings[site].patients for site in chosen.sites
    )
    for fold in chosen.folds:
        layouts: dict[object, Layout] = {}
        visited = tuple(site for site in fold.train if site in described)
        for run, (arm, repeat) in enumerate((arm, repeat) for arm in arms for repeat in range(repeats)):
            if run and not fold.test:
                continue
            if (key := (arm.without, arm.study.quality.correlated)) not in layouts:
                layouts[key] = surveyed.layout(fold, arm)
            view = View(
                layout=layouts[key],
                seed=derive_seed(arm.study.seed, fold.name, repeat),  # Not the arm: arms share their seeds.
                test=fold.part,
                remove_outliers=arm.study.quality.outliers == "remove",
                augmentation=arm.study.augmentation,
            )
            is_whole = fold.train == chosen.sites and not fold.part and not view.remove_outliers
            job = Job(
                view,
                fold.train,
                *_sizes(fold, surveyed, described, view.layout),
                visited,
                saved=fold.saved,
                variables=arm.study.variables,
                outcome=arm.study.outcome,
                floor=chosen.floor,
                open_sites=tuple(site for site in visited if surveyed.greetings[site].rare_class is None),
                on_everyone=fold.saved and is_whole and view.augmentation.train_on == "real",
                repeats=repeated,
                clustered=repeated and bool(arm.study.id),
            )
            competing = None
            if arm.study.outcome.competing:
                other = view.replace(layout=surveyed.layout(fold, arm, COMPETING))
                competing = replace(job, view=other, saved=False, on_everyone=False)
            planned.append(Planned(run, fold, arm.study, job, competing))
    return planned


def _sizes(
    fold: Fold, surveyed: Descriptions, described: dict[str, Description], layout: Layout
) -> tuple[Floats, Floats, Floats]:
    """About how many patients each training site has, how many rows, and how much it can teach."""
    greetings = [surveyed.greetings[site] for site in fold.train]
    patients, rows = np.array(
        [(g.patients, g.rows) if g.patients is not None else (A_FEW,) * 2 for g in greetings]
    ).T
    teaching = 1 - 1 / fold.part.count if fold.part else 1
    if fold.part and fold.part.by_time:
        outcomes = surveyed.surveyed(fold.train, fold.part).columns[surveyed.study.places.predicted]
        teaching = min(outcomes.total / patients.sum(), 1)
    evidence = np.zeros(len(patients))
    # In kfold, a site's event rate would give its test rows a say.
    if layout.outcome.outcome_type.has_events and not fold.part:
        rates = [described[site].event_rate if site in described else 0 for site in fold.train]
        evidence = patients * [layout.outcome.outcome_type.evidence(np.array([1 - r, r])) for r in rates]
    elif layout.outcome.outcome_type.has_classes:
        evidence = patients * layout.outcome.evidence
    return teaching * patients, teaching * rows, teaching * (evidence + LEAST_EVIDENCE * patients)


def rounds_of(planned: Planned) -> int:
    timed = 2 * baseline.ROUNDS * planned.study.outcome.outcome_type.has_times  # Two come before training.
    return timed + family(planned.study.model.kind).rounds(planned.study.model, planned.job)


def train(planned: Planned) -> Plan[Trained]:
    run, fold, study, job, competing = planned
    is_common = competing and competing.patients.sum() * competing.layout.outcome.evidence >= FEW_COMPETING
    (fit, predictor), *others = yield from together(
        [_fit(study, each) for each in (job, is_common and competing) if each]
    )
    if competing:
        outcome = competing.layout.outcome
        constant = predictor.replace(outcome=outcome, line=Line(intercept=outcome.start, slope=0))
        predictor = predictor.replace(competing=others[0][1] if others else constant)
    return Trained(run, fold, job.layout, fit, predictor)


def _fit(study: Study, job: Job) -> Plan[tuple[Fit, Predictor]]:
    fit = yield from family(study.model.kind).plan(study.model, job)
    outcome, threshold = fit.outcome or job.layout.outcome, None
    if outcome.outcome_type.has_events and not outcome.hazard:
        # For calibrated risks, the training event rate is where sensitivity plus specificity is highest.
        threshold = study.validation.threshold or float(outcome.shares[1])
    predictor = Predictor(
        kind=study.model.kind,
        outcome=outcome,
        threshold=threshold,
        unused=job.layout.unused,
        fitted=fit.fitted,
    )
    if outcome.hazard and not fit.outcome:
        predictor = yield from baseline.with_baseline(predictor, job)
    return fit, predictor
