"""No virtual row may equal a real one, unless so many patients share that row that it meets the floor."""

import numpy as np

from wardround.client.augment.counts import ValueCounts
from wardround.client.augment.features import by_column
from wardround.client.augment.rules import Rules
from wardround.common.protocol.records import Flags, Floats, Ints, Words

TRIES = 3  # rounds of each remedy
PROPOSALS = 200  # changes tried in a round, shared among the rejected rows; each gets at least one


def fingerprints(values: Floats) -> Words:
    """A 64-bit hash of each row, in which missing equals missing."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
    bits ^= bits >> np.uint64(32)
    bits *= np.random.PCG64(0).random_raw(values.shape[1]) | np.uint64(1)
    bits ^= bits >> np.uint64(29)
    hashes: Words = bits.sum(axis=1)
    return hashes


class RowFilter:
    """Knows the rules, and the real rows that fewer than `floor` patients share."""

    def __init__(self, real: Floats, patient: Ints, floor: int, rules: Rules) -> None:
        self.rows, row = np.unique(fingerprints(real), return_inverse=True)
        self.is_private = ValueCounts.of(row.astype(float), patient).patients < floor
        self.rules = rules

    def rejects(self, virtual: Floats) -> Flags:
        """Which rows are copies, or break a rule."""
        hashes = fingerprints(virtual)
        nearest = self.rows.searchsorted(hashes).clip(max=len(self.rows) - 1)
        is_copy: Flags = (self.rows[nearest] == hashes) & self.is_private[nearest]
        return is_copy | self.rules.broken(by_column(virtual))

    def clear(self, virtual: Floats, rng: np.random.Generator) -> Floats:
        """One class's rows, with the rejected ones repaired in place or replaced by others."""
        rejected = np.flatnonzero(self.rejects(virtual))
        if not len(rejected):
            return virtual
        same = (virtual == virtual[0]) | (np.isnan(virtual) & np.isnan(virtual[0]))
        varying = np.flatnonzero(~same.all(axis=0))
        # A trade leaves every column its values, so it is tried first.
        for is_trade in [True] * TRIES + [False] * TRIES:
            if len(rejected) and len(varying):
                repaired = self._change_a_cell(virtual, rejected, varying, is_trade, rng)
                rejected = rejected[~np.isin(rejected, repaired)]
        accepted = np.delete(np.arange(len(virtual)), rejected)
        if not len(accepted):
            return virtual[:0]
        virtual[rejected] = virtual[rng.choice(accepted, len(rejected))]
        return virtual

    def _change_a_cell(
        self, virtual: Floats, rejected: Ints, columns: Ints, is_trade: bool, rng: np.random.Generator
    ) -> list[int]:
        """Give rejected rows a cell of another row, in trade for their own or not. Returns the changed rows."""
        first = np.tile(rejected, max(1, PROPOSALS // len(rejected)))
        second = rng.integers(len(virtual), size=len(first))
        cells = np.arange(len(first)), rng.choice(columns, len(first))
        one, other = virtual[first], virtual[second]
        one[cells], other[cells] = other[cells], one[cells]
        proposed = np.vstack([one, other]) if is_trade else one
        works = ~self.rejects(proposed).reshape(-1, len(first)).any(axis=0)
        changed: set[int] = set()
        for index in np.flatnonzero(works):
            rows = {first[index], second[index]} if is_trade else {first[index]}
            if changed.isdisjoint(rows):
                changed |= rows
                virtual[first[index]] = one[index]
                if is_trade:
                    virtual[second[index]] = other[index]
        return list(changed)
