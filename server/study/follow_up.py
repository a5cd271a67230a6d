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
EVENTS_AN_INTERVAL, MOST_INTERVALS = 20, 24
ROOM = 1.1  # The grid ends at so many times the longest usual follow-up.


@dataclass
class FollowUp:
    fine: LifeTable  # On intervals that hold about as many patients each.
    table: LifeTable  # On the shared grid, whose intervals hold about as many events each.


def grid(inner: Floats, horizons: Sequence[float], end: float) -> Floats:
    """From 0 to the `end`, with each horizon an edge. Any other edge close to one gives way."""
    end = max([end, *(ROOM * horizon for horizon in horizons)])
    rounded = np.array([float(f"{edge:.3g}") for edge in inner])
    apart = (np.abs(rounded[:, None] / np.array(horizons) - 1) > 0.02).all(axis=1)
    return np.unique([0, *rounded[apart & (rounded > 0) & (rounded < end)], *horizons, end])


def even_edges(times: Groups, count: float) -> Floats:
    return times.quantile(np.arange(1, int(count)) / int(count))


def follow_up(
    target: Target, span: Span, surveyed: Surveyed, view: Whole, sites: tuple[str, ...]
) -> Plan[FollowUp]:
    assert span.time is not None
    times = surveyed.columns[span.time]
    if not times.total or times.means[-1] <= 0:
        raise InputError(
            f"Too few patients have both a time above 0 and a value of `{target.event}`. "
            "Run `wardround check` on a site's table."
        )

    def ask(inner: Floats) -> Plan[LifeTable]:
        edges = grid(inner, target.horizons, ROOM * times.means[-1])
        step = FollowUpCounts(span=span, edges=edges, most_rows=surveyed.most_rows)
        [(counts,)] = yield [Sum(step, view, sites)]
        return LifeTable(edges, counts[0], noise_of(len(sites)) * surveyed.most_rows)

    fine = yield from ask(even_edges(times, np.clip(times.total / PATIENTS_A_CELL, FEWEST_CELLS, MOST_CELLS)))
    events = fine.events(EVENT) + fine.events(COMPETING)
    count = int(np.clip(events[-1] / EVENTS_AN_INTERVAL, 2, MOST_INTERVALS))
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
