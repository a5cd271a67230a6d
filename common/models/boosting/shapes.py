"""Trees without values, as arrays.

A tree is its splits in order. All rows start in leaf 0. Split s looks at the rows in leaf `parent[s]`: those
whose code lies in [low, high] stay, and the others move to the new leaf s + 1. Since code 0 is missing, that
one rule covers thresholds with missing values on either side, and one level against the rest.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Codes, Flags, Floats, Ints, Record
from wardround.common.statistics.layout import blocks

NO_SPLIT = 255  # A parent that no row is in. It pads the smaller trees of a batch.
MAX_LEAVES = 255
# How much is done at a time: enough to outweigh a call to numpy, and little enough for the processor's cache.
_MANY_ROWS, _FEW_TREES = 8192, 8
_FEW_ROWS, _MANY_TREES = 512, 128

TreeSplit = tuple[int, int, int, int]  # parent, variable, low, high


class Shapes(Record):
    """Trees without values. Each array is (trees, splits)."""

    parent: Codes
    variable: Ints
    low: Codes
    high: Codes

    @model_validator(mode="after")
    def _are_trees(self) -> Self:
        if self.parent.ndim != 2 or {a.shape for a in (self.variable, self.low, self.high)} != {
            self.parent.shape
        }:
            raise ValueError("the arrays of a batch of trees differ in shape")
        later = (self.parent > np.arange(self.parent.shape[1])) & (self.parent != NO_SPLIT)
        if (
            self.width > MAX_LEAVES
            or later.any()
            or (self.low > self.high).any()
            or (self.variable < 0).any()
        ):
            raise ValueError("a split refers to a leaf or a range that does not exist")
        return self

    @classmethod
    def of(cls, trees: Sequence[Sequence[TreeSplit]]) -> Self:
        most = max(map(len, trees), default=0)
        padded = [[*tree, *[(NO_SPLIT, 0, 0, 0)] * (most - len(tree))] for tree in trees]
        table = np.array(padded, dtype=np.int64).reshape(len(trees), most, 4)
        return cls(**{name: table[..., i] for i, name in enumerate(cls.model_fields)})

    @classmethod
    def join(cls, batches: Sequence["Shapes"]) -> Self:
        if not batches:
            return cls.of([])
        return cls(
            **{
                name: stack_padded(
                    [getattr(batch, name) for batch in batches], NO_SPLIT if name == "parent" else 0
                )
                for name in cls.model_fields
            }
        )

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def width(self) -> int:
        """The leaves of the largest tree."""
        return int(self.parent.shape[1]) + 1

    @property
    def has_leaf(self) -> Flags:
        """(trees, leaves): False for padding."""
        return np.column_stack([np.ones(len(self), bool), self.parent != NO_SPLIT])

    def check(self, variables: int, most_trees: int) -> None:
        if len(self) > most_trees or (self.variable >= variables).any():
            raise ValueError("it has too many trees, or splits on a variable that the study lacks")

    @cached_property
    def _batches_by_size(self) -> dict[int, list[tuple[Any, ...]]]:
        return {}

    def _batches(self, size: int) -> list[tuple[Any, ...]]:
        """The splits as (splits, trees, 1), `size` trees at a time and without their common padding."""
        if size not in self._batches_by_size:
            batches = self._batches_by_size[size] = []
            for trees in blocks(len(self), size):
                used = int((self.parent[trees] != NO_SPLIT).sum(axis=1).max())
                parent, low, high = (a[trees, :used].T[..., None] for a in (self.parent, self.low, self.high))
                new_leaf = np.arange(1, used + 1, dtype=np.uint8)[:, None, None]
                batches.append((trees, parent, self.variable[trees, :used].T, low, high - low, new_leaf))
        return self._batches_by_size[size]

    def leaves(self, codes: Codes) -> Codes:
        """(variables, rows) -> (trees, rows)."""
        found = np.empty((len(self), codes.shape[1]), np.uint8)
        batches = self._batches(_FEW_TREES if codes.shape[1] > _FEW_ROWS else _MANY_TREES)
        for rows in blocks(codes.shape[1], _MANY_ROWS):
            for trees, parent, variable, low, span, new_leaf in batches:
                moves_to = codes[:, rows][variable]
                moves_to -= low  # Codes under `low` wrap around, so one comparison tests both ends.
                moves_to = (moves_to > span).view(np.uint8)
                moves_to *= new_leaf
                leaf = np.zeros(moves_to.shape[1:], np.uint8)
                for split_leaf, target in zip(parent, moves_to, strict=True):
                    target *= (leaf == split_leaf).view(np.uint8)
                    np.maximum(leaf, target, out=leaf)
                found[trees, rows] = leaf
        return found

    def flat(self, leaves: Codes) -> Ints:
        """Number the leaves of all trees in one series."""
        return np.asarray(leaves + np.arange(0, len(leaves) * self.width, self.width)[:, None])

    def sum_by_leaf(self, leaves: Codes, statistics: Floats) -> Floats:
        """(rows, statistics) -> (trees, leaves, statistics)."""
        index, size = self.flat(leaves).ravel(), len(leaves) * self.width
        spread = np.empty(leaves.shape)
        sums = np.empty((size, statistics.shape[1]))
        for i, column in enumerate(statistics.T):
            spread[:] = column
            sums[:, i] = np.bincount(index, spread.ravel(), size)
        return sums.reshape(len(leaves), self.width, sums.shape[1])

    def fewest(self, leaves: Codes, patients: Patients) -> float:
        """The patients in the smallest leaf."""
        counts = np.reshape([patients.by_cell(own, self.width) for own in leaves], self.has_leaf.shape)
        return float(counts[self.has_leaf].min(initial=patients.count))


def stack_padded(arrays: Sequence[NDArray[Any]], fill: int) -> NDArray[Any]:
    """Concatenate, padding the second axis."""
    first = arrays[0]
    shape = (sum(map(len, arrays)), max(array.shape[1] for array in arrays), *first.shape[2:])
    stacked, at = np.full(shape, fill, first.dtype), 0
    for array in arrays:
        stacked[at : at + len(array), : array.shape[1]] = array
        at += len(array)
    return stacked
