"""The coordinator's side of `naive_bayes`."""

from typing import Literal

import numpy as np
from pydantic import Field

from wardround.common.layout import MAX_BINS, Grid, Layout
from wardround.common.models.calibration import recalibrate
from wardround.common.models.family import Fit, Job, ModelSettings
from wardround.common.models.naive_bayes.steps import ClassCounts, Evidence, EvidenceCalibration
from wardround.common.moves import Move, Plan, Sum
from wardround.common.records import Floats
from wardround.common.variables import Task

CALIBRATION_ROUNDS = 5


class NaiveBayesSettings(ModelSettings):
    kind: Literal["naive_bayes"] = "naive_bayes"
    bins: int = Field(5, ge=2, le=MAX_BINS)
    smoothing: float = Field(1, gt=0)
    recalibrate: bool = True

    def check(self, task: Task) -> None:
        if task == "regression":
            raise ValueError(
                "naive_bayes needs classes, and this outcome is a regression. Choose another `model.kind`."
            )


def rounds(settings: NaiveBayesSettings, job: Job) -> int:
    return 1 + CALIBRATION_ROUNDS * settings.recalibrate


def plan(settings: NaiveBayesSettings, job: Job) -> Plan[Fit]:
    view, outcome, grid = job.view.replace(binned=False), job.layout.outcome, _grid(job.layout, settings.bins)
    [(totals,)] = yield [Sum(ClassCounts(grid=grid), view, job.sites)]
    counts = totals.reshape(len(totals), len(grid.levels), grid.width).transpose(1, 2, 0)

    # Each level or bin that some patient has is one word of the multinomial. A missing value is no word.
    words = (counts.sum(axis=2) > 0) & (np.arange(grid.width) > 0)
    smoothed, table = counts[words] + settings.smoothing, np.zeros(counts.shape)
    table[words] = np.log(smoothed / smoothed.sum(axis=0))
    table = table[..., 1:] - table[..., :1] if outcome.task == "binary" else table
    table -= table.mean(axis=2, keepdims=True) * (outcome.task == "multiclass")
    # Centred on the training patients, so that a contribution says how a patient differs from them.
    means = np.einsum("vc,vck->vk", counts.sum(axis=2), table) / max(counts[0].sum(), 1)
    evidence = Evidence(grid=grid, table=table - means[:, None], intercept=np.zeros(outcome.outputs))
    slope, intercept = 1.0, outcome.start + means.sum(axis=0)
    method = (
        f"The model is multinomial naive Bayes on levels and up to {settings.bins} bins of each number, from "
        f"all sites' masked counts with a smoothing of {settings.smoothing:g}."
    )
    if settings.recalibrate:

        def ask(points: Floats) -> list[Move]:
            return [Sum(EvidenceCalibration(evidence=evidence, points=points), view, job.sites)]

        calibration = yield from recalibrate(ask, outcome, [0], firmness=0.02, rounds=CALIBRATION_ROUNDS)
        slope, intercept = calibration.slopes[0], calibration.intercept
        method += " Its scores were recalibrated on the real training patients."
    return Fit(evidence.replace(table=slope * evidence.table, intercept=intercept), method)


def _grid(layout: Layout, bins: int) -> Grid:
    """Fewer, about equally full bins, since each class's count in each must meet the floor at each site."""
    edges = []
    for own, scale in zip(layout.grid.edges, layout.scales, strict=True):
        if len(own) >= bins:
            below = np.cumsum(scale.shares[1:-1]) / scale.shares[1:].sum()
            own = own[np.unique(np.abs(below[:, None] - np.arange(1, bins) / bins).argmin(axis=0))]
        edges.append(own)
    return Grid(levels=layout.grid.levels, edges=edges)
