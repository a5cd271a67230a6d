"""The terms of a regression in the study's own units, and its fitted form."""

from typing import Literal, NamedTuple

import numpy as np

from wardround.common.models.family import Fitted
from wardround.common.protocol.records import Floats, Record


class Factor(NamedTuple):
    """A term is one of these, or the product of two."""

    variable: int
    kind: Literal["number", "bend", "level", "missing"]
    code: int = 0  # Which level, or which of a spline's curves.


class Design(Record):
    terms: list[list[Factor]]
    fill: Floats  # What stands in for each variable's missing values.
    stand_ins: list[
        list[int]
    ]  # For each level of a category: itself, or another if too few patients have it.
    knots: list[Floats]  # For each variable; empty without a spline.

    def filled(self, values: Floats) -> Floats:
        """(rows, variables) as the terms read them."""
        filled = np.where(np.isnan(values), self.fill, values)
        for j, stand_ins in enumerate(self.stand_ins):
            if stand_ins:
                filled[:, j] = np.take(stand_ins, filled[:, j].astype(int))
        return filled

    def columns(self, values: Floats) -> Floats:
        """(rows, variables) -> (rows, terms)"""
        filled, columns = self.filled(values), np.ones((len(self.terms), len(values)))
        for column, term in zip(columns, self.terms, strict=True):
            for j, kind, code in term:
                if kind == "missing":
                    column *= np.isnan(values[:, j])
                elif kind == "bend":
                    column *= bend(filled[:, j], self.knots[j], code)
                else:
                    column *= filled[:, j] == code if kind == "level" else filled[:, j]
        return columns.T


def bend(x: Floats, knots: Floats, which: int) -> Floats:
    """One curve of a restricted cubic spline (Harrell 2015, Eq. 2.25), scaled as R's `rms` scales it."""
    own, before = (np.maximum(np.minimum(x, knots[-1]) - knots[k], 0) for k in (which, -2))
    share = (knots[-1] - knots[which]) / (knots[-1] - knots[-2])
    # Past the last knot it is a straight line. The cubes would lose all their digits there.
    beyond = 3 * (own**2 - share * before**2) * np.maximum(x - knots[-1], 0)
    return np.asarray((own**3 - share * before**3 + beyond) / (knots[-1] - knots[0]) ** 2)


class Regression(Fitted):
    design: Design
    weights: Floats  # (terms, outputs)
    intercept: Floats  # At the average site.
    means: Floats  # Of each term, roughly. Contributions count from there.

    def scores(self, values: Floats) -> Floats:
        return self.intercept + self.design.columns(values) @ self.weights

    def contributions(self, values: Floats) -> Floats:
        shares = np.zeros(
            (len(self.weights), len(self.design.fill))
        )  # An interaction is half of each variable's.
        for own, term in zip(shares, self.design.terms, strict=True):
            own[[factor.variable for factor in term]] = 1 / len(term)
        return np.tensordot(
            self.design.columns(values) - self.means, shares[..., None] * self.weights[:, None], 1
        )
