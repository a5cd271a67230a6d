"""A site's answers to the questions about its table."""

import numpy as np

from wardround import __version__
from wardround.client.masks import MaskingKey
from wardround.client.prepared import Prepared, floored
from wardround.common.floor import Groups, merge_rare
from wardround.common.moves import Release
from wardround.common.questions import Describe, Description, Greeting, MeasureFidelity, SiteFidelity
from wardround.common.records import Floats, derive_seed
from wardround.common.rows import Patients

MOST_GROUPS = 128
ASSOCIATION_ROWS = 1000


def greet(data: Prepared, key: MaskingKey) -> Release:
    patients = data.counted[data.labelled].sum()
    greeting = Greeting(
        name=data.name,
        version=__version__,
        floor=data.floor,
        key=key.public,
        fingerprint=key.fingerprint(data.digest),
        takes_part=data.labelled_patients is not None,
        rows=floored(data.labelled.sum(), data.floor, patients),
        patients=floored(patients, data.floor),
        without_outcome=data.without_outcome,
        columns=data.columns,
    )
    return Release(greeting, np.inf)  # Each count in it is floored by itself.


def describe(step: Describe, rows: Patients, data: Prepared) -> Release:
    inputs, counted = len(data.study.variables), rows.counted
    values = rows.values.copy(order="F")
    merge_rare(values[:, :inputs], data.levels[:inputs], counted, rows.floor)
    columns, fewest = [], counted.sum()
    for j, (column, levels) in enumerate(zip(values.T, data.levels, strict=True)):
        seen = ~np.isnan(column)
        if j >= inputs and levels:
            groups, patients = _classes(column[seen], counted[seen], rows.floor), np.inf
        else:
            groups, patients = Groups.of(
                column[seen], counted[seen], rows.floor, len(column) if levels else MOST_GROUPS
            )
        columns.append(groups)
        fewest = min(fewest, patients)
    correlated = []
    if step.correlated:
        from wardround.client.quality import correlated_pairs

        ordered = np.flatnonzero(np.array(data.levels[:inputs]) <= 2).tolist()
        correlated = [(ordered[a], ordered[b]) for a, b in correlated_pairs(values[:, ordered])]
    description = Description(
        rows=len(values),
        patients=floored(counted[~np.isnan(values[:, inputs])].sum(), rows.floor) or 0,
        columns=columns,
        associations=_associations(values, counted, data),
        correlated=correlated,
    )
    return Release(description, fewest)


def _classes(labels: Floats, counted: Floats, floor: int) -> Groups:
    """A class under the floor is given as half the floor. The largest makes up the total."""
    if counted.sum() < floor:
        return Groups.pool([])
    classes, index, rows = np.unique(labels, return_inverse=True, return_counts=True)
    small = np.bincount(index, counted) < floor
    shown = np.where(small, floor / 2, rows)
    if not small.all():
        largest = (rows * ~small).argmax()
        shown[largest] = max(shown[largest] + rows.sum() - shown.sum(), floor)
    return Groups(means=classes, rows=shown)


def _associations(values: Floats, counted: Floats, data: Prepared) -> list[float | None]:
    """Rounded rank correlations, on one row a patient, where both sides of each variable meet the floor."""
    inputs, floor = len(data.study.variables), data.floor
    found: list[float | None] = [None] * inputs
    if data.study.outcome.type == "multiclass":
        return found
    rows = np.flatnonzero((counted > 0) & ~np.isnan(values[:, inputs]))
    values = values[rows[:: len(rows) // ASSOCIATION_ROWS + 1]]
    for j in range(inputs):
        pair = values[:, [j, inputs]][~np.isnan(values[:, j])].T
        if data.levels[j] > 2 or pair.shape[1] < 4 * floor:
            continue
        sides = [np.unique(side, return_inverse=True, return_counts=True)[1:] for side in pair]
        if all(len(index) - counts.max() >= floor for index, counts in sides):
            ranks = np.array([(np.cumsum(counts) - counts / 2)[index] for index, counts in sides])
            found[j] = round(float(np.corrcoef(ranks).flat[1]), 2)
    return found


def measure_fidelity(step: MeasureFidelity, data: Prepared) -> Release:
    from wardround.client.augment import fidelity

    study = data.study.model_copy(update={"augmentation": step.augmentation})
    seed = derive_seed(step.seed, data.name)
    measured = fidelity(data.values, study, seed=seed, floor=data.floor, patients=data.ids)
    return Release(SiteFidelity(fidelity=measured), data.counted.sum())
