"""What a site does for `gatan`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.dense import Encoding, check_finite
from wardround.common.models.gatan.architecture import Architecture, targets
from wardround.common.models.gatan.lessons import Lesson, Pace, labels
from wardround.common.models.gatan.network import Network, squash
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.losses import loss
from wardround.common.moves import Cells, RelayStep, Release, Shape, SumStep
from wardround.common.records import Codes, Flags, Floats, Record, Shared, Singles
from wardround.common.rows import Rows, View

if TYPE_CHECKING:
    from wardround.common.models.gatan.training import Learner

SQUARES = (2.0 ** (np.arange(256) / 4 - 56)).astype(np.float32)  # A step size needs no more than a byte.


def _load_torch(settings: GatanSettings) -> None:
    settings.check_installed()
    import_module("torch")


class CountTeachers(SumStep):
    """The rows that may shape a weight update here, those with the outcome, and patients of the rarer classes."""

    safe_unmasked: ClassVar = True  # Each count is 0 or meets the floor.
    settings: GatanSettings

    def shapes(self, view: View) -> list[Shape]:
        return [(1, 1, 3)]

    def answer(self, rows: Rows) -> list[Cells]:
        _load_torch(
            self.settings
        )  # Now, when all sites can wait for torch at once, and not each in its turn.
        lesson, outcome = Lesson.of(self.settings, rows, masked=False), rows.layout.outcome
        evidence = lesson.patients[0]
        if evidence and outcome.task != "regression":
            y, counted = rows.y[rows.train], rows.counted[rows.train]
            counts = [counted[y == k].sum() for k in np.argsort(outcome.shares)[:-1]]
            evidence = sum(count for count in counts if count >= rows.floor)
        total, labelled = len(lesson.x), int(np.count_nonzero(lesson.weight[:, 0]))
        labelled = labelled if total - labelled >= rows.floor else total
        return [Cells.single([total, labelled, evidence], lesson.fewest)]


class State(Record):
    """A network between two sites. Adam's momentum stays behind, since it would show the last few batches."""

    weights: Singles
    squares: Codes  # Adam's mean squared gradients, as positions in `SQUARES`. Empty where there are none.
    steps: int = Field(ge=0)

    @classmethod
    def after(cls, learner: "Learner") -> "State":
        check_finite(learner.weights)
        logs = np.log2(learner.squares.clip(SQUARES[0], SQUARES[-1]) / SQUARES[0])
        return cls(
            weights=learner.weights,
            squares=np.rint(4 * logs if learner.adam else logs[:0]),
            steps=learner.steps_before + learner.lesson.steps(learner.pace),
        )


class TrainNetwork(RelayStep):
    """The network's weights after whole passes over enough patients to hide each one, and rough step sizes."""

    reply: ClassVar = State
    settings: GatanSettings
    state: State
    pace: Pace
    seed: int

    def answer(self, rows: Rows) -> Release:
        return self.answer_all([(self, rows)])[0]

    @classmethod
    def answer_all(cls, work: Sequence[tuple["TrainNetwork", Rows]]) -> list[Release]:
        _load_torch(work[0][0].settings)
        from wardround.common.models.gatan.training import Learner, train

        learners = []
        for step, rows in work:
            lesson, state = Lesson.of(step.settings, rows, masked=False), step.state
            learners.append(
                Learner(
                    Architecture.of(step.settings, rows.layout, lesson.x.shape[1]),
                    step.settings.optimizer == "adam",
                    lesson,
                    step.pace,
                    rows.rng(step.seed),
                    state.weights,
                    SQUARES[state.squares] if state.squares.size else np.zeros_like(state.weights),
                    state.steps,
                )
            )
        train([each for each in learners if len(each.lesson.x)])
        return [Release(State.after(each), each.lesson.fewest) for each in learners]

    def check(self, reply: State, view: View) -> None:
        shape = self.state.weights.shape
        if reply.weights.shape != shape or reply.squares.shape not in (shape, (0,)):
            raise ValueError("its weights do not fit the network")
        if not 0 < reply.steps - self.state.steps < 2**40:
            raise ValueError("it took no step")


class NetworkGradient(SumStep):
    """The gradient of the network's loss, where sites are too small to pass on weights in the open."""

    settings: GatanSettings
    weights: Singles
    pace: Pace
    seed: int

    def shapes(self, view: View) -> list[Shape]:
        return [(1, 1, self.weights.size)]

    def answer(self, rows: Rows) -> list[Cells]:
        _load_torch(self.settings)
        from wardround.common.models.gatan.training import total_gradient

        lesson = rows.last("lesson", self.settings, lambda: Lesson.of(self.settings, rows, masked=True))
        architecture = Architecture.of(self.settings, rows.layout, lesson.x.shape[1])
        total = total_gradient(architecture, self.weights, lesson, self.pace, rows.rng(self.seed))
        return [Cells.single(total.astype(float), lesson.fewest)]


def _inputs(rows: Rows, chosen: slice | Flags) -> Floats:
    return squash(Encoding.of(rows.layout).encode(rows.values[chosen]))


def _held_out_scores(network: Network, rows: Rows) -> Floats:
    return rows.last("scores", network.encoded.digest, lambda: network.forward(_inputs(rows, rows.held))[0])


class HeldOutFit(SumStep):
    """Each task's loss on held-out patients, beside a constant's."""

    settings: GatanSettings
    network: Shared[Network]

    def shapes(self, view: View) -> list[Shape]:
        return [(len(targets(self.settings, view.layout)), 1, 3)]

    def answer(self, rows: Rows) -> list[Cells]:
        scores, counted = _held_out_scores(self.network, rows), rows.counted[rows.held]
        sums, patients, first = [], [], 0
        for target, y in zip(targets(self.settings, rows.layout), labels(rows)[:, rows.held], strict=False):
            known = ~np.isnan(y)
            own, first = scores[known, first : first + target.outputs], first + target.outputs
            losses = loss(target.task, target.start + np.stack([own, 0 * own]), y[known])
            sums.append([*losses.sum(axis=1), known.sum()])
            patients.append(counted[known].sum())
        return [Cells(np.array(sums)[:, None], np.array(patients)[:, None])]


class TowerShares(SumStep):
    """The weight that each task gives its own tower, summed over real patients."""

    network: Shared[Network]

    def shapes(self, view: View) -> list[Shape]:
        return [(1, 1, len(self.network.tower) + 1)]

    def answer(self, rows: Rows) -> list[Cells]:
        shares = self.network.forward(_inputs(rows, rows.real))[1]
        return [Cells.single(np.append(shares.sum(axis=0), len(shares)), rows.counted.sum())]


class NetworkCalibration(CalibrationSums):
    """The loss and its derivatives on held-out patients, to turn scores into risks and to weigh the link."""

    network: Shared[Network]
    mixes: Floats  # (parts, every task's outputs, the primary outputs)

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        held = _held_out_scores(self.network, rows) @ self.mixes
        chosen = ~np.isnan(rows.y)
        chosen[rows.train] = False
        return np.pad(held, ((0, 0), (rows.size, 0), (0, 0))), chosen
