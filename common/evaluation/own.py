"""A site's own figures, which leave in the open where it meets the floor.

Noise of one patient's worth would move the AUC of a few hundred patients in its second digit. So the main metrics
come from these figures as far as they go, and from masked sums only for the sites that are too small.
"""

from math import exp, lgamma, log
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.outline import Ranking
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.evaluation.terms import Reference
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Blur, RelayStep, Release
from wardround.common.protocol.records import Flags, Floats, Record, Shared, added
from wardround.common.statistics.histograms import count_cells

# An exact figure is a sum over some patients, and its last digits would tell which. These are in standard errors.
SHARE_NOISE, METRIC_NOISE = 0.01, 0.04
VARIANCE_NOISE = 0.05  # Of itself.
# With so much noise a figure says next to nothing, and about so many figures depend on the outcomes.
MOST_NOISE, FIGURES = 1.3, 5
VALUES = 8  # A numeric outcome counts as one of so many.


class SiteScores(Record):
    metrics: dict[str, tuple[float, float]]  # The first run's at this site, each with its variance.
    shares: Floats  # (contrasts, names, 2): its part of the pooled metrics' sums, and of their variances.
    counts: list[int] = added([])  # Its test rows and events, with a patient's worth of noise, if asked for.


class OwnMetrics(RelayStep):
    """The site's own metrics and its part of the pooled ones, with a little noise, if each class meets the floor."""

    sees: ClassVar = Scoring
    reply: ClassVar = SiteScores
    references: list[Shared[Reference]]  # By run.
    contrasts: Floats  # (contrasts, runs)
    alone: bool  # Whether no other site is tested.
    counted: bool = added(False)  # As where only part of its rows are tested.

    def answer(self, rows: Scored, blur: Blur) -> Release:
        if not rows.open:
            return Release(SiteScores(metrics={}, shares=np.empty(0)), 0)
        parts = list(zip(rows.slices(), self.references, strict=False))
        count = rows.outcome_type.open_count
        terms = np.tensordot(self.contrasts, [reference.terms(part)[:count] for part, reference in parts], 1)
        terms = np.array([rows.patients.totals(each) for each in terms])
        sums = terms.sum(axis=2) + self.contrasts @ [self._own_pairs(*each)[:count] for each in parts]
        squares = (terms**2).sum(axis=2)
        own = rows.outcome_type.site_metrics(rows)
        values, variances = np.array(list(own.values())).T
        least = _least_noise(rows, FIGURES + len(self.contrasts) - 1)
        # An AUC of 1 has no variance, and would give every outcome. So one pair of patients is always in doubt.
        sizes = np.bincount(rows.classes)
        pair = np.isin(list(own), ["auc", "c_index"]) / max((sizes * (len(rows.y) - sizes)).max(), 1)
        # The site's events less those by the horizon may be a few, so that rate carries a whole patient of noise.
        pair += (np.array(list(own)) == "event_rate") * rows.patients.rows_each.max() / len(rows.y)
        values = blur(values, np.maximum(max(METRIC_NOISE, least) * np.sqrt(variances), pair))
        variances = blur(variances, VARIANCE_NOISE * variances)
        sums = blur(sums, max(SHARE_NOISE, least) * np.sqrt(squares))
        squares = blur(squares, VARIANCE_NOISE * squares) * (
            1 + (noise_of(1) * least) ** 2
        )  # With the blur's.
        shares = np.stack([sums, squares], axis=2) * given_openly(len(self.contrasts), count)[..., None]
        metrics = dict(zip(own, zip(values.tolist(), variances.tolist(), strict=True), strict=True))
        counts = blur(np.array([len(rows.y), rows.classes.sum()], float), rows.patients.rows_each.max())
        shown = [max(round(count), rows.floor) for count in counts] * self.counted
        return Release(SiteScores(metrics=metrics, shares=shares, counts=shown), rows.patients.count)

    def _own_pairs(self, rows: Scored, reference: Reference) -> Floats:
        """What the terms miss, where the site's patients are ranked among each other and not in the outline."""
        missed = dict.fromkeys(rows.outcome_type.summed, 0.0)
        for output, outline in reference.outputs.items():
            score, sides = rows.scores()[output]
            score, case = outline.snapped(score), sides == 1
            own = np.array([count_cells(score[side], outline.edges[1:-1]) for side in (~case, case)])
            others = np.maximum(outline.counts - own, 0) + 1e-12
            theirs = np.maximum(outline.counts.sum(axis=1) - own.sum(axis=1), 0) * (not self.alone)
            others = outline.at_points(others * (theirs / others.sum(axis=1))[:, None])
            after = Ranking.of(
                np.append(outline.points, score), *np.hstack([others, [~case, case]])
            ).metrics()
            for name in after.keys() & missed:
                added = outline.influence(name, score, case.astype(float)).sum()
                removed = outline.moved_by(name, outline.at_points(outline.counts) - others)
                change = after[name] - outline.ranking.metrics()[name] - added + removed
                missed[name] += change / len(reference.outputs)
        return np.array(list(missed.values()))

    def check(self, reply: SiteScores, view: Scoring) -> None:
        if reply.shares.shape != (
            len(self.contrasts),
            view.runs[0][0].predictor.outcome.outcome_type.open_count,
            2,
        ):
            raise ValueError("it has other metrics than were asked for")


def given_openly(contrasts: int, count: int) -> Flags:
    """(contrasts, names): the first run's metrics, and the one by which a comparison is judged."""
    return np.asarray(np.outer(np.arange(contrasts), np.arange(count)) == 0)


def _least_noise(rows: Scored, figures: int) -> float:
    """In standard errors. The fewer ways there are to deal out a site's outcomes, the sooner figures tell which."""
    sizes = rows.patients.by_cell(rows.classes, rows.classes.max() + 1)
    ways = lgamma(sizes.sum() + 1) - sum(lgamma(size + 1) for size in sizes)  # Their logarithm.
    if not rows.outcome_type.has_classes:
        ways = rows.patients.count * log(VALUES)
    return MOST_NOISE * exp(-ways / figures)
