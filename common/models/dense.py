"""For the learners that relay weights: rows as a dense matrix, and the rule on which of them may teach."""

from typing import Self

import numpy as np
from pydantic import model_validator

from wardround.common.errors import InputError, Refusal
from wardround.common.protocol.records import Flags, Floats, Ints, Record, Singles
from wardround.common.protocol.rows import Rows
from wardround.common.statistics.layout import Layout, TargetScale
from wardround.common.statistics.survey import level_codes
from wardround.common.study.variables import DEFAULT_FLOOR

NUMBER, MISSING = -2, -1  # What a column holds, where it is not the flag of a level.
LIMIT = 10  # Standard deviations, beyond which a number counts no further.
PATIENTS_A_COLUMN = 2  # That a site needs for its turn, beside the floor.


class Encoding(Record):
    """Standardized numbers and centred flags, the same at every site.

    A missing value gives zeros, which is the average patient, with a flag beside them if any training row
    lacked the variable.
    """

    variables: int
    variable: Ints  # Of each column, in rising order.
    holds: Ints
    centre: Floats
    spread: Floats

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        shapes = {each.shape for each in (self.variable, self.holds, self.centre, self.spread)}
        if shapes != {(self.variable.size,)} or (self.spread <= 0).any():
            raise ValueError("each column needs a variable, a centre and a positive spread")
        return self

    @classmethod
    def of(cls, layout: Layout) -> "Encoding":
        columns: list[tuple[int, int, float, float]] = []
        for j, (scale, levels) in enumerate(zip(layout.scales, layout.grid.levels, strict=True)):
            if j in layout.unused:
                continue
            if levels > 2:
                shares = scale.shares[1:] / scale.shares[1:].sum()
                columns += [(j, int(level), shares[level], 1) for level in np.flatnonzero(shares)]
            elif levels:  # One flag serves two levels.
                columns.append((j, 1, scale.mean, 1))
            else:
                columns.append((j, NUMBER, scale.mean, scale.spread))
            if scale.shares[0]:
                columns.append((j, MISSING, scale.shares[0], 1))
        variable, holds, centre, spread = np.array(columns).T
        return cls(variables=len(layout.scales), variable=variable, holds=holds, centre=centre, spread=spread)

    @property
    def width(self) -> int:
        return len(self.variable)

    @property
    def variance(self) -> Floats:
        """Of each encoded column, among the training rows."""
        return np.where(self.holds == NUMBER, 1, self.centre * (1 - self.centre))

    def reach(self, layout: Layout) -> Floats:
        """How far from 0 each encoded column goes, among the patients that the survey saw."""
        ends = np.array([scale.centres[1:][[0, -1]] for scale in layout.scales])[self.variable]
        numbers = (np.abs(ends - self.centre[:, None]).max(axis=1) / self.spread).clip(1, LIMIT)
        return np.where(self.holds == NUMBER, numbers, np.maximum(self.centre, 1 - self.centre))

    def encode(self, values: Floats) -> Floats:
        """(rows, variables) -> (rows, columns)."""
        x = values.T[self.variable]
        missing = np.isnan(x)
        flags = self.holds == MISSING
        levels = self.holds >= 0
        x[levels] = x[levels] == self.holds[levels, None]
        x[flags] = missing[flags]
        x -= self.centre[:, None]
        x /= self.spread[:, None]
        x[missing & ~flags[:, None]] = 0
        return np.ascontiguousarray(x.clip(-LIMIT, LIMIT, out=x).T)

    def by_variable(self, by_column: Floats) -> Floats:
        """Add up each variable's columns along the last axis."""
        totals = np.zeros((*by_column.shape[:-1], self.variables))
        used, starts = np.unique(self.variable, return_index=True)
        totals[..., used] = np.add.reduceat(by_column, starts, axis=-1)
        return totals


def without_rare_values(rows: Rows) -> Floats:
    """The teaching rows as a turn sees them. Masked sums see them as they are.

    A weight that only a few patients move would tell their outcomes. So a level, a missing value or an unusual
    number that is under the floor here gives way: a level to the next rarest, and the others to the site's usual value.
    """
    values, patients = rows.values[rows.train].copy(order="F"), rows.teachers
    for column, levels in zip(values.T, rows.layout.grid.levels, strict=True):
        known = ~np.isnan(column)
        if patients[known].count < max(rows.floor, 1):
            column[:] = np.nan
            continue
        usual = np.bincount(column[known].astype(int)).argmax() if levels else np.median(column[known])
        codes = level_codes(column, levels) + (0 if levels else known & (column != usual))
        counts = patients.by_cell(codes, max(levels + 1, 3))
        rare = counts < rows.floor
        if levels and not rare[1:].all():  # Unusual levels tend to resemble each other.
            column[rare[codes] & known] = np.where(rare, np.inf, counts)[1 : levels + 1].argmin()
            column[rare[codes] & ~known] = usual
        else:
            column[rare[codes]] = usual
    return values


def may_relay(rows: Rows, x: Floats, y: Floats, target: TargetScale) -> tuple[Flags, float]:
    """Which teaching rows may shape a weight update that leaves in the open, and how many patients they hide.

    An update is a weighted sum of rows. With about as many patients as the rows have independent columns, it can
    be solved for those very rows. And it sets each class against the others, so a class under the floor would
    stand out in it, and stays out.
    """
    y, teachers = y[rows.train], rows.teachers
    allowed = ~np.isnan(y)
    if target.outcome_type.has_classes:
        classes = np.nan_to_num(y).astype(int)
        allowed &= teachers[allowed].by_cell(classes[allowed], len(target.shares))[classes] >= rows.floor
    patients = teachers[allowed].count
    if patients < PATIENTS_A_COLUMN * x.shape[1] + rows.floor:
        real = x[rows.train][allowed & teachers.real]
        if (
            patients < rows.floor
            or patients < PATIENTS_A_COLUMN * np.linalg.matrix_rank(real - real[0]) + rows.floor
        ):
            return np.zeros_like(allowed), 0
    return allowed & (rows.weight[rows.train] > 0), patients


def require_enough_patients(patients: float, encoding: Encoding, outcome: TargetScale) -> None:
    """Masks hide a site among the others, which is no help if all sites together are too small."""
    rarer = patients * outcome.evidence
    if patients <= encoding.width or round(rarer) < DEFAULT_FLOOR:
        classes = f", {rarer:.0f} of them outside the commonest class," if outcome.shares.size else ""
        raise InputError(
            f"Only {patients:.0f} patients{classes} would train the weights of {encoding.width} input columns, "
            "so the updates could reveal a patient's row. Add patients, use fewer variables, or choose the "
            "model kind trees."
        )


def check_finite(weights: Floats | Singles, largest: float = 1e4) -> None:
    if not (np.abs(weights) < largest).all():
        raise Refusal("training diverged. Lower `model.learning_rate`.")
