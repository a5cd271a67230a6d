"""Making virtual rows keep the rules, one column after another, with little change to each column's values."""

import numpy as np

from wardround.client.augment.features import MISSING
from wardround.client.augment.rules import Limits, Rules
from wardround.common.protocol.records import Flags, Floats, Ints, Singles

BATCH = 128  # rows that look for a partner at once
PARTNERS = 128  # rows that they choose from, besides each other
FAR = 10.0  # a distance between scores, which are in standard deviations


def repair(columns: Floats, scores: Singles, order: Ints, rules: Rules, rng: np.random.Generator) -> None:
    """In place, on (columns, rows). Each column in `order` gives way to those before it.

    `scores` has the shape of `columns`. Rows with similar scores in a column suit similar values of it.
    """
    is_settled = np.ones(len(columns), bool)
    is_settled[order] = False
    rows = np.arange(columns.shape[1])
    for column in order:
        cells = columns[column]
        limits = rules.limits(column, columns, is_settled)
        is_settled[column] = True
        is_wrong = ~limits.allow(rows, cells)
        while is_wrong.any():
            batch = rng.permutation(rows[is_wrong])[:BATCH]
            partners = np.append(batch, rng.integers(len(rows), size=PARTNERS))
            distance = np.abs(scores[column, batch, None] - scores[column, partners])
            suits = limits.allow(batch[:, None], cells[partners]) & limits.allow(partners, cells[batch, None])
            if not suits.any():
                _borrow(cells, batch, partners, distance, limits)
                is_wrong[batch] = False
                continue
            # A trade between two wrong rows repairs both, so those come first.
            cost = np.minimum(distance, FAR) + FAR * ~is_wrong[partners]
            is_wrong[_trade(cells, batch, partners, suits, cost)] = False


def _trade(cells: Floats, wrong: Ints, partners: Ints, suits: Flags, cost: Floats) -> list[int]:
    """Exchange cells where both rows may hold the other's. Returns the rows that took part."""
    from scipy.optimize import linear_sum_assignment

    first, second = linear_sum_assignment(np.where(suits, cost, 3 * FAR))
    agreed = suits[first, second]
    traded: set[int] = set()
    for one, other in zip(wrong[first[agreed]].tolist(), partners[second[agreed]].tolist(), strict=True):
        if one not in traded and other not in traded:
            cells[one], cells[other] = cells[other], cells[one]
            traded |= {one, other}
    return list(traded)


def _borrow(cells: Floats, wrong: Ints, partners: Ints, distance: Singles, limits: Limits) -> None:
    """Give each row a value that the column holds elsewhere, and that the row may hold, if there is one."""
    ordered = np.sort(cells)
    lowest = np.minimum(ordered.searchsorted(limits.lowest[wrong]), len(cells) - 1)
    highest = np.maximum(ordered.searchsorted(limits.highest[wrong], "right") - 1, 0)
    # First choice is the nearest number within the limits, and second the cell of a similar row.
    within = np.where(cells[wrong] < limits.lowest[wrong], ordered[lowest], ordered[highest])
    is_outside = (cells[wrong] < limits.lowest[wrong]) | (cells[wrong] > limits.highest[wrong])
    within = np.where(is_outside & (cells[wrong] > MISSING), within, cells[wrong])
    similar = cells[partners[np.argsort(distance, axis=1)]]
    options = np.column_stack([within, similar, ordered[lowest], ordered[highest]])
    best = limits.allow(wrong[:, None], options).argmax(axis=1)
    cells[wrong] = options[np.arange(len(wrong)), best]
