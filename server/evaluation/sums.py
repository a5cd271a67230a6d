"""The last round of evaluation: adding up how far the test patients move each metric from its first guess."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.own import OwnMetrics, SiteScores, given_openly
from wardround.common.evaluation.scored import Scored
from wardround.common.evaluation.terms import Reference, SummedMetric, SummedMetrics
from wardround.common.evaluation.totals import MetricSums, estimands
from wardround.common.privacy.noise import noise_of
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.moves import Plan, Relay, Sum
from wardround.common.protocol.records import Floats
from wardround.server.evaluation.setup import EvaluationSetup

# Only the few patients near a threshold differ in these between runs, and the examples may have none.
BY_THRESHOLD = ("accuracy", "sensitivity", "specificity", "balanced_accuracy")


def add_up(
    setup: EvaluationSetup,
    references: list[Reference | None],
    examples: Scored,
    scores: Outline,
    uplift: float,
) -> Plan[tuple[list[SummedMetrics], dict[str, SiteScores]]]:
    """The measures of each contrast and each subgroup, and the sites' own figures. The `examples` bound the terms."""
    views, contrasts = setup.views, setup.contrasts
    runs, names = contrasts.shape[1], setup.examples.outcome_type.summed
    bounds = _bounds(examples, references, contrasts)
    bounds *= setup.layout.most_losses * uplift
    step = MetricSums(references=references, contrasts=contrasts, bounds=bounds)
    own = OwnMetrics(
        references=list(filter(None, references[:runs])),
        contrasts=contrasts,
        alone=len(views) == 1,
        counted=setup.partial and not setup.paired,
    )
    (sums, rest), *replies = yield [
        Sum(step, views, tuple(views)),
        *(Relay(own, view, site) for site, view in views.items()),
    ]
    sites = {site: reply for site, reply in zip(views, replies, strict=True) if reply}

    scale, noise = step.scale[..., None] ** np.array([1, 2]), (noise_of(len(views)) * bounds) ** 2
    moved, variances = np.moveaxis(sums * scale, 2, 0)
    variances = np.maximum(variances, noise / 4)  # Noise can take a small sum of squares under 0.
    if sites:
        shares = np.sum([reply.shares for reply in sites.values()], axis=0)
        at = np.nonzero(given_openly(*shares.shape[:2]))
        hidden = _hidden_shares(setup, sites, scores)[at[1]]
        moved[at], variances[at], noise[at] = _with_the_rest(
            shares[at], rest[at] * scale[at], noise[at], hidden
        )

    guesses = np.array(
        [[each.guesses.get(n, np.nan) if each else np.nan for n in names] for each in references]
    )
    values = np.vstack([contrasts @ guesses[:runs], guesses[runs:]]) + moved
    measures = [
        {
            name: SummedMetric(*measure)
            for name, measure in zip(names, own, strict=True)
            if np.isfinite(measure[0])
        }
        for own in np.stack([values, variances, noise], axis=2).tolist()
    ]
    return measures, sites


def _hidden_shares(setup: EvaluationSetup, sites: Collection[str], scores: Outline) -> Floats:
    """For each metric, about how much of its variance is from the sites that gave no figures."""
    hidden = [rows for site, rows in setup.rows.items() if site not in sites]
    of_rows, names = sum(hidden) / sum(setup.rows.values()), setup.examples.outcome_type.summed
    if not setup.examples.outcome_type.has_events:
        return np.full(len(names), of_rows)
    # Such a site has few patients of one class, and the rarer class decides how patients are ranked.
    rarer = scores.counts.sum(axis=1).min()
    of_rarer = min(len(hidden) * setup.floor / 2 / rarer, of_rows)
    ranked = of_rarer + (of_rows - of_rarer) * rarer / scores.counts.sum()
    return np.where(np.isin(names, ["auc", "average_precision", "c_index"]), ranked, of_rows)


def _with_the_rest(
    shares: Floats, rest: Floats, noise: Floats, hidden: Floats
) -> tuple[Floats, Floats, Floats]:
    """The open sites' shares, and the noisy sum of the others, who hold the `hidden` part.

    Where those are few, their sum is mostly noise, and is drawn toward 0.
    """
    moved, squares = shares.T
    # The variance of the others' sum, were they like these.
    likely = squares * hidden / np.maximum(1 - hidden, 1e-6)
    # The terms add up to about 0, so the others may also offset these.
    unknown = likely + (moved * np.minimum(3 * hidden, 1)) ** 2
    trust = unknown / np.maximum(unknown + noise, 1e-300)
    return (
        moved + trust * rest[:, 0],
        squares + np.maximum(likely + trust * (rest[:, 1] - likely), 0),
        trust * noise,
    )


def extremes(examples: Scored, outlines: list[Outline], subgroups: int) -> Scored:
    """The examples with each outcome, and two more at the ends of the real scores."""
    predictions, y = examples.outcome_type.extremes(examples.predictions, outlines)
    count = predictions.shape[1]
    return replace(
        examples,
        y=y,
        patients=Patients(np.arange(2 * count), False),
        predictions=np.tile(predictions, (1, 2, 1)),
        thresholds=np.tile(np.pad(examples.thresholds, ((0, 0), (0, count - len(examples.y))), "edge"), 2),
        subgroups=np.ones((subgroups, 2 * count), bool),
    )


def _bounds(examples: Scored, references: list[Reference | None], contrasts: Floats) -> Floats:
    """(estimands, names): the largest term of any example. A real patient's is cut off there."""
    bounds = np.array([np.abs(terms).max(axis=1) for _, terms in estimands(examples, references, contrasts)])
    stepped = np.isin(examples.outcome_type.summed, BY_THRESHOLD)
    least = bounds[0] * stepped * np.abs(contrasts).max(axis=1, keepdims=True)
    bounds[: len(contrasts)] = np.maximum(bounds[: len(contrasts)], least)
    return bounds
