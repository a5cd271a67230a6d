"""A whole study as one plan: describe, check, train every fold of every arm in step, and evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from wardround.common.evaluation.scored import FoldModel, Scoring
from wardround.common.fidelity import Fidelity
from wardround.common.layout import Layout
from wardround.common.models.family import Fit, Job
from wardround.common.models.predictor import Predictor
from wardround.common.models.registry import family
from wardround.common.moves import Plan, Relay, together
from wardround.common.questions import Greeting, MeasureFidelity
from wardround.common.records import derive_seed
from wardround.common.rows import View, Whole
from wardround.common.study import Arm, Study
from wardround.server.comparison import contrasts
from wardround.server.evaluation.plan import Evaluation, evaluate
from wardround.server.explanation import explain
from wardround.server.faults import check_across_sites
from wardround.server.folds import Design, Fold, design
from wardround.server.profile import Profile, profile, target_scale

OTHER_ROUNDS = 5  # Greeting, description, and three of evaluation.


@dataclass
class Trained:
    run: int  # Arms in order, each with its repeats.
    fold: Fold
    layout: Layout
    fit: Fit
    predictor: Predictor


@dataclass
class Findings:
    study: Study
    arms: list[Arm]
    repeats: int
    greetings: dict[str, Greeting]
    design: Design
    profile: Profile
    saved: Trained
    importance: list[dict[str, Any]] = field(default_factory=list)
    evaluation: Evaluation | None = None
    fidelity: dict[str, Fidelity] = field(default_factory=dict)

    @property
    def floor(self) -> int:
        return max(self.greetings[site].floor for site in self.design.sites)


def study_plan(
    study: Study, arms: list[Arm], repeats: int, greetings: dict[str, Greeting], expect: Callable[[int], None]
) -> Plan[Findings]:
    """The first run of the first arm gives the saved model. `expect` is told how many rounds there will be."""
    chosen = design(
        study, {name: each.patients if each.takes_part else None for name, each in greetings.items()}
    )
    described = yield from profile(study, chosen, greetings, arms)
    check_across_sites(described)

    jobs = _jobs(chosen, described, arms, repeats)
    expect(OTHER_ROUNDS + max(family(s.model.kind).rounds(s.model, job) for _, _, s, job in jobs))
    trained = yield from together([_train(*job) for job in jobs])
    saved = next(each for each in trained if each.run == 0 and each.fold.saved)
    found = Findings(study, arms, repeats, greetings, chosen, described, saved)

    yield from together([_evaluate(found, trained), _explain(found), _measure_fidelity(found)])
    return found


def _jobs(
    chosen: Design, described: Profile, arms: list[Arm], repeats: int
) -> list[tuple[int, Fold, Study, Job]]:
    jobs = []
    for fold in chosen.folds:
        layouts: dict[object, Layout] = {}
        patients, evidence = described.sizes(fold)
        for run, (arm, repeat) in enumerate((arm, repeat) for arm in arms for repeat in range(repeats)):
            if run and not fold.test:
                continue
            if (key := (arm.without, arm.study.quality.correlated)) not in layouts:
                layouts[key] = described.layout(fold, arm)
            view = View(
                layout=layouts[key],
                seed=derive_seed(arm.study.seed, fold.name, repeat),  # Not the arm: arms share their seeds.
                test=fold.part,
                remove_outliers=arm.study.quality.outliers == "remove",
                augmentation=arm.study.augmentation,
            )
            jobs.append((run, fold, arm.study, Job(view, fold.train, patients, evidence, fold.saved)))
    return jobs


def _train(run: int, fold: Fold, study: Study, job: Job) -> Plan[Trained]:
    fit = yield from family(study.model.kind).plan(study.model, job)
    outcome, threshold = job.layout.outcome, None
    if outcome.task == "binary":
        # For calibrated risks, the training event rate is where sensitivity plus specificity is highest.
        threshold = study.validation.threshold or float(outcome.shares[1])
    predictor = Predictor(
        kind=study.model.kind,
        outcome=outcome,
        threshold=threshold,
        unused=job.layout.unused,
        fitted=fit.fitted,
    )
    return Trained(run, fold, job.layout, fit, predictor)


def _evaluate(found: Findings, trained: list[Trained]) -> Plan[None]:
    if not (sites := found.design.tested):
        return
    runs = range(len(found.arms) * found.repeats)
    models: dict[str, list[list[FoldModel]]] = {site: [[] for _ in runs] for site in sites}
    for each in trained:
        for site in each.fold.test:
            models[site][each.run].append(FoldModel(predictor=each.predictor, test=each.fold.part))
    found.evaluation = yield from evaluate(
        {site: Scoring(runs=own) for site, own in models.items()},
        target_scale(found.study.outcome, found.profile.outcome(sites)),
        contrasts(len(found.arms), found.repeats),
        sum(map(len, found.study.subgroup_levels().values())),
        found.floor,
    )


def _explain(found: Findings) -> Plan[None]:
    saved = found.saved
    found.importance = yield from explain(found.study, saved.predictor, saved.layout, saved.fold.train)


def _measure_fidelity(found: Findings) -> Plan[None]:
    settings = [arm.study.augmentation for arm in found.arms if "virtual" in arm.study.augmentation.train_on]
    if settings:
        step, sites = MeasureFidelity(augmentation=settings[0], seed=found.study.seed), found.saved.fold.train
        replies = yield [Relay(step, Whole(), site) for site in sites]
        found.fidelity = {site: reply.fidelity for site, reply in zip(sites, replies, strict=True) if reply}
