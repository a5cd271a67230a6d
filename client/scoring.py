"""Predictions for a site's real test rows, each from a model that has not seen it."""

import numpy as np

from wardround.client.prepared import Prepared
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.records import Flags, Floats


def scored_rows(data: Prepared, view: Scoring) -> Scored:
    study, rows = data.study, data.labelled
    predictions = np.zeros((len(view.runs), len(rows), study.outcome.outputs))
    thresholds = np.zeros((len(view.runs), len(rows)))
    for run, models in enumerate(view.runs):
        for model in models:
            tested = rows & data.in_part(model.test) if model.test else rows
            predictions[run, tested] = model.predictor.predict(data.take(tested)[:, : len(study.variables)])
            thresholds[run, tested] = model.predictor.threshold or 0
    return Scored(
        task=study.outcome.type,
        floor=data.floor,
        y=data.y[rows],
        counted=data.counted[rows],
        patient=data.patient[rows],
        predictions=predictions[:, rows],
        thresholds=thresholds[:, rows],
        subgroups=_subgroups(data),
    )


def _subgroups(data: Prepared) -> Flags:
    study, rows = data.study, data.labelled
    members = [np.empty((0, rows.sum()), bool)]
    for name, levels in study.subgroup_levels().items():
        column = data.values[rows, list(study.variables).index(name)]
        level = np.digitize(column, study.subgroups[name]) if study.subgroups[name] else column
        level = np.where(np.isnan(column), len(levels), level).astype(int)
        members.append(_above_floor(level == np.arange(len(levels))[:, None], data.counted[rows], data.floor))
    return np.concatenate(members)


def _above_floor(cells: Flags, counted: Floats, floor: int) -> Flags:
    """Empty the small subgroups. What no subgroup covers must meet the floor too, since the total gives it back."""
    cells = cells & ((cells * counted).sum(axis=1) >= floor)[:, None]
    uncovered = ~cells.any(axis=0)
    if uncovered.any() and (short := int(floor - counted[uncovered].sum())) > 0:
        largest = cells[(cells * counted).sum(axis=1).argmax()]
        patients = np.random.default_rng(0).permutation(np.flatnonzero(largest & (counted > 0)))
        largest[patients[:short] if len(patients) >= floor + short else largest] = False
    return np.asarray(cells)
