"""Sets of flags of which exactly one is raised in every row, such as a category saved as several columns.

This is an exact cover of the rows, found by Knuth's Algorithm X with a limit on its steps.
"""

from collections.abc import Iterator

import numpy as np

from wardround.client.augment.features import MISSING
from wardround.client.augment.states import States
from wardround.common.protocol.records import Flags, Ints

MIN_FLAGS = 3  # Rules on pairs of states cover smaller sets.
MAX_STEPS = 300  # of the search from one flag; a true set takes about one for each of its flags
MAX_FAILED_STEPS = 3_000  # of all searches that find nothing
MIN_COMPLETE = 0.25  # The share of rows in which a set has no missing flag. In fewer, chance finds sets.


def find_flag_sets(states: States, is_in: Flags, is_apart: Flags) -> Iterator[tuple[Ints, Ints]]:
    """For each set, the states in which its flags are raised, and those in which they are not.

    `is_in` is (states, rows), and `is_apart` tells the pairs of states that no row has.
    """
    held = np.flatnonzero((states.value > MISSING) | states.is_rest)
    flags = held[np.bincount(states.column[held])[states.column[held]] == 2]
    opposite = flags.reshape(-1, 2)[:, ::-1].ravel()
    covers = ~is_in[opposite]  # A missing flag may be the raised one, so it covers its row too.
    apart = is_apart[np.ix_(flags, flags)]
    sizes = covers.sum(axis=1)
    is_open = sizes + apart @ sizes >= is_in.shape[1]
    failed_steps = 0
    for first in np.argsort(-is_in[flags].sum(axis=1), kind="stable"):
        if not is_open[first] or failed_steps > MAX_FAILED_STEPS:
            continue
        chosen, steps = _cover(int(first), covers, apart)
        is_complete = (is_in[flags[chosen]] | is_in[opposite[chosen]]).all(axis=0)
        if len(chosen) >= MIN_FLAGS and is_complete.mean() >= MIN_COMPLETE:
            is_open[chosen] = False
            yield flags[chosen], opposite[chosen]
        else:
            failed_steps += steps


def _cover(first: int, covers: Flags, apart: Flags) -> tuple[list[int], int]:
    """Flags that are apart and cover all rows, or none, and the number of steps that the search took."""
    stack = [([first], ~covers[first], np.flatnonzero(apart[first]))]
    steps = 0
    while stack and steps < MAX_STEPS:
        steps += 1
        chosen, is_left, candidates = stack.pop()
        if not is_left.any():
            return chosen, steps
        options = covers[candidates][:, is_left]
        hardest_row = options.sum(axis=0).argmin()
        by_size = np.argsort(options.sum(axis=1), kind="stable")
        for flag in candidates[by_size][options[by_size, hardest_row]]:
            stack.append(([*chosen, flag], is_left & ~covers[flag], candidates[apart[flag, candidates]]))
    return [], steps
