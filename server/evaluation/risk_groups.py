"""Test patients in groups by their predicted risk, each with a life table: its curve, and its calibration."""

from dataclasses import replace

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.terms import Reference
from wardround.common.outcomes.links import sigmoid
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats
from wardround.common.survival.life_table import LifeTable
from wardround.common.survival.tested import RiskGroupFollowUp
from wardround.server.evaluation.bands import BEYOND, band_edges
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.results.file import Json

GROUPS = 5
INTERVALS, EVENTS_AN_INTERVAL = 10, 40  # Each interval adds its noise to a curve, so they are few.
SPARE = 2  # Times the floor that a group is expected to have, of cases and of others.


def curve(table: LifeTable, floor: int, rows: float | None) -> Json:
    """As far as the floor's worth of patients are at risk. `rows` are at risk at the start, if that is known."""
    followed = [k for k in range(1, len(table.edges) - 1) if table.remaining(k) >= floor]
    shown = range(1, max(followed, default=0) + 1)
    estimates = [table.estimate(k).interval() for k in shown]
    ends = {
        end: np.maximum.accumulate([0.0, *(each[end] or 0 for each in estimates)])
        for end in ("value", "low", "high")
    }
    left = np.array([table.remaining(k) for k in shown])
    left = np.minimum.accumulate(left.clip(max=rows)) if rows else left  # Only late entries can add to it.
    return {
        "time": table.edges[: len(shown) + 1].tolist(),
        **{end: values.round(4).tolist() for end, values in ends.items()},
        "at_risk": [rows and round(rows), *(round(n) if n >= floor else None for n in left.tolist())],
    }


def risk_groups(
    setup: EvaluationSetup,
    everyone: LifeTable,
    rough: list[list[Outline]],
    references: list[Reference],
    uplift: float,
) -> Plan[list[list[list[Json]]]]:
    """For each run and horizon, its groups from the lowest risk up."""
    assert setup.grid
    horizons, events = setup.examples.at[: setup.examples.horizons], everyone.events()
    count = int(np.clip(events[-1] / EVENTS_AN_INTERVAL, 3, INTERVALS))
    inner = everyone.edges[events.searchsorted(events[-1] * np.arange(1, count + 1) / (count + 0.2))]
    edges = np.unique([*everyone.edges[[0, -1]], *inner, *horizons])
    cuts = np.full((len(rough), len(horizons), GROUPS - 1), BEYOND)
    known = [each.placements.outlines if each.placements else {} for each in references]
    for run, outlines in enumerate(known):
        for j, outline in outlines.items():
            cuts[run, j] = band_edges(outline, SPARE * uplift * setup.floor, GROUPS)
    step = RiskGroupFollowUp(
        edges=edges, most_rows=setup.layout.most_rows, competing=setup.grid.competing, cuts=cuts
    )
    [(counts,)] = yield [Sum(step, setup.views, tuple(setup.views))]
    counts = uplift * counts.reshape(*cuts.shape[:2], GROUPS, -1, 6)

    def groups(run: int, j: int) -> list[Json]:
        tables = [replace(everyone, edges=edges, counts=own) for own in counts[run, j]]
        return _groups(rough[run][j], cuts[run, j], tables, horizons[j], setup)

    return [
        [groups(run, j) if j in own else [] for j in range(len(horizons))] for run, own in enumerate(known)
    ]


def _groups(
    scores: Outline, cuts: Floats, tables: list[LifeTable], horizon: float, setup: EvaluationSetup
) -> list[Json]:
    assert setup.grid
    group, rows, found = cuts.searchsorted(scores.points), scores.at_points(scores.counts)[0], []
    ends = [0.0, *sigmoid(cuts[cuts < BEYOND]).tolist(), 1.0]
    for i, table in enumerate(tables[: len(ends) - 1]):
        size = max(float(table.counts[:, :3].sum()), setup.floor)
        observed = table.estimate(int(table.edges.searchsorted(horizon)))
        predicted = np.average(sigmoid(scores.points), weights=(group == i) * rows + 1e-12)
        # A risk of 0 or 1 would tell of every patient in the group.
        observed = observed._replace(value=float(np.clip(observed.value, 1 / size, 1 - 1 / size)))
        band = {"rows": round(size), "predicted": float(predicted), "observed": observed.interval()}
        drawn = curve(table, setup.floor, None if setup.grid.late_entry else size)
        found.append({"risks": ends[i : i + 2], "band": band, "curve": drawn})
    return found
