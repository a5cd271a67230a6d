"""Counts in ordered cells, and what can be read from them through their noise.

Cell i lies above edge i − 1 and up to edge i, so there is one more cell than there are edges.
"""

import numpy as np

from wardround.common.protocol.records import Flags, Floats

SURE = 4  # Standard deviations of noise, which one empty cell in 30,000 exceeds.
TAIL_SURE = 3  # The same for a sum of outer cells.


def count_cells(values: Floats, edges: Floats, weights: Floats | None = None) -> Floats:
    if weights is None:  # Sorting and a few searches are several times faster than a search for each value.
        upto = np.concatenate([[0], np.sort(values).searchsorted(edges, "right"), [len(values)]], dtype=float)
        return upto[1:] - upto[:-1]
    return np.bincount(edges.searchsorted(values), weights, len(edges) + 1).astype(float)


def occupied(counts: Floats, noise: float) -> Flags:
    """The cells that surely hold patients, alone or as a run of thin ones, where most cells may be empty."""
    found = counts > SURE * noise
    capped = np.minimum(counts, 2.5 * noise)  # Or one full cell would vouch for its neighbours.
    for width in (5, 15):
        if len(counts) >= width:
            found |= np.convolve(capped, np.ones(width), "same") > SURE * noise * width**0.5
    return found & (counts > 0)


def never_falling(upto: Floats) -> Floats:
    """The running total that a noisy one most likely stands for."""
    return np.asarray((np.maximum.accumulate(upto) + np.minimum.accumulate(upto[::-1])[::-1]) / 2)


def without_negatives(counts: Floats) -> Floats:
    """Neighbours make up for a negative count. Raising it to 0 would add patients who do not exist."""
    upto = never_falling(np.cumsum(counts))
    return np.diff(upto.clip(0, max(counts.sum(), 0)), prepend=0)


def without_thin_tails(counts: Floats, noise: float) -> Floats:
    """Move the outer cells' counts inward, up to the first cell from which they are surely more than noise."""
    counts = counts.copy()
    for side in (counts, counts[::-1]):
        upto = np.cumsum(side)
        sure = upto > TAIL_SURE * noise * np.sqrt(np.arange(1, len(side) + 1))
        first = int(sure.argmax() if sure.any() else side.argmax())
        side[first] += max(upto[first] - side[first], 0)
        side[:first] = 0
    return without_negatives(counts)


def share_out(counts: Floats, total: float) -> Floats:
    """The nearest whole counts that are not negative and add up to `total`."""
    if not len(counts) or total <= 0:
        return np.zeros(len(counts))
    falling = np.sort(counts)[::-1]
    shift = ((np.cumsum(falling) - total) / np.arange(1, len(counts) + 1)).max()
    exact = np.maximum(counts - shift, 0)
    whole = np.floor(exact)
    whole[np.argsort(whole - exact, kind="stable")[: round(total - whole.sum())]] += 1
    return np.asarray(whole)
