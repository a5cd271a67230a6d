"""One member of the default model as it does its rounds: Algorithm 1, with leaf values from all sites."""

import numpy as np

from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.shapes import Shapes, stack_padded
from wardround.common.models.family import Job
from wardround.common.models.trees.basis import centred
from wardround.common.models.trees.leaves import LeafRule
from wardround.common.models.trees.probes import Prober
from wardround.common.models.trees.rare_factors import RareFactors
from wardround.common.models.trees.steps import Additive, GrowShapes, LeafSums, PartialModel
from wardround.common.protocol.moves import Plan, Relay, Sum
from wardround.common.protocol.records import Floats, derive_seed
from wardround.common.protocol.rows import View

GROWERS, SHAPES_EACH = 2, 3  # In each round.
MOST_VARIABLES = 100  # That one site tries in one turn.
GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples spread over 0 to 1 most evenly.
# Where most of the evidence is at sites under this size, the coordinator grows all the shapes.
SMALL_SITE, MOSTLY = 60, 0.75
SMALL_STUDY = 4000  # Rows, under which it grows half of them, since each site sees too little alone.
MOST_LOSS = 4  # That a held-out row counts for, before there are any trees.
MOST_CHANGE = 2.5  # Later, times the usual change in a score.
# Trees start with so many leaves, which double in so many rounds for as long as they help, so many times.
FIRST_LEAVES, DOUBLING_ROUNDS, MOST_DOUBLINGS = 6, 12, 3.3
# The share of a Newton step that a round takes. It grows, since later trees agree less and their mean is smaller.
FIRST_STEP, STEP_GROWTH, LARGEST_STEP = 0.35, 0.03, 1.2
LARGEST_VALUE = 5  # Of a leaf.


def growers(job: Job) -> int:
    """How many sites grow shapes in each round. Where they are fewer than GROWERS, the coordinator does too."""
    if np.average(job.patients < SMALL_SITE, weights=job.evidence) > MOSTLY or not job.visited:
        return 0
    return 1 if job.rows.sum() < SMALL_STUDY else GROWERS


class EnsembleMember:
    def __init__(self, job: Job, view: View, additive: Floats) -> None:
        self.job, self.view = job, view
        self.draft = PartialModel(additive=Additive(table=additive), batches=[])
        self._candidates, self._most_change = Shapes.of([]), float(MOST_LOSS)
        self._covers: list[Floats] = []
        self._rule, self._growers = LeafRule.of(job), growers(job)
        self._turns = np.cumsum(job.evidence[np.isin(job.sites, job.visited)] + 1e-9)

        effects = centred(additive, job.layout)[0]
        scales = zip(job.layout.scales, (effects**2).sum(axis=2), strict=True)
        strength = np.array([scale.shares @ effect[: len(scale.shares)] for scale, effect in scales])
        self._strongest_first = np.argsort(-strength, kind="stable")
        self.rare = RareFactors(job, effects)
        self._prober = Prober(job.layout, strength, view.seed) if self._growers < GROWERS else None

    def boost(self, turn: int, best: int, grow: bool) -> Plan[float]:
        """One round: all sites fill the last round's shapes while the next sites grow new ones.

        Trees get larger for as long as the held-out loss falls; `best` is the turn at which it was lowest.
        Returns by how much the last round's trees changed that loss, or at first the loss itself.
        """
        leaves = round(FIRST_LEAVES * 2 ** min((best + 1) / DOUBLING_ROUNDS, MOST_DOUBLINGS))
        growing = [self._relay(turn * self._growers + i, leaves) for i in range(self._growers * grow)]
        probes = self._prober.probes() if self._prober else None
        step = LeafSums(
            draft=self.draft, candidates=self._candidates, probes=probes, most_change=self._most_change
        )
        (sums, held, *probed), *grown = yield [Sum(step, self.view, self.job.sites), *growing]

        shapes, sums = self._candidates, sums * self._candidates.has_leaf[..., None]
        self.rare.gained(self._rule.gains(sums).sum(axis=1))
        if self._prober and probes:
            more, by_leaf = self._prober.grow(probed[0], self._rule, leaves)
            shapes, sums = Shapes.join([shapes, more]), stack_padded([sums, by_leaf], 0)
        self._add_trees(shapes, sums, step=min(FIRST_STEP + STEP_GROWTH * turn, LARGEST_STEP))
        self._candidates = Shapes.join([self.rare.stumps(), *filter(None, grown)])
        return float(held.item())

    def keep(self, shares: Floats) -> None:
        """The first rounds' trees, each at a share of its values."""
        batches = zip(self.draft.batches, shares.tolist(), strict=False)
        self.draft = self.draft.replace(
            batches=[b if share > 0.99 else b.scaled(share) for b, share in batches]
        )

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

    def _add_trees(self, shapes: Shapes, sums: Floats, step: float) -> None:
        values, outputs = self._rule.values(sums), self.job.layout.outcome.outputs
        gains = np.maximum((self._rule.gains(sums) * shapes.has_leaf).sum(axis=1), 0) + 1e-12
        if outputs > 1:
            step *= (outputs - 1) / outputs  # The classes' steps overlap (Friedman 2001).
        # Each tree alone is a whole Newton step, so the batch takes their mean, weighted by what they gain.
        values = values.clip(-LARGEST_VALUE, LARGEST_VALUE) * (step * gains / gains.sum())[:, None, None]
        self.draft = self.draft.replace(batches=[*self.draft.batches, Forest(shapes=shapes, values=values)])
        cover = np.maximum(sums[..., outputs:], 0) + 1e-9
        self._covers.append(cover.sum(axis=2))
        usual = np.sqrt((cover * values**2).sum(axis=(1, 2)) / cover.sum(axis=(1, 2))).sum()
        self._most_change = MOST_CHANGE * float(usual)
