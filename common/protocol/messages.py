"""What crosses the wire, and the closed list of what may be asked."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from wardround.common.errors import Refusal
from wardround.common.evaluation.counts import (
    BandCounts,
    ClassRows,
    RareBands,
    RareClasses,
    ScoreCounts,
    TailCounts,
)
from wardround.common.evaluation.own import OwnMetrics
from wardround.common.evaluation.totals import MetricSums
from wardround.common.models.rare_levels import UntaughtLevels
from wardround.common.models.recalibration import Recalibration
from wardround.common.models.registry import family
from wardround.common.protocol.mask_groups import KeyPart, SealKey
from wardround.common.protocol.moves import Step
from wardround.common.protocol.records import Floats, Record, Words
from wardround.common.protocol.site_steps import CorrelatedPairs, Describe, Greet, MeasureFidelity
from wardround.common.statistics.by_group import CountLevels, RareByOutcome, SumsByOutcome
from wardround.common.statistics.characteristics import LevelCounts, RareLevels, RowsUpTo, ValueSums
from wardround.common.statistics.importance import ContributionSums
from wardround.common.statistics.selection import CohortDigest, CohortSizes, Exclusions
from wardround.common.statistics.survey import Histograms, Survey
from wardround.common.study.study import Study
from wardround.common.survival.baseline import ExpectedEvents
from wardround.common.survival.life_table import FollowUpCounts
from wardround.common.survival.tested import RankMoments, RiskGroupFollowUp, TestedFollowUp

PROTOCOL = 3  # Raised whenever a site and a coordinator of different releases would misunderstand each other.
RECORD = "wardround"  # The one ConfigRecord of a Flower message.
_SCALE = 2.0**24
LARGEST_TOTAL = 2.0**62 / _SCALE


class Brief(Record):
    study: Study


class Task(NamedTuple):
    """The last three are digests of what travels beside the request."""

    name: str
    step: str
    view: str
    mask_group: str | None  # None for a relay.


class Request(Record):
    protocol: int = PROTOCOL
    run: str = Field(pattern="^[0-9a-f]{32}$")
    round: int
    brief: str
    fingerprint: str | None  # What the site said in its greeting.
    federation: str | None = None  # The digest of the mask group of all sites, once they share a key.
    tasks: list[Task]


class Failure(Record):
    code: str  # "refused" if a user can cure it, else "failed".
    message: str = Field(max_length=2000)


class Reply(Record):
    # One masked vector for each mask group, in order of first mention, and one record for each relay.
    sums: list[Words] = Field([])
    records: list[dict[str, Any] | None] = Field([])
    failure: Failure | None = None


def allowed_steps(study: Study) -> dict[str, type[Step]]:
    """Everything that a site answers in this study."""
    steps: list[type[Step]] = [Greet, KeyPart, SealKey, Describe, Survey, Histograms]
    steps += [CohortSizes, CohortDigest, Exclusions] if study.recipe.selects else []
    steps += [RareLevels, LevelCounts, ValueSums, RowsUpTo, RareByOutcome, SumsByOutcome, CountLevels]
    judging: list[type[Step]] = [
        RareClasses,
        ClassRows,
        ScoreCounts,
        TailCounts,
        MetricSums,
        OwnMetrics,
        RareBands,
        BandCounts,
    ]
    steps += [FollowUpCounts] if any(target.event for target in study.targets.values()) else []
    judging += [TestedFollowUp, RankMoments, RiskGroupFollowUp] if study.outcome.event else []
    if study.validation.scheme == "external":
        steps += [*judging, Recalibration]
    else:
        arms = study.arms() if study.comparison.arms else []
        kinds = sorted({study.model.kind, *(arm.study.model.kind for arm in arms)})
        steps += [CorrelatedPairs, MeasureFidelity, *(step for kind in kinds for step in family(kind).steps)]
        steps += [ExpectedEvents] if study.outcome.event else []
        steps += [*judging, ContributionSums, UntaughtLevels]
    return {step.name(): step for step in steps}


def to_fixed_point(values: Floats, sites: int) -> Words:
    """Integers add up exactly and in any order. The limit keeps the total of all sites from wrapping."""
    limit = LARGEST_TOTAL / sites
    if not (np.abs(values) < limit).all():
        raise Refusal(
            f"a sum is not finite or exceeds {limit:.1e}, the most that can be added under masks. "
            "Look for extreme values, and declare a `range` for their variable or lower the learning rate."
        )
    return np.rint(values * _SCALE).astype(np.int64).view(np.uint64)


def from_fixed_point(total: Words) -> Floats:
    return total.view(np.int64) / _SCALE
