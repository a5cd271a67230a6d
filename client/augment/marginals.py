"""The marginals: the values that each column will have in the virtual rows, before any is given to a row.

All classes share them, so no value tells the outcome of a patient who has it.
"""

from dataclasses import dataclass

import numpy as np

from wardround.client.augment.counts import ValueCounts, count_patients
from wardround.client.augment.curves import Band, sample, smooth
from wardround.client.augment.features import MISSING
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.study import Study

SLACK = 0.0082  # How far a number's quantiles may stray. This keeps goodness of fit under 0.01.
SLACK_PATIENTS = 2_000  # With more patients than this, the slack shrinks as sampling error does.
FLOOR_SLACK = 0.25  # In a small table, they may stray by this share of the floor's number of patients.
MAX_SLACK = 0.25
LARGE_TIE = 0.1  # A value in this share of the rows keeps its exact share, and so does a common 0.
MIN_SCALE = 3  # With fewer common values, a number is no scale, and its other values are its substance.


@dataclass(frozen=True)
class _Measured:
    """A number whose curve is still to be smoothed."""

    column: int
    counts: ValueCounts
    band: Band
    settled: Floats  # its missing cells and large ties


def make_marginals(
    real: Floats,
    patient: Ints,
    labels: Floats,
    study: Study,
    floor: int,
    looseness: float,
    rng: np.random.Generator,
) -> Floats:
    """(columns, virtual rows), with each line in rising order.

    `real` is (columns, rows). `labels` is MISSING for each virtual row without an outcome. An outcome with
    classes is left missing, since a row's class is settled before it is drawn.
    `looseness` multiplies the slack.
    """
    count = len(labels)
    unlabelled = int(np.sum(labels == MISSING))
    marginals = np.full((len(real), count), MISSING)
    repeats = count_patients(patient) < len(patient)
    measured = []
    for column, declared in enumerate(study.columns.values()):
        is_outcome = column == study.places.predicted
        is_held = real[column] > MISSING
        if declared.labels and not is_outcome:
            marginals[column] = _levels(
                ValueCounts.of(real[column], patient if repeats else None), floor, count
            )
        elif not declared.labels and count_patients(patient[is_held]) >= floor:
            missing = unlabelled if is_outcome else _count_missing(is_held, patient, floor, count)
            cells, own = real[column, is_held], patient[is_held]
            counts = ValueCounts.of(cells, own if repeats else None)
            slack = looseness * _slack(count_patients(own), len(cells), floor)
            if _is_scale(counts, cells, own, floor, slack):
                marginals[column, missing:] = _scale(counts, floor, count - missing)
            else:
                ties, band = _split_off_ties(counts, cells, own, floor, slack, count - missing)
                measured.append(_Measured(column, counts, band, np.append(marginals[column, :missing], ties)))
    for number, curve in zip(measured, smooth([number.band for number in measured]), strict=True):
        drawn = sample(curve, number.counts, floor, count - len(number.settled), rng)
        marginals[number.column] = np.sort(np.append(number.settled, drawn))
    return marginals


def _count_missing(is_held: Flags, patient: Ints, floor: int, count: int) -> int:
    """To be missing is rare too, where fewer patients than the floor lack the value."""
    return round(count * (1 - is_held.mean())) if count_patients(patient[~is_held]) >= floor else 0


def _slack(patients: int, rows: int, floor: int) -> float:
    """The share of the rows by which a quantile may stray."""
    usual = SLACK * min(1, (SLACK_PATIENTS / patients) ** 0.5)
    half_row = 0.5 / rows  # A smooth curve is off by this much at each real value already.
    return float(max(usual - half_row, FLOOR_SLACK * floor / patients))


def _is_scale(counts: ValueCounts, cells: Floats, patient: Ints, floor: int, slack: float) -> bool:
    """Whether nearly all of a number's cells hold common values, as a score's do."""
    is_common = counts.patients >= floor
    if not is_common.any():
        return False
    is_stray = ~is_common[counts.values.searchsorted(cells)]
    if is_common.sum() >= MIN_SCALE and is_stray.mean() <= slack:
        return True
    return count_patients(patient[is_stray]) < floor


def _split_off_ties(
    counts: ValueCounts, cells: Floats, patient: Ints, floor: int, slack: float, count: int
) -> tuple[Floats, Band]:
    """The virtual cells that hold a large tie, and the band of the other values.

    Smoothing across a dose of 0 would change how many patients get none, and invent tiny doses.
    """
    is_tie = ((counts.rows >= LARGE_TIE * len(cells)) | (counts.values == 0)) & (counts.patients >= floor)
    is_other = ~is_tie[counts.values.searchsorted(cells)]
    ties = _in_proportion(counts.values[is_tie], counts.rows[is_tie], round(count * (1 - is_other.mean())))
    return ties, Band.of(cells[is_other], patient[is_other], floor, min(slack / is_other.mean(), MAX_SLACK))


def _levels(counts: ValueCounts, floor: int, count: int) -> Floats:
    """A category. A rare level gives its rows to the commonest, and to missing only if all are rare."""
    rows = np.where(counts.patients >= floor, counts.rows, 0)
    held = np.where(counts.values > MISSING, rows, 0)
    if not held.any():
        return np.full(count, MISSING)
    rows[held.argmax()] += counts.rows.sum() - rows.sum()
    return _in_proportion(counts.values, rows, count)


def _scale(counts: ValueCounts, floor: int, count: int) -> Floats:
    """A number with common values. A rare value gives its rows to the nearest of them."""
    common = counts.values[counts.patients >= floor]
    nearest = (common[:-1] / 2 + common[1:] / 2).searchsorted(counts.values)
    return _in_proportion(common[nearest], counts.rows, count)


def _in_proportion(values: Floats, rows: Ints, count: int) -> Floats:
    ends = np.floor(rows.cumsum() * count / max(rows.sum(), 1) + 0.5).astype(np.intp)
    return np.repeat(values, ends - np.append(0, ends)[:-1])
