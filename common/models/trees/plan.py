"""The coordinator's side of the default model.

A few members each hold out another part of every site's training patients. They are trained side by side
and averaged, so every patient teaches, and every choice rests on patients that a member has not seen.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.calibration import Calibration, Guesses, Scaling, recalibrate
from wardround.common.models.family import Fit, Job, ModelSettings
from wardround.common.models.trees.additive import ADDITIVE_ROUNDS, fit_additive
from wardround.common.models.trees.averaging import MemberSpread, for_the_average
from wardround.common.models.trees.basis import centred
from wardround.common.models.trees.member import EnsembleMember, growers
from wardround.common.models.trees.rare_factors import finish_factors
from wardround.common.models.trees.steps import HeldOutCalibration
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, both, once, together
from wardround.common.protocol.records import derive_seed
from wardround.common.protocol.rows import Part, View
from wardround.common.study.variables import Augmentation

PATIENCE = 6  # Rounds after its best at which a fold stops.
DOUBT = 4  # The held-out loss, in all, by which a round must be worse to be e times less likely the best.
UNLIKELY = 0.05  # Trees that helped with a lower chance are dropped.
USUAL_SLOPES, RIDGE_STRENGTH = (0.7, 0.6), 8  # Of the additive score and the trees' score.
CALIBRATION_ROUNDS = 2
TURNS, MORE_TURNS, MANY_PATIENTS = (
    30,
    42,
    10_000,
)  # Of boosting. The most keeps a whole study within 60 rounds.
# Members and parts, for a study with over so many patients and sites. The first that fits applies.
LARGE_STUDIES = {(200_000, 0): (1, 10), (50_000, 0): (2, 10), (5_000, 150): (1, 5), (5_000, 50): (2, 5)}
USUAL_MEMBERS = 4
GROWN_BY = (
    "The sites were small, so the coordinator chose the trees' splits from their masked sums",
    "The trees' splits were chosen by the sites in turn and by the coordinator",
    "The sites chose the trees' splits in turn",
)


class TreesSettings(ModelSettings):
    kind: Literal["trees"] = "trees"
    losses: ClassVar = ()
    rounds: int | None = Field(None, ge=1, le=500)


def plan(settings: TreesSettings, job: Job) -> Plan[Fit]:
    (count, parts), outcome = _members_and_parts(job), job.layout.outcome
    views = [
        job.view.replace(held=Part(count=parts, index=i, seed=job.seed), seed=derive_seed(job.seed, i))
        for i in range(count)
    ]
    rows = job.rows.sum() * job.view.augmentation.growth * (1 - 1 / parts)
    tables = yield from fit_additive(views, job.sites, rows)
    members = [EnsembleMember(job, view, table) for view, table in zip(views, tables, strict=True)]

    turns, best = _turns(settings, job), 0
    held_rows = job.rows.sum() * count / parts
    losses: list[float] = []
    for turn in range(turns + 1):  # Shapes get their values one round later, and are judged in the next.
        held = yield from together([member.boost(turn, best, grow=turn < turns) for member in members])
        losses.append(sum(losses[-1:]) + sum(held) / held_rows)
        best = int(np.argmin(losses))
        # A fold gives up once it clearly overfits. The saved fit sets the study's rounds, so it goes on.
        if not job.saved and turn - best > PATIENCE:
            break
    progress = [(f"Round {turn}", value) for turn, value in enumerate(losses[1:])]
    losses.append(2 * losses[-1] - losses[-2])  # The last trees are taken to do as those before them did.
    # Noise blurs which round was best, so each round's trees count as much as it is likely that they helped.
    odds = np.exp((min(losses) - np.array(losses)) * held_rows / (DOUBT * job.layout.most_losses))
    shares, best = 1 - np.cumsum(odds / odds.sum()), int(np.argmin(losses))
    for member in members:
        member.keep(shares[shares > UNLIKELY])

    real = job.view.replace(augmentation=Augmentation(), remove_outliers=False, dealt=views[0].held)
    calibration = yield from _calibrate(members, real, job)
    additive_slope, tree_slope = calibration.slopes
    forest = Forest.join([batch for member in members for batch in member.batches()], outcome.outputs)
    additive, constant = centred(additive_slope * np.mean(tables, axis=0), job.layout)
    fitted = Ensemble(
        grid=job.layout.grid,
        intercept=calibration.intercept + constant,
        additive=additive,
        forest=forest.scaled(tree_slope / count),
    )
    fitted = yield from finish_factors(fitted, set().union(*(m.rare.clear for m in members)), real, job.sites)
    trees = f"{len(forest.shapes)} boosted trees of up to {forest.shapes.width} leaves"
    method = (
        f"The model is an additive model plus {trees if len(forest.shapes) else 'no trees, as none helped'}. "
        f"{GROWN_BY[growers(job)]}. Leaf values were set from the masked sums of all sites. "
        f"{f'It is the average of {count} such models, and each' if count > 1 else 'It'} held out 1/{parts} of the "
        "training patients. The held-out patients were used to choose the penalty, the size of the trees and the "
        f"amount of boosting ({max(best - 1, 0)} of {turns} rounds), and to recalibrate the result."
    )
    return Fit(fitted, method, "Loss on held-out training patients", progress)


def rounds(settings: TreesSettings, job: Job) -> int:
    return ADDITIVE_ROUNDS + _turns(settings, job) + 1 + CALIBRATION_ROUNDS + 1


def _turns(settings: TreesSettings, job: Job) -> int:
    return settings.rounds or (TURNS if job.patients.sum() < MANY_PATIENTS else MORE_TURNS)


def _members_and_parts(job: Job) -> tuple[int, int]:
    """Averaging steadies a small study. A large one needs it less, and pays for it by the row and the site."""
    for (patients, sites), choice in LARGE_STUDIES.items():
        if job.patients.sum() > patients and len(job.sites) > sites:
            return choice
    return USUAL_MEMBERS, USUAL_MEMBERS


def _calibrate(members: list[EnsembleMember], real: View, job: Job) -> Plan[Calibration]:
    drafts = [member.draft for member in members]

    def ask(guesses: Guesses) -> list[Sum]:
        return [Sum(HeldOutCalibration(drafts=drafts, guesses=guesses), real, job.sites)]

    scaling = Scaling.of(members[0].draft.parts_of(job.layout.grid.encode(job.layout.examples())), job.reach)
    fitting = recalibrate(
        ask, job.layout.outcome, scaling, USUAL_SLOPES, RIDGE_STRENGTH, CALIBRATION_ROUNDS, tries=(1, 1.5)
    )
    if len(members) == 1:
        return (yield from fitting)
    step = MemberSpread(drafts=drafts, scaling=scaling)
    [sums], calibration = yield from both(once([Sum(step, real, job.sites)]), fitting)
    return for_the_average(
        calibration, scaling, sums, noise_of(len(job.sites)) * np.max(step.cells(real)[0].bound)
    )
