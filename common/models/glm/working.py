"""The columns on which Newton's method works: an intercept, the terms on one scale, and the sites' intercepts.

A flag stays 0 or 1, and a missing number is 0. So a patient adds nothing to the sums of a term that they lack.
"""

from functools import cached_property

import numpy as np

from wardround.common.models.glm.design import Design, Factor
from wardround.common.protocol.records import Codes, Flags, Floats, Record
from wardround.common.statistics.layout import Layout, usual_values


class Working(Record):
    design: Design
    sites: list[list[str]]  # Those that share each further intercept.
    to_terms: Floats  # Each working column, as a combination of the intercept and the terms.
    two_valued: (
        Codes  # For each variable: whether it is a number that takes two values, and so is 0 or 1 here.
    )
    idle: list[int] = []  # Columns that are left at 0.

    @classmethod
    def of(cls, design: Design, sites: list[list[str]], layout: Layout) -> "Working":
        place = {tuple(term): 1 + i for i, term in enumerate(design.terms)}
        matrix = np.eye(1 + len(place))
        for j in {term[0].variable for term in design.terms if term[0].kind == "number"}:
            own = [i for term, i in place.items() if len(term) == 1 and _is_curve(term[0], j)]
            scale = layout.scales[j]
            values = np.tile(design.fill, (len(scale.centres), 1))
            values[1:, j] = scale.centres[1:]
            at_fill, *others = design.columns(values)[:, np.subtract(own, 1)]
            apart, shares = np.array(others) - at_fill, scale.shares[1:].copy()
            if any(usual_values(layout.groups(j))):  # Its few other values set the scale, as a flag's do.
                shares[shares.argmax()] = 0
            moments = apart.T @ (apart * shares[:, None]) / shares.sum()
            moments += np.eye(len(own)) * (1e-6 * moments[0, 0] if len(others) > 1 else scale.spread**2)
            whiten = np.linalg.inv(np.linalg.cholesky(moments)).T
            whiten[:, 0] *= np.sign(shares @ apart[:, 0]) or 1  # Or a mostly-1 flag would be 0 and -1.
            matrix[np.ix_(own, own)], matrix[0, own] = whiten, -at_fill @ whiten
        for term, i in place.items():
            if len(term) == 2:  # (a - m)(b - n) = ab - na - mb + mn
                a, b = (place[factor,] for factor in term)
                matrix[[0, a, b, i], i] = np.outer(matrix[[0, b], b], matrix[[0, a], a]).ravel()
        pairs = [
            len(layout.groups(j).means) == 2 and not levels for j, levels in enumerate(layout.grid.levels)
        ]
        return cls(design=design, sites=sites, to_terms=matrix, two_valued=np.array(pairs))

    @property
    def size(self) -> int:
        return len(self.to_terms) + len(self.sites)

    @cached_property
    def is_flag(self) -> Flags:
        flags = [all(factor.kind in ("level", "missing") for factor in term) for term in self.design.terms]
        return np.array([True, *flags, *[True] * len(self.sites)])

    def bounds(self, reach: float) -> Floats:
        """How far from 0 each column counts, where a number does up to `reach`."""
        wide = [
            any(f.kind in ("number", "bend") and not self.two_valued[f.variable] for f in term)
            for term in self.design.terms
        ]
        return np.where([False, *wide, *[False] * len(self.sites)], reach, 1.0)

    @cached_property
    def is_spare(self) -> Flags:
        """The columns that the study did not ask for by name: flags of missing values, and sites."""
        return np.array(
            [False, *(term[0].kind == "missing" for term in self.design.terms), *[True] * len(self.sites)]
        )

    @cached_property
    def owners(self) -> list[set[int]]:
        """The variables of each column. The sites count as variable -1."""
        return [set(), *({f.variable for f in term} for term in self.design.terms), *[{-1}] * len(self.sites)]

    @cached_property
    def exclusive(self) -> Flags:
        """(columns, columns): the pairs of flags that no patient can have together."""
        same = np.array([[bool(one) and one == other for one in self.owners] for other in self.owners])
        return np.asarray(same & np.outer(self.is_flag, self.is_flag) & ~np.eye(self.size, dtype=bool))

    def columns(self, values: Floats, site: str) -> Floats:
        x = np.zeros((len(values), self.size))
        x[:, : len(self.to_terms)] = self.to_terms[0] + self.design.columns(values) @ self.to_terms[1:]
        x[:, len(self.to_terms) :] = [site in names for names in self.sites]
        x[:, self.idle] = 0
        return x


def _is_curve(factor: Factor, variable: int) -> bool:
    return factor.variable == variable and factor.kind in ("number", "bend")
