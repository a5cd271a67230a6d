"""Rows that are copies of each other. They are one patient to the floor and the folds, whatever their ids say."""

import numpy as np

from wardround.common.protocol.records import Floats, Ints, Words

BY_CHANCE = 0.5  # A row that is expected to have so many equals among other patients is no sign of copying.
BEYOND_CHANCE = 3  # Times as many equal rows as expected.
MATTER = 5  # Fewer copies change nothing, unless they are over one patient in fifty.
FINE_VALUES, FINE_SHARE = 10, 0.2  # A measurement has so many different values, each rarer than this.


def mixed(words: Words) -> Words:
    """SplitMix64's last step, which spreads every bit over all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words ^ words >> np.uint64(31)


def row_hashes(values: Floats) -> Words:
    """To seven digits, so that it does not matter which program saved the table."""
    hashes = np.zeros(len(values), np.uint64)
    with np.errstate(over="ignore"):
        for column in values.T:
            single = np.fmin(column.astype(np.float32) + 0, np.inf)  # One 0, and one missing value.
            hashes += single.view(np.uint32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
    return mixed(hashes)


def first_twins(values: Floats, hashes: Words, patient: Ints) -> Ints:
    """For each patient, the first one who has the very same rows, where chance cannot explain that.

    With few variables many patients are alike. Keeping those together would hide whole groups from training.
    """
    count = int(patient.max(initial=-1)) + 1
    signatures = np.zeros(count, np.uint64)
    np.add.at(signatures, patient, hashes)
    _, first, kind = np.unique(signatures, return_index=True, return_inverse=True)
    everyone = np.arange(count)
    if len(first) == count:
        return everyone
    expected = np.full(count, np.inf)
    np.minimum.at(expected, patient, _chances(values) * count)
    telling = expected < BY_CHANCE
    copies = telling & (first[kind] != everyone)
    # Each pair of patients is expected twice, once by each of them.
    beyond_chance = copies.sum() > BEYOND_CHANCE * expected[telling].sum() / 2
    return np.where(copies & beyond_chance & (copies.sum() >= min(MATTER, count / 50)), first[kind], everyone)


def _chances(values: Floats) -> Floats:
    """Of drawing each row. Measurements are taken as independent in their last digits.

    Flags, levels and missing values go together far too often for that, so only the rarest of them counts.
    """
    measured, rarest = np.ones((2, len(values)))
    for column in values.T:
        _, kind, counts = np.unique(column, return_inverse=True, return_counts=True)
        shares = counts[kind] / len(values)
        fine = (len(counts) >= FINE_VALUES) & (shares < FINE_SHARE) & ~np.isnan(column)
        measured *= np.where(fine, shares, 1)
        rarest = np.minimum(rarest, np.where(fine, 1, shares))
    return np.asarray(measured * rarest)
