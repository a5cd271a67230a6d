"""From the working weights to the table of a paper: estimates in the study's units, with standard errors."""

from typing import Any

import numpy as np

from wardround.common.models.family import Job
from wardround.common.models.glm.design import Factor, Regression
from wardround.common.models.glm.estimate import Estimate
from wardround.common.protocol.records import Floats

INTERCEPT, SITES = "(intercept)", "(site)"
Entry = dict[str, Any]


def _to_study_units(found: Estimate, job: Job) -> Floats:
    """(intercept, terms and sites; working columns). The intercept becomes that of the average patient's site."""
    working = found.chosen.working
    terms, matrix = len(working.to_terms), np.eye(working.size)
    matrix[:terms, :terms] = working.to_terms
    sizes = dict(zip(job.sites, job.rows / job.rows.sum(), strict=True))
    matrix[0, terms:] = [sum(sizes[site] for site in names) for names in working.sites]
    return matrix


def fitted(found: Estimate, job: Job) -> Regression:
    design, outputs = found.chosen.working.design, job.layout.outcome.outputs
    weights = (_to_study_units(found, job) @ found.weights)[: 1 + len(design.terms)]
    if outputs > 1:  # No class is special in a prediction's contributions.
        weights = np.pad(weights, ((0, 0), (1, 0)))
        weights -= weights.mean(axis=1, keepdims=True)
    means = design.columns(job.layout.examples()).mean(axis=0)
    return Regression(design=design, weights=weights[1:], intercept=weights[0], means=means)


def coefficients(found: Estimate, job: Job, with_errors: bool) -> list[Entry]:
    """On the scale of the link. `reference` is the level that an estimate is set against."""
    working = found.chosen.working
    names = [{"variable": INTERCEPT, "level": None, "reference": None, "term": "intercept"}]
    names += [_name(term, found, job) for term in working.design.terms]
    reference = ", ".join(site for site in job.sites if not any(site in group for group in working.sites))
    for group in working.sites:
        level = group[0] if len(group) == 1 else "the other sites"
        names.append({"variable": SITES, "level": level, "reference": reference, "term": "site"})
    rows = [
        (name, row)
        for i, (name, row) in enumerate(zip(names, _to_study_units(found, job), strict=True))
        if i not in found.dropped
        and (i or not job.layout.outcome.hazard)  # The baseline holds the intercept.
    ]
    return _estimates(rows, found, job, with_errors)


def contrasts(found: Estimate, job: Job, with_errors: bool) -> list[Entry]:
    """A spline's coefficients mean nothing one by one. So its upper quartile is set against its lower one."""
    working, rows = found.chosen.working, []
    for j in sorted({term[0].variable for term in working.design.terms if term[0].kind == "bend"}):
        low, high = (float(f"{value:.3g}") for value in job.layout.groups(j).quantile(np.array([0.25, 0.75])))
        values = np.tile(working.design.fill, (2, 1))
        values[:, j] = low, high
        name = {
            "variable": list(job.variables)[j],
            "level": f"{high:g}",
            "reference": f"{low:g}",
            "term": "contrast",
        }
        rows.append((name, np.diff(working.columns(values, ""), axis=0)[0]))
    return _estimates(rows, found, job, with_errors)


def _name(term: list[Factor], found: Estimate, job: Job) -> Entry:
    design, names = found.chosen.working.design, list(job.variables)
    levels, references = [], []
    for j, kind, code in term:
        labels = job.variables[names[j]].labels
        levels.append(
            labels[code]
            if kind == "level"
            else {"missing": "(missing)", "bend": f"(spline {code + 1})"}.get(kind)
        )
        if kind in ("level", "missing"):
            references.append(
                labels[min(design.stand_ins[j])] if design.stand_ins[j] else f"{design.fill[j]:g}"
            )
    sort: str = "interaction" if len(term) > 1 else term[0].kind
    if sort in ("number", "bend") and len(design.knots[term[0].variable]):
        sort = "spline"
    return {
        "variable": ":".join(names[factor.variable] for factor in term),
        "level": ":".join(filter(None, levels)) or None,
        "reference": ":".join(references) or None,
        "term": sort,
    }


def _estimates(rows: list[tuple[Entry, Floats]], found: Estimate, job: Job, with_errors: bool) -> list[Entry]:
    from scipy.special import stdtr, stdtrit

    outcome, (size, outputs) = job.layout.outcome, found.weights.shape
    degrees = 1e9 if outcome.outcome_type.has_classes else max(found.rows - size + len(found.dropped), 1)
    entries = []
    for k in range(outputs):
        own = slice(k * size, (k + 1) * size)
        for name, row in rows:
            estimate = float(
                outcome.spread * row @ found.weights[:, k] + outcome.mean * (name["term"] == "intercept")
            )
            error = outcome.spread * max(float(row @ found.covariance[own, own] @ row), 1e-300) ** 0.5
            reach = float(stdtrit(degrees, 0.975)) * error
            doubt = {"se": error, "low": estimate - reach, "high": estimate + reach}
            doubt["p"] = 2 * float(stdtr(degrees, -abs(estimate) / error))
            entry = name | {"estimate": estimate} | (doubt if with_errors else dict.fromkeys(doubt))
            entries.append(entry | ({"outcome": job.outcome.labels[k + 1]} if outcome.outputs > 1 else {}))
    return entries
