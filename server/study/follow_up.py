"""Two rounds that give some patients' shared grid of time, and their life table on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardround.common.errors import InputError
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.groups import Groups
from wardround.common.study.variables import Target
from wardround.common.survival.life_table import FollowUpCounts, LifeTable
from wardround.common.survival.times import COMPETING, EVENT, Span
from wardround.server.study.survey import Surveyed

PATIENTS_A_CELL, FEWEST_CELLS, MOST_CELLS = 8, 6, 96  # Of the first round.
MOST_INTERVALS = 24
MOST_TIED = 0.12  # The share of patients whose events may share a time.
TIED_CELLS = 2.5  # The same in a small study, as so many cells' worth of patients.
ROOM = 1.1  # The grid ends at so many times the longest usual follow-up.


@dataclass
class FollowUp:
    fine: LifeTable  # On intervals that hold about as many patients each.
    table: LifeTable  # On the shared grid, whose intervals hold about as many events each.


def grid(inner: Floats, horizons: Sequence[float], start: float, end: float) -> Floats:
    """From `start` to `end`, with each horizon an edge. Any other edge close to one gives way."""
    end = max([end, *(ROOM * horizon for horizon in horizons)])
    start = min(start, min(horizons, default=end) / ROOM)
    rounded = np.array([float(f"{edge:.3g}") for edge in inner])
    apart = (np.abs(rounded[:, None] / np.array(horizons) - 1) > 0.02).all(axis=1)
    return np.unique([start, *rounded[apart & (rounded > start) & (rounded < end)], *horizons, end])


def even_edges(times: Groups, count: float) -> Floats:
    return times.quantile(np.arange(1, int(count)) / int(count))


def follow_up(
    target: Target,
    span: Span,
    surveyed: Surveyed,
    view: Whole,
    sites: tuple[str, ...],
    events_an_interval: int,
) -> Plan[FollowUp]:
    assert span.time is not None
    times = surveyed.columns[span.time]
    if not times.total or times.means[-1] <= 0:
        raise InputError(
            f"Too few patients have both a time above 0 and a value of `{target.event}`. "
            "Run `wardround check` on a site's table."
        )

    # Where all enter late, as by age, nothing is known of the time before. Risks count from the first entries.
    entries = surveyed.columns[span.entry].means if span.entry else ()
    start = max(float(f"{min(entries, default=0):.3g}"), 0)

    def ask(inner: Floats) -> Plan[LifeTable]:
        edges = grid(inner, target.horizons, start, ROOM * times.means[-1])
        step = FollowUpCounts(span=span, edges=edges, most_rows=surveyed.most_rows)
        [(counts,)] = yield [Sum(step, view, sites)]
        return LifeTable(edges, counts[0], noise_of(len(sites)) * surveyed.most_rows, bool(target.entry))

    cells = float(np.clip(times.total / PATIENTS_A_CELL, FEWEST_CELLS, MOST_CELLS))
    fine = yield from ask(even_edges(times, cells))
    usual = max(TIED_CELLS * times.total / cells, MOST_TIED * times.total)
    if fine.counts[:, EVENT].max() > usual + 3 * fine.noise:
        raise InputError(
            f"The times are too coarse for a survival outcome: over {MOST_TIED:.0%} of the "
            f"patients have `{target.event}` at "
            "about one and the same time. Give finer times, or use a binary outcome for the event by a fixed time."
        )
    events = fine.events(EVENT) + fine.events(COMPETING)
    count = int(np.clip(events[-1] / events_an_interval, 2, MOST_INTERVALS))
    return FollowUp(
        fine, (yield from ask(np.interp(events[-1] * np.arange(1, count) / count, events, fine.edges)))
    )


def require_horizons(target: Target, found: FollowUp, floor: int) -> None:
    table = found.table
    for horizon in target.horizons:
        if table.remaining(int(table.edges.searchsorted(horizon))) < floor:
            followed = [
                edge for k, edge in enumerate(found.fine.edges[1:], 1) if found.fine.remaining(k) >= 2 * floor
            ]
            longest = f" About {max(followed):g} is the longest that would do." if followed else ""
            raise InputError(
                f"Hardly any patient is followed for {horizon:g} {target.unit or 'units of time'}, so the risk by then "
                f"cannot be known. Choose earlier `outcome.horizons`, or check the unit of time.{longest}"
            )
