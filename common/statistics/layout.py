"""How one fit sees the variables: a grid of bins and a scale, built from its training sites alone."""

from functools import cached_property

import numpy as np

from wardround.common.outcomes import outcome_type
from wardround.common.outcomes.base import OutcomeType
from wardround.common.protocol.records import Codes, Floats, Record, Shared, added
from wardround.common.statistics.groups import Groups, group_starts
from wardround.common.study.variables import OutcomeTypeName
from wardround.common.survival.hazard import Hazard

MAX_BINS = 63
LEAST_REACH, MOST_REACH = 2, 8  # In standard deviations; see `Layout.reach`.
KNOWN_ROOM = 2  # Times the usual number of rows.


def blocks(rows: int, size: int = 32_768) -> list[slice]:
    """Working on so many rows at a time bounds the memory, and keeps the work in the processor's cache."""
    return [slice(first, first + size) for first in range(0, rows, size)]


class Grid(Record):
    """Code 0 is missing. Level i of a category is code i + 1, and a number's bins count from 1."""

    levels: list[int]  # For each variable; 0 for a number.
    edges: list[Floats]  # A value on an edge falls in the lower bin.

    @cached_property
    def width(self) -> int:
        """How many codes the widest variable has."""
        return 1 + max(n or len(edges) + 1 for n, edges in zip(self.levels, self.edges, strict=True))

    @cached_property
    def _floors(self) -> list[Floats]:
        """The lower end of each bin, as (bins, 1)."""
        return [np.append(-np.inf, edges)[:, None] for edges in self.edges]

    def encode(self, values: Floats) -> Codes:
        """(rows, variables) of harmonized values -> (variables, rows) of codes."""
        codes = np.empty((len(self.levels), len(values)), np.uint8)
        for rows in blocks(len(values)):
            for j, (levels, floors) in enumerate(zip(self.levels, self._floors, strict=True)):
                if levels:
                    codes[j, rows] = np.fmax(values[rows, j] + 1, 0)
                else:  # With so few bins, counting those below is several times faster than a search.
                    np.add.reduce((values[rows, j] > floors).view(np.uint8), out=codes[j, rows])
        return codes


class Scale(Record):
    """One column's pooled distribution. Shares and centres are indexed by code."""

    mean: float
    spread: float  # The standard deviation of group means, or 1 where there is none.
    shares: Floats
    centres: Floats
    rows_each: float  # Of a patient who has the value, how many rows usually hold it.


class TargetScale(Record):
    task: OutcomeTypeName
    mean: float
    spread: float
    shares: Floats  # Of each class, never quite 0; empty for regression.
    hazard: Hazard | None = added(None)  # Of a time to an event.

    @cached_property
    def outcome_type(self) -> OutcomeType:
        return outcome_type(self.task).given(self.shares)

    @property
    def baseline(self) -> Hazard:
        assert self.hazard
        return self.hazard

    @property
    def evidence(self) -> float:
        return self.outcome_type.evidence(self.shares)

    @property
    def outputs(self) -> int:
        return self.outcome_type.outputs(len(self.shares))

    @property
    def curvature(self) -> float:
        return self.outcome_type.curvature(self.shares)

    @property
    def start(self) -> Floats:
        """The best constant score."""
        return self.outcome_type.start(self.shares)


class Layout(Record):
    grid: Shared[Grid]
    scales: list[Scale]
    unused: list[int]  # Variables that every learner sees as missing.
    outcome: TargetScale
    auxiliary: list[TargetScale]
    # What one patient may add to a sum. The few who would add more count for less, since noise must cover each.
    most_rows: float  # To a count of rows.
    most_residual: float  # To a sum of residuals, as from `OutcomeType.derivatives`.
    most_gradient: float  # The same in training, which trades noise for a bias that calibration mends.

    @cached_property
    def most_known(self) -> Floats:
        """For each variable, the most rows of one patient that count as holding it.

        A laboratory value stands on few of a patient's rows, so its sums need less noise than the others.
        """
        return np.minimum([np.rint(KNOWN_ROOM * scale.rows_each) for scale in self.scales], self.most_rows)

    @property
    def most_error(self) -> float:
        """Of one row."""
        return self.most_residual / self.most_losses

    @property
    def most_curvature(self) -> float:
        return self.most_rows * self.outcome.outcome_type.most_curvature

    @property
    def most_losses(self) -> float:
        """For how many rows one patient counts in a sum of losses, to which the rarer classes add most."""
        own = self.outcome.outcome_type
        return self.most_residual / own.most_error if own.has_classes else self.most_rows

    def reach(self, rows: float) -> float:
        """Up to how many standard deviations a value weighs a residual. More rows can bear more noise."""
        rarer = rows * self.outcome.evidence
        return float(min(max(rarer**0.5 / self.most_residual / 4, LEAST_REACH), MOST_REACH))

    def groups(self, variable: int) -> Groups:
        """A number's bins, as if of 1,000 patients."""
        scale = self.scales[variable]
        held = scale.shares[1:] > 0
        return Groups(means=scale.centres[1:][held], rows=1000 * scale.shares[1:][held])

    def examples(self, count: int = 400) -> Floats:
        """(rows, variables) of made-up patients, on whom the coordinator can see how far a model's scores reach."""
        rng, columns = np.random.default_rng(0), []
        for scale, levels in zip(self.scales, self.grid.levels, strict=True):
            values = np.append(np.nan, np.arange(levels) if levels else scale.centres[1:])
            # Every value that patients have comes at least once, however rare it is.
            drawn = (
                np.cumsum(scale.shares)
                .searchsorted((np.arange(count) + 0.5) / count)
                .clip(max=len(values) - 1)
            )
            lacking = np.setdiff1d(np.flatnonzero(scale.shares), drawn)
            columns.append(rng.permutation(values[np.append(lacking, rng.permutation(drawn))[:count]]))
        return np.array(columns).T


def cut_points(groups: Groups) -> Floats:
    """Edges of about equally full bins, each halfway between two group means."""
    starts = np.arange(len(groups.means))
    if len(starts) > MAX_BINS:
        # Heavy ties take one bin each and leave the other bins to the rest.
        mass = np.minimum(groups.rows, groups.total / MAX_BINS)
        starts = group_starts(mass, mass.sum() / MAX_BINS)
    return np.asarray((groups.means[starts[1:] - 1] + groups.means[starts[1:]]) / 2)


def usual_values(groups: Groups) -> tuple[float, float]:
    """The ends of the group that most patients are in, as with a dose of 0. They are equal if there is none."""
    if len(groups.means) < 2 or groups.rows.max() < groups.total / 2:
        return 0.0, 0.0
    edges = np.r_[-1e300, (groups.means[1:] + groups.means[:-1]) / 2, 1e300]
    return float(edges[groups.rows.argmax()]), float(edges[groups.rows.argmax() + 1])


def moments(groups: Groups) -> tuple[float, float]:
    if not groups.total:
        return 0.0, 1.0
    mean = float(np.average(groups.means, weights=groups.rows))
    spread = float(np.sqrt(np.average((groups.means - mean) ** 2, weights=groups.rows)))
    return mean, spread if len(groups.means) > 1 else 1.0


def scale_of(groups: Groups, levels: int, edges: Floats, missing: float, rows_each: float) -> Scale:
    """`missing` is the share of rows that lack the value."""
    codes = groups.means.astype(int) if levels else np.searchsorted(edges, groups.means)
    size = 1 + (levels or len(edges) + 1)
    counts = np.bincount(codes + 1, groups.rows, size).astype(float)
    centres = np.bincount(codes + 1, groups.means * groups.rows, size) / np.where(counts > 0, counts, 1)
    shares = counts * (1 - missing) / (counts.sum() or 1)
    shares[0] = missing if groups.total else 1
    mean, spread = moments(groups)
    return Scale(mean=mean, spread=spread, shares=shares, centres=centres, rows_each=rows_each)
