"""The masked sums behind every metric."""

from typing import ClassVar

import numpy as np

from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.evaluation.terms import Reference
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared


def estimands(
    rows: Scored, references: list[Reference | None], contrasts: Floats
) -> list[tuple[Scored, Floats]]:
    """The rows and their terms, as (names, rows), for each contrast of runs and then for each subgroup."""
    runs, parts = contrasts.shape[1], list(rows.slices())
    terms = [
        reference.terms(part) if reference else np.zeros((len(rows.outcome_type.summed), len(part.y)))
        for reference, part in zip(references, parts, strict=True)
    ]
    combined = np.tensordot(contrasts, terms[:runs], 1)
    return [*((rows, each) for each in combined), *zip(parts[runs:], terms[runs:], strict=True)]


class MetricSums(SumStep):
    """How far the test patients move each metric from a first guess, and the squares of that; also by subgroup."""

    sees: ClassVar = Scoring
    references: list[Shared[Reference] | None]  # By slice. None for a subgroup that is too small.
    contrasts: Floats  # (contrasts, runs). The first is the first run by itself.
    bounds: Floats  # (estimands, names)

    def cells(self, view: Scoring) -> list[SumTable]:
        """The second table is the contrasts again, from the sites that give no figures in the open."""
        bounds = (self.bounds / self.scale)[..., None].repeat(2, axis=2)
        return [SumTable(each.shape, each) for each in (bounds, bounds[: len(self.contrasts)])]

    @property
    def scale(self) -> Floats:
        """The unit of the sums, which keeps tiny terms within the fixed point."""
        return np.where(self.bounds > 0, self.bounds, 1)

    def answer(self, rows: Scored) -> list[Floats]:
        sums = []
        found = estimands(rows, self.references, self.contrasts)
        for (part, terms), bounds, scale in zip(
            found, self.bounds[..., None], self.scale[..., None], strict=True
        ):
            by_patient = part.patients.totals(terms).clip(-bounds, bounds) / scale
            sums.append(np.column_stack([by_patient.sum(axis=1), (by_patient**2).sum(axis=1)]))
        return [np.array(sums), np.array(sums[: len(self.contrasts)]) * (not rows.open)]
