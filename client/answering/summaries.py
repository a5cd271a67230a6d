"""Rough pictures of each column, by which the coordinator compares a site with the others. All carry noise."""

import numpy as np
import pandas as pd

from wardround.client.answering.prepared import Prepared
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Blur
from wardround.common.protocol.records import Floats
from wardround.common.statistics.groups import Groups

MOST_GROUPS = 20  # In a number's rough distribution.
MOST_PATIENTS = 1000  # Enough to compare a site with the others.
LINK_FLOORS = 4  # A correlation or a share needs so many times the floor.


def one_row_each(data: Prepared) -> Floats:
    """(patients, columns): each patient's first known value. The rows are in no order that means anything."""
    if not data.patients.repeat:
        return data.values[:MOST_PATIENTS]
    return pd.DataFrame(data.values).groupby(data.patient).first().to_numpy()[:MOST_PATIENTS]


def missing_shares(data: Prepared, blur: Blur) -> list[float]:
    """Of the rows. 0 or 1 where one side is under the floor."""
    missing = np.isnan(data.values[:, data.study.places.inputs]).T
    shares = blur(missing.mean(axis=1), data.patients.rows_each.max() / len(data.values)).clip(0.001, 0.999)
    lacking, having = (np.count_nonzero(data.patients.totals(side), axis=1) for side in (missing, ~missing))
    return list(np.select([lacking < data.floor, having < data.floor], [0, 1], shares.round(3)))


def sorted_groups(values: Floats, floor: int, blur: Blur) -> list[Groups]:
    """For each column of (patients, columns): the means of equal groups that each meet the floor."""
    ordered, known = np.sort(values.T), (~np.isnan(values)).sum(axis=0)
    counts = np.minimum(known // floor, MOST_GROUPS)
    column, group = np.nonzero(np.arange(MOST_GROUPS) < counts[:, None])
    first, end = ((group + edge) * known[column] // counts[column] for edge in (0, 1))
    # Above 0 the mean is geometric, so that one large value adds little to it and needs little noise.
    positive = ordered[column, first] > 0
    ends, sizes = np.column_stack([first, end]) + (column * len(values))[:, None], end - first
    means, widths = np.zeros((2, len(sizes)))
    with np.errstate(invalid="ignore", divide="ignore"):
        for chosen, scaled in ((~positive, ordered), (positive, np.log(ordered))):
            means[chosen] = np.add.reduceat(np.append(scaled, 0), ends.ravel())[::2][chosen] / sizes[chosen]
            widths[chosen] = (scaled[column, end - 1] - scaled[column, first])[chosen]
    # One patient more or less moves a mean by up to the group's width over its size.
    means = blur(means, widths / sizes)
    means[positive] = np.exp(means[positive].clip(max=700))
    # A mean of one common value and a stray or two would point at the strays. Give the common value.
    half = np.maximum(sizes // 2 + 1, floor)
    for low in (first, end - half):
        means = np.where(ordered[column, low] == ordered[column, low + half - 1], ordered[column, low], means)
    rough = np.maximum(blur(known.astype(float), 2).round(), floor * counts)
    return [
        Groups(means=np.sort(own), rows=np.full(len(own), size / max(len(own), 1)))
        for own, size in zip(np.split(means, np.cumsum(counts)[:-1]), rough, strict=False)
    ]


def links(values: Floats, y: Floats, floor: int, blur: Blur) -> tuple[list[float | None], list[int]]:
    """Each column's rank correlation with `y`, and about how many patients it is worth.

    Both sides must meet the floor. An exact one would give a two-by-two table.
    """
    known = ~np.isnan(values) & ~np.isnan(y)[:, None]
    sizes = known.sum(axis=0)
    ranks = pd.DataFrame(np.column_stack([values, y])).rank().to_numpy()
    usable, scores = sizes >= LINK_FLOORS * floor, []
    with np.errstate(invalid="ignore", divide="ignore"):
        for side in (ranks[:, :-1], ranks[:, -1:]):
            centred = np.where(known, side - np.where(known, side, 0).sum(axis=0) / sizes, 0)
            usable &= np.minimum((centred > 0).sum(axis=0), (centred < 0).sum(axis=0)) >= floor
            scores.append(centred / np.sqrt((centred**2).sum(axis=0)))
        bounds = np.where(usable, np.abs(scores[0]).max(axis=0) * np.ptp(scores[1], axis=0), 0)
        found = blur((scores[0] * scores[1]).sum(axis=0), bounds).clip(-1, 1).round(2)
    # As many patients as would make a correlation without noise just as sure.
    worth = usable * sizes / (1 + noise_of(1) ** 2 * sizes * bounds**2)
    return [float(r) if ok else None for r, ok in zip(found, usable, strict=True)], [
        int(float(f"{n:.1g}")) for n in worth
    ]


def flag_shares(values: Floats, is_flag: list[bool], floor: int, blur: Blur) -> list[float | None]:
    """To the nearest 5%, and kept a floor's worth from 0 and 1, which would tell of every patient."""
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    shares = blur(((values == 1).sum(axis=0) / known).clip(floor / known, 1 - floor / known), 1 / known)
    return [
        round(20 * share) / 20 if flag and size >= LINK_FLOORS * floor else None
        for share, flag, size in zip(shares.clip(0.05, 0.95), is_flag, known, strict=True)
    ]
