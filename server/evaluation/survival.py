"""The three rounds that evaluate a time to an event. docs/survival.md explains them."""

from dataclasses import replace

import numpy as np

from wardround.common.evaluation.counts import ScoreCounts
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import Scored
from wardround.common.outcomes.links import sigmoid
from wardround.common.privacy.noise import noise_of
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.moves import Plan, Sum, both, once
from wardround.common.protocol.records import Floats
from wardround.common.survival.life_table import LifeTable
from wardround.common.survival.placements import RANKS
from wardround.common.survival.tested import MOMENTS, RankMoments, TestedFollowUp
from wardround.common.survival.times import Times
from wardround.server.evaluation.classes import Evaluation, count_classes
from wardround.server.evaluation.outlines import rough_outline
from wardround.server.evaluation.placing import place
from wardround.server.evaluation.risk_groups import risk_groups
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.evaluation.sums import add_up


def evaluate_times(setup: EvaluationSetup) -> Plan[Evaluation]:
    assert setup.grid
    (edges, competing, late_entry), sites, examples = setup.grid, tuple(setup.views), setup.examples
    runs, most, outcome_type = setup.contrasts.shape[1], setup.layout.most_rows, examples.outcome_type
    groups = [0] * runs + list(range(1, 1 + sum(setup.subgroups)))  # Each slice's subgroup, or 0.
    coarse = np.tile(outcome_type.score_edges, (len(groups), examples.horizons, 1))
    steps = [
        ScoreCounts(edges=coarse, bounds=np.full(2, most)),
        TestedFollowUp(edges=edges, most_rows=most, competing=competing, subgroups=sum(setup.subgroups)),
    ]
    ((counts,), (followed,)), result = yield from both(
        once([Sum(step, setup.views, sites) for step in steps]), count_classes(setup)
    )
    judgeable, rows = result.enough[:, 1], np.maximum(result.counts.sum(axis=1), 1)
    result.subgroups = [{} for _ in judgeable[1:]]
    if not judgeable[0]:
        return result

    noise = result.uplift * noise_of(len(sites)) * most
    tables = [
        LifeTable(edges, own, noise, late_entry) for own in result.uplift * followed.reshape(len(rows), -1, 6)
    ]
    counts = result.uplift * counts.reshape(len(groups), examples.horizons, 2, -1).sum(axis=2, keepdims=True)
    rough = [
        [rough_outline(coarse[0, 0], each, np.full(2, noise), rows[[group]]) for each in own]
        for own, group in zip(counts, groups, strict=True)
    ]
    quantiles = np.array([[each.quantile(RANKS) for each in own] for own in rough])
    step = RankMoments(
        edges=edges, most_rows=most, competing=competing, late_entry=late_entry, quantiles=quantiles
    )
    [(moments,)] = yield [Sum(step, setup.views, sites)]
    moments = result.uplift * moments.reshape(len(groups), examples.horizons, 4, -1, MOMENTS)
    references = [
        place(tables[group], own, ranks, examples.at, rows[group], setup.floor) if judgeable[group] else None
        for group, own, ranks in zip(groups, moments, quantiles, strict=True)
    ]

    first = list(filter(None, references[:runs]))
    sizes = Outline(edges=np.arange(2.0), counts=np.maximum(result.counts[0], 1)[:, None])
    extremes = _extremes(examples, rough[0], setup, sum(setup.subgroups))
    (measures, result.sites), grouped = yield from both(
        add_up(setup, references, extremes, sizes, result.uplift),
        risk_groups(setup, tables[0], rough[:runs], first, result.uplift),
    )
    outlines = [each.placements.outlines if each.placements else {} for each in first]
    result.references, result.risk_groups = first, grouped[0]
    result.outlines = [[outlines[i][0]] if 0 in outlines[i] else [] for i in setup.runs]
    result.bands = [[group["band"] for group in grouped[i][0]] for i in setup.runs]
    result.contrasts, result.subgroups = measures[: len(setup.contrasts)], measures[len(setup.contrasts) :]
    return result


def _extremes(examples: Scored, rough: list[Outline], setup: EvaluationSetup, subgroups: int) -> Scored:
    """Made-up patients who leave at each time for each cause, with some at the ends of the real risks."""
    assert setup.grid
    predictions, edges = examples.predictions, setup.grid.edges
    ends: Floats = np.stack([predictions.min(axis=1), predictions.max(axis=1)], axis=1)
    ends[..., : len(rough)] = sigmoid(np.array([each.ends for each in rough])).T
    predictions = np.hstack([ends.repeat(len(edges), axis=1), predictions])
    causes, count = 2 + setup.grid.competing, predictions.shape[1]
    cause = np.arange(causes, dtype=float).repeat(count)
    exit = np.tile(np.resize(edges * (1 + 1e-9), count), causes)
    return replace(
        examples,
        y=1.0 * (cause == 1),
        times=Times(0 * exit, exit, cause),
        patients=Patients(np.arange(len(exit)), False),
        predictions=np.tile(predictions, (1, causes, 1)),
        thresholds=np.zeros((len(predictions), len(exit))),
        subgroups=np.ones((subgroups, len(exit)), bool),
    )
