"""The three rounds that turn predictions at the sites into pooled metrics. docs/methods.md explains them."""

import numpy as np

from wardround.common.evaluation.counts import ScoreCounts, TailCounts
from wardround.common.privacy.floor import Size
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, both
from wardround.common.protocol.records import Floats
from wardround.server.evaluation.bands import calibration_bands
from wardround.server.evaluation.classes import Evaluation, count_classes
from wardround.server.evaluation.outlines import outline, rough_outline, threshold_count, thresholds
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.evaluation.sums import add_up, extremes
from wardround.server.evaluation.survival import evaluate_times


def evaluate(setup: EvaluationSetup) -> Plan[Evaluation]:
    if setup.grid:
        return (yield from evaluate_times(setup))
    sites = tuple(setup.views)
    runs = setup.contrasts.shape[1]
    outcome_type, noise = setup.layout.outcome.outcome_type, noise_of(len(sites))
    bounds = outcome_type.side_bounds(setup.layout)
    scores = len(setup.examples.scores())
    coarse = np.tile(outcome_type.score_edges, (runs + sum(setup.subgroups), scores, 1))

    def count(step: ScoreCounts) -> Plan[Floats]:
        [(counts,)] = yield [Sum(step, setup.views, sites)]
        return np.asarray(counts.reshape(len(coarse), scores, len(bounds), -1))

    counts, result = yield from both(count(ScoreCounts(edges=coarse, bounds=bounds)), count_classes(setup))
    judgeable = np.asarray(
        result.enough.all(axis=1) if outcome_type.has_events else result.sizes == Size.ENOUGH
    )
    result.subgroups = [{} for _ in judgeable[1:]]
    if not judgeable[0]:
        return result

    counts, noise = result.uplift * counts, result.uplift * noise
    groups, rough = [0] * runs + list(range(1, len(judgeable))), []  # Each slice's subgroup, or 0.
    for own, group in zip(counts, groups, strict=True):
        sizes = outcome_type.side_sizes(result.counts[group], own)
        rough.append(
            [rough_outline(coarse[0, 0], c, noise * bounds, n) for c, n in zip(own, sizes, strict=True)]
        )
    cuts = threshold_count(result.counts[0].sum())
    edges = np.array([[thresholds(each, cuts) for each in own] for own in rough])
    beyond = result.uplift * (yield from count(TailCounts(edges=edges, bounds=bounds)))

    outlines = [
        [outline(each, e, b, noise * bounds) for each, e, b in zip(*own, strict=True)]
        for own in zip(rough, edges, beyond, strict=True)
    ]
    threshold = float(setup.examples.thresholds.mean())
    references = [
        outcome_type.reference(own, outcome_type.judged_outputs(result.enough[group]), threshold)
        if judgeable[group]
        else None
        for own, group in zip(outlines, groups, strict=True)
    ]
    examples = extremes(setup.examples, outlines[0], len(references) - runs)
    (measures, result.sites), bands = yield from both(
        add_up(setup, references, examples, outlines[0][0], result.uplift),
        calibration_bands(setup, outlines[:runs], bounds, result.uplift),
    )
    result.references = list(filter(None, references[:runs]))
    result.outlines = [outlines[i] for i in setup.runs]
    result.bands = [bands[i] for i in setup.runs]
    result.contrasts, result.subgroups = measures[: len(setup.contrasts)], measures[len(setup.contrasts) :]
    return result
