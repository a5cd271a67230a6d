"""Predictions for a site's real test rows, each from a model that has not seen it."""

import numpy as np

from wardround.client.answering.prepared import Prepared
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.protocol.records import Flags


def scored_rows(data: Prepared, view: Scoring, key: bytes | None) -> Scored:
    """`key` is the one that all sites share."""
    study, rows = data.study, data.labelled
    predictions = np.zeros((len(view.runs), len(rows), study.outcome.outputs))
    thresholds = np.zeros((len(view.runs), len(rows)))
    for run, models in enumerate(view.runs):
        for model in models:
            tested = rows & data.in_part(model.test, key=key) if model.test else rows
            predictions[run, tested] = model.predictor.predict(data.take(tested)[:, study.places.inputs])
            thresholds[run, tested] = model.predictor.threshold or 0
    return Scored(
        outcome_type=study.outcome.outcome_type,
        y=(data.y[rows] - view.centre) / view.unit,
        patients=data.patients[rows],
        predictions=(predictions[:, rows] - view.centre) / view.unit,
        thresholds=thresholds[:, rows],
        subgroups=_subgroups(data),
        open=not data.under_floor and data.rare_class is None,
    )


def _subgroups(data: Prepared) -> Flags:
    study, rows = data.study, data.labelled
    members = [np.empty((0, rows.sum()), bool)]
    for name, levels in study.subgroup_levels().items():
        column = data.values[rows, list(study.variables).index(name)]
        level = np.digitize(column, study.subgroups[name]) if study.subgroups[name] else column
        level = np.where(np.isnan(column), len(levels), level).astype(int)
        members.append(level == np.arange(len(levels) + 1)[:, None])
    return np.concatenate(members)
