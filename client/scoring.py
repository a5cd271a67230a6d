"""Predictions for a site's real test rows, each from a model that has not seen it."""

import numpy as np

from wardround.client.prepared import Prepared
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.floor import hidden_cells
from wardround.common.records import Flags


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
        # Missing is a cell too: the subgroups' sums and the overall sums would give it back.
        cells = level == np.arange(len(levels) + 1)[:, None]
        hidden = hidden_cells((cells * data.counted[rows]).sum(axis=1), data.floor, cells.any(axis=1))
        members.append((cells & ~hidden[:, None])[:-1])
    return np.concatenate(members)
