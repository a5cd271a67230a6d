"""Rounds one and two: how the scores of cases and of controls are distributed, without any one score."""

from typing import ClassVar

import numpy as np

from wardround.common.evaluation.outline import MOST_MOMENTS, Ranks
from wardround.common.evaluation.ratios import Ratio, ratio_sums
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.floor import Groups
from wardround.common.moves import Cells, RelayStep, Release, Shape, SumStep
from wardround.common.records import Floats, Ints, Record, Shared


class SiteScores(Record):
    # By run and output: controls and cases, or for a regression the predictions and the absolute errors.
    groups: list[list[tuple[Groups, Groups]]]
    rows: int
    events: int | None  # None where a class has some patients, but fewer than the floor.
    metrics: dict[str, tuple[float, float]]  # The first run's at this site, each with its variance.


class ScoreGroups(RelayStep):
    """Mean scores of groups of at least the floor, and the site's own metrics if no class is under it."""

    sees: ClassVar = Scoring
    reply: ClassVar = SiteScores

    def answer(self, rows: Scored) -> Release:
        everyone = np.ones(len(rows.y), bool)
        groups, fewest = [], rows.counted.sum()
        for run in rows.predictions:
            if rows.task == "regression":
                sides = [[(run[:, 0], everyone), (np.abs(run[:, 0] - rows.y), everyone)]]
            else:
                sides = [[(risk, ~rows.events(k)), (risk, rows.events(k))] for k, risk in enumerate(run.T)]
            found = [[rows.groups(*side) for side in pair] for pair in sides]
            groups.append([(first[0], second[0]) for first, second in found])
            fewest = min(fewest, *(patients for pair in found for _, patients in pair))
        classes = [] if rows.task == "regression" else [rows.y == label for label in np.unique(rows.y)]
        shown = rows.task == "multiclass" or all(map(rows.releases, classes))
        events = int(rows.y.sum()) if rows.task == "binary" and shown else None
        metrics = _own_metrics(rows) if shown else {}
        return Release(SiteScores(groups=groups, rows=len(rows.y), events=events, metrics=metrics), fewest)

    def check(self, reply: SiteScores, view: Scoring) -> None:
        outputs = view.runs[0][0].predictor.outcome.outputs
        if [len(run) for run in reply.groups] != [outputs] * len(view.runs):
            raise ValueError("it has scores for other models than were asked for")


def _own_metrics(rows: Scored) -> dict[str, tuple[float, float]]:
    y, predicted, ones = rows.y, rows.predictions[0], np.ones(len(rows.y))

    def ratio(top: Floats, bottom: Floats = ones) -> tuple[float, float]:
        found = Ratio.of(ratio_sums(top[None], bottom[None], rows.patient)[0])
        return (found.value, found.variance) if found else (0, 0)

    if rows.task == "multiclass":
        return {"accuracy": ratio(1.0 * (predicted.argmax(axis=1) == y))}
    errors = predicted[:, 0] - y
    if rows.task == "regression":
        unexplained, variance = ratio(errors**2, (y - y.mean()) ** 2)
        return {"mse": ratio(errors**2), "bias": ratio(errors)} | (
            {"r2": (1 - unexplained, variance)} if np.ptp(y) else {}
        )
    risk = predicted[:, 0]
    metrics = {"brier": ratio(errors**2), "mean_risk": ratio(risk)}
    if 0 < y.sum() < len(y):  # DeLong's variance, from each class's placements among the other.
        auc, of_cases = ratio(y * Groups.exact(risk[y == 0]).below(risk) / (1 - y).sum(), y)
        _, of_controls = ratio((1 - y) * Groups.exact(risk[y == 1]).below(risk) / y.sum(), 1 - y)
        metrics["auc"] = auc, of_cases + of_controls
    return metrics


class ClassTotals(SumStep):
    """How many test patients each class has, overall and in each subgroup; or the outcome's and errors' sums."""

    sees: ClassVar = Scoring
    outputs: int
    subgroups: int
    centre: float
    unit: float

    def shapes(self, view: Scoring) -> list[Shape]:
        return [(1 + self.subgroups, 1, self.outputs * 4), (1, 1, 1 + len(view.runs))]

    def answer(self, rows: Scored) -> list[Cells]:
        members = np.vstack([np.ones(len(rows.y), bool), rows.subgroups])
        counts = np.zeros((len(members), self.outputs, 2, 2))  # Last: controls and cases; rows and patients.
        for k in range(self.outputs):
            events = np.ones(len(rows.y), bool) if rows.task == "regression" else rows.events(k)
            for side, chosen in enumerate([members & ~events, members & events]):
                counts[:, k, side] = np.column_stack(
                    [chosen.sum(axis=1), (chosen * rows.counted).sum(axis=1)]
                )
        sums = np.zeros(1 + len(rows.predictions))
        if rows.task == "regression":
            sums[:] = (rows.y - self.centre).sum(), *(rows.predictions[..., 0] - rows.y).sum(axis=1)
        return [
            Cells(counts.reshape(len(members), 1, -1), (members * rows.counted).sum(axis=1, keepdims=True)),
            Cells.single(sums / self.unit, rows.counted.sum()),
        ]


class RankMoments(SumStep):
    """A smooth outline of each class's scores: at most one moment for every floor's worth of patients."""

    sees: ClassVar = Scoring
    ranks: list[list[Shared[Ranks]]]  # By run and output.
    counts: Ints  # (outputs, sides): how many moments to give.
    subgroups: Ints  # (subgroups, sides): likewise for the first run's subgroups.

    def shapes(self, view: Scoring) -> list[Shape]:
        per_pair = 2 * MOST_MOMENTS
        return [(1, 1, len(self.ranks) * len(self.counts) * per_pair), (len(self.subgroups), 1, per_pair)]

    def answer(self, rows: Scored) -> list[Cells]:
        overall = np.zeros((len(self.ranks), *self.counts.shape, MOST_MOMENTS))
        for run, output, side in np.ndindex(overall.shape[:3]):
            risk = rows.predictions[run, rows.events(output) == side, output]
            overall[run, output, side] = self.ranks[run][output].moments(risk, int(self.counts[output, side]))
        subgroups = np.zeros((*self.subgroups.shape, MOST_MOMENTS))
        for group, side in np.ndindex(self.subgroups.shape):
            risk = rows.predictions[0, rows.subgroups[group] & (rows.events(0) == side), 0]
            subgroups[group, side] = self.ranks[0][0].moments(risk, int(self.subgroups[group, side]))
        return [Cells.single(overall, rows.counted.sum()), rows.by_subgroup(subgroups)]
