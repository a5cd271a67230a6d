"""The study's rules, applied in order."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.recipe import Recipe


class Exclusion(NamedTuple):
    """What one rule did, in patients."""

    excluded: int
    unknown: int  # Of those, the ones of whom the rule is neither true nor false.
    partly: int  # Patients who lost some rows, and stay with others.


def apply_rules(recipe: Recipe, values: Mapping[str, Floats], patient: Ints) -> tuple[Flags, list[Exclusion]]:
    """The rows that stay. A rule judges each row, and a patient leaves with their last one."""

    def having(rows: Flags) -> Flags:
        return np.bincount(patient[rows], minlength=patient.max() + 1) > 0

    kept, exclusions = np.ones(len(patient), bool), []

    def verdicts() -> Iterator[Floats]:
        yield from (rule.compute(values) for rule in recipe.rules)
        if recipe.later:  # A patient who trains the model cannot test it, and later rows cannot train it.
            later = recipe.later.compute(values)
            yield np.where(having(kept & (later == 0))[patient], 1 - later, 1 + 0 * later)

    for verdict in verdicts():
        stay, hit = having(kept & (verdict == 1)), having(kept & (verdict != 1))
        excluded = hit & ~stay
        unknown = excluded & ~having(kept & (verdict == 0))
        exclusions.append(Exclusion(int(excluded.sum()), int(unknown.sum()), int((hit & stay).sum())))
        kept &= verdict == 1
    return kept, exclusions
