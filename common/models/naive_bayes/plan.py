"""The coordinator's side of `naive_bayes`."""

from typing import Literal

import numpy as np
from pydantic import Field

from wardround.common.models.calibration import Guesses, Scaling, recalibrate
from wardround.common.models.family import Fit, Job, ModelSettings
from wardround.common.models.naive_bayes.steps import ClassCounts, Evidence, EvidenceCalibration
from wardround.common.outcomes.base import OutcomeType
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags
from wardround.common.statistics.layout import MAX_BINS, Grid, Layout

CALIBRATION_ROUNDS = 3
SLOPES_TRIED = (0.1, 0.25, 0.5, 1)  # Correlated variables make the raw scores too extreme.
SLOPE_RIDGE = 0.02  # Weak, since the right slope may be far from 1.


class NaiveBayesSettings(ModelSettings):
    kind: Literal["naive_bayes"] = "naive_bayes"
    bins: int = Field(5, ge=2, le=MAX_BINS)
    smoothing: float = Field(1, gt=0)
    recalibrate: bool = True

    def check(self, targets: list[OutcomeType]) -> None:
        if not targets[0].has_classes:
            raise ValueError(
                f"naive_bayes needs classes, and this outcome is a {targets[0].name}. Choose another `model.kind`."
            )
        super().check(targets[:1])


def rounds(settings: NaiveBayesSettings, job: Job) -> int:
    return 1 + CALIBRATION_ROUNDS * settings.recalibrate


def plan(settings: NaiveBayesSettings, job: Job) -> Plan[Fit]:
    view = job.view.replace(binned=False)
    outcome = job.layout.outcome
    grid = _grid(job.layout, settings.bins)
    [(totals,)] = yield [Sum(ClassCounts(grid=grid), view, job.sites)]
    counts = totals.reshape(totals.shape[1], len(grid.levels), grid.width).transpose(1, 2, 0).clip(min=0)

    # Each level or bin that the survey found patients at is one word of the multinomial. A missing value is no word.
    words = _words(job.layout, grid)
    counts[:, 1:] *= words[:, 1:, None]
    # What the noise leaves of a small count says little, so each word is also given a few rows of the usual mix.
    usual = (
        job.noise
        / 2
        * np.outer(job.layout.most_known[np.nonzero(words)[0]], outcome.shares / outcome.shares.min())
    )
    smoothed, table = counts[words] + settings.smoothing + usual, np.zeros(counts.shape)
    table[words] = np.log(smoothed / smoothed.sum(axis=0))
    table = np.diff(table) if outcome.outputs == 1 else table - table.mean(axis=2, keepdims=True)
    # Centred on the training patients, so that a contribution says how a patient differs from them.
    means = np.einsum("vc,vck->vk", counts.sum(axis=2), table) / max(counts[0].sum(), 1)
    evidence = Evidence(grid=grid, table=table - means[:, None], intercept=np.zeros(outcome.outputs))
    slope, intercept = 1.0, outcome.start + means.sum(axis=0)
    method = (
        f"The model is multinomial naive Bayes on levels and up to {settings.bins} bins of each number, from "
        f"all sites' masked counts with a smoothing of {settings.smoothing:g}."
    )
    if settings.recalibrate:

        def ask(guesses: Guesses) -> list[Sum]:
            return [Sum(EvidenceCalibration(evidence=evidence, guesses=guesses), view, job.sites)]

        examples = evidence.scores(job.layout.examples())[None]
        calibration = yield from recalibrate(
            ask,
            outcome,
            Scaling.of(examples, job.reach),
            [1],
            SLOPE_RIDGE,
            CALIBRATION_ROUNDS,
            tries=SLOPES_TRIED,
        )
        slope, intercept = calibration.slopes[0], calibration.intercept
        method += " Its scores were recalibrated on the real training patients."
    return Fit(evidence.replace(table=slope * evidence.table, intercept=intercept), method)


def _words(layout: Layout, grid: Grid) -> Flags:
    """(variables, codes)"""
    words = np.zeros((len(grid.levels), grid.width), bool)
    for own, scale, levels, edges in zip(words, layout.scales, grid.levels, grid.edges, strict=True):
        own[1 : 1 + (levels or len(edges) + 1)] = scale.shares[1:] > 0 if levels else scale.shares[1:].any()
    return words


def _grid(layout: Layout, bins: int) -> Grid:
    """Fewer, about equally full bins, so that each class's count in each stands clear of the noise."""
    edges = []
    for own, scale in zip(layout.grid.edges, layout.scales, strict=True):
        if len(own) >= bins:
            below = np.cumsum(scale.shares[1:-1]) / scale.shares[1:].sum()
            own = own[np.unique(np.abs(below[:, None] - np.arange(1, bins) / bins).argmin(axis=0))]
        edges.append(own)
    return Grid(levels=layout.grid.levels, edges=edges)
