"""One member of the default model as it does its rounds: Algorithm 1, with leaf values from all sites."""

import numpy as np

from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.shapes import Shapes
from wardround.common.models.family import Job
from wardround.common.models.trees.basis import centred
from wardround.common.models.trees.steps import Additive, Draft, GrowShapes, LeafSums
from wardround.common.moves import Plan, Relay, Sum
from wardround.common.records import Floats, derive_seed
from wardround.common.rows import View

GROWERS, SHAPES_EACH = 2, 3  # In each round.
MOST_VARIABLES = 100  # That one site tries in one turn.
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Member:
    def __init__(self, job: Job, view: View, additive: Floats) -> None:
        self.job, self.view = job, view
        self.draft = Draft(additive=Additive(table=additive), batches=[])
        self._candidates = Shapes.of([])
        self._turns = np.cumsum(job.evidence[np.isin(job.sites, job.visited)] + 1e-9)
        self._covers: list[Floats] = []
        scales = zip(job.layout.scales, (centred(additive, job.layout)[0] ** 2).sum(axis=2), strict=True)
        strength = np.array([scale.shares @ effect[: len(scale.shares)] for scale, effect in scales])
        self._strongest_first = np.argsort(-strength, kind="stable")

    def boost(self, turn: int, best: int, grow: bool) -> Plan[float]:
        """One round: all sites fill the last round's shapes while the next sites grow new ones.

        Trees get larger for as long as the held-out loss falls; `best` is the turn at which it was lowest.
        Returns by how much the last round's trees changed that loss, or at first the loss itself.
        """
        leaves = round(6 * 2 ** min((best + 1) / 12, 3.3))
        growing = [
            self._relay(turn * GROWERS + i, leaves)
            for i in range(GROWERS * (grow and bool(self._turns.size)))
        ]
        summing = Sum(LeafSums(draft=self.draft, candidates=self._candidates), self.view, self.job.sites)
        (sums, held), *grown = yield [summing, *growing]
        self._add_trees(sums, step=min(0.35 + 0.03 * turn, 1.2))
        self._candidates = Shapes.join([shapes for shapes in grown if shapes])
        return float(held.item())

    def keep(self, turns: int) -> None:
        self.draft = self.draft.replace(batches=self.draft.batches[:turns])

    def batches(self) -> list[Forest]:
        return [
            batch.with_means(cover) for batch, cover in zip(self.draft.batches, self._covers, strict=False)
        ]

    def _relay(self, hop: int, leaves: int) -> Relay:
        # Go round the sites in order, in strides that give each a share of turns that follows its events.
        ends, place = self._turns, (self.view.seed / 2**31 + GOLDEN_RATIO * hop) % 1
        seed = derive_seed(self.view.seed, hop)
        step = GrowShapes(
            draft=self.draft,
            count=SHAPES_EACH,
            leaves=leaves,
            output=hop % self.job.layout.outcome.outputs,
            variables=self._shortlist(seed),
            seed=seed,
        )
        return Relay(step, self.view, self.job.visited[np.searchsorted(ends / ends[-1], place)])

    def _shortlist(self, seed: int) -> list[int] | None:
        """In a wide table: the strongest variables of the additive start, and as many others by chance."""
        if len(self._strongest_first) <= 1.5 * MOST_VARIABLES:
            return None
        strongest, others = np.split(self._strongest_first, [MOST_VARIABLES // 2])
        drawn = np.random.default_rng(seed).choice(others, MOST_VARIABLES // 2, replace=False)
        return sorted([*strongest.tolist(), *drawn.tolist()])

    def _add_trees(self, sums: Floats, step: float) -> None:
        gradient, curvature = np.split(sums * self._candidates.has_leaf[..., None], 2, axis=2)
        task, outputs = self.job.layout.outcome.task, gradient.shape[2]
        curvature, noise = np.maximum(curvature, 0), self.job.noise * self.job.layout.most_residual
        # Eq. 4's minimum, with a ridge that is the firmer, the more of a leaf's gradient is noise.
        ridge = (20 if task == "regression" else 1) * (1 + noise**2 / (curvature + 1e-9))
        values = -gradient / (curvature + ridge)
        gains = np.maximum(((gradient**2 - noise**2) / (curvature + ridge)).sum(axis=(1, 2)), 0) + 1e-12
        if outputs > 1:
            step *= (outputs - 1) / outputs  # The classes' steps overlap (Friedman 2001).
        # Each tree alone is a whole Newton step, so the batch takes their mean, weighted by what they gain.
        values = np.clip(values, -5, 5) * (step * gains / gains.sum())[:, None, None]
        batch = Forest(shapes=self._candidates, values=values)
        self.draft = self.draft.replace(batches=[*self.draft.batches, batch])
        self._covers.append(curvature.sum(axis=2))
