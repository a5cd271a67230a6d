"""Factors that are too rare at each site for the site to grow a split on them, and common enough in total.

The coordinator proposes a tree of one split, a stump, for each. Those that matter get a last step of their own.
"""

import numpy as np

from wardround.common.models.boosting.ensemble import Ensemble
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.shapes import Shapes, TreeSplit
from wardround.common.models.family import Job
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Scale

# A factor is rare with under so many patients a site. Fewer sites count as this many, so that they learn the same.
RARE_PATIENTS, LEAST_SITES, MOST_SHARE = 15, 20, 0.1
MOST_FACTORS, EACH_ROUND = 16, 2  # That are tried in all, and at once.
# Gains from which a stump is tried again, and surely matters. Chance gives about 1.
WORTH_AGAIN, CLEAR = 3, 9
RIDGE = 1.5  # Of the last step, in units of the noise.
LAST_STEP = 0.9  # Of a whole one, since the model so far is a second opinion, with other noise.


class RareFactors:
    def __init__(self, job: Job, effects: Floats) -> None:
        """`effects` is the additive start, centred. It says which factors to try first."""
        rare = min(RARE_PATIENTS * max(len(job.sites), LEAST_SITES) / job.patients.sum(), MOST_SHARE)
        found = []
        for j, (scale, levels) in enumerate(zip(job.layout.scales, job.layout.grid.levels, strict=True)):
            for low, high in _factors(scale, levels):
                shares = scale.shares[low : high + 1]
                if 0 < shares.sum() < rare:
                    effect = shares @ effects[j, low : high + 1]
                    found.append((float(effect @ effect / shares.sum()), (0, j, low, high)))
        self._splits = [split for _, split in sorted(found, reverse=True)[:MOST_FACTORS]]
        self._gains = np.full(len(self._splits), np.inf)
        self._chosen: list[int] = []
        self.clear: set[TreeSplit] = set()

    def stumps(self) -> Shapes:
        best = np.argsort(-self._gains, kind="stable")[:EACH_ROUND]
        self._chosen = best[self._gains[best] > WORTH_AGAIN].tolist()
        return Shapes.of([[self._splits[i]] for i in self._chosen])

    def gained(self, gains: Floats) -> None:
        """Of some trees, of which the last `stumps` come first."""
        self._gains[self._chosen] = gains[: len(self._chosen)]
        self.clear |= {self._splits[i] for i in self._chosen if self._gains[i] > CLEAR}


def _factors(scale: Scale, levels: int) -> list[tuple[int, int]]:
    """Ranges of codes. A number that most patients share, such as a dose of 0, has a factor on either side."""
    if levels:
        return [(code, code) for code in range(levels + 1)]
    usual = 1 + int(scale.shares[1:].argmax())
    missing, sides = (0, 0), [(1, usual - 1), (usual + 1, len(scale.shares) - 1)]
    return [missing, *sides] if scale.shares[usual] > 0.5 else [missing]


class FactorSums(SumStep):
    """Gradient and curvature of the finished model, among all patients and those with each rare factor."""

    model: Shared[Ensemble]
    stumps: Shapes

    def cells(self, view: View) -> list[SumTable]:
        layout, size = view.layout, 1 + len(self.stumps)
        bounds = np.append(layout.most_residual, np.full(size, layout.most_curvature))
        return [SumTable((1, layout.outcome.outputs * size, 1 + size), bounds)]

    def answer(self, rows: Rows) -> list[Floats]:
        layout, scores = rows.layout, self.model.scores_of(rows.codes)
        gradient, curvature = layout.outcome.outcome_type.derivatives(scores, rows.y)
        gradient = rows.patients.limit(gradient, layout.most_residual)
        curvature = rows.patients.limit(curvature, layout.most_curvature)
        has = np.vstack([np.ones(rows.size), self.stumps.leaves(rows.codes) == 0])
        sums = [
            np.column_stack([has @ g, (has * h) @ has.T])
            for g, h in zip(gradient.T, curvature.T, strict=True)
        ]
        return [np.concatenate(sums)[None]]


def finish_factors(
    model: Ensemble, factors: set[TreeSplit], view: View, sites: tuple[str, ...]
) -> Plan[Ensemble]:
    """One Newton step. Boosting stops where it suits the many, which leaves a rare factor's effect short or over."""
    if not factors:
        return model
    stumps, size = Shapes.of([[split] for split in sorted(factors)]), 1 + len(factors)
    [(sums,)] = yield [Sum(FactorSums(model=model, stumps=stumps), view, sites)]
    sums = sums.reshape(-1, size, 1 + size)  # By output.
    values, vectors = np.linalg.eigh((sums[..., 1:] + sums[..., 1:].mT) / 2)
    # Factors may be the same patients, as with tests that are missing together. A ridge keeps noise from parting them.
    ridge = RIDGE * noise_of(len(sites)) * view.layout.most_residual
    inverse = vectors / (np.maximum(values, 0) + ridge)[:, None] @ vectors.mT
    steps = -LAST_STEP * (inverse @ sums[..., :1])[..., 0].T
    share = np.clip(sums[:, 0, 2:].sum(axis=0) / max(sums[:, 0, 1].sum(), 1), 0, 1)
    forest = Forest(shapes=stumps, values=np.stack([steps[1:], 0 * steps[1:]], axis=1))
    forest = Forest.join([model.forest, forest.with_means(np.column_stack([share, 1 - share]))], len(sums))
    return model.replace(intercept=model.intercept + steps[0], forest=forest)
