"""Rules that hold in every real row, and so must hold in the virtual ones.

- Some states never occur together: a man who is pregnant, cigarettes for a non-smoker, a dose without a drug.
- Exactly one of a set of flags is raised.
- One number is never above another.

Arrays here are (columns, rows), with MISSING for a missing cell.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardround.client.augment.counts import count_patients
from wardround.client.augment.features import MISSING
from wardround.client.augment.flag_sets import find_flag_sets
from wardround.client.augment.states import States
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.study import Study

# A rule may hold by chance. Other patients then break it, which shows that they are not in the table.
# Rules are kept, the surest first, until this share of other patients is expected to break one.
MAX_OUTSIDERS = 0.02
MAX_CHANCE = 0.25  # Two states that would so often be apart by chance are no rule.
FIRST_ROWS = 16  # Most pairs of numbers show in so few rows that they have no order.


@dataclass(frozen=True)
class Limits:
    """What one column may hold in each row, given some of the other columns."""

    states: States
    column: int
    is_banned: Flags | None  # (the column's states, rows)
    lowest: Floats  # (rows,)
    highest: Floats  # (rows,)

    def allow(self, rows: Ints, cells: Floats) -> Flags:
        """Whether the rows may hold the cells. The two are broadcast against each other."""
        is_allowed = (cells == MISSING) | ((self.lowest[rows] <= cells) & (cells <= self.highest[rows]))
        if self.is_banned is not None:
            is_allowed &= ~self.is_banned[self.states.position(self.column, cells), rows]
        return np.asarray(is_allowed)


@dataclass(frozen=True)
class Rules:
    states: States
    never_together: Flags  # (states, states)
    never_all: list[Ints]  # For each set of flags, the states in which they are not raised.
    at_most: Flags  # (columns, columns): the first is never above the second
    below: Flags  # (columns, columns): nor ever equal to it

    @classmethod
    def of(cls, real: Floats, patient: Ints, marginals: Floats, study: Study, floor: int) -> Self:
        states = States.of(real, study)
        is_in = states.membership(real)
        cells = is_in.astype(np.float32)
        is_apart = cells @ cells.T == 0
        is_apart &= states.column[:, None] != states.column
        patients = count_patients(patient)
        is_class = (states.column == study.places.predicted) & bool(study.outcome.labels)
        # A column that the floor has made constant binds no other, or it would erase that one's levels too.
        in_marginals = states.membership(marginals)
        is_varied = (in_marginals.any(axis=1) & ~in_marginals.all(axis=1)) | is_class
        candidates = is_apart & is_varied & is_varied[:, None]
        never_together = _surest(candidates, is_in.mean(axis=1), is_class, patients)
        never_all = []
        for raised, lowered in find_flag_sets(states, is_in, is_apart):
            never_together[np.ix_(raised, raised)] |= is_apart[np.ix_(raised, raised)]
            never_all.append(lowered)
        return cls(states, never_together, never_all, *_orders(real, patient, marginals, study, floor))

    @property
    def columns(self) -> Ints:
        """The columns that some rule binds."""
        is_bound = np.asarray((self.at_most | self.at_most.T).any(axis=0))
        is_bound[self.states.column[self.never_together.any(axis=0)]] = True
        return np.flatnonzero(is_bound)

    def limits(self, column: int, columns: Floats, is_settled: Flags) -> Limits:
        """What the rules leave open for one column, given those that are settled."""
        rows = columns.shape[1]
        lowest, highest = np.full(rows, -np.inf), np.full(rows, np.inf)
        if len(under := np.flatnonzero(self.at_most[:, column] & is_settled)):
            lowest = _bound(columns[under], self.below[under, column])
        if len(over := np.flatnonzero(self.at_most[column] & is_settled)):
            negated = np.where(columns[over] == MISSING, MISSING, -columns[over])
            highest = -_bound(negated, self.below[column, over])
        return Limits(self.states, column, self._bans(column, columns, is_settled), lowest, highest)

    def broken(self, columns: Floats) -> Flags:
        """Which rows break a rule."""
        is_in = self.states.membership(columns)
        first, second = np.nonzero(np.triu(self.never_together))
        is_broken: Flags = np.asarray((is_in[first] & is_in[second]).any(axis=0))
        for lowered in self.never_all:
            is_broken |= is_in[lowered].all(axis=0)
        for column in np.flatnonzero(self.at_most.any(axis=0)):
            under = self.at_most[:, column]
            lowest = _bound(columns[under], self.below[under, column])
            is_broken |= (columns[column] > MISSING) & (columns[column] < lowest)
        return is_broken

    def _bans(self, column: int, columns: Floats, is_settled: Flags) -> Flags | None:
        own = self.states.of_column(column)
        is_known = is_settled[self.states.column]
        others = np.flatnonzero(self.never_together[own].any(axis=0) & is_known)
        if not len(others):
            return None
        is_in = self.states.membership(columns, others)
        is_banned: Flags = self.never_together[own, others].astype(np.float32) @ is_in > 0
        for lowered in self.never_all:
            is_own = self.states.column[lowered] == column
            if is_own.any() and is_known[lowered[~is_own]].all():
                none_raised = self.states.membership(columns, lowered[~is_own]).all(axis=0)
                is_banned[lowered[is_own] - own.start] |= none_raised
        return is_banned


def _surest(is_apart: Flags, share: Floats, is_class: Flags, patients: int) -> Flags:
    """Of the pairs of states that no row has, those that are least likely to be apart by chance."""
    first, second = np.nonzero(np.triu(is_apart))
    rarer = np.minimum(share[first], share[second])
    commoner = np.maximum(share[first], share[second])
    chance = (1 - commoner) ** (rarer * patients)
    # A rule about a class tells of that class's patients alone, so it is weighed among them.
    within = np.where(is_class, 1, share)
    outsiders = chance * within[first] * within[second]
    order = np.argsort(chance, kind="stable")
    kept = order[(outsiders[order].cumsum() <= MAX_OUTSIDERS) & (chance[order] <= MAX_CHANCE)]
    is_rule = np.zeros_like(is_apart)
    is_rule[first[kept], second[kept]] = True
    return is_rule | is_rule.T


def _orders(real: Floats, patient: Ints, marginals: Floats, study: Study, floor: int) -> tuple[Flags, Flags]:
    """`at_most` and `below`, for the pairs of numbers whose virtual values could be out of order."""
    at_most = np.zeros((len(real), len(real)), bool)
    below = np.zeros_like(at_most)
    is_number = np.array([not column.labels for column in study.columns.values()]) & (
        marginals[:, -1] > MISSING
    )
    smallest = marginals.min(axis=1, where=marginals > MISSING, initial=np.inf)
    upper = np.where(real == MISSING, np.inf, real)  # A missing cell is in order with any other.
    for column in np.flatnonzero(is_number):
        is_open = is_number & (smallest <= marginals[column, -1])
        is_open &= (real[column, :FIRST_ROWS] <= upper[:, :FIRST_ROWS]).all(axis=1)
        is_open[column] = False
        others = np.flatnonzero(is_open)
        for other in others[(real[column] <= upper[others]).all(axis=1)]:
            both = (real[column] > MISSING) & (real[other] > MISSING)
            if count_patients(patient[both]) >= 2 * floor:
                at_most[column, other] = True
                below[column, other] = (real[column] < upper[other]).all()
    return at_most, below


def _bound(cells: Floats, is_strict: Flags) -> Floats:
    """For each row, the lowest number that is at least all these cells, and above the strict ones."""
    strict = np.nextafter(cells[is_strict].max(axis=0, initial=MISSING), np.inf)
    return np.asarray(np.maximum(strict, cells.max(axis=0)))
