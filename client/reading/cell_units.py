"""Bringing a column to one unit, where its cells name units of their own."""

import numpy as np

from wardround.client.reading.units import SAME, conversion
from wardround.client.reading.written import Spellings
from wardround.common.protocol.records import Flags, Floats, Ints

_FLAG_LETTERS = {"L": "liter", "l": "liter", "H": "hour", "h": "hour"}
_MARGIN = 1.25  # How far beyond the values with a unit those without may lie, to be taken for the same.


def in_one_unit(
    values: Floats, spellings: Spellings, counts: Ints, stated: str, assumed: str, name: str
) -> tuple[str, Flags]:
    """Convert the distinct `values` in place, with NaN where that is unsafe.

    `stated` is the unit that the site gives the column, and `assumed` the one that the study expects.
    Returns the unit that the cells give the column, if any, and the cells whose unit is a laboratory's flag.
    """
    groups = {unit: np.array(cells) for unit, cells in spellings.units.items()}
    bare = ~np.isnan(values)
    for cells in groups.values():
        bare[cells] = False
    flagged = np.zeros(len(values), bool)
    for letter in _flag_letters(list(groups), bool(bare.any() or spellings.flagged.any()), stated):
        flagged[groups.pop(letter)] = True
    bare |= flagged
    if not groups:
        return "", flagged

    sizes = {unit: counts[cells].sum() for unit, cells in groups.items()}
    commonest = max(sizes, key=sizes.__getitem__)
    mostly_bare = counts[bare].sum() >= sum(sizes.values())
    target = commonest
    if bare.any() and stated:
        target = stated
    elif mostly_bare and assumed:
        target = assumed
    elif mostly_bare:
        # Nothing names the unit of most cells, so the others count only where they look the same.
        low, high = np.quantile(values[bare], [0.1, 0.9], method="nearest")
        for cells in groups.values():
            if not low <= np.median(values[cells]) <= high:
                values[cells] = np.nan
        return "", flagged
    elif bare.any():
        named = values[groups[commonest]]
        alike = named.min() / _MARGIN <= np.median(values[bare]) <= named.max() * _MARGIN
        if not alike or any(conversion(unit, commonest, name) != SAME for unit in groups):
            values[bare] = np.nan
    for unit, cells in groups.items():
        change = conversion(unit, target, name)
        values[cells] = change.apply(values[cells]) if change else np.nan
    return "" if mostly_bare else target, flagged


def _flag_letters(units: list[str], beside_bare: bool, stated: str) -> list[str]:
    """Which of L and H mean low and high here, and not litres and hours."""
    letters = [unit for unit in units if unit in _FLAG_LETTERS]
    if len({_FLAG_LETTERS[letter] for letter in letters}) > 1:
        return letters
    others = [unit for unit in (*units, stated) if unit and unit not in _FLAG_LETTERS]
    if others:
        return [letter for letter in letters if not any(conversion(letter, unit) for unit in others)]
    return letters if beside_bare else []
