"""Which terms a fit has. A level or a missing value gets its own only if enough patients have it."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from wardround.common.errors import InputError
from wardround.common.models.family import Job
from wardround.common.models.glm.design import Design, Factor
from wardround.common.models.glm.settings import KNOTS, MAX_WEIGHTS, GlmSettings, too_many
from wardround.common.models.glm.steps import free_outputs
from wardround.common.models.glm.working import Working
from wardround.common.protocol.records import Flags, Floats
from wardround.common.statistics.histograms import SURE
from wardround.common.statistics.layout import usual_values


@dataclass
class Chosen:
    working: Working
    rare: list[tuple[int, int]] = field(
        default_factory=list
    )  # Levels that count as their variable's commonest.
    idle: list[int] = field(default_factory=list)  # Variables that have too few patients to compare.


def choose(settings: GlmSettings, job: Job, enough: list[Flags], sites: list[list[str]]) -> Chosen:
    """`enough` has for each variable: whether missing is common enough, and then each level, or its other values."""
    layout, names = job.layout, list(job.variables)
    fill, factors, stand_ins, knots, rare, idle = np.zeros(len(names)), {}, [], [], [], []
    flags = []
    for j, (name, scale, levels) in enumerate(zip(names, layout.scales, layout.grid.levels, strict=True)):
        common = np.flatnonzero(enough[j][1:]).tolist()
        knots.append(_knots(settings, job, j) if name in settings.splines and common else np.empty(0))
        usual = max(common, key=lambda code: scale.shares[1 + code], default=0)
        stand_ins.append([code if code in common else usual for code in range(levels)])
        if levels:
            fill[j] = common[0] if enough[j][0] and common else usual
            factors[name] = [Factor(j, "level", code) for code in common[1:]]
            rare += [(j, code) for code in range(levels) if code not in common and factors[name]]
        else:
            fill[j] = _typical(job, j)
            factors[name] = [Factor(j, "number")] if common and len(layout.groups(j).means) > 1 else []
        if j in layout.unused:
            factors[name] = []
        elif not factors[name]:
            idle.append(j)
        elif enough[j][0]:
            flags.append([Factor(j, "missing")])
    terms = []
    for j, own in enumerate(factors.values()):
        bends = [Factor(j, "bend", which) for which in range(len(knots[j]) - 2) if own]
        terms += [[factor] for factor in own + bends]
    terms += [list(pair) for a, b in settings.interactions for pair in product(factors[a], factors[b])]
    if not terms:
        raise InputError(
            "No variable has enough patients with different values for glm. Add patients or variables."
        )
    if (weights := (1 + len(terms + flags) + len(sites)) * free_outputs(layout)) > MAX_WEIGHTS:
        raise InputError(too_many(weights))
    design = Design(terms=terms + flags, fill=fill, stand_ins=stand_ins, knots=knots)
    return Chosen(Working.of(design, sites, layout), rare, idle)


def surveyed_as_enough(job: Job) -> list[Flags]:
    """By the noisy survey, which serves where every sum carries noise anyway."""
    least = (
        job.floor + SURE * job.noise
    ) / job.patients.sum()  # Or noise alone could make up missing values.
    return [
        np.append(scale.shares[0] > least, scale.shares[1:] > 0 if levels else True)
        for scale, levels in zip(job.layout.scales, job.layout.grid.levels, strict=True)
    ]


def site_groups(settings: GlmSettings, job: Job) -> list[list[str]]:
    """The largest site is the reference. Those whose counts are hidden share one intercept."""
    sizes = dict(zip(job.sites, job.rows, strict=True))
    own = sorted((site for site in job.sites if site in job.open_sites), key=lambda site: -sizes[site])
    if not settings.site_intercepts or not own:
        return []
    others = [site for site in job.sites if site not in own]
    return [[site] for site in sorted(own[1:])] + [others] * bool(others)


def _typical(job: Job, variable: int) -> float:
    """A number's mean, or the value that most patients have. It is rounded, so that a paper can state it."""
    scale, groups = job.layout.scales[variable], job.layout.groups(variable)
    value = groups.means[groups.rows.argmax()] if any(usual_values(groups)) else scale.mean
    return round(float(value), 2 - int(np.floor(np.log10(scale.spread)))) + 0.0


def _knots(settings: GlmSettings, job: Job, variable: int) -> Floats:
    name = list(job.variables)[variable]
    if isinstance(given := settings.splines[name], list):
        return np.array(given, float)
    if variable in job.layout.unused:
        return np.empty(0)
    spread = job.layout.scales[variable].spread
    knots = np.unique(
        job.layout.groups(variable).quantile(np.array(KNOTS[given])).round(2 - int(np.log10(spread)))
    )
    if len(knots) < min(KNOTS):
        raise InputError(
            f"`{name}` has too few different values for a spline. Remove it from `model.splines`."
        )
    return knots
