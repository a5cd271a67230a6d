"""From trained networks to the primary score: recalibration, and the link from auxiliary predictions.

With the link, the primary head also takes the auxiliary tasks' scores, which training never sends a gradient
back through. It helps where many more patients have an auxiliary label, and can hurt elsewhere. So an
auxiliary task is a candidate only if it beats a constant on held-out patients, and the link is switched on
only if it lowers their primary loss by more than its slopes would by chance.
"""

from dataclasses import dataclass

import numpy as np

from wardround.common.errors import InputError
from wardround.common.models.calibration import Calibration, recalibrate
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.network import Network
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import HeldOutFit, NetworkCalibration
from wardround.common.moves import Move, Plan, Sum, together
from wardround.common.records import Floats
from wardround.common.rows import View

CALIBRATION_ROUNDS = 4
HEAD_ROUNDS = 1 + CALIBRATION_ROUNDS
MOST_LINKS = 24  # Slopes, of which each pair of an auxiliary and a primary output takes one.
CLEAR_GAIN = 2  # In an auxiliary task's total held-out loss, over a constant.
FIRMNESS, LINK_FIRMNESS = 15, 2  # How strongly slopes hold to the network as it was trained.
DIVERGED = 10  # Times a constant's loss.


@dataclass(frozen=True)
class Head:
    mix: Floats
    intercept: Floats
    learned: bool  # Whether any auxiliary task clearly beats a constant.
    linked: list[int]  # Positions among the auxiliary targets.
    losses: list[tuple[str, float]]  # Of the primary task, on held-out patients.


def fit_head(
    settings: GatanSettings,
    architecture: Architecture,
    judges: list[tuple[Network, View]],
    sites: tuple[str, ...],
) -> Plan[Head]:
    """Each of the `judges` is a network with the view whose held-out patients it has not seen."""
    outcome = judges[0][1].layout.outcome
    totals = yield [Sum(HeldOutFit(settings=settings, network=n), view, sites) for n, view in judges]
    losses, constants, rows = np.sum([by_task[:, 0] for (by_task,) in totals], axis=0).T
    if losses[0] > DIVERGED * constants[0] + 10:
        raise InputError("Training diverged. Lower `model.learning_rate`.")

    def calibrate(mixes: Floats) -> Plan[Calibration]:
        def ask(points: Floats) -> list[Move]:
            return [
                Sum(NetworkCalibration(network=n, mixes=mixes, points=points), v, sites) for n, v in judges
            ]

        links = len(mixes) - 1
        least = np.array([0] + [-np.inf] * links)  # An auxiliary target may point either way.
        firmness = LINK_FIRMNESS if links else FIRMNESS
        return recalibrate(ask, outcome, [1.0] + [0.0] * links, firmness, CALIBRATION_ROUNDS, least)

    linked = _candidates(architecture, constants - losses, rows) if settings.link else []
    choices = [_mixes(architecture, tasks) for tasks in ([[], linked] if linked else [[]])]
    fits = yield from together([calibrate(mixes) for mixes in choices])
    # A useless slope gains half a unit of log likelihood on average, which squared loss scales by its variance.
    chance = fits[0].loss / max(rows[0], 1) if outcome.task == "regression" else 0.5
    best = int(np.argmin([fit.loss + chance * len(fit.slopes) for fit in fits]))
    stages = ["A constant", "The network", "Recalibrated", "With the link"]
    found = [constants[0], losses[0], *(fit.loss for fit in fits)]
    return Head(
        mix=np.tensordot(fits[best].slopes, choices[best], 1),
        intercept=fits[best].intercept,
        learned=bool(((constants - losses)[1:] > CLEAR_GAIN).any()),
        linked=[task - 1 for task in linked] if best else [],
        losses=[
            (stage, float(total / rows[0])) for stage, total in zip(stages, found, strict=False) if rows[0]
        ],
    )


def _candidates(architecture: Architecture, gains: Floats, rows: Floats) -> list[int]:
    """The auxiliary tasks that clearly beat a constant, best first, as far as there is room."""
    chosen, room = [], MOST_LINKS
    for task in (1 + np.argsort(-gains[1:] / np.maximum(rows[1:], 1), kind="stable")).tolist():
        slopes = architecture.tasks[task][1] * architecture.tasks[0][1]
        if gains[task] > CLEAR_GAIN and slopes <= room:
            chosen.append(task)
            room -= slopes
    return chosen


def _mixes(architecture: Architecture, linked: list[int]) -> Floats:
    """(parts, outputs, primary outputs): the primary scores as one part, and then one for each link."""
    shape = len(architecture.tower), architecture.tasks[0][1]
    cells = np.arange(shape[0] * shape[1]).reshape(shape)
    links = [cells == cell for task in linked for cell in cells[architecture.outputs[task]].ravel()]
    return np.array([np.eye(*shape), *links])
