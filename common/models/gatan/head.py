"""From trained networks to the primary score: recalibration, and the link from auxiliary predictions.

With the link, the primary head also takes the auxiliary tasks' scores, which training never sends a gradient
back through. It helps where many more patients have an auxiliary label, and can hurt elsewhere. So an
auxiliary task is a candidate only if it beats a constant on held-out patients, and the link is switched on
only if its slopes are larger than chance would make them.
"""

from dataclasses import dataclass

import numpy as np

from wardround.common.errors import InputError
from wardround.common.models.calibration import Calibration, Guesses, Scaling, recalibrate
from wardround.common.models.dense import Encoding
from wardround.common.models.family import Job
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.network import Network, squash
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import MOST_GAIN, HeldOutFit, NetworkCalibration
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, together
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import View

CALIBRATION_ROUNDS = 2
SLOPES_TRIED = (1, 0.6, 1.6, 2.5)  # Side by side in the first round of calibration.
HEAD_ROUNDS = 1 + CALIBRATION_ROUNDS
MOST_LINKS = 24  # Slopes, of which each pair of an auxiliary and a primary output takes one.
CLEAR_GAIN = 2  # In an auxiliary task's total held-out loss, over a constant.
RIDGE_STRENGTH, LINK_RIDGE_STRENGTH = 15, 2  # How strongly slopes hold to the network as it was trained.
DIVERGED = 0.25  # The share of held-out rows with absurd scores.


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
    job: Job,
) -> Plan[Head]:
    """Each of the `judges` is a network with the view whose held-out patients it has not seen."""
    layout = job.layout
    sites = job.sites
    totals = yield [Sum(HeldOutFit(settings=settings, network=n), view, sites) for n, view in judges]
    gains, absurd, rows = np.sum([by_task[0] for (by_task,) in totals], axis=0).T
    noise = noise_of(len(sites)) * len(judges) ** 0.5 * layout.most_rows
    if absurd[0] > DIVERGED * rows[0] + 3 * noise and gains[0] < 0:
        raise InputError("Training diverged. Lower `model.learning_rate`.")
    examples = judges[0][0].forward(squash(Encoding.of(layout).encode(layout.examples())))[0]

    def calibrate(mixes: Floats) -> Plan[Calibration]:
        def ask(guesses: Guesses) -> list[Sum]:
            return [
                Sum(NetworkCalibration(network=n, mixes=mixes, guesses=guesses), v, sites) for n, v in judges
            ]

        links = len(mixes) - 1
        least = np.array([0] + [-np.inf] * links)  # An auxiliary target may point either way.
        ridge_strength, slopes = LINK_RIDGE_STRENGTH if links else RIDGE_STRENGTH, [1.0] + [0.0] * links
        return recalibrate(
            ask,
            job.layout.outcome,
            Scaling.of(examples @ mixes, job.reach),
            slopes,
            ridge_strength,
            CALIBRATION_ROUNDS,
            least,
            SLOPES_TRIED,
        )

    clear = gains > CLEAR_GAIN + noise * MOST_GAIN
    linked = _candidates(architecture, clear * gains / np.maximum(rows, 1)) if settings.link else []
    choices = [_mixes(architecture, tasks) for tasks in ([[], linked] if linked else [[]])]
    fits = yield from together([calibrate(mixes) for mixes in choices])
    # A useless slope lies one standard error from 0, on average.
    best = int(bool(linked) and np.mean((fits[-1].slopes[1:] / fits[-1].errors[1:]) ** 2) > 1)
    return Head(
        mix=np.tensordot(fits[best].slopes, choices[best], 1),
        intercept=fits[best].intercept,
        learned=bool(clear[1:].any()),
        linked=[task - 1 for task in linked] if best else [],
        losses=[("A constant", 0.0), ("The network", float(-gains[0] / max(rows[0], 1)))],
    )


def _candidates(architecture: Architecture, gains: Floats) -> list[int]:
    """The auxiliary tasks that have a gain over a constant, best first, as far as there is room."""
    chosen, room = [], MOST_LINKS
    for task in (1 + np.argsort(-gains[1:], kind="stable")).tolist():
        slopes = architecture.tasks[task][1] * architecture.tasks[0][1]
        if gains[task] > 0 and slopes <= room:
            chosen.append(task)
            room -= slopes
    return chosen


def _mixes(architecture: Architecture, linked: list[int]) -> Floats:
    """(parts, outputs, primary outputs): the primary scores as one part, and then one for each link."""
    shape = len(architecture.tower), architecture.tasks[0][1]
    cells = np.arange(shape[0] * shape[1]).reshape(shape)
    links = [cells == cell for task in linked for cell in cells[architecture.outputs[task]].ravel()]
    return np.array([np.eye(*shape), *links])
