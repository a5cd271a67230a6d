"""The coordinator's side of `mart`: Algorithm 1, then recalibration."""

import numpy as np

from wardround.common.io.formatting import counted
from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.calibration import Guesses, Scaling, recalibrate
from wardround.common.models.family import Fit, Job
from wardround.common.models.mart.settings import MartSettings
from wardround.common.models.mart.steps import Boost, DropoutTrees, TrainingCalibration
from wardround.common.protocol.moves import Plan, Relay, Sum
from wardround.common.protocol.records import derive_seed

CALIBRATION_ROUNDS = 4
SPREADS_TRIED = (0.1, 0.3, 0.6, 1, 1.6)  # Of the calibrated scores.
SLOPE_RIDGE = 0.02  # Weak, since the raw scores say nothing of the right slope.


def rounds(settings: MartSettings, job: Job) -> int:
    return settings.laps * len(job.visited) + CALIBRATION_ROUNDS


def plan(settings: MartSettings, job: Job) -> Plan[Fit]:
    outcome = job.layout.outcome
    evidence = job.evidence[np.isin(job.sites, job.visited)]
    shares = evidence / evidence.sum() * settings.trees / settings.laps
    draft = DropoutTrees(batches=[], weights=np.zeros(0))
    progress, grew = [], set()
    for lap in range(settings.laps):
        for site, share in zip(job.visited, shares, strict=True):
            count = (settings.trees_per_site or max(1, round(share))) * outcome.outputs
            step = Boost(settings=settings, draft=draft, count=count, seed=derive_seed(job.seed, lap))
            [update] = yield [Relay(step, job.view, site)]
            if update is None:
                continue
            progress.append((site, update.loss))
            if len(update.batch.shapes):
                draft = DropoutTrees(batches=[*draft.batches, update.batch], weights=update.weights)
                grew.add(site)

    def ask(guesses: Guesses) -> list[Sum]:
        return [Sum(TrainingCalibration(draft=draft, guesses=guesses), job.view, job.sites)]

    forest = Forest.join(draft.batches, outcome.outputs).scaled(draft.weights)
    examples = forest.add_up(forest.shapes.leaves(job.layout.grid.encode(job.layout.examples())))
    slope = 1 / (examples.std(axis=0).mean() or 1)
    calibration = yield from recalibrate(
        ask,
        outcome,
        Scaling.of(examples[None], job.reach),
        [slope],
        SLOPE_RIDGE / slope**2,
        CALIBRATION_ROUNDS,
        tries=SPREADS_TRIED,
    )
    fitted = Ensemble(
        grid=job.layout.grid, intercept=calibration.intercept, forest=forest.scaled(calibration.slopes[0])
    )
    return Fit(
        fitted,
        _method(settings, job, forest),
        "Loss at each site as the model arrived",
        progress,
        idle=[site for site in job.visited if site not in grew],
        least_at_a_site=settings.min_leaf,
    )


def _method(settings: MartSettings, job: Job, forest: Forest) -> str:
    loss = settings.loss_for(job.layout.outcome.outcome_type)
    if loss == "hybrid":
        loss = f"hybrid log-cosh × Huber (δ = {settings.huber_delta:.3g})"
    balance = {
        "none": "",
        "weights": " Classes were weighted equally.",
        "downsample": " Larger classes were down-sampled with replacement.",
    }[settings.balance]
    return (
        f"The model is {len(forest.shapes)} additive regression trees of up to {settings.leaves} leaves, grown "
        f"at one site after another in {counted(settings.laps, 'lap')} with the {loss} loss and a dropout rate of "
        f"{settings.dropout:g}.{balance} Its scores were recalibrated on the real training patients."
    )
