"""A site's own figures, which leave in the open where it meets the floor.

Noise of one patient's worth would move the AUC of a few hundred patients in its second digit. So the main metrics
come from these figures as far as they go, and from masked sums only for the sites that are too small.
"""

from math import exp, lgamma
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.outline import Outline, Ranking
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.evaluation.terms import Reference
from wardround.common.protocol.moves import Blur, RelayStep, Release
from wardround.common.protocol.records import Floats, Record, Shared
from wardround.common.statistics.histograms import count_cells

# An exact figure is a sum over some patients, and its last digits would tell which. These are in standard errors.
SHARE_NOISE, METRIC_NOISE = 0.01, 0.04
VARIANCE_NOISE = 0.05  # Of itself.
# With so much noise a figure says next to nothing, and about so many figures depend on the outcomes.
MOST_NOISE, FIGURES = 1.3, 5


class SiteScores(Record):
    metrics: dict[str, tuple[float, float]]  # The first run's at this site, each with its variance.
    shares: Floats  # (names, 2): its part of the pooled metrics' sums, and of their variances.


class OwnMetrics(RelayStep):
    """The site's own metrics and its part of the pooled ones, with a little noise, if each class meets the floor."""

    sees: ClassVar = Scoring
    reply: ClassVar = SiteScores
    reference: Shared[Reference]
    alone: bool  # Whether no other site is tested.

    def answer(self, rows: Scored, blur: Blur) -> Release:
        if not rows.open:
            return Release(SiteScores(metrics={}, shares=np.empty(0)), 0)
        names = rows.outcome_type.summed[: rows.outcome_type.open_count]
        terms = rows.patients.totals(self.reference.terms(rows)[: len(names)])
        sums, squares = terms.sum(axis=1), (terms**2).sum(axis=1)
        for output, outline in self.reference.outputs.items():
            for name, change in self._own_pairs(rows, output, outline).items():
                if name in names:
                    sums[names.index(name)] += change / len(self.reference.outputs)
        own = rows.outcome_type.site_metrics(rows)
        values, variances = np.array(list(own.values())).T
        least = _least_noise(rows)
        # An AUC of 1 has no variance, and would give every outcome. So one pair of patients is always in doubt.
        pair = (np.array(list(own)) == "auc") / max(rows.y.sum() * (1 - rows.y).sum(), 1)
        values = blur(values, np.maximum(max(METRIC_NOISE, least) * np.sqrt(variances), pair))
        variances = blur(variances, VARIANCE_NOISE * variances)
        shares = [
            blur(sums, max(SHARE_NOISE, least) * np.sqrt(squares)),
            blur(squares, VARIANCE_NOISE * squares),
        ]
        metrics = dict(zip(own, zip(values.tolist(), variances.tolist(), strict=True), strict=True))
        return Release(SiteScores(metrics=metrics, shares=np.column_stack(shares)), rows.patients.count)

    def _own_pairs(self, rows: Scored, output: int, outline: Outline) -> dict[str, float]:
        """What the terms miss, where the site's patients are ranked among each other and not in the outline."""
        score, sides = rows.scores()[output]
        score, case = outline.snapped(score), sides == 1
        own = np.array([count_cells(score[side], outline.edges[1:-1]) for side in (~case, case)])
        others = np.maximum(outline.counts - own, 0) + 1e-12
        theirs = np.maximum(outline.counts.sum(axis=1) - own.sum(axis=1), 0) * (not self.alone)
        others = outline.at_points(others * (theirs / others.sum(axis=1))[:, None])
        mixed = Ranking.of(np.append(outline.points, score), *np.hstack([others, [~case, case]]))
        before, missed = outline.ranking.metrics(), {}
        for name, value in mixed.metrics().items():
            added = outline.influence(name, score, case.astype(float)).sum()
            removed = outline.moved_by(name, outline.at_points(outline.counts) - others)
            missed[name] = value - before[name] - added + removed
        return missed

    def check(self, reply: SiteScores, view: Scoring) -> None:
        if reply.shares.shape != (view.runs[0][0].predictor.outcome.outcome_type.open_count, 2):
            raise ValueError("it has other metrics than were asked for")


def _least_noise(rows: Scored) -> float:
    """In standard errors. The fewer ways there are to deal out a site's outcomes, the sooner figures tell which."""
    if not rows.outcome_type.has_classes:
        return 0
    sizes = rows.patients.by_cell(rows.classes, rows.classes.max() + 1)
    ways = lgamma(sizes.sum() + 1) - sum(lgamma(size + 1) for size in sizes)  # Their logarithm.
    return MOST_NOISE * exp(-ways / FIGURES)
