"""No virtual row may equal a real one, unless so many patients share that row that it meets the floor."""

import numpy as np

from wardround.common.records import Flags, Floats, Ints, Words

TRIES = 20


def fingerprints(values: Floats) -> Words:
    """A 64-bit hash of each row, in which missing equals missing."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
    bits ^= bits >> np.uint64(32)
    bits *= np.random.PCG64(0).random_raw(values.shape[1]) | np.uint64(1)
    bits ^= bits >> np.uint64(29)
    hashes: Words = bits.sum(axis=1)
    return hashes


class Guard:
    """Knows the real rows that fewer than `floor` patients share."""

    def __init__(self, real: Floats, patients: Words, floor: int) -> None:
        hashes = fingerprints(real)
        order = np.lexsort((patients, hashes))
        hashes, patients = hashes[order], patients[order]
        is_new = np.concatenate([[True], (hashes[1:] != hashes[:-1]) | (patients[1:] != patients[:-1])])
        self.rows, holders = np.unique(hashes[is_new], return_counts=True)
        self.is_private = holders < floor

    def exposes(self, virtual: Floats) -> Flags:
        hashes = fingerprints(virtual)
        nearest = self.rows.searchsorted(hashes).clip(max=len(self.rows) - 1)
        exposed: Flags = (self.rows[nearest] == hashes) & self.is_private[nearest]
        return exposed

    def clear(self, virtual: Floats, numbers: Ints, rng: np.random.Generator) -> Floats:
        """One class's rows without copies: mended in place where that can be done, else left out."""
        copies = np.flatnonzero(self.exposes(virtual))
        if not len(copies):
            return virtual
        same = (virtual == virtual[0]) | (np.isnan(virtual) & np.isnan(virtual[0]))
        varying = np.flatnonzero(~same.all(axis=0))
        # The remedies that disturb the columns' values least come first.
        remedies = [(self._swap, varying), (_nudge, np.intersect1d(numbers, varying)), (_borrow, varying)]
        for remedy, columns in remedies:
            for _ in range(TRIES):
                if len(copies) and len(columns):
                    remedy(virtual, copies, columns, rng)
                    copies = copies[self.exposes(virtual[copies])]
        return np.delete(virtual, copies, axis=0)

    def _swap(self, virtual: Floats, copies: Ints, columns: Ints, rng: np.random.Generator) -> None:
        """Trade one cell with another row where neither is then a copy. Every column keeps its values."""
        first = rng.permutation(copies)[: len(virtual) // 2]
        second = rng.permutation(np.delete(np.arange(len(virtual)), first))[: len(first)]
        cells = np.arange(len(first)), rng.choice(columns, len(first))
        one, other = virtual[first], virtual[second]
        one[cells], other[cells] = other[cells], one[cells]
        works = ~self.exposes(one) & ~self.exposes(other)
        virtual[first[works]], virtual[second[works]] = one[works], other[works]


def _nudge(virtual: Floats, copies: Ints, columns: Ints, rng: np.random.Generator) -> None:
    """Move a number part of the way to the next value above or below. Whole numbers stay whole."""
    column = rng.choice(columns)
    held = np.unique(virtual[~np.isnan(virtual[:, column]), column])
    cells = virtual[copies, column]
    neighbour = held[(held.searchsorted(cells) + rng.choice([-1, 1], len(cells))).clip(0, len(held) - 1)]
    moved = cells + rng.uniform(0.25, 0.75, len(cells)) * (neighbour - cells)
    virtual[copies, column] = moved.round() if (held == held.round()).all() else moved


def _borrow(virtual: Floats, copies: Ints, columns: Ints, rng: np.random.Generator) -> None:
    """Take one cell from another row."""
    column = rng.choice(columns, len(copies))
    virtual[copies, column] = virtual[rng.integers(len(virtual), size=len(copies)), column]
