"""Finding out how each column is distributed among some sites' patients, from noisy masked counts alone.

The first round counts in bands that suit any number. The second divides the bands that hold patients.
"""

from dataclasses import dataclass

import numpy as np

from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.groups import Groups, group_starts
from wardround.common.statistics.histograms import SURE, TAIL_SURE, occupied, without_thin_tails
from wardround.common.statistics.survey import COARSE_EDGES, ROWS_EACH, STEPS, Histograms, Survey, code_counts
from wardround.common.study.variables import DEFAULT_FLOOR

PATIENTS_A_CELL, FEWEST_CELLS, MOST_CELLS = 4, 16, 160  # For the second round's bands.
# Further edges beyond the patients that were found, in units of their range.
TAILS = np.array([0.25, 0.75, 2])
CROWDED = 4  # A number with nearly all its patients in so few cells side by side gets another round,
MOST_TURNS = 4  # up to this many.
FREQUENT = 0.02  # The share of patients who may count for less than all their rows,
UNUSUAL = 0.2  # and in training the share of those outside the commonest class.


@dataclass
class Surveyed:
    columns: list[Groups]  # In patients. Empty where too few have a value.
    missing: list[float]  # The share of rows.
    holding: list[float]  # Of the rows of a patient who has the value, the share that hold it.
    steps: list[float]  # In which each number is written down, or 0.
    most_rows: float  # That all but the most frequent patients have,
    most_rarer_rows: float  # and the same of the rows outside the commonest class.
    usual_rarer_rows: float  # That most of the patients who have such rows have.


def survey(
    levels: list[int], view: Whole, sites: tuple[str, ...], floor: int, turns: int = MOST_TURNS
) -> Plan[Surveyed]:
    """`turns` is the most rounds after the first. With none, a number is known only in wide bands."""
    noise, least = noise_of(len(sites)), max(floor, DEFAULT_FLOOR)  # Noise drowns fewer.
    [(by_level, bands, finer, more_rows)] = yield [Sum(Survey(levels=levels), view, sites)]
    columns = []
    missing = []
    known = []
    holding = []
    for patients, shares in (own.T for own in np.split(by_level[0], np.cumsum(code_counts(levels))[:-1])):
        shares = np.where(patients >= least, np.maximum(shares, patients / 100), 0)
        found = np.flatnonzero(shares[1:])
        columns.append(Groups(means=found, rows=shares[1:][found]))
        missing.append(float(shares[0] / (shares.sum() or 1)))
        known.append(float(patients[1:].sum()))
        holding.append(float(shares[1:].sum() / max(patients[1:].sum(), 1)))

    numbers, steps = np.flatnonzero(np.array(levels) == 0).tolist(), [0.0] * len(levels)
    pending = {}
    for j, counts, uneven in zip(numbers, bands[0], finer[0], strict=True):
        steps[j] = next((step for step, count in zip(STEPS, uneven, strict=True) if count < SURE * noise), 0)
        if columns[j].total and not turns:
            columns[j] = _groups(COARSE_EDGES, counts * occupied(counts, noise), noise)
        elif columns[j].total:
            pending[j] = _divide(COARSE_EDGES, counts, noise, steps[j], known[j])
    for turn in range(1, turns + 1):
        if not pending:
            break
        asked, pending = pending, {}
        [(totals,)] = yield [Sum(Histograms(columns=list(asked), edges=list(asked.values())), view, sites)]
        ends = np.cumsum([len(edges) + 1 for edges in asked.values()])
        for (j, edges), counts in zip(asked.items(), np.split(totals.ravel(), ends[:-1]), strict=True):
            columns[j] = _groups(edges, without_thin_tails(counts, noise), noise)
            if turn < turns and _crowded(edges, counts, noise, steps[j]):
                pending[j] = _divide(edges, counts, noise, steps[j], known[j])

    more, rarer = more_rows[0]
    most_rows = _most_rows(more, FREQUENT * max(known), noise)
    excused = 0, UNUSUAL * rarer[0]
    return Surveyed(
        columns,
        missing,
        holding,
        steps,
        most_rows,
        *(min(_most_rows(rarer, n, noise), most_rows) for n in excused),
    )


def between_steps(edges: Floats, step: float) -> Floats:
    """Edges that divide the values as these do, each halfway between two that can occur."""
    if not step:
        return np.unique(edges)
    return np.unique((np.floor((edges + 1e-12 * np.abs(edges)) / step) + 0.5) * step)


def _closed(edges: Floats) -> Floats:
    """With ends for the two open cells."""
    return np.pad(edges, 1, "reflect", reflect_type="odd")


def _divide(edges: Floats, counts: Floats, noise: float, step: float, patients: float) -> Floats:
    """New edges, which cut each cell that holds patients into pieces by its share of them."""
    held, ends = occupied(counts, noise), _closed(edges)
    if not held.any():  # So few are spread thinly around the fullest stretch.
        held = np.abs(np.arange(len(counts)) - np.convolve(counts, np.ones(9), "same").argmax()) <= 4
    cells = np.clip(patients / PATIENTS_A_CELL, FEWEST_CELLS, MOST_CELLS)
    low = ends[:-1][held]
    high = ends[1:][held]
    shares = np.maximum(counts[held], 1)
    # The cell around 0 holds that one value.
    pieces = np.where(low * high < 0, 1, np.ceil(cells * shares / shares.sum())).astype(int)
    within = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    cuts = np.repeat(low, pieces) + within * np.repeat((high - low) / pieces, pieces)
    reach = TAILS * max(high[-1] - low[0], step)
    return between_steps(np.r_[low[0] - reach, cuts, high, high[-1] + reach], step)


def _crowded(edges: Floats, counts: Floats, noise: float, step: float) -> bool:
    """As with calendar years, which vary little for their size."""
    full = np.flatnonzero(counts > max(SURE * noise, counts.sum() / 50))
    if not len(full) or np.ptp(full) >= CROWDED or counts[full].sum() < 0.9 * counts.sum():
        return False
    ends, fullest = _closed(edges), counts.argmax()
    return bool(ends[fullest + 1] - ends[fullest] > max(1.5 * step, 1e-9 * abs(ends[fullest]), 2.0**-58))


def _groups(edges: Floats, counts: Floats, noise: float) -> Groups:
    """Thin cells join the next, since they may hold nothing but noise."""
    starts, ends = group_starts(counts, TAIL_SURE * noise), _closed(edges)
    if not len(starts):
        return Groups.pool([])
    weights = counts**2  # Which keeps a common value where it is, whatever the noise beside it.
    means = np.add.reduceat(weights * (ends[1:] + ends[:-1]) / 2, starts) / np.add.reduceat(weights, starts)
    return Groups(means=means, rows=np.add.reduceat(counts, starts))


def _most_rows(more: Floats, excused: float, noise: float) -> float:
    """`more` has the patients with more rows than each of ROWS_EACH."""
    few = more <= max(TAIL_SURE * noise, excused)
    return float(max(ROWS_EACH[few.argmax() if few.any() else -1], 1))
