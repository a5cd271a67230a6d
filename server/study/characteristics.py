"""The table of patient characteristics: exact where a count meets the floor in total, and hidden where it does not."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from wardround.common.errors import InputError
from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum, both
from wardround.common.protocol.records import Floats, Ints
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.characteristics import EXACT, NOISY, SKIP, LevelCounts, RareLevels, ValueSums
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.layout import moments
from wardround.common.statistics.survey import code_counts
from wardround.common.study.study import Study
from wardround.server.study.quartiles import TURNS, find_quartiles
from wardround.server.study.shielding import shielding_count
from wardround.server.study.survey import Surveyed

ANALYSED = Whole(labelled=True)
SPARE = 2  # Patients by which a count that only noise protects must clear the floor.


@dataclass
class ColumnSummary:
    counts: list[int | None]  # Rows by code: missing, then each level or "known". None is under the floor.
    approximate: list[int]  # The codes whose counts carry noise, as does the one that shields those.
    mean: float | None = None
    quartiles: list[float] | None = None
    rough_mean: bool = False
    sd: float | None = None

    def add_spread(self, squares: float, centre: float) -> None:
        """From the sum of squares about `centre`."""
        if self.mean is not None and (rows := self.counts[1] or 0) > 1:
            self.sd = (max(squares - rows * (self.mean - centre) ** 2, 0) / (rows - 1)) ** 0.5


@dataclass
class Characteristics:
    rows: int
    patients: int
    columns: list[ColumnSummary] = field(default_factory=list)  # The inputs, and then the outcome.


def _levels(study: Study) -> list[int]:
    return [len(column.labels) for column in (*study.variables.values(), study.outcome)]


def level_sizes(
    study: Study, sites: tuple[str, ...], floor: int, pointed: Collection[str] = ()
) -> Plan[list[Ints]]:
    """For each input and the outcome, the `Size` of each code. Refuses an outcome that cannot be learned."""
    counts = code_counts(_levels(study))
    untested = [j for j, name in enumerate(study.variables) if name in pointed]
    step = RareLevels(
        floor=floor, size=sum(counts), tells_none=True, levels=_levels(study), untested=untested
    )
    [(totals,)] = yield [Sum(step, ANALYSED, sites)]
    sizes = np.split(step.read(totals), np.cumsum(counts)[:-1])
    all_events = study.outcome.event and sizes[-1][-1]  # Their times still differ.
    if study.outcome.labels and np.count_nonzero(sizes[-1]) == 1 and not all_events:
        raise InputError(
            f"The outcome `{study.outcome.predicted}` has one class only, at all sites together. "
            "Check its `positive` values or `levels` in the study."
        )
    if Size.ENOUGH not in sizes[-1]:
        raise InputError(f"All sites together have too few patients with an outcome, for a floor of {floor}.")
    return sizes


def characteristics(
    study: Study,
    sites: tuple[str, ...],
    floor: int,
    sizes: list[Ints],
    surveyed: Surveyed,
    pointed: Collection[str] = (),
    turns: int = TURNS,
) -> Plan[Characteristics]:
    """Every figure of a `pointed` column carries noise."""
    levels = _levels(study)
    rough = {j for j, name in enumerate(study.variables) if name in pointed}
    how = [
        np.full(len(own), NOISY) if j in rough else _how(own, surveyed, j, levels[j])
        for j, own in enumerate(sizes)
    ]
    numbers = [j for j, count in enumerate(levels[:-1]) if not count and sizes[j][1] == Size.ENOUGH]
    guesses = [
        surveyed.columns[j] if surveyed.columns[j].total else Groups.exact(np.zeros(1)) for j in numbers
    ]
    centres, spreads = np.reshape([moments(guess) for guess in guesses], (-1, 2)).T
    # Where a formula gives nearly everyone the same value, an exact mean would give the value of the others.
    derived = [bool(variable.formula) for variable in study.variables.values()]
    limited = [j for j in numbers if j in rough or (derived[j] and len(surveyed.columns[j].means) < 2)]
    ways = np.array([how[j][1] for j in numbers])
    adding = ValueSums(columns=numbers, centres=centres, spreads=spreads, how=ways, limited=limited)
    counting = LevelCounts(levels=levels, how=np.concatenate(how))

    def count() -> Plan[tuple[Floats, Floats, Floats]]:
        (counts, totals), (sums,) = yield [Sum(step, ANALYSED, sites) for step in (counting, adding)]
        return counts.ravel(), totals.ravel(), sums.ravel()

    located = [j for j in numbers if surveyed.columns[j].total]
    (counts, totals, sums), quartiles = yield from both(
        count(), find_quartiles(located, surveyed, ANALYSED, sites, turns)
    )
    found = Characteristics(round(totals[0]), round(totals[1]))
    for own, size, asked in zip(
        np.split(counts, np.cumsum(code_counts(levels))[:-1]), sizes, how, strict=True
    ):
        found.columns.append(_column(own, size, asked, found.rows, floor))
    for j, centre, spread, total in zip(numbers, centres, spreads, sums, strict=True):
        column = found.columns[j]
        if column.counts[1]:
            column.mean = float(centre + spread * total / column.counts[1])
            column.quartiles, column.rough_mean = quartiles.get(j), j in limited
    return found


def _how(sizes: Ints, surveyed: Surveyed, column: int, levels: int) -> Ints:
    how = np.where(sizes == Size.FEW, SKIP, EXACT)
    if Size.FEW in sizes and Size.ENOUGH in sizes:
        how[np.where(sizes == Size.ENOUGH, code_shares(surveyed, column, levels), -1).argmax()] = NOISY
    return how


def code_shares(surveyed: Surveyed, column: int, levels: int) -> Floats:
    """Roughly: of missing values, and then of each level or of the known ones."""
    groups, missing = surveyed.columns[column], surveyed.missing[column]
    known = np.bincount(groups.means.astype(int), groups.rows, levels) if levels else np.ones(1)
    return np.append(missing, (1 - missing) * known / (known.sum() or 1))


def _column(counts: Floats, sizes: Ints, how: Ints, rows: int, floor: int) -> ColumnSummary:
    shown: list[int | None] = [None if way == SKIP else round(n) for n, way in zip(counts, how, strict=True)]
    if NOISY not in how:
        return ColumnSummary(shown, [])
    if (how == NOISY).all():
        shown = [n if n and n >= floor + SPARE else None for n in shown]
        return ColumnSummary([n and min(n, rows) for n in shown], [code for code, n in enumerate(shown) if n])
    shield, hidden = int(how.argmax()), [(1, floor - 1)] * int((sizes == Size.FEW).sum())
    left = rows - round(counts[how == EXACT].sum())
    shown[shield] = max(shielding_count(left, counts[shield], hidden), floor)
    return ColumnSummary(shown, [shield])
