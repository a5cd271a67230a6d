"""Collinearity and separation, each with a message that names the variables."""

import numpy as np

from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.models.family import Job
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.working import Working
from wardround.common.protocol.records import Floats, Ints

SAME = 1e-8  # The share of a column's sum of squares that rounding leaves, where others explain it.
SURE = 2.5  # Standard deviations of noise.
INVOLVED = 0.02  # The least share that a column has in such a combination, to be named.


def about(job: Job, working: Working, columns: Ints) -> str:
    names = [f"`{name}`" for name in job.variables] + ["the sites"]
    return brief(dict.fromkeys(names[j] for column in columns for j in sorted(working.owners[column])))


def redundant_columns(
    settings: GlmSettings, job: Job, working: Working, gram: Floats, noise: Floats
) -> list[int]:
    """The spare columns that earlier ones explain for all but a few patients. Any other such column is refused."""
    kept, dropped = [0], []
    for column in range(1, working.size):
        both = np.array([*kept, column])
        explained = np.linalg.lstsq(gram[np.ix_(kept, kept)], gram[kept, column])[0]
        rest = np.append(-explained, 1)
        left = rest @ gram[np.ix_(both, both)] @ rest
        doubt = SURE * np.sqrt(2 * rest**2 @ noise[np.ix_(both, both)] ** 2 @ rest**2)
        # For a flag, what is left is about the number of patients in whom it differs from the others.
        variances = np.abs(np.diag(gram)[both] - gram[0, both] ** 2 / gram[0, 0])
        few = min(doubt + working.is_spare[column] * job.floor, variances[-1] / 2)
        if left > SAME * gram[column, column] + few:
            kept.append(column)
        elif working.is_spare[column] and column <= len(working.design.terms):  # A site's own is refused.
            dropped.append(column)
        elif settings.penalty != "ridge":
            shares = np.abs(rest) * np.sqrt(variances)
            named = both[shares >= min(INVOLVED * shares.max() + np.sqrt(abs(left) + doubt) / 3, shares[-1])]
            raise InputError(
                f"These variables are collinear: {about(job, working, named)}. One "
                "follows from the others in all or nearly all patients, so glm cannot tell their effects apart. "
                'Remove one, or set model.penalty = "ridge".'
            )
    return dropped


def refuse_empty_cells(job: Job, working: Working, sizes: Floats, by_class: Floats) -> None:
    """A level in which a class never occurs has an infinite coefficient."""
    counts = np.column_stack([sizes - by_class.sum(axis=1), by_class])
    counts = by_class if job.layout.outcome.hazard else counts  # There, everyone may have the event.
    empty = []
    for owners in dict.fromkeys(map(frozenset, working.owners[1:])):
        own = np.array([i for i, other in enumerate(working.owners) if other == owners])
        named = own[~working.is_spare[own]]
        if len(named) and working.is_flag[own].all():
            reference = counts[0] - counts[own].sum(axis=0)
            empty += [own[0]] if min(counts[named].min(), reference.min()) < 0.5 else []
    if empty:
        raise separation(about(job, working, np.array(empty)), None, job)


def separation(names: str, settings: GlmSettings | None, job: Job) -> InputError:
    cure = f'set model.penalty = "{"ridge" if job.layout.outcome.hazard else "firth"}"'
    cure = cure if not settings or settings.penalty == "none" else "use a stronger ridge penalty"
    return InputError(
        f"There is separation by {names}: some values predict the outcome perfectly, so glm has no finite estimate. "
        f"Remove a variable that is known only after the outcome, join rare levels, or {cure}."
    )
