"""The study's rules, applied in order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardround.common.formulas.terms import Term
from wardround.common.protocol.records import Flags, Floats, Ints


class Exclusion(NamedTuple):
    """What one rule did, in patients."""

    excluded: int
    unknown: int  # Of those, the ones of whom the rule is neither true nor false.
    partly: int  # Patients who lost some rows, and stay with others.


def apply_rules(
    rules: Sequence[Term], values: Mapping[str, Floats], patient: Ints
) -> tuple[Flags, list[Exclusion]]:
    """The rows that stay. A rule judges each row, and a patient leaves with their last one."""

    def having(rows: Flags) -> Flags:
        return np.bincount(patient[rows], minlength=patient.max() + 1) > 0

    kept, exclusions = np.ones(len(patient), bool), []
    for rule in rules:
        verdict = rule.compute(values)
        stay, hit = having(kept & (verdict == 1)), having(kept & (verdict != 1))
        excluded = hit & ~stay
        unknown = excluded & ~having(kept & (verdict == 0))
        exclusions.append(Exclusion(int(excluded.sum()), int(unknown.sum()), int((hit & stay).sum())))
        kept &= verdict == 1
    return kept, exclusions
