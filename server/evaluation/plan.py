"""The three rounds that turn predictions at the sites into pooled sums."""

from dataclasses import dataclass

import numpy as np

from wardround.common.evaluation.distributions import (
    MOST_MOMENTS,
    ClassTotals,
    RankMoments,
    Ranks,
    ScoreGroups,
    SiteScores,
)
from wardround.common.evaluation.ratios import SUMS, Ratio
from wardround.common.evaluation.scored import Scoring
from wardround.common.evaluation.totals import MetricSums, Pooled, Reference
from wardround.common.floor import Groups
from wardround.common.layout import TargetScale
from wardround.common.moves import Plan, Relay, Sum
from wardround.common.records import Floats, Ints
from wardround.server.evaluation.curves import approximate_calibration

MOST_POINTS = 2048
BANDS = 10

Ratios = dict[str, Ratio | None]


@dataclass
class Evaluation:
    outcome: TargetScale
    sites: dict[str, SiteScores]
    counts: Floats  # (1 + subgroups, outputs, sides): rows of controls and cases, overall first.
    outlined: int  # Rows whose scores are known only as a smooth outline.
    references: list[Reference]  # By run. Empty if so few patients had an event that all is hidden.
    ratios: list[Ratios]  # By contrast.
    aucs: Floats  # (runs, outputs)
    subgroups: list[Ratios | None]
    bands: Floats  # (runs, bands, 4): rows, and sums of predictions, outcomes and squared errors.

    def released(self, run: int, side: int) -> Groups:
        return _released(self.sites, run, 0, side)


def evaluate(
    views: dict[str, Scoring], outcome: TargetScale, contrasts: Floats, subgroups: int, floor: int
) -> Plan[Evaluation]:
    """`outcome` only sets a scale for the sums. `floor` is the highest of the sites'."""
    names, runs = tuple(views), contrasts.shape[1]
    counting = ClassTotals(
        outputs=outcome.outputs, subgroups=subgroups, centre=outcome.mean, unit=outcome.spread
    )
    (counts, sums), *replies = yield [
        Sum(counting, views, names),
        *(Relay(ScoreGroups(), view, site) for site, view in views.items()),
    ]
    sites = {site: reply for site, reply in zip(names, replies, strict=True) if reply}
    rows, patients, leftover_rows, leftover_patients = counts.reshape(-1, outcome.outputs, 2, 4).transpose(
        3, 0, 1, 2
    )
    result = Evaluation(
        outcome, sites, rows, 0, [], [], np.zeros((runs, 0)), [None] * subgroups, np.zeros((runs, 0, 4))
    )
    if outcome.task == "binary" and ((rows[0] > 0) & (patients[0] < floor)).any():
        return result

    parts: list[Reference | None]
    if outcome.task == "regression":
        mean, *biases = sums.ravel() * outcome.spread / rows[0].sum()
        result.references = [Reference(mean=outcome.mean + mean, bias=bias) for bias in biases]
        parts = [result.references[0] if count.sum() >= floor else None for count in patients[1:]]
    else:
        usable = np.flatnonzero((patients[0] >= floor).all(axis=1)).tolist()
        leftover, outlines = (
            np.minimum(n // floor, MOST_MOMENTS).astype(int) for n in (leftover_patients[0], patients)
        )
        result.outlined = int((leftover_rows[0] * (leftover > 0)).sum(axis=1).max())
        outlines = (
            outlines[1:, 0] * (outcome.task == "binary") * (outlines[1:, 0] > 0).all(axis=1, keepdims=True)
        )
        result.references, parts = yield from _distributions(
            result, views, usable, leftover, leftover_rows[0], outlines
        )
        if outcome.task == "multiclass":
            parts = [Reference() if count[0].sum() >= floor else None for count in patients[1:]]

    step = MetricSums(
        task=outcome.task,
        outputs=outcome.outputs,
        centre=outcome.mean,
        unit=outcome.spread,
        references=result.references,
        contrasts=contrasts,
        subgroups=parts,
        bands=np.array([_band_edges(result, run) for run in range(runs)]),
    )
    [(totals, wins, by_subgroup, result.bands)] = yield [Sum(step, views, names)]

    def ratios(block: Floats) -> Ratios:
        return dict(zip(step.names, map(Ratio.of, block.reshape(-1, SUMS)), strict=True))

    result.ratios = [ratios(block) for block in totals.reshape(len(contrasts), -1)]
    result.aucs = wins.reshape(runs, -1) / np.maximum(rows[0, :, 1], 1)
    result.subgroups = [
        ratios(block) if part else None for part, block in zip(parts, by_subgroup, strict=True)
    ]
    return result


def _distributions(
    so_far: Evaluation,
    views: dict[str, Scoring],
    usable: list[int],
    leftover: Ints,
    rows: Floats,
    subgroups: Ints,
) -> Plan[tuple[list[Reference], list[Reference | None]]]:
    """Complete the released groups with smooth outlines of what they leave out."""
    runs, outputs = len(so_far.aucs), so_far.outcome.outputs
    released = [
        [[_released(so_far.sites, run, k, side) for side in (0, 1)] for k in range(outputs)]
        for run in range(runs)
    ]
    ranks = [[Ranks.of(Groups.pool(pair)) for pair in run] for run in released]
    step = RankMoments(ranks=ranks, leftover=leftover, subgroups=subgroups)
    [(moments, by_subgroup)] = yield [Sum(step, views, tuple(views))]
    moments = moments.reshape(runs, outputs, 2, MOST_MOMENTS)

    def whole(run: int, k: int, side: int) -> Groups:
        known = [released[run][k][side]]
        if leftover[k, side]:
            known.append(ranks[run][k].distribution(moments[run, k, side], rows[k, side]))
        return Groups.pool(known).coarsened(MOST_POINTS)

    references = []
    for run in range(runs):
        pooled = {
            k: Pooled(
                controls=whole(run, k, 0),
                cases=whole(run, k, 1),
                released_controls=released[run][k][0].coarsened(MOST_POINTS),
                all_controls=so_far.counts[0, k, 0],
            )
            for k in usable
        }
        reference = Reference(outputs=pooled)
        if so_far.outcome.task == "binary" and pooled:
            reference = reference.replace(calibration=approximate_calibration(pooled[0]))
        references.append(reference)

    parts: list[Reference | None] = []
    for asked, sides, counts in zip(subgroups, by_subgroup, so_far.counts[1:, 0], strict=True):
        if not asked.all() or not usable:
            parts.append(None)
            continue
        controls, cases = map(ranks[0][0].distribution, sides.reshape(2, -1), counts)
        outline = Pooled(controls=controls, cases=cases, released_controls=controls, all_controls=counts[0])
        parts.append(Reference(outputs={0: outline}))
    return references, parts


def _released(sites: dict[str, SiteScores], run: int, output: int, side: int) -> Groups:
    return Groups.pool([site.groups[run][output][side] for site in sites.values()])


def _band_edges(so_far: Evaluation, run: int) -> Floats:
    shares, outcome = np.arange(1, BANDS) / BANDS, so_far.outcome
    sides = (0,) if outcome.task == "regression" else (0, 1)
    scores = Groups.pool([so_far.released(run, side) for side in sides])
    if outcome.task == "multiclass" or not scores.total:
        return shares
    return (scores.quantile(shares) - outcome.mean) / outcome.spread
