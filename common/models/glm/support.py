"""The two rounds before an exact fit: which terms have enough patients, and which cells of the Hessian do."""

from itertools import product

import numpy as np

from wardround.common.errors import InputError
from wardround.common.models.family import Job
from wardround.common.models.glm.choosing import Chosen, choose, site_groups
from wardround.common.models.glm.curvature import ThinCells
from wardround.common.models.glm.faults import about
from wardround.common.models.glm.groups import (
    OUTCOME,
    SITE,
    Group,
    Trait,
    cannot_meet,
    column_groups,
    varying,
)
from wardround.common.models.glm.settings import GlmSettings
from wardround.common.models.glm.steps import NoisyCells, RareGroups, symmetric
from wardround.common.models.glm.working import Working
from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags, Floats


def supported_terms(settings: GlmSettings, job: Job) -> Plan[Chosen]:
    layout, sites = job.layout, site_groups(settings, job)
    traits = [
        [Trait(j, "missing"), *([Trait(j, "is", code) for code in range(levels)] or [varying(layout, j)])]
        for j, levels in enumerate(layout.grid.levels)
    ]
    traits += [[Trait(OUTCOME, "is", k) for k in range(len(layout.outcome.shares))]]
    traits += [[Trait(SITE, "is", i) for i in range(len(sites))]]
    groups: list[Group] = [(trait,) for own in traits for trait in own]
    step = RareGroups(floor=job.floor, size=len(groups), tells_none=False, groups=groups, sites=sites)
    *enough, classes, large = np.split(
        (yield from _enough(step, job)), np.cumsum(list(map(len, traits)))[:-1]
    )
    if not classes[int(layout.outcome.outcome_type.has_times) :].all():
        raise InputError(
            f"glm needs {job.floor} patients (the floor) in each class of the outcome, at all sites together. "
            "Add patients, remove or join the rare class, or choose another `model.kind`."
        )
    return choose(settings, job, enough, [names for names, ok in zip(sites, large, strict=True) if ok])


def supported_cells(working: Working, job: Job) -> Plan[tuple[Working, NoisyCells, ThinCells]]:
    by_column = column_groups(working, job.layout)
    groups = list(dict.fromkeys(group for own, others in by_column for group in own + others))
    size = len(groups) * (len(groups) + 1) // 2
    step = RareGroups(
        floor=job.floor,
        size=size,
        tells_none=False,
        groups=groups,
        design=working.design,
        sites=working.sites,
    )
    thin = symmetric((~(yield from _enough(step, job))).astype(float), len(groups))
    thin *= np.reshape([not cannot_meet(*pair) for pair in product(groups, groups)], thin.shape)
    own, others = (np.array([[g in each[side] for g in groups] for each in by_column]) for side in (0, 1))
    if len(lacking := np.flatnonzero((own | others) @ np.diag(thin))):
        raise InputError(
            f"Too few patients for the spline or the interaction of {about(job, working, lacking)}: each of its "
            f"parts needs {job.floor} (the floor). Remove it, or use fewer knots or levels."
        )
    noisy = (own | others) @ thin @ (own | others).T > 0
    noisy &= ~np.array([[one == other for one in working.owners] for other in working.owners])
    twins = _twins(working, own, others, thin)
    noisy[list(twins)] = noisy[:, list(twins)] = False
    cells = _thin_cells(working, own, others, thin, twins)
    return working.replace(idle=list(twins)), NoisyCells(cells=noisy), cells


def _enough(step: RareGroups, job: Job) -> Plan[Flags]:
    [(totals,)] = yield [Sum(step, job.view.replace(binned=False), job.sites)]
    return np.asarray(step.read(totals) == Size.ENOUGH)


def _twins(working: Working, own: Flags, others: Flags, thin: Floats) -> dict[int, int]:
    """For a flag of missing values: an earlier one that differs from it in only a few patients.

    Measurements are often missing together. Each further copy of a noisy cell would help to average its noise away.
    """
    flags = [i for i, term in enumerate(working.design.terms, 1) if term[0].kind == "missing"]
    of_variable = np.array([[one == other for one in working.owners] for other in working.owners])
    known = (others | (of_variable & ~working.is_spare) @ own)[flags]
    apart = own[flags] @ (1 - thin) @ known.T  # Whether many lack the one and have the other.
    twins: dict[int, int] = {}
    for i, flag in enumerate(flags):
        same = [flags[j] for j in range(i) if flags[j] not in twins and not apart[i, j] + apart[j, i]]
        if same:
            twins[flag] = same[0]
    return twins


def _thin_cells(
    working: Working, own: Flags, others: Flags, thin: Floats, twins: dict[int, int]
) -> ThinCells:
    """A group is its own column, and a reference level is the intercept less the other levels."""
    identity, is_flag = np.eye(working.size), working.bounds(2) == 1
    simple = [
        i for i in np.flatnonzero(own.sum(axis=1) == 1).tolist() if i not in twins
    ]  # Not a spline's curves.
    others = others & (is_flag & [len(owners) < 2 for owners in working.owners])[:, None]
    references = np.flatnonzero(others.any(axis=0))
    vectors = np.vstack([identity[simple], identity[0] - others.T[references]])
    for flag, first in twins.items():
        vectors[:, first] += vectors[:, flag]
        vectors[:, flag] = 0
    groups = np.append(own[simple].argmax(axis=1), references)
    return ThinCells(
        vectors, np.append(is_flag[simple], np.ones(len(references))), thin[np.ix_(groups, groups)]
    )
