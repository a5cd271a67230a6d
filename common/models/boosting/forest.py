"""Trees with values: their sum, and each variable's part in it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from wardround.common.models.boosting.shapes import NO_SPLIT, Shapes, stack_padded
from wardround.common.protocol.records import Codes, Floats, Ints, Record, Shared
from wardround.common.statistics.layout import blocks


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
            values=stack_padded([forest.values for forest in forests], 0),
            means=stack_padded(means, 0) if means else None,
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
        total = np.empty((rows, variables, outputs))
        for block in blocks(rows, 4096):
            leaves = self.shapes.leaves(codes[:, block])
            part = np.zeros((variables, leaves.shape[1], outputs))
            for (used, by_leaf), leaf in zip(self._paths, leaves, strict=True):
                part[used] += by_leaf.take(leaf, axis=1)
            total[block] = part.swapaxes(0, 1)
        return total

    @cached_property
    def _paths(self) -> list[tuple[Ints, Floats]]:
        """For each tree: its variables, and their contributions as (variables, leaves, outputs)."""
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
            paths.append((used, table.swapaxes(0, 1).copy()))
        return paths
