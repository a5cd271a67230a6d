"""Distances between a real and a virtual table. The paper names these three and defines none."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wardround.client.quality.statistics import pairwise_correlations
from wardround.common.protocol.records import Flags, Floats, Words
from wardround.common.study.study import Study

MAX_CORRELATED = 300  # A wider table is judged on this many evenly spread numbers and levels.


@dataclass(frozen=True)
class Distances:
    """A column or pair that fewer than `floor` real patients hold is left out of every mean."""

    real: Floats
    patients: Words
    virtual: Floats
    weights: Floats  # of the virtual rows
    study: Study
    floor: int

    def margins(self) -> tuple[float | None, float | None]:
        """The means over columns of gof (KS statistic, or total variation) and of KL(real ‖ virtual)."""
        gof, kl = [], []
        usable = self._held().sum(axis=0) >= self.floor
        for index, declared in enumerate(self.study.columns.values()):
            if not usable[index]:
                continue
            real, virtual = self.real[:, index].copy(), self.virtual[:, index].copy()
            held = np.sort(real[~np.isnan(real)])
            deciles = held[np.arange(1, 10) * len(held) // 10]
            edges = np.arange(len(declared.labels)) if declared.labels else deciles
            p, q = _shares(real, edges, None), _shares(virtual, edges, self.weights)
            gof.append(np.abs(p - q).sum() / 2 if declared.labels else _ks(held, virtual, self.weights))
            q = np.where(q > 0, q, np.minimum(p, 0.5 / len(virtual)))  # Half a row keeps KL finite.
            kl.append(max(0.0, float(p[p > 0] @ np.log(p[p > 0] / q[p > 0]))))
        return (float(np.mean(gof)), float(np.mean(kl))) if gof else (None, None)

    def correlation_difference(self) -> float | None:
        """The mean absolute difference of Pearson's r, over pairs of numbers and levels."""
        parts = [
            (index, level)
            for index, declared in enumerate(self.study.columns.values())
            for level in (range(len(declared.labels)) if len(declared.labels) > 2 else [-1])
        ]
        chosen = np.linspace(0, len(parts) - 1, min(len(parts), MAX_CORRELATED)).round().astype(np.intp)
        column, level = np.array(parts)[chosen].T

        def indicators(cells: Floats) -> Floats:
            return np.where((level < 0) | np.isnan(cells), cells, cells == level)

        real = pairwise_correlations(indicators(self.real[:, column]))
        virtual = pairwise_correlations(indicators(self.virtual[:, column]), self.weights)
        held = self._held()[:, column].astype(np.float32)
        pairs = (column[:, None] < column) & (held.T @ held >= self.floor) & ~np.isnan(real)
        return float(np.abs(real - np.nan_to_num(virtual))[pairs].mean()) if pairs.any() else None

    def _held(self) -> Flags:
        """Which cells are present in one row of each patient, so that counts of them count patients."""
        held: Flags = ~np.isnan(self.real)[np.unique(self.patients, return_index=True)[1]]
        return held


def _shares(cells: Floats, edges: NDArray[np.generic], weights: Floats | None) -> Floats:
    """The share of rows in each bin, with a last bin for missing."""
    bins = np.where(np.isnan(cells), len(edges) + 1, edges.searchsorted(cells))
    counts = np.bincount(bins, weights, len(edges) + 2)
    return np.asarray(counts / counts.sum())


def _ks(ordered: Floats, virtual: Floats, weights: Floats) -> float:
    virtual, weights = virtual[~np.isnan(virtual)], weights[~np.isnan(virtual)]
    if not len(virtual):
        return 1.0
    points, place = np.unique(np.concatenate([ordered, virtual]), return_inverse=True)
    mass = np.concatenate([np.full(len(ordered), 1 / len(ordered)), -weights / weights.sum()])
    return float(np.abs(np.bincount(place, mass, len(points)).cumsum()).max())
