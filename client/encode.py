"""From a view to the rows that a learner gets: select, merge what is rare, augment, and bin."""

import numpy as np

from wardround.client.prepared import Prepared
from wardround.common.floor import merge_rare
from wardround.common.records import Flags, Floats, Ints, derive_seed
from wardround.common.rows import Part, Rows, View


def training_rows(data: Prepared, view: View) -> Rows:
    inputs, layout, seed = len(data.study.variables), view.layout, derive_seed(view.seed, data.name)
    usable = ~data.in_part(view.test) & (data.labelled | view.auxiliary)
    aside = _held_out(data, view.held, usable)
    teaching, held = np.flatnonzero(usable & ~aside), np.flatnonzero(usable & aside)
    if view.remove_outliers:
        teaching = _without_outliers(data, teaching, seed)

    values = data.take(np.append(teaching, held))
    values[:, layout.unused] = np.nan
    real, counted = values[: len(teaching)], data.counted[teaching]
    merge_rare(real[:, :inputs], data.levels[:inputs], counted, data.floor)
    if not view.binned:
        _flatten_near_constants(real[:, :inputs], counted, data.floor)
    for labels in real[:, inputs + 1 :].T:
        if counted[~np.isnan(labels)].sum() < data.floor:
            labels[:] = np.nan

    extra = _extra_rows(data, view, real, teaching, seed)
    if len(extra):
        values = np.asfortranarray(np.concatenate([real, extra, values[len(real) :]]))
    lengths = [len(real), len(extra), len(held)]
    targets = [layout.outcome, *layout.auxiliary]
    labels = (values[:, inputs:] - [t.mean for t in targets]) / [t.spread for t in targets]
    return Rows(
        site=data.name,
        floor=data.floor,
        layout=layout,
        size=len(real) + len(extra),
        codes=layout.grid.encode(values) if view.binned else np.empty((inputs, 0), np.uint8),
        values=np.empty((0, inputs)) if view.binned else values[:, :inputs],
        y=labels[:, 0].copy(),
        auxiliary=labels[:, 1:].copy(),
        weight=np.repeat([float(view.augmentation.train_on != "virtual"), 1, 1], lengths),
        real=np.repeat([True, False, True], lengths),
        counted=np.concatenate([counted, np.zeros(len(extra)), data.counted[held]]),
    )


def _held_out(data: Prepared, part: Part | None, usable: Flags) -> Flags:
    """A site whose parts would fall under the floor goes into one part whole, so that its sums still count."""
    if part and data.counted[usable].sum() < part.count * data.floor:
        return usable & (derive_seed(part.seed, data.name) % part.count == part.index)
    return data.in_part(part, usable)


def _without_outliers(data: Prepared, rows: Ints, seed: int) -> Ints:
    from wardround.client.quality import outlier_rows

    numbers = [j for j, variable in enumerate(data.study.variables.values()) if variable.type == "number"]
    return rows[~outlier_rows(data.take(rows)[:, numbers], seed)]


def _flatten_near_constants(values: Floats, counted: Floats, floor: int) -> None:
    """A number that differs for only a few patients is a rare level by another name. Bins hide it anyway."""
    for column in values.T:
        if (seen := ~np.isnan(column)).any():
            usual = np.median(column[seen])
            if counted[seen & (column != usual)].sum() < floor:
                column[seen] = usual


def _extra_rows(data: Prepared, view: View, real: Floats, rows: Ints, seed: int) -> Floats:
    settings = view.augmentation
    if settings.train_on == "real" or not len(real):
        return real[:0]
    if settings.train_on == "real+bootstrap":
        return real[np.random.default_rng(seed).integers(len(real), size=round(settings.ratio * len(real)))]

    from wardround.client.augment import make_virtual

    study = data.study.model_copy(update={"augmentation": settings})
    ids = None if data.ids is None else data.ids[rows]
    return make_virtual(real, study, seed=seed, floor=data.floor, patients=ids).values
