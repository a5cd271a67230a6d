"""The distribution of one class's scores, known without any one score.

Group means give its fine steps, ties included. They also pull scores toward each site's middle, and leave
out classes that are under the floor at a site. A few cosine moments of all the scores' ranks mend both.
"""

from functools import cached_property

import numpy as np

from wardround.common.floor import Groups
from wardround.common.models.losses import logit, sigmoid
from wardround.common.records import Floats, Ints, Record, Shared

MOST_MOMENTS = 32
_STEPS = 2048
_RANKS = np.linspace(0, 1, _STEPS + 1)
_WAVES = np.pi * np.arange(1, MOST_MOMENTS + 1)[:, None]
_COSINES, _INTEGRALS = np.cos(_WAVES * _RANKS), 2 * np.sin(_WAVES * _RANKS) / _WAVES


class Ranks(Record):
    """Maps risks to evenly spaced steps, over which the released scores spread about evenly."""

    risks: Floats

    @classmethod
    def of(cls, released: Groups) -> "Ranks":
        if not released.total:
            return cls(risks=sigmoid(np.linspace(-7, 7, 24)))
        # Single scores reach further than group means, so some of the steps spread wider than those.
        low, high = logit(released.means[[0, -1]])
        reach = min(high - low, 4) or 2
        wide = sigmoid(np.linspace(low - reach, high + reach, 24))
        return cls(risks=np.unique([*released.quantile(np.linspace(0.01, 0.99, 40)), *wide]))

    def step(self, risk: Floats) -> Ints:
        return np.rint(np.interp(risk, self.risks, np.linspace(0, _STEPS, len(self.risks)))).astype(np.int64)

    def moments(self, risk: Floats, count: int, rows: Floats | None = None) -> Floats:
        """The first `count`, and zeros for the rest."""
        sums = np.einsum("ks,s->k", _COSINES, np.bincount(self.step(risk), rows, _STEPS + 1).astype(float))
        return np.asarray(sums * (np.arange(MOST_MOMENTS) < count))


class Outline(Record):
    ranks: Shared[Ranks]
    groups: Groups
    rows: float
    moments: Floats
    count: int  # Of moments.

    @cached_property
    def _correction(self) -> Floats:
        """At each step, the rows under it that the groups do not show."""
        missed = self.moments - self.ranks.moments(self.groups.means, self.count, self.groups.rows)
        return np.asarray((self.rows - self.groups.total) * _RANKS + np.einsum("k,ks->s", missed, _INTEGRALS))

    def below(self, risk: Floats) -> Floats:
        """How many rows lie under each risk, ties counting half. It adds up over sites."""
        return self.groups.below(risk) + self._correction[self.ranks.step(risk)]

    @cached_property
    def distribution(self) -> Groups:
        """The nearest thing that never falls, for drawing curves."""
        between = np.interp(
            np.linspace(0, 1, 257), np.linspace(0, 1, len(self.ranks.risks)), self.ranks.risks
        )
        risks = np.union1d(self.groups.means, between)
        steps = np.append(0, np.cumsum(self.groups.rows))[np.searchsorted(self.groups.means, risks, "right")]
        upto = np.clip(steps + self._correction[self.ranks.step(risks)], 0, self.rows)
        upto = (np.maximum.accumulate(upto) + np.minimum.accumulate(upto[::-1])[::-1]) / 2
        rows = np.diff(upto, prepend=0)
        return Groups(means=risks[rows > 1e-4], rows=rows[rows > 1e-4])
