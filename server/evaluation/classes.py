"""What an evaluation finds, and its first round's count of the test patients in each class and subgroup."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.evaluation.counts import ClassRows, RareClasses
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.own import SiteScores
from wardround.common.evaluation.terms import Reference, SummedMetrics
from wardround.common.privacy.floor import Size
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.statistics.histograms import SURE, share_out
from wardround.common.statistics.layout import TargetScale
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.results.file import Json


@dataclass
class Evaluation:
    outcome: TargetScale
    counts: Floats  # (1 + subgroups, classes): rows, overall first. Each variable's subgroups add up to that.
    enough: Flags  # Likewise: whether they meet the floor.
    sizes: Ints  # The `Size` of all test patients, and of each subgroup.
    # The test rows for each one that a masked count takes in. Over 1 where some patients have unusually many.
    uplift: float
    outlines: list[list[Outline]] = field(default_factory=list)  # By run. Empty if every metric is hidden.
    references: list[Reference] = field(default_factory=list)  # Of the runs that differ.
    contrasts: list[SummedMetrics] = field(default_factory=list)
    subgroups: list[SummedMetrics] = field(default_factory=list)
    sites: dict[str, SiteScores] = field(default_factory=dict)  # Those that gave figures of their own.
    bands: list[list[Json]] = field(default_factory=list)  # By run.
    risk_groups: list[list[Json]] = field(default_factory=list)  # Of the first run, by horizon.


def count_classes(setup: EvaluationSetup) -> Plan[Evaluation]:
    layout, groups = setup.layout, 1 + sum(setup.subgroups)
    classes = len(layout.outcome.shares) or 1
    bounds = layout.outcome.outcome_type.class_bounds(layout)
    by_class = RareClasses(floor=setup.floor, size=groups * classes, tells_none=False, classes=classes)
    in_all = RareClasses(
        floor=setup.floor, size=groups, tells_none=setup.tells_none and not setup.partial, classes=1
    )
    steps = by_class, in_all, ClassRows(subgroups=groups - 1, bounds=bounds)
    (tested,), (sized,), (counts,) = yield [Sum(step, setup.views, tuple(setup.views)) for step in steps]
    enough, sizes = (by_class.read(tested) == Size.ENOUGH).reshape(groups, classes), in_all.read(sized)

    rows, counted = sum(setup.rows.values()), max(counts[0, 0].sum(), 1)
    rows = counted if setup.partial else rows
    uplift = (
        rows / counted if rows - counted > SURE * noise_of(len(setup.views)) * np.linalg.norm(bounds) else 1
    )
    counts = uplift * counts

    # A hidden count is taken to be half the floor, so that the others, which add up to the total, do not tell it.
    assumed = np.where(sizes[:, None] == Size.NONE, 0, setup.floor // 2) * ~enough
    assumed[sizes == Size.FEW] //= classes

    def fit(cells: tuple[int | slice, int | slice], total: float) -> None:
        own, shown = counts[0][cells], enough[cells]
        own[shown] = np.maximum(share_out(own[shown], total - assumed[cells].sum()), setup.floor)
        own[~shown] = assumed[cells][~shown]
        if not shown.any() and own.any():  # The total is itself a guess, and its parts must not exceed it.
            own[own > 0] = share_out(own[own > 0], total)

    fit((0, slice(None)), round(rows))
    if setup.classes is not None and not setup.partial:
        counts[0, 0] = setup.classes
    for end, size in zip(np.cumsum(setup.subgroups) + 1, setup.subgroups, strict=True):
        for k in range(classes):
            fit((slice(end - size, end), k), counts[0, 0, k])
    return Evaluation(layout.outcome, counts[0], enough, sizes, uplift)
