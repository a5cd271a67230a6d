"""A site's open answers about its table. They serve the checks across sites and its own line in the results."""

import numpy as np

from wardround import __version__
from wardround.client.masks import MaskingKey
from wardround.client.prepared import Prepared
from wardround.common.groups import Groups, group_starts
from wardround.common.moves import Blur, Release
from wardround.common.questions import Describe, Description, Greeting, MeasureFidelity, Pairs, SiteFidelity
from wardround.common.records import Floats
from wardround.common.rows import Sample, Whole

MOST_GROUPS = 20
MOST_PATIENTS = 1000  # Enough to compare a site with the others.
ASSOCIATION_FLOORS = 4  # A correlation needs so many times the floor.


def greet(data: Prepared, key: MaskingKey) -> Release:
    rows, patients = data.rough_sizes
    greeting = Greeting(
        name=data.name,
        version=__version__,
        floor=data.floor,
        min_partners=data.min_partners,
        key=key.public,
        fingerprint=key.fingerprint(data.digest),
        empty=not len(data.values),
        rows=rows,
        patients=patients,
        rare_class=data.rare_class,
        without_outcome=data.facts.without_outcome,
        id=data.facts.id_source if data.facts.id_guessed else None,
        twins=data.facts.copies >= data.floor,
        columns=data.facts.columns,
    )
    return Release(greeting, np.inf)  # Each count in it is floored by itself.


def describe(step: Describe, data: Prepared, blur: Blur) -> Release:
    inputs, labelled = len(data.study.variables), data.sample(Whole(labelled=True))
    events, rate = None, 0.0
    if data.study.outcome.type == "binary" and data.rare_class is None:
        noisy = round(float(blur(np.nansum(data.y), 1)))
        events = round(np.nansum(data.y)) if step.exact_events else noisy
        rate = float(np.clip(noisy / (data.rough_sizes[0] or 1), 0, 1))
    associations, evidence = _associations(data, blur)
    description = Description(
        rows=len(labelled.values) if step.sizes else None,
        patients=labelled.named if step.sizes else None,
        events=events,
        event_rate=rate,
        missing=_missing_shares(data, blur),
        columns=[
            Groups.pool([]) if levels else _groups(_one_each(data, column[None])[0], data.floor, blur)
            for column, levels in zip(data.values.T, data.levels, strict=True)
        ],
        associations=associations[:inputs],
        evidence=evidence,
    )
    return Release(description, 0 if data.under_floor else data.patients.count)


def _one_each(data: Prepared, columns: Floats) -> Floats:
    """(columns, rows) -> one row of each patient who has all these values."""
    rows = np.flatnonzero(~np.isnan(columns).any(axis=0))
    if data.patients.repeat:
        rows = rows[np.unique(data.patient[rows], return_index=True)[1]]
    return columns[:, rows[:MOST_PATIENTS]]  # The rows are in no order that means anything.


def _missing_shares(data: Prepared, blur: Blur) -> list[float]:
    """0 or 1 where one side is under the floor."""
    missing = np.isnan(data.values[:, : len(data.study.variables)]).T
    shares = blur(missing.mean(axis=1), data.patients.rows_each.max() / len(data.values)).clip(0.001, 0.999)
    for j, rows in enumerate(missing):
        if not rows.any() or data.patients[rows].count < data.floor:
            shares[j] = 0
        elif data.patients[~rows].count < data.floor:
            shares[j] = 1
    return list(shares.round(3))


def _groups(values: Floats, floor: int, blur: Blur) -> Groups:
    """The means of a few sorted groups that each meet the floor. Equal values stay together."""
    distinct, patients = np.unique(values, return_counts=True)
    starts = group_starts(patients, max(floor, len(values) / MOST_GROUPS))
    if not len(starts):
        return Groups.pool([])
    sizes = np.add.reduceat(patients, starts)
    # One patient more or less moves a mean by up to the group's width over its size.
    widths = np.maximum.reduceat(distinct, starts) - distinct[starts]
    means = blur(np.add.reduceat(distinct * patients, starts) / sizes, widths / sizes)
    # A mean of one common value and a stray or two would point at the strays. Give the common value.
    group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(distinct)))
    common = (patients >= floor) & (2 * patients > sizes[group])
    means[group[common]] = distinct[common]
    return Groups.pool([Groups(means=means, rows=np.maximum(blur(sizes.astype(float), 1).round(), floor))])


def _associations(data: Prepared, blur: Blur) -> tuple[list[float | None], list[int]]:
    """Rank correlations, where both sides of each variable meet the floor. An exact one gives a two-by-two table."""
    inputs, floor = len(data.study.variables), data.floor
    found, bounds, sizes = np.full(inputs, np.nan), np.zeros(inputs), np.zeros(inputs)
    for j in range(inputs * (data.study.outcome.type != "multiclass")):
        pair = _one_each(data, data.values.T[[j, inputs]])
        if data.levels[j] > 2 or pair.shape[1] < ASSOCIATION_FLOORS * floor:
            continue
        sides = [np.unique(side, return_inverse=True, return_counts=True)[1:] for side in pair]
        if all(len(index) - counts.max() >= floor for index, counts in sides):
            ranks = np.array([(np.cumsum(counts) - counts / 2)[index] for index, counts in sides])
            scores = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True)
            sizes[j] = pair.shape[1]
            found[j] = scores[0] @ scores[1] / sizes[j]
            bounds[j] = np.abs(scores[0]).max() * np.ptp(scores[1]) / sizes[j]
    found = blur(found, bounds).clip(-1, 1).round(2)
    # As many patients as would make a correlation without noise just as sure.
    evidence = sizes / (1 + 1.5 * sizes * bounds**2)
    return [None if np.isnan(r) else float(r) for r in found], [int(float(f"{n:.1g}")) for n in evidence]


def correlated(rows: Sample, data: Prepared) -> Release:
    from wardround.client.quality import correlated_pairs

    ordered = np.flatnonzero(np.array(data.levels[: len(data.study.variables)]) <= 2).tolist()
    # A pair that varies together through a few patients would tell what those few have in common.
    varied = [j for j in ordered if _unusual(rows, j) >= rows.floor]
    pairs = [(varied[a], varied[b]) for a, b in correlated_pairs(rows.values[:, varied])]
    return Release(Pairs(pairs=pairs), rows.patients.count)


def _unusual(rows: Sample, column: int) -> int:
    values = rows.values[:, column]
    known = ~np.isnan(values)
    return rows.patients[known & (values != np.median(values[known]))].count if known.any() else 0


def measure_fidelity(step: MeasureFidelity, data: Prepared) -> Release:
    from wardround.client.augment import fidelity

    study = data.study.model_copy(update={"augmentation": step.augmentation})
    patients = data.patient.astype(np.uint64) if data.patients.repeat else None
    measured = fidelity(
        data.values, study, seed=data.seed(step.seed) % 2**31, floor=data.floor, patients=patients
    )
    # Exact counts would give back the ones that the results hide, so they leave to the nearest ten.
    rough = [
        part and part.replace(**{n: (count := getattr(part, n)) and round(count, -1) for n in _COUNTS})
        for part in (measured, measured.rare)
    ]
    return Release(SiteFidelity(fidelity=rough[0].replace(rare=rough[1])), data.patients.count)


_COUNTS = ("real_rows", "virtual_rows")
