"""What a site does for `mart`: lines 4 to 6 of Algorithm 1."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.grower import Grower, can_split
from wardround.common.models.boosting.shapes import Shapes
from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.mart.hybrid import hybrid
from wardround.common.models.mart.settings import MartSettings
from wardround.common.outcomes import outcome_type
from wardround.common.privacy.patients import VIRTUAL, Patients
from wardround.common.protocol.moves import Blur, RelayStep, Release
from wardround.common.protocol.records import Codes, Flags, Floats, Record, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout, TargetScale

MIN_HYBRID_CURVATURE = 0.02  # The hybrid loss is flat at its minimum.
MOST_LOG_LOSS = 4  # That one row counts for in the mean.


class DropoutTrees(Record):
    """The model so far. Dropout changes earlier trees' weights, so those are kept apart from the trees."""

    batches: list[Shared[Forest]]
    weights: Floats

    @cached_property
    def _forest(self) -> Forest:
        """Hundreds of sites give a tree each, which are far quicker to apply together."""
        return Forest.join(self.batches, self.batches[0].values.shape[2] if self.batches else 1)

    def trees(self, codes: Codes) -> list[tuple[Floats, Codes]]:
        """Each tree's values, and the leaf of each row."""
        return list(zip(self._forest.values, self._forest.shapes.leaves(codes), strict=True))


def _add_up(trees: list[tuple[Floats, Codes]], weights: Floats, shape: tuple[int, int]) -> Floats:
    total = np.zeros(shape)
    for i in np.flatnonzero(weights):
        values, leaves = trees[i]
        total += (weights[i] * values).take(leaves, axis=0)
    return total


class Update(Record):
    batch: Forest
    weights: Floats  # Of every tree so far.
    loss: float  # The mean loss that the model had here on arrival.


class Boost(RelayStep):
    """New trees whose leaves each hold the floor, all trees' weights, and the mean loss. Values carry noise."""

    reply: ClassVar = Update
    settings: MartSettings
    draft: DropoutTrees
    count: int = Field(ge=1, le=5000 * 200)
    seed: int

    def answer(self, rows: Rows, blur: Blur) -> Release:
        outcome, settings = rows.layout.outcome, self.settings
        rng = np.random.default_rng(
            [self.seed, len(self.draft.weights)]
        )  # Only the choice of rows is secret.
        balance = _balance(settings.balance, rows, rows.rng(self.seed))
        weight = rows.weight * balance
        patients = Patients(np.where(balance > 0, rows.patients.index, VIRTUAL), rows.patients.repeat)
        most_loss, most = self._bounds(rows.layout)
        trees, weights = self.draft.trees(rows.codes), self.draft.weights.copy()
        shape = rows.size, outcome.outputs
        scores = _start(settings, outcome) + _add_up(trees, weights, shape)
        losses = self._loss(outcome, scores, rows.y)[0].reshape(rows.size, 1)
        total = blur(rows.patients.limit(losses, most_loss)[rows.real].sum(), most_loss)
        arrival = max(float(total), 0) / max(rows.real.sum(), 1)
        grown, fewest = [], float(rows.patients.count)
        if can_split(rows, patients):
            grower = Grower(
                rows,
                patients,
                num_leaves=settings.leaves,
                min_data_in_leaf=max(settings.min_leaf, rows.floor),
                lambda_l2=settings.l2,
                feature_fraction=settings.feature_fraction,
                seed=int(rng.integers(2**31)),
            )
            for _ in range(self.count):
                dropped = rng.random(len(weights)) < settings.dropout
                lost = _add_up(trees, weights * dropped, shape)
                both = np.hstack(self._loss(outcome, scores - lost, rows.y)[1:])
                both = rows.patients.limit(both, most) * weight[:, None]
                shapes = _grow_one(grower, both, len(trees) % outcome.outputs)
                if not len(shapes):
                    continue
                leaves = shapes.leaves(rows.codes)
                # Exact values would tell each leaf's patients and events, to anyone who has the model.
                noise = most * np.sqrt(np.average(weight**2, weights=np.abs(both[:, 0]) + 1e-12))
                gradient, curvature = np.split(blur(shapes.sum_by_leaf(leaves, both), noise), 2, axis=2)
                curvature = np.maximum(curvature, 0)
                ridge = settings.l2 + _against_noise(curvature, noise, settings.l2)
                tree = Forest(shapes=shapes, values=-gradient / (curvature + ridge))  # Eq. 4's minimum
                grown.append(tree.with_means(curvature.sum(axis=2)))
                trees.append((tree.values[0], leaves[0]))
                fewest = min(fewest, shapes.fewest(leaves, patients))
                # DART: the new tree stands in for the dropped ones, so together they keep the old size.
                rate, k = settings.learning_rate, dropped.sum()
                new, kept = (rate / (k + rate), k / (k + rate)) if k else (rate, 1)
                weights = np.append(np.where(dropped, kept * weights, weights), new)
                scores = scores + (kept - 1) * lost + new * tree.add_up(leaves)  # Eq. 3
        return Release(
            Update(batch=Forest.join(grown, outcome.outputs), weights=weights, loss=arrival), fewest
        )

    def _bounds(self, layout: Layout) -> tuple[float, Floats]:
        """What one patient may add to the loss, and to each output's gradient and curvature."""
        outcome, name = layout.outcome, self.settings.loss_for(layout.outcome.outcome_type)
        miss = layout.most_error
        loss = miss**2 / 2
        gradient = miss
        curvature = 1.0
        if name == "hybrid":
            loss, gradient, curvature = (
                np.abs(each).max() for each in hybrid(np.linspace(0, miss), self.settings.huber_delta)
            )
        elif name != "squared":
            loss, curvature = MOST_LOG_LOSS, outcome.outcome_type.most_curvature
        most = np.repeat(
            [gradient * layout.most_gradient / miss, curvature * layout.most_rows], outcome.outputs
        )
        return loss * layout.most_losses, most

    def _loss(self, outcome: TargetScale, scores: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        name = self.settings.loss_for(outcome.outcome_type)
        if name == "hybrid":
            value, gradient, curvature = hybrid(scores - y[:, None], self.settings.huber_delta)
            return value, gradient, np.maximum(curvature, MIN_HYBRID_CURVATURE)
        own = outcome_type("regression") if name == "squared" else outcome.outcome_type
        return own.loss(scores, y), *own.derivatives(scores, y)

    def check(self, reply: Update, view: View) -> None:
        reply.batch.shapes.check(len(view.layout.scales), self.count)
        if (
            reply.weights.shape != (len(self.draft.weights) + len(reply.batch.shapes),)
            or reply.batch.values.shape[2] != view.layout.outcome.outputs
            or reply.batch.means is None
            or ((reply.weights < 0) | (reply.weights > 1)).any()
        ):
            raise ValueError("its weights or values do not fit the model")


def _against_noise(curvature: Floats, noise: Floats, l2: float) -> Floats:
    """More ridge for a leaf whose gradient is mostly noise, or whose curvature is too."""
    return np.asarray(l2 * noise[0] ** 2 / (curvature + 1e-9) + noise[-1])


def _grow_one(grower: Grower, both: Floats, output: int) -> Shapes:
    return grower.grow(1, lambda _: (both[:, output], both[:, both.shape[1] // 2 + output]))


def _start(settings: MartSettings, outcome: TargetScale) -> Floats:
    """The best constant for all training sites together, so that no first site sets it."""
    if not outcome.outcome_type.has_classes:
        return outcome.start
    if settings.balance != "none":
        outcome = outcome.replace(shares=np.full(len(outcome.shares), 1 / len(outcome.shares)))
    name = settings.loss_for(outcome.outcome_type)
    if name == "hybrid":
        scores = np.linspace(0, 1, 1001)
        expected = outcome.shares @ hybrid(scores - np.array([[0], [1]]), settings.huber_delta)[0]
        return scores[[expected.argmin()]]
    return outcome.shares[1:] if name == "squared" else outcome.start


def _balance(method: str, rows: Rows, rng: np.random.Generator) -> Floats:
    if method == "none" or not rows.size:
        return np.ones(rows.size)
    classes = rows.y.astype(int)
    if method == "weights":
        shares = rows.layout.outcome.shares
        return np.asarray(1 / (len(shares) * shares[classes]))
    # Down-sampling with replacement. A site with hardly any events still draws enough rows to split.
    counts = np.bincount(classes)
    size = max(counts[counts > 0].min() if np.count_nonzero(counts) > 1 else 0, 4 * rows.floor)
    draws = np.ones(rows.size)
    for label in np.flatnonzero(counts > size):
        draws[classes == label] = rng.multinomial(size, np.full(counts[label], 1 / counts[label]))
    return draws


class TrainingCalibration(CalibrationSums):
    """The loss and its derivatives on real training rows, to turn scores into risks."""

    draft: DropoutTrees

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        def scores() -> Floats:
            shape = rows.size, rows.layout.outcome.outputs
            return _add_up(self.draft.trees(rows.codes), self.draft.weights, shape)

        return rows.last("scores", self.draft.encoded.digest, scores)[None], rows.real
