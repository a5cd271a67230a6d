"""The three rounds that turn predictions at the sites into pooled sums."""

from dataclasses import dataclass

import numpy as np

from wardround.common.evaluation.distributions import ClassTotals, RankMoments, ScoreGroups, SiteScores
from wardround.common.evaluation.outline import MOST_MOMENTS, Outline, Ranks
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
    rows, patients = np.moveaxis(counts.reshape(-1, outcome.outputs, 2, 2), 3, 0)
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
        # A class is outlined only where it and the rest both meet the floor.
        moments = np.minimum(patients // floor, MOST_MOMENTS).astype(int)
        moments *= moments.all(axis=2, keepdims=True)
        moments[1:] *= outcome.task == "binary"
        result.references, parts = yield from _outlines(result, views, moments)
        result.outlined = round(rows[0, 0].sum() - sum(result.released(0, side).total for side in (0, 1)))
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


def _outlines(
    so_far: Evaluation, views: dict[str, Scoring], counts: Ints
) -> Plan[tuple[list[Reference], list[Reference | None]]]:
    """References for each run, and for each subgroup. `counts` of moments is shaped like `so_far.counts`."""
    runs, outputs = range(len(so_far.aucs)), range(so_far.outcome.outputs)
    released = [[[_released(so_far.sites, run, k, side) for side in (0, 1)] for k in outputs] for run in runs]
    ranks = [[Ranks.of(Groups.pool(pair)) for pair in run] for run in released]
    step = RankMoments(ranks=ranks, counts=counts[0], subgroups=counts[1:, 0])
    [(overall, by_subgroup)] = yield [Sum(step, views, tuple(views))]
    overall = overall.reshape(len(runs), len(outputs), -1)

    def pooled(run: int, output: int, subgroup: int, groups: list[Groups], moments: Floats) -> Pooled:
        controls, cases = (
            Outline(
                ranks=ranks[run][output],
                groups=groups[side].coarsened(MOST_POINTS),
                rows=so_far.counts[subgroup, output, side],
                moments=moments.reshape(2, -1)[side],
                count=counts[subgroup, output, side],
            )
            for side in (0, 1)
        )
        return Pooled(controls=controls, cases=cases)

    references = []
    for run in runs:
        found = {
            k: pooled(run, k, 0, released[run][k], overall[run, k]) for k in outputs if counts[0, k].all()
        }
        reference = Reference(outputs=found)
        if so_far.outcome.task == "binary" and found:
            reference = reference.replace(calibration=approximate_calibration(found[0]))
        references.append(reference)
    nothing = [Groups.pool([])] * 2
    return references, [
        Reference(outputs={0: pooled(0, 0, i, nothing, moments)}) if counts[i, 0].all() else None
        for i, moments in enumerate(by_subgroup, start=1)
    ]


def _released(sites: dict[str, SiteScores], run: int, output: int, side: int) -> Groups:
    return Groups.pool([site.groups[run][output][side] for site in sites.values()])


def _band_edges(so_far: Evaluation, run: int) -> Floats:
    shares, outcome = np.arange(1, BANDS) / BANDS, so_far.outcome
    sides = (0,) if outcome.task == "regression" else (0, 1)
    scores = Groups.pool([so_far.released(run, side) for side in sides])
    if outcome.task == "multiclass" or not scores.total:
        return shares
    return (scores.quantile(shares) - outcome.mean) / outcome.spread
