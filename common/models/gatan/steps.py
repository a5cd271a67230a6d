"""What a site does for `gatan`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.dense import Encoding, check_finite
from wardround.common.models.gatan.architecture import Architecture, targets
from wardround.common.models.gatan.network import Network, squash
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.training_data import Schedule, TrainingData, importance, labels
from wardround.common.protocol.moves import Blur, RelayStep, Release, SumStep, SumTable
from wardround.common.protocol.records import Codes, Flags, Floats, Record, Shared, Singles
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout

if TYPE_CHECKING:
    from wardround.common.models.gatan.training import Learner

SQUARES = (2.0 ** (np.arange(256) / 4 - 56)).astype(np.float32)  # A step size needs no more than a byte.
MOST_ERROR = 3  # Standard deviations by which a regression counts as off, in a masked sum.
MOST_GAIN = 1.5  # Of one held-out row's loss over a constant's, either way.
ABSURD = 15  # A score that no sound model gives.


def _load_torch(settings: GatanSettings) -> None:
    settings.check_installed()
    import_module("torch")


class CountTeachers(SumStep):
    """The rows that may shape a weight update here, those with the outcome, and patients of the rarer classes."""

    settings: GatanSettings

    def cells(self, view: View) -> list[SumTable]:
        return [SumTable((1, 1, 3), np.array([view.copies * view.layout.most_rows] * 2 + [1]))]

    def answer(self, rows: Rows) -> list[Floats]:
        _load_torch(self.settings)  # Now, when all sites can wait for it at once, not each in its turn.
        outcome, y = rows.layout.outcome, rows.y[rows.train]
        data = TrainingData.of(self.settings, rows, masked=False)
        evidence = data.patients[0]
        if evidence and outcome.outcome_type.has_classes:
            rarer = [1] if outcome.hazard else np.argsort(outcome.shares)[:-1].tolist()
            counts = [rows.teachers[np.floor(y) == k].count for k in rarer]
            evidence = sum(count for count in counts if count >= rows.floor)
        share = rows.teachers.weights(rows.layout.most_rows).mean() if rows.size else 0
        return [np.array([[[share * len(data.x), share * np.count_nonzero(data.weight[:, 0]), evidence]]])]


class NetworkState(Record):
    """A network between two sites. Adam's momentum stays behind, since it would show the last few batches."""

    weights: Singles
    squares: Codes  # Adam's mean squared gradients, as positions in `SQUARES`. Empty where there are none.
    steps: int = Field(ge=0)

    @classmethod
    def after(cls, learner: "Learner", blur: Blur) -> "NetworkState":
        data, schedule = learner.data, learner.schedule
        check_finite(learner.weights)
        logs = np.log2(learner.squares.clip(SQUARES[0], SQUARES[-1]) / SQUARES[0])
        return cls(
            weights=blur(learner.weights.astype(float), data.pull(schedule, learner.adam)),
            squares=np.rint(4 * logs if learner.adam else logs[:0]),
            # The exact number would tell how many rows stayed out, such as those of a class under the floor.
            steps=learner.steps_before
            + data.steps(schedule, max(round(float(blur(np.array(len(data.x)), 2))), 1)),
        )


class TrainNetwork(RelayStep):
    """The network's weights, with noise, after passes over enough patients to hide each; and rough step sizes."""

    reply: ClassVar = NetworkState
    settings: GatanSettings
    state: NetworkState
    schedule: Schedule
    seed: int

    def answer(self, rows: Rows, blur: Blur) -> Release:
        return self.answer_all([(self, rows, blur)])[0]

    @classmethod
    def answer_all(cls, work: Sequence[tuple["TrainNetwork", Rows, Blur]]) -> list[Release]:
        _load_torch(work[0][0].settings)
        from wardround.common.models.gatan.training import Learner, train

        learners = []
        for step, rows, _ in work:
            data, state = TrainingData.of(step.settings, rows, masked=False), step.state
            learners.append(
                Learner(
                    Architecture.of(step.settings, rows.layout, data.x.shape[1]),
                    step.settings.optimizer == "adam",
                    data,
                    step.schedule,
                    rows.rng(step.seed),
                    state.weights,
                    SQUARES[state.squares] if state.squares.size else np.zeros_like(state.weights),
                    state.steps,
                )
            )
        train([each for each in learners if len(each.data.x)])
        return [
            Release(NetworkState.after(each, blur), each.data.fewest)
            for each, (*_, blur) in zip(learners, work, strict=True)
        ]

    def check(self, reply: NetworkState, view: View) -> None:
        shape = self.state.weights.shape
        if reply.weights.shape != shape or reply.squares.shape not in (shape, (0,)):
            raise ValueError("its weights do not fit the network")
        if not 0 < reply.steps - self.state.steps < 2**40:
            raise ValueError("it took no step")


class NetworkGradient(SumStep):
    """The gradient of the network's loss, where sites are too small to pass on weights in the open."""

    settings: GatanSettings
    weights: Singles
    schedule: Schedule
    seed: int

    def cells(self, view: View) -> list[SumTable]:
        layout, encoding = view.layout, Encoding.of(view.layout)
        inputs = squash(encoding.reach(layout)) + 3**0.5 * max(
            self.schedule.noise, self.schedule.auxiliary_noise
        )
        architecture = Architecture.of(self.settings, layout, encoding.width)
        limits = architecture.gradient_limits(self.weights, inputs, self._residuals(layout))
        return [SumTable((1, 1, self.weights.size), view.copies * layout.most_rows * limits)]

    def _residuals(self, layout: Layout) -> Floats:
        tasks = targets(self.settings, layout)
        most = [
            target.outcome_type.most_error if target.outcome_type.has_classes else 2 * MOST_ERROR
            for target in tasks
        ]
        by_output: Floats = np.repeat(most, [target.outputs for target in tasks])
        return by_output * importance(self.settings, layout)

    def answer(self, rows: Rows) -> list[Floats]:
        _load_torch(self.settings)
        from wardround.common.models.gatan.training import total_gradient

        data = rows.last("data", self.settings, lambda: TrainingData.of(self.settings, rows, masked=True))
        architecture = Architecture.of(self.settings, rows.layout, data.x.shape[1])
        rng = rows.rng(self.seed)
        total = total_gradient(
            architecture, self.weights, data, self.schedule, rng, self._residuals(rows.layout)
        )
        return [total.astype(float)[None, None]]


def _inputs(rows: Rows, chosen: slice | Flags) -> Floats:
    return squash(Encoding.of(rows.layout).encode(rows.values[chosen]))


def _held_out_scores(network: Network, rows: Rows) -> Floats:
    return rows.last("scores", network.encoded.digest, lambda: network.forward(_inputs(rows, rows.held))[0])


class HeldOutFit(SumStep):
    """How much each task's held-out loss is below that of a constant, and how many rows have extreme scores."""

    settings: GatanSettings
    network: Shared[Network]

    def cells(self, view: View) -> list[SumTable]:
        shape = 1, len(targets(self.settings, view.layout)), 3
        return [SumTable(shape, self._bounds(view.layout), f"{view.held and view.held.index}")]

    def _bounds(self, layout: Layout) -> Floats:
        return np.array([MOST_GAIN * layout.most_rows, layout.most_rows, layout.most_rows])

    def answer(self, rows: Rows) -> list[Floats]:
        scores = _held_out_scores(self.network, rows)
        sums = []
        first = 0
        for target, y in zip(targets(self.settings, rows.layout), labels(rows)[:, rows.held], strict=False):
            known = ~np.isnan(y)
            own, first = scores[known, first : first + target.outputs], first + target.outputs
            trained, constant = target.outcome_type.loss(target.start + np.stack([own, 0 * own]), y[known])
            terms = np.column_stack([constant - trained, np.abs(own).max(axis=1) > ABSURD, np.ones(len(own))])
            sums.append(rows.judges[known].limit(terms, self._bounds(rows.layout)).sum(axis=0))
        return [np.array([sums])]


class TowerShares(SumStep):
    """The weight that each task gives its own tower, summed over real patients."""

    network: Shared[Network]

    def cells(self, view: View) -> list[SumTable]:
        return [SumTable((1, 1, len(self.network.tower) + 1), view.layout.most_rows)]

    def answer(self, rows: Rows) -> list[Floats]:
        shares = self.network.forward(_inputs(rows, rows.real))[1]
        weights = rows.patients[rows.real].weights(rows.layout.most_rows)
        return [np.append(weights @ shares, weights.sum())[None, None]]


class NetworkCalibration(CalibrationSums):
    """The loss and its derivatives on held-out patients, to turn scores into risks and to weigh the link."""

    network: Shared[Network]
    mixes: Floats  # (parts, every task's outputs, the primary outputs)

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        held = _held_out_scores(self.network, rows) @ self.mixes
        chosen = ~np.isnan(rows.y)
        chosen[rows.train] = False
        return np.pad(held, ((0, 0), (rows.size, 0), (0, 0))), chosen
