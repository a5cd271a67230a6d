"""Table 1 by outcome. A cell under the floor is hidden, and the cells that would give it back carry noise."""

from collections.abc import Collection

import numpy as np

from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.statistics.by_group import RareByOutcome, SumsByOutcome
from wardround.common.statistics.characteristics import EXACT, NOISY, SKIP
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.layout import moments, usual_values
from wardround.common.statistics.survey import code_counts
from wardround.common.study.study import Study
from wardround.server.study.characteristics import ANALYSED, ColumnSummary, code_shares
from wardround.server.study.survey import Surveyed

MOST_CLASSES = 10


def by_outcome(
    study: Study,
    sites: tuple[str, ...],
    floor: int,
    sizes: list[Ints],
    surveyed: Surveyed,
    pointed: Collection[str],
) -> Plan[tuple[list[float | None], dict[str, list[ColumnSummary]]]]:
    """Each input's mean square about the survey's centre over everyone, and its summary in each class.

    With a class under the floor there is none, since the others and the total would give it back.
    """
    levels = [len(variable.labels) for variable in study.variables.values()]
    labels = (
        study.outcome.labels
        if Size.FEW not in sizes[-1] and len(study.outcome.labels) <= MOST_CLASSES
        else []
    )
    present = np.append(True, sizes[-1][1 : 1 + len(labels)] == Size.ENOUGH)
    guesses = [g if g.total else Groups.exact(np.zeros(1)) for g in surveyed.columns[: len(levels)]]
    ends = np.cumsum(code_counts(levels))
    usual = np.array([usual_values(guess) for guess in guesses])
    size = len(present) * (ends[-1] + len(levels))
    test = RareByOutcome(
        floor=floor, size=size, tells_none=False, levels=levels, classes=len(labels), usual=usual
    )
    [(totals,)] = yield [Sum(test, ANALYSED, sites)]
    *enough, varied = np.split(test.read(totals).reshape(len(present), -1) == Size.ENOUGH, ends, axis=1)

    counting, adding = [], np.full((len(present), len(levels), 2), SKIP)
    for j, name in enumerate(study.variables):
        counting.append(
            _how(sizes[j], enough[j], present, code_shares(surveyed, j, levels[j]), name in pointed)
        )
        if levels[j] or name in pointed or len(guesses[j].means) < 2 or not varied[0, j]:
            continue
        adding[0, j, 1] = NOISY if Size.FEW in sizes[j] else EXACT
        if varied[present, j].all():
            adding[1:, j] = counting[j][1:, 1, None]
    centres, spreads = np.array([moments(guess) for guess in guesses]).T
    step = SumsByOutcome(
        levels=levels, counting=np.hstack(counting), adding=adding, centres=centres, spreads=spreads
    )
    [(counts, sums)] = yield [Sum(step, ANALYSED, sites)]
    sums = sums.reshape(adding.shape)

    classes: dict[str, list[ColumnSummary]] = {}
    for k in np.flatnonzero(present)[1:]:
        columns = zip(np.split(counts[0, k], ends[:-1]), counting, sizes, strict=False)
        classes[labels[k - 1]] = [_counts(own, how[k], size, floor) for own, how, size in columns]
        for j in np.flatnonzero(adding[k, :, 0] != SKIP).tolist():
            column = classes[labels[k - 1]][j]
            column.mean = float(centres[j] + spreads[j] * sums[k, j, 0] / (column.counts[1] or 1))
            column.add_spread(float(spreads[j] ** 2 * sums[k, j, 1]), float(centres[j]))
    squares = zip(spreads**2 * sums[0, :, 1], adding[0, :, 1], strict=True)
    return [None if how == SKIP else float(total) for total, how in squares], classes


def _how(sizes: Ints, enough: Flags, present: Flags, shares: Floats, pointed: bool) -> Ints:
    """(everyone and each class, codes) for one variable."""
    how = np.where(enough & present[:, None], EXACT, SKIP)
    thin = (sizes != Size.NONE) & ~enough[present].all(axis=0)
    if thin.any() or pointed:
        shields = thin | pointed
        shields[np.where(thin | (sizes == Size.NONE), -1, shares).argmax()] = True
        how[(how == EXACT) & shields] = NOISY
    how[0] = SKIP
    return how


def _counts(counts: Floats, how: Ints, sizes: Ints, floor: int) -> ColumnSummary:
    shown = [
        0 if size == Size.NONE else None if way == SKIP else max(round(count), floor)
        for count, way, size in zip(counts, how, sizes, strict=True)
    ]
    return ColumnSummary(shown, np.flatnonzero(how == NOISY).tolist())
