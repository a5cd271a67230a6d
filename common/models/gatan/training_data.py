"""What one network gets to learn from at one site, and in which batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import Field

from wardround.common.models.dense import Encoding, may_relay, without_rare_values
from wardround.common.models.gatan.architecture import padded, targets
from wardround.common.models.gatan.network import squash
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.protocol.records import Flags, Floats, Ints, Record, Singles
from wardround.common.protocol.rows import Rows
from wardround.common.statistics.layout import Layout

LARGEST_BATCH = 4096


class Schedule(Record):
    """How to train during one visit."""

    epochs: int = Field(ge=1, le=10_000)
    batch: int | None = Field(ge=1, le=LARGEST_BATCH)  # None for all of the site's rows, up to that limit.
    rate: float = Field(gt=0)
    decay: float = Field(ge=0)
    noise: float = Field(ge=0)  # The standard deviation of what is added to the inputs,
    auxiliary_noise: float = Field(ge=0)  # and the same for a row that has auxiliary labels only.


class Batches(NamedTuple):
    x: Singles  # (steps, rows, columns)
    y: Singles  # (steps, outputs, rows)
    weight: Singles  # Likewise, and 0 without a label.


@dataclass
class TrainingData:
    x: Singles  # (rows, columns)
    y: Singles  # (rows, outputs), with classes one-hot.
    weight: Singles  # (rows, outputs): 1 for the primary task, ω for the others, and 0 without a label.
    start: Singles  # Each output's best constant.
    importance: Floats  # Each output's weight where it has a label.
    patients: list[float]  # Behind each task, on a turn.

    @classmethod
    def of(cls, settings: GatanSettings, rows: Rows, *, masked: bool) -> "TrainingData":
        """A gradient under masks takes every row as it is, since all sites' patients hide each other."""
        layout = rows.layout
        encoding = Encoding.of(rows.layout)
        if masked:  # Each patient's part in the gradient is bounded, so that noise can cover it.
            x = encoding.encode(rows.values[rows.train]).clip(-encoding.reach(layout), encoding.reach(layout))
        else:
            x = encoding.encode(without_rare_values(rows))
        x, tasks = squash(x), targets(settings, layout)
        ys = []
        weights = []
        patients = []
        for k, (target, y) in enumerate(zip(tasks, labels(rows), strict=False)):
            teach: Flags | Floats
            if masked:
                known = ~np.isnan(y[rows.train])
                teach, count = known * rows.weight[rows.train] * rows.teachers.weights(layout.most_rows), 0.0
            else:
                teach, count = may_relay(rows, x, y, target)
            own = np.nan_to_num(y[rows.train])
            ys.append(own[:, None] if target.hazard else target.outcome_type.target(own, target.outputs))
            weights += [teach * (settings.omega if k else 1.0)] * target.outputs
            patients.append(count if teach.any() else 0)
        weight = np.column_stack(weights)
        used, start = weight.any(axis=1), np.concatenate([target.start for target in tasks])
        x32, y32, weight32 = (each[used].astype(np.float32) for each in (x, np.hstack(ys), weight))
        return cls(x32, y32, weight32, start.astype(np.float32), importance(settings, layout), patients)

    @property
    def fewest(self) -> float:
        return min(filter(None, self.patients), default=0)

    def pull(self, schedule: Schedule, adam: bool) -> float:
        """About how far one patient's row moves a weight during a turn."""
        if adam:  # Its steps are of one size, which the rows of a batch share as independent errors do.
            return float(schedule.epochs * schedule.rate / np.sqrt(self.batch(schedule)))
        return schedule.epochs * schedule.rate / max(min(len(self.x), self.batch(schedule)), 1)

    def batch(self, schedule: Schedule) -> int:
        return padded(schedule.batch or min(len(self.x) or 1, LARGEST_BATCH))

    def _order(self, schedule: Schedule, rng: np.random.Generator) -> Ints:
        """(steps, batch) of rows, and -1 for none. Each row comes once an epoch, so all count alike."""
        count, batch = len(self.x), self.batch(schedule)
        epoch = np.append(np.arange(count), np.full(0 if schedule.batch else -count % batch, -1))
        order = rng.permuted(np.tile(epoch, (schedule.epochs, 1)), axis=1).ravel()
        return np.append(order, np.full(-len(order) % batch, -1)).reshape(-1, batch)

    def batches(self, schedule: Schedule, rng: np.random.Generator, at_once: int) -> Iterator[Batches]:
        """The weights are such that a batch gives Eq. 7's mean."""
        order = self._order(schedule, rng)
        widths = (12**0.5 * np.where(self.weight[:, :1], schedule.noise, schedule.auxiliary_noise)).astype(
            np.float32
        )
        for at in range(0, len(order), at_once):
            chosen = order[at : at + at_once]
            x, there = self.x[chosen], chosen >= 0
            if schedule.noise:  # Uniform noise regularizes as Gaussian noise does, and is drawn faster.
                x += widths[chosen] * (rng.random(x.shape, np.float32) - np.float32(0.5))
            share = (there / (there.shape[1] if schedule.batch else there.sum(axis=1, keepdims=True))).astype(
                np.float32
            )
            weight = self.weight[chosen] * share[..., None]
            yield Batches(x, self.y[chosen].swapaxes(1, 2), weight.swapaxes(1, 2))

    def steps(self, schedule: Schedule, rows: int | None = None) -> int:
        """That a turn takes, or would take with so many `rows`."""
        rows = len(self.x) if rows is None else rows
        if schedule.batch:
            return -(-rows * schedule.epochs // self.batch(schedule))
        return -(-rows // self.batch(schedule)) * schedule.epochs


def importance(settings: GatanSettings, layout: Layout) -> Floats:
    """Of each output: 1 for the primary task, and ω for the others."""
    tasks = targets(settings, layout)
    return np.repeat([1.0] + [settings.omega] * (len(tasks) - 1), [target.outputs for target in tasks])


def labels(rows: Rows) -> Floats:
    """(tasks, rows), the primary task first."""
    return np.vstack([rows.y, rows.auxiliary.T])
