"""Which patients each column rests on. A sum may be exact only where they meet the floor.

From a cell of the Hessian and its margins, one can subtract the sum of those in a reference level. So these count too.
"""

from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from wardround.common.models.glm.design import Design, Factor
from wardround.common.models.glm.working import Working
from wardround.common.protocol.records import Flags, Floats
from wardround.common.statistics.layout import Layout, usual_values

SITE, OUTCOME = -1, -2  # In place of a variable.


class Trait(NamedTuple):
    """`is` a code, or `inside` or `outside` two ends. Equal ends leave out nobody who has a value."""

    variable: int
    test: Literal["is", "missing", "inside", "outside"]
    low: float = 0
    high: float = 0


Group = tuple[Trait, ...]  # The patients who have them all.
FAR = 1e300


def members(groups: list[Group], values: Floats, site: int, y: Floats) -> Flags:
    """(groups, rows)"""
    found = np.ones((len(groups), len(y)), bool)
    for own, group in zip(found, groups, strict=True):
        for variable, test, low, high in group:
            column = (
                np.full(len(y), site)
                if variable == SITE
                else y
                if variable == OUTCOME
                else values[:, variable]
            )
            if test in ("is", "missing"):
                own &= np.isnan(column) if test == "missing" else column == low
            else:
                own &= (
                    (column > low) & (column <= high)
                    if test == "inside"
                    else (column <= low) | (column > high)
                )
    return found


def as_grouped(design: Design, values: Floats) -> Floats:
    """The values that the terms read, but still missing where a number is, or where a flag says so."""
    flagged = {term[0].variable for term in design.terms if term[0].kind == "missing"}
    told = [j in flagged or not stand_ins for j, stand_ins in enumerate(design.stand_ins)]
    return np.where(np.isnan(values) & told, np.nan, design.filled(values))


def varying(layout: Layout, variable: int) -> Trait:
    """Those who have a number. If most share one value, such as a dose of 0, it is those who do not."""
    return Trait(variable, "outside", *usual_values(layout.groups(variable)))


def column_groups(working: Working, layout: Layout) -> list[tuple[list[Group], list[Group]]]:
    """For each column: the groups in which it is not 0, and those whose sums would follow from its own."""
    design = working.design

    def of(factor: Factor) -> tuple[list[Trait], list[Trait]]:
        j, kind, code = factor
        if design.stand_ins[j]:
            coded = {term[0].code for term in design.terms if term[0][:2] == (j, "level")}
            own = Trait(j, "missing") if kind == "missing" else Trait(j, "is", code)
            return [own], [Trait(j, "is", min(set(design.stand_ins[j]) - coded))]
        usual = [varying(layout, j)._replace(test="inside")] * int(working.two_valued[j])
        if kind == "missing":
            return [Trait(j, "missing")], usual or [Trait(j, "outside")]
        if kind == "number":
            return [varying(layout, j)], usual
        # A spline's curves can be combined into one that is 0 everywhere but in either tail.
        knots = design.knots[j].tolist()
        return [Trait(j, "outside", knots[2], FAR), Trait(j, "outside", -FAR, knots[-3])], []

    found: list[tuple[list[Group], list[Group]]] = [([()], [])]
    for term in design.terms:
        sides = list(map(of, term))
        own = list(product(*(traits for traits, _ in sides)))
        found.append((own, [group for group in product(*(a + b for a, b in sides)) if group not in own]))
    return found + [
        ([(Trait(SITE, "is", i),)], [(Trait(SITE, "is", -1),)]) for i in range(len(working.sites))
    ]


def cannot_meet(one: Group, other: Group) -> bool:
    """As with two levels of one variable. That no patient is in both tells nothing."""
    return any(
        a.variable == b.variable and a != b and {a.test, b.test} != {"outside"}
        for a, b in product(one, other)
    )
