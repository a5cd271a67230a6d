"""Trees as arrays.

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

from wardround.common.moves import Cells
from wardround.common.records import Codes, Flags, Floats, Ints, Record, Shared

NO_SPLIT = 255  # A parent that no row is in. It pads the smaller trees of a batch.
MAX_LEAVES = 255
_BLOCK = 8192  # Rows at a time, so that the work stays in the processor's cache.
_BATCH = 8  # And trees at a time.

Split = tuple[int, int, int, int]  # parent, variable, low, high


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
    def of(cls, trees: Sequence[Sequence[Split]]) -> Self:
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
                name: _stack([getattr(batch, name) for batch in batches], NO_SPLIT if name == "parent" else 0)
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
    def _batches(self) -> list[tuple[Any, ...]]:
        """The splits as (splits, trees, 1), a few trees at a time and without their common padding."""
        batches = []
        for first in range(0, len(self), _BATCH):
            trees = slice(first, first + _BATCH)
            used = int((self.parent[trees] != NO_SPLIT).sum(axis=1).max())
            parent, low, high = (a[trees, :used].T[..., None] for a in (self.parent, self.low, self.high))
            new_leaf = np.arange(1, used + 1, dtype=np.uint8)[:, None, None]
            batches.append((trees, parent, self.variable[trees, :used].T, low, high - low, new_leaf))
        return batches

    def leaves(self, codes: Codes) -> Codes:
        """(variables, rows) -> (trees, rows)."""
        found = np.empty((len(self), codes.shape[1]), np.uint8)
        for first in range(0, codes.shape[1], _BLOCK):
            block = codes[:, first : first + _BLOCK]
            for trees, parent, variable, low, span, new_leaf in self._batches:
                moves_to = block[variable]
                moves_to -= low  # Codes under `low` wrap around, so one comparison tests both ends.
                moves_to = (moves_to > span).view(np.uint8)
                moves_to *= new_leaf
                leaf = np.zeros(moves_to.shape[1:], np.uint8)
                for split_leaf, target in zip(parent, moves_to, strict=True):
                    target *= (leaf == split_leaf).view(np.uint8)
                    np.maximum(leaf, target, out=leaf)
                found[trees, first : first + _BLOCK] = leaf
        return found

    def flat(self, leaves: Codes) -> Ints:
        """Number the leaves of all trees in one series."""
        return np.asarray(leaves + np.arange(0, len(leaves) * self.width, self.width)[:, None])

    def sum_by_leaf(self, leaves: Codes, statistics: Floats, counted: Floats) -> Cells:
        """Add up (rows, statistics) in each leaf."""
        index, size = self.flat(leaves).ravel(), len(leaves) * self.width
        spread = np.empty(leaves.shape)
        sums = np.empty((size, statistics.shape[1] + 1))
        for i, column in enumerate([counted, *statistics.T]):
            spread[:] = column
            sums[:, i] = np.bincount(index, spread.ravel(), size)
        sums = sums.reshape(len(leaves), self.width, sums.shape[1])
        return Cells(sums[..., 1:], sums[..., 0])


class Forest(Record):
    shapes: Shared[Shapes]
    values: Floats  # (trees, leaves, outputs)
    means: Floats | None = None  # (trees, splits, outputs): the mean value of the rows that reach a split.

    @model_validator(mode="after")
    def _fits_its_shapes(self) -> Self:
        trees, leaves, outputs = self.values.shape
        if (trees, leaves) != (len(self.shapes), self.shapes.width) or (
            self.means is not None and self.means.shape != (trees, leaves - 1, outputs)
        ):
            raise ValueError("the values do not fit the trees")
        return self

    @classmethod
    def join(cls, forests: Sequence["Forest"], outputs: int) -> Self:
        forests = [forest for forest in forests if len(forest.shapes)]
        if not forests:
            return cls(
                shapes=Shapes.of([]), values=np.zeros((0, 1, outputs)), means=np.zeros((0, 0, outputs))
            )
        means = [forest.means for forest in forests if forest.means is not None]
        return cls(
            shapes=Shapes.join([forest.shapes for forest in forests]),
            values=_stack([forest.values for forest in forests], 0),
            means=_stack(means, 0) if means else None,
        )

    def with_means(self, cover: Floats) -> Self:
        """Record each split's mean, weighing leaves by `cover`, which is (trees, leaves)."""
        cover = cover[..., None] + 1e-9
        mass, means = self.values * cover, np.zeros_like(self.values[:, 1:])
        for s in reversed(range(self.shapes.width - 1)):
            tree = np.flatnonzero(self.shapes.parent[:, s] != NO_SPLIT)
            leaf = self.shapes.parent[tree, s]
            mass[tree, leaf] += mass[tree, s + 1]
            cover[tree, leaf] += cover[tree, s + 1]
            means[tree, s] = mass[tree, leaf] / cover[tree, leaf]
        return self.replace(means=means)

    def scaled(self, weights: Floats | float) -> Self:
        factor = np.reshape(weights, (-1, 1, 1))
        return self.replace(
            values=self.values * factor, means=None if self.means is None else self.means * factor
        )

    def add_up(self, leaves: Codes) -> Floats:
        """(trees, rows) -> (rows, outputs)."""
        total = np.zeros((leaves.shape[1], self.values.shape[2]))
        for values, leaf in zip(self.values, leaves, strict=True):
            total += values.take(leaf, axis=0)
        return total

    def contributions(self, codes: Codes) -> Floats:
        """(rows, variables, outputs): each split's change in the mean, credited to its variable (Saabas)."""
        (variables, rows), outputs = codes.shape, self.values.shape[2]
        total = np.zeros((rows, variables, outputs))
        for tree, leaf in enumerate(self.shapes.leaves(codes)):
            used, by_leaf = self._paths[tree]
            total[:, used] += by_leaf.take(leaf, axis=0)
        return total

    @cached_property
    def _paths(self) -> list[tuple[Ints, Floats]]:
        """For each tree: its variables, and their contributions as (leaves, variables, outputs)."""
        assert self.means is not None
        paths = []
        for parents, variables, values, means in zip(
            self.shapes.parent, self.shapes.variable, self.values, self.means, strict=True
        ):
            used, column = np.unique(variables[parents != NO_SPLIT], return_inverse=True)
            after, changes = values.copy(), []
            for s in reversed(range(len(column))):
                changes.append((after[parents[s]] - means[s], after[s + 1] - means[s]))
                after[parents[s]] = means[s]
            table = np.zeros((len(values), len(used), values.shape[1]))
            for s, (stay, move) in enumerate(reversed(changes)):
                table[s + 1] = table[parents[s]]
                table[parents[s], column[s]] += stay
                table[s + 1, column[s]] += move
            paths.append((used, table))
        return paths


def _stack(arrays: Sequence[NDArray[Any]], fill: int) -> NDArray[Any]:
    """Concatenate, padding the second axis."""
    first = arrays[0]
    shape = (sum(map(len, arrays)), max(array.shape[1] for array in arrays), *first.shape[2:])
    stacked, at = np.full(shape, fill, first.dtype), 0
    for array in arrays:
        stacked[at : at + len(array), : array.shape[1]] = array
        at += len(array)
    return stacked
