"""Tree shapes that the coordinator grows from masked sums, where each site sees too little to grow good ones.

Each round tries a few splits in every leaf of a few trees, and keeps the best. So a tree gains a level a round.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from wardround.common.models.boosting.shapes import Shapes, TreeSplit, stack_padded
from wardround.common.models.trees.leaves import LeafRule
from wardround.common.protocol.records import Codes, Floats, Ints, Record
from wardround.common.statistics.layout import Layout, blocks

TREES = 4  # Of different ages. The oldest gives way to a new one in each round, so this is also their depth.
TRIES = 12  # Splits for each leaf.
HEAD_START = 10  # The gain that the additive start's variables share before any is tried.
CURIOSITY = 0.3  # How often a variable that has gained nothing is tried, beside an average one.


class Probes(Record):
    """Splits to try in each leaf of some trees, leaf after leaf. The first of each keeps all rows."""

    trees: Shapes
    variable: Ints  # (leaves, tries)
    low: Codes
    high: Codes

    @cached_property
    def _places(self) -> tuple[Ints, Codes]:
        """Each leaf's tree, and its number there."""
        tree, leaf = np.nonzero(self.trees.has_leaf)
        return tree, leaf.astype(np.uint8)[:, None]

    def sums(self, codes: Codes, statistics: Floats) -> Floats:
        """(leaves * tries, statistics), of the rows that each split would keep."""
        (tree, leaf), sums = self._places, np.zeros((self.variable.size, statistics.shape[1]))
        for rows in blocks(len(statistics), 2048):
            found = codes[:, rows][self.variable]  # (leaves, tries, rows)
            found -= self.low[..., None]  # Codes under `low` wrap around, so one comparison tests both ends.
            kept = found <= (self.high - self.low)[..., None]
            kept &= (self.trees.leaves(codes[:, rows])[tree] == leaf)[:, None]
            sums += kept.reshape(len(sums), -1).view(np.uint8).astype(float) @ statistics[rows]
        return sums


class Prober:
    def __init__(self, layout: Layout, strength: Floats, seed: int) -> None:
        """`strength` is each variable's in the additive start."""
        self._splits, self._rng = _possible_splits(layout), np.random.default_rng(seed)
        self._gained = HEAD_START * strength / (strength.sum() or 1) + 1e-9
        self._trees: list[list[TreeSplit]] = [[] for _ in range(TREES)]
        self._tried = np.empty((0, 1 + TRIES, 3), int)

    def probes(self) -> Probes:
        variables = self._splits[:, 0]
        chances = np.sqrt(self._gained / self._gained.mean()) + CURIOSITY
        upto = np.cumsum(chances[variables] / np.bincount(variables)[variables])
        leaves = sum(len(tree) + 1 for tree in self._trees)
        self._tried = self._splits[upto.searchsorted(upto[-1] * self._rng.random((leaves, 1 + TRIES)))]
        self._tried[:, 0] = 0, 0, 255
        variable, low, high = np.moveaxis(self._tried, 2, 0)
        return Probes(trees=Shapes.of(self._trees), variable=variable, low=low, high=high)

    def grow(self, sums: Floats, rule: LeafRule, most: int) -> tuple[Shapes, Floats]:
        """From the last probes' sums: the trees with a further level, up to `most` leaves, and their sums by leaf."""
        sums = sums.reshape(*self._tried.shape[:2], -1)
        whole, kept = sums[:, :1], sums[:, 1:]
        gains = rule.gains(kept) + rule.gains(whole - kept) - rule.gains(whole)
        best, gains = gains.argmax(axis=1), gains.max(axis=1)
        starts, grown = np.cumsum([0, *(len(tree) + 1 for tree in self._trees)]).tolist(), []
        for tree, (first, end) in zip(self._trees, pairwise(starts), strict=True):
            leaves = list(whole[first:end, 0])
            for leaf in np.argsort(-gains[first:end])[: max(most - len(leaves), 0)].tolist():
                if gains[at := first + leaf] > 0:
                    variable, low, high = self._tried[at, 1 + best[at]].tolist()
                    tree.append((leaf, variable, low, high))
                    leaves.append(leaves[leaf] - kept[at, best[at]])
                    leaves[leaf] = kept[at, best[at]]
                    self._gained[variable] += gains[at]
            grown.append(np.array([leaves]))
        shapes, self._trees = Shapes.of(self._trees), [*self._trees[1:], []]
        return shapes, stack_padded(grown, 0)


def _possible_splits(layout: Layout) -> Ints:
    """(splits, 3): variable, low and high."""
    splits = []
    for j, (scale, levels) in enumerate(zip(layout.scales, layout.grid.levels, strict=True)):
        codes = np.flatnonzero(scale.shares).tolist()
        if levels:
            splits += [(j, code, code) for code in codes if len(codes) > 1]
        else:  # Missing values, if there are any, may go either way.
            splits += [(j, 0, high) for high in codes[:-1]] + [
                (j, 1, high) for high in codes[1:-1] if 0 in codes
            ]
    return np.array(splits or [(0, 0, 255)])
