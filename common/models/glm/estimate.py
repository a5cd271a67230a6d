"""What both ways of fitting share: where Newton's method starts, the ridge, and what it ends with."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.models.family import Job
from wardround.common.models.glm.choosing import Chosen
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import free_outputs, symmetric
from wardround.common.models.glm.working import Working
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum, SumStep
from wardround.common.protocol.records import Floats


@dataclass
class Estimate:
    chosen: Chosen
    weights: Floats  # (columns, outputs)
    covariance: Floats  # Output by output.
    rows: float
    job: Job  # With the baseline hazard that the weights go with, if there is one.
    dropped: list[int] = field(default_factory=list)  # Columns that others already stand for.


def start(working: Working, job: Job) -> Floats:
    """The best constant."""
    weights, scores = np.zeros((working.size, free_outputs(job.layout))), job.layout.outcome.start
    weights[0] = scores[1:] - scores[0] if len(scores) > 1 else scores
    return weights


def ridge(settings: GlmSettings, working: Working) -> Floats:
    """The study's own penalty on each column."""
    penalties = settings.strength * (settings.penalty == "ridge") * ~working.is_spare
    return np.append(0.0, penalties[1:])


def is_robust(settings: GlmSettings, job: Job) -> bool:
    return job.saved and (
        settings.standard_errors == "robust" or (settings.standard_errors == "auto" and job.clustered)
    )


def ask(step: SumStep, job: Job) -> Plan[tuple[list[Floats], Floats, Floats]]:
    """The step's totals, its second table as a whole matrix, and the noise on that."""
    view = job.view.replace(binned=False)
    [totals] = yield [Sum(step, view, job.sites)]
    size = int(np.sqrt(2 * totals[1].size))
    noise = noise_of(len(job.sites)) * symmetric(step.cells(view)[1].bound, size)
    return [total[0] for total in totals], symmetric(totals[1], size), noise
