"""The coordinator's side of the default model.

A few members each hold out another part of every site's training patients. They are trained side by side
and averaged, so every patient teaches, and every choice rests on patients that a member has not seen.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.boosting.forest import Forest, Shapes
from wardround.common.models.calibration import Calibration, recalibrate
from wardround.common.models.family import Fit, Job, ModelSettings
from wardround.common.models.trees.additive import ADDITIVE_ROUNDS, fit_additive
from wardround.common.models.trees.averaging import MemberSpread, for_the_average
from wardround.common.models.trees.steps import (
    ADDITIVE_SHARE,
    Additive,
    Draft,
    GrowShapes,
    HeldOutCalibration,
    LeafSums,
)
from wardround.common.moves import Move, Plan, Relay, Sum, both, once, together
from wardround.common.records import Floats, derive_seed
from wardround.common.rows import Part, View
from wardround.common.variables import Augmentation

GROWERS, SHAPES_EACH = 2, 3  # In each round, for each member.
PATIENCE = 6
CALIBRATION_ROUNDS = 3
GOLDEN_RATIO = (5**0.5 - 1) / 2


class TreesSettings(ModelSettings):
    kind: Literal["trees"] = "trees"
    rounds: int | None = Field(None, ge=1, le=500)


@dataclass
class _Member:
    job: Job
    view: View
    draft: Draft
    candidates: Shapes = field(default_factory=lambda: Shapes.of([]))
    covers: list[Floats] = field(default_factory=list)

    def boost(self, turn: int, turns: int) -> Plan[Floats]:
        """One round: all sites fill last round's shapes while the next sites grow new ones.

        Trees and steps grow with the rounds, so that choosing where to stop chooses both.
        Returns the held-out loss, and its rows, before this round's trees.
        """
        leaves = round(6 * 2 ** min(turn / 12, 3.3))
        growers = [
            Relay(self._grow(turn * GROWERS + i, leaves), self.view, site)
            for i, site in enumerate(self._growers(turn) if turn < turns else [])
        ]
        summing = Sum(LeafSums(draft=self.draft, candidates=self.candidates), self.view, self.job.sites)
        (sums, held), *grown = yield [summing, *growers]
        self._add_trees(sums, step=min(0.35 + 0.03 * turn, 1.2))
        self.candidates = Shapes.join([shapes for shapes in grown if shapes])
        return np.asarray(held.ravel())

    def _grow(self, count: int, leaves: int) -> GrowShapes:
        seed = derive_seed(self.view.seed, count)
        output = count % self.job.layout.outcome.outputs
        return GrowShapes(draft=self.draft, count=SHAPES_EACH, leaves=leaves, output=output, seed=seed)

    def _growers(self, turn: int) -> list[str]:
        """Go round the sites in order, in strides that give each a share of turns that follows its events."""
        ends = np.cumsum(self.job.evidence + 1e-9)
        places = (self.view.seed / 2**31 + GOLDEN_RATIO * (turn * GROWERS + np.arange(GROWERS))) % 1
        return [self.job.sites[i] for i in np.searchsorted(ends / ends[-1], places)]

    def _add_trees(self, sums: Floats, step: float) -> None:
        gradient, curvature = np.split(sums, 2, axis=2)
        task, outputs = self.job.layout.outcome.task, gradient.shape[2]
        values = -gradient / (curvature + (20 if task == "regression" else 1))  # Eq. 4's minimum
        gains = -(gradient * values).sum(axis=(1, 2)) + 1e-12
        if outputs > 1:
            step *= (outputs - 1) / outputs  # The classes' steps overlap (Friedman 2001).
        # Each tree alone is a whole Newton step, so the batch takes their mean, weighted by what they gain.
        values = np.clip(values, -5, 5) * (step * gains / gains.sum())[:, None, None]
        batch = Forest(shapes=self.candidates, values=values)
        self.draft = self.draft.replace(batches=[*self.draft.batches, batch])
        self.covers.append(curvature.sum(axis=2))

    def forest(self) -> list[Forest]:
        return [b.with_means(cover) for b, cover in zip(self.draft.batches, self.covers, strict=False)]


def plan(settings: TreesSettings, job: Job) -> Plan[Fit]:
    patients, outcome = float(job.patients.sum()), job.layout.outcome
    views = _member_views(job, patients)
    rows = patients * job.view.augmentation.growth * (1 - 1 / _parts(patients))
    tables = yield from fit_additive(views, job.sites, rows)
    members = [
        _Member(job, view, Draft(additive=Additive(table=table), batches=[]))
        for view, table in zip(views, tables, strict=True)
    ]

    turns = _turns(settings, job)
    losses: list[float] = []
    for turn in range(turns + 2):
        held = np.sum((yield from together([member.boost(turn, turns) for member in members])), axis=0)
        losses.append(held[0] / max(held[1], 1))
        # A fold gives up once it clearly overfits. The saved fit sets the study's rounds, so it goes on.
        if not job.saved and turn - np.argmin(losses) > PATIENCE:
            break
    kept = int(np.argmin(losses))
    for member in members:
        member.draft = member.draft.replace(batches=member.draft.batches[:kept])

    calibration = yield from _calibrate(members, job)
    additive_slope, tree_slope = calibration.slopes
    forest = Forest.join([batch for member in members for batch in member.forest()], outcome.outputs)
    fitted = Ensemble(
        grid=job.layout.grid,
        intercept=calibration.intercept,
        additive=additive_slope * np.mean(tables, axis=0),
        forest=forest.scaled(tree_slope / len(members)),
    )
    method = (
        f"The model is an additive start followed by {len(forest.shapes)} boosted trees of up to "
        f"{forest.shapes.width} leaves. Sites grew tree shapes in turn, and leaf values were set from all "
        f"sites' masked sums. It averages {len(members)} member(s), each of which held out another "
        f"1/{_parts(patients)} of the training patients; these chose the ridge penalty and the amount of "
        f"boosting ({max(kept - 1, 0)} of {turns} rounds), and recalibrated the result."
    )
    progress = [(f"Round {turn}", value) for turn, value in enumerate(losses[1:])]
    return Fit(fitted, method, "Loss on held-out training patients", progress)


def _calibrate(members: list[_Member], job: Job) -> Plan[Calibration]:
    def ask(points: Floats) -> list[Move]:
        return [Sum(HeldOutCalibration(draft=m.draft, points=points), m.view, job.sites) for m in members]

    fitting = recalibrate(ask, job.layout.outcome, [ADDITIVE_SHARE, 1], firmness=5, rounds=CALIBRATION_ROUNDS)
    if len(members) == 1:
        return (yield from fitting)
    real = job.view.replace(augmentation=Augmentation(), remove_outliers=False)
    measuring = once([Sum(MemberSpread(drafts=[member.draft for member in members]), real, job.sites)])
    [(spread,)], calibration = yield from both(measuring, fitting)
    return for_the_average(calibration, spread)


def rounds(settings: TreesSettings, job: Job) -> int:
    return ADDITIVE_ROUNDS + _turns(settings, job) + 2 + CALIBRATION_ROUNDS


def _turns(settings: TreesSettings, job: Job) -> int:
    return settings.rounds or (30 if job.patients.sum() < 10_000 else 42)


def _parts(patients: float) -> int:
    return 4 if patients <= 50_000 else 10


def _member_views(job: Job, patients: float) -> list[View]:
    """Averaging steadies a small study. A large one has enough held-out patients in one member."""
    count = 4 if patients <= 50_000 else 2 if patients <= 200_000 else 1
    return [
        job.view.replace(
            held=Part(count=_parts(patients), index=i, seed=job.seed), seed=derive_seed(job.seed, i)
        )
        for i in range(count)
    ]
