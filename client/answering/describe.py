"""A site's open answers about its table. They serve the checks across sites and its own line in the results."""

import numpy as np

from wardround import __version__
from wardround.client.answering import summaries
from wardround.client.answering.duplicates import MATTER
from wardround.client.answering.prepared import Prepared
from wardround.client.privacy.masks import MaskingKey
from wardround.common.protocol.moves import Blur, Release
from wardround.common.protocol.records import R
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.protocol.site_steps import (
    Describe,
    Description,
    Greeting,
    MeasureFidelity,
    Pairs,
    SiteFidelity,
)
from wardround.common.statistics.groups import Groups

NOBODY = Groups.pool([])
COUNTS = ("real_rows", "virtual_rows")


def greet(data: Prepared, key: MaskingKey) -> Release:
    rows, patients = data.rough_sizes
    greeting = Greeting(
        name=data.name,
        version=__version__,
        floor=data.floor,
        min_partners=data.min_partners,
        key=key.public,
        signature=key.signature,
        fingerprint=key.fingerprint(data.digest),
        empty=data.empty,
        rows=rows,
        patients=patients,
        rare_class=data.rare_class,
        without_outcome=data.facts.without_outcome,
        id=data.facts.id_source if data.facts.id_guessed else None,
        twins=data.facts.copies >= max(data.floor, MATTER),
        columns=data.facts.columns,
    )
    return Release(greeting, np.inf)  # Each count in it is floored by itself.


def describe(step: Describe, data: Prepared, blur: Blur) -> Release:
    inputs, labelled = len(data.study.variables), data.sample(Whole(labelled=True))
    events, rate = None, 0.0
    if data.study.outcome.outcome_type.has_events and data.rare_class is None:
        noisy = round(float(blur(np.array(np.nansum(data.y)), 1)))
        events = round(np.nansum(data.y)) if step.exact_events else noisy
        rate = float(np.clip(noisy / (data.rough_sizes[0] or 1), 0, 1))
    values, is_number = summaries.one_row_each(data), np.array(data.levels) == 0
    y = values[:, data.study.places.predicted] + (0 if data.study.outcome.outcome_type.ordered else np.nan)
    associations, evidence = summaries.links(values[:, :inputs], y, data.floor, blur)
    groups = iter(summaries.sorted_groups(values[:, is_number], data.floor, blur))
    description = Description(
        rows=len(labelled.values) if step.sizes else None,
        patients=labelled.named if step.sizes else None,
        events=events,
        event_rate=rate,
        missing=summaries.missing_shares(data, blur),
        columns=[next(groups) if number else NOBODY for number in is_number],
        shares=summaries.flag_shares(
            values[:, :inputs], [n == 2 for n in data.levels[:inputs]], data.floor, blur
        ),
        associations=associations,
        evidence=evidence,
    )
    return Release(description, 0 if data.under_floor else data.patients.count)


def correlated(rows: Sample, data: Prepared) -> Release:
    from wardround.client.quality import correlated_pairs

    ordered = [
        j for j, variable in enumerate(data.study.variables.values()) if variable.unordered_levels <= 2
    ]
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
    rare = measured.rare and _to_tens(measured.rare)
    return Release(SiteFidelity(fidelity=_to_tens(measured).replace(rare=rare)), data.patients.count)


def _to_tens(figures: R) -> R:
    """Exact counts would give back the ones that the results hide."""
    counts = {name: getattr(figures, name) for name in COUNTS}
    return figures.replace(**{name: count and max(round(count, -1), 10) for name, count in counts.items()})
