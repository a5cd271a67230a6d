"""The saved model's importances and effect shapes, from all training sites' sums."""

from typing import Any

import numpy as np

from wardround.common.models.predictor import Predictor
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.importance import ContributionSums
from wardround.common.statistics.layout import Grid, Layout
from wardround.common.study.study import Study
from wardround.server.study.folds import Fold

MOST_ROWS = 10_000  # Of all sites together; more would not change the picture.
MOST_CELLS = 2_000_000  # Rows times variables.
EFFECTS, POINTS = 12, 12  # So many variables get an effect shape, of so many points.
EXAMPLES = 300  # Made-up patients, who show how large a contribution can be.
ROOM = 1.5  # Real patients' contributions count up to so many times the examples' largest.
SPARE = 2  # Standard deviations of noise by which a point must clear the floor.


def explain(
    study: Study, predictor: Predictor, layout: Layout, fold: Fold, floor: int
) -> Plan[list[dict[str, Any]]]:
    """The variables, most important first, with an effect shape for the leading ones."""
    sites = fold.train
    edges = [edges[len(edges) // POINTS // 2 :: len(edges) // POINTS + 1] for edges in layout.grid.edges]
    rows = min(MOST_ROWS, MOST_CELLS // len(edges)) // len(sites)
    levels = [len(variable.labels) for variable in study.variables.values()]  # Ordered ones too, one by one.
    grid = Grid(
        levels=levels, edges=[own[: 0 if count else None] for own, count in zip(edges, levels, strict=True)]
    )
    largest = np.abs(predictor.contributions(layout.examples(EXAMPLES))).max(axis=(0, 2))
    reach = ROOM * np.maximum(largest, largest.max() / 1000) + 1e-300
    step = ContributionSums(
        predictor=predictor, grid=grid, reach=reach, most_rows=max(rows, 200), rows_each=layout.most_rows
    )
    [(totals, by_code)] = yield [Sum(step, Whole(without=fold.part), sites)]
    totals, by_code = totals.ravel(), by_code.reshape(len(edges), -1, 2)
    sizes = reach * np.maximum(totals[:-1], 0) * (largest > 0) / max(totals[-1], 1)
    least = floor + SPARE * noise_of(len(sites)) * layout.most_rows
    found, variables = [], list(study.variables.items())
    for place, j in enumerate(np.argsort(-sizes, kind="stable")):
        name, variable = variables[j]
        entry = {
            "variable": name,
            "importance": sizes[j],
            "share": sizes[j] / (sizes.sum() or 1),
            "effect": [],
        }
        if place < EFFECTS and sizes[j] > 0 and predictor.outcome.outputs == 1:
            centres, shares = layout.scales[j].centres[1:], layout.scales[j].shares[1:]
            coarse = np.searchsorted(edges[j], centres)
            mass, moment = (np.bincount(coarse, w, len(edges[j]) + 1) for w in (shares, shares * centres))
            places = variable.labels or [m / w if w else None for m, w in zip(moment, mass, strict=True)]
            entry["effect"] = [
                # A share to two digits, since an exact count could give back one that is hidden.
                {
                    "at": at,
                    "share": float(f"{count / totals[-1]:.2g}"),
                    "contribution": reach[j] * total / count,
                }
                for code, (at, (count, total)) in enumerate(zip([None, *places], by_code[j], strict=False))
                if count >= least and (at is not None or code == 0)
            ]
        found.append(entry)
    return found
