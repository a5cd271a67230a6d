"""From a view to the rows that a learner gets: select, augment, and bin. No value is changed or merged."""

import numpy as np

from wardround.client.answering.prepared import Prepared
from wardround.common.privacy.patients import VIRTUAL, Patients
from wardround.common.protocol.records import Floats, Ints
from wardround.common.protocol.rows import Rows, View


def training_rows(data: Prepared, view: View, key: bytes | None) -> Rows:
    """`key` is the one that all sites share."""
    places = data.study.places
    layout = view.layout
    seed = data.seed(view.seed) % 2**31
    usable = ~data.in_part(view.test, key=key) & (data.labelled | view.auxiliary)
    aside = data.in_part(view.held, usable)
    teaching, held = np.flatnonzero(usable & ~aside), np.flatnonzero(usable & aside)
    if view.remove_outliers:
        teaching = _without_outliers(data, teaching, seed)

    values = data.take(np.append(teaching, held))
    values[:, layout.unused] = np.nan
    real = values[: len(teaching)]
    extra = _extra_rows(data, view, real, teaching, seed)
    if len(extra):
        values = np.asfortranarray(np.concatenate([real, extra, values[len(real) :]]))
    targets = [layout.outcome, *layout.auxiliary]
    labels = np.column_stack(
        [
            target.hazard.labels(span.times(values))
            if target.hazard
            else (values[:, span.label] - target.mean) / target.spread
            for target, span in zip(targets, places.spans, strict=True)
        ]
    )
    patient = np.concatenate([data.patient[teaching], np.full(len(extra), VIRTUAL), data.patient[held]])
    return Rows(
        floor=data.floor,
        layout=layout,
        size=len(real) + len(extra),
        codes=layout.grid.encode(values) if view.binned else np.empty((len(layout.scales), 0), np.uint8),
        values=np.empty((0, len(layout.scales))) if view.binned else values[:, places.inputs],
        y=labels[:, 0].copy(),
        auxiliary=labels[:, 1:].copy(),
        weight=np.repeat(
            [float(view.augmentation.train_on != "virtual"), 1, 1], [len(real), len(extra), len(held)]
        ),
        patients=Patients(patient, data.patients.repeat),
        parts=data.parts(view.dealt, usable)[teaching] if view.dealt else np.empty(0, int),
        secret=data.seed("draws"),
        site=data.name,
        times=places.spans[0].times(values),
    )


def _without_outliers(data: Prepared, rows: Ints, seed: int) -> Ints:
    from wardround.client.quality import outlier_rows

    numbers = [j for j, variable in enumerate(data.study.variables.values()) if variable.type == "number"]
    return rows[~outlier_rows(data.take(rows)[:, numbers], seed)]


def _extra_rows(data: Prepared, view: View, real: Floats, rows: Ints, seed: int) -> Floats:
    settings = view.augmentation
    if settings.train_on == "real" or not len(real):
        return real[:0]
    if settings.train_on == "real+bootstrap":
        return real[np.random.default_rng(seed).integers(len(real), size=round(settings.ratio * len(real)))]

    from wardround.client.augment import make_virtual

    study = data.study.model_copy(update={"augmentation": settings})
    patients = data.patient[rows].astype(np.uint64) if data.patients.repeat else None
    return make_virtual(real, study, seed=seed, floor=data.floor, patients=patients).values
