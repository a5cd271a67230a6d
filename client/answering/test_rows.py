"""Predictions for a site's real test rows, each from a model that has not seen it."""

import numpy as np

from wardround.client.answering.prepared import Prepared
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.protocol.records import Flags
from wardround.common.survival.times import EVENT


def scored_rows(data: Prepared, view: Scoring, key: bytes | None) -> Scored:
    """`key` is the one that all sites share."""
    study = data.study
    predictions = np.zeros((len(view.runs), len(data.y), len(view.at) or study.outcome.outputs))
    thresholds, rows = np.zeros(predictions.shape[:2]), np.zeros(len(data.y), bool)
    for run, models in enumerate(view.runs):
        for model in models:
            tested = data.labelled & data.in_part(model.test, key=key) if model.test else data.labelled
            predictions[run, tested] = model.predictor.predict(
                data.take(tested)[:, study.places.inputs], view.at
            )
            thresholds[run, tested] = view.threshold or model.predictor.threshold or 0
            rows |= tested
    lacking = 0
    if view.rival:
        theirs = view.rival.predictions(data.extras[:, view.rival.index])
        predictions, thresholds = np.array(np.broadcast_arrays(predictions[0], theirs)), thresholds[[0, 0]]
        lacking = data.patients[rows & np.isnan(theirs[:, 0])].count
        rows &= ~np.isnan(theirs[:, 0])
    is_open = not data.under_floor and data.rare_class is None
    if (rows != data.labelled).any():
        sides = [data.y == 0, data.y == 1] if study.outcome.outcome_type.has_events else [rows]
        # Figures with and without the few who lack a comparator would differ by just those few.
        is_open &= (
            all(data.patients[rows & side].count >= data.floor for side in sides)
            and not 0 < lacking < data.floor
        )
    times = study.places.spans[0].times(data.values).take(rows)
    if view.at:  # Its figures at the first horizon must rest on enough patients too.
        sides = [times.had(EVENT, view.at[0]), times.at_risk(view.at[0])]
        is_open &= all(data.patients[rows][side].count >= data.floor for side in sides)
    return Scored(
        outcome_type=study.outcome.outcome_type,
        y=(data.y[rows] - view.centre) / view.unit,
        patients=data.patients[rows],
        predictions=(predictions[:, rows] - view.centre) / view.unit,
        thresholds=thresholds[:, rows],
        subgroups=np.empty((0, rows.sum()), bool) if view.rival else _subgroups(data, rows),
        open=is_open,
        floor=data.floor,
        times=times,
        at=np.array(view.at),
        horizons=len(study.outcome.horizons),
    )


def _subgroups(data: Prepared, rows: Flags) -> Flags:
    study = data.study
    members = [np.empty((0, rows.sum()), bool)]
    for name, levels in study.subgroup_levels().items():
        column = data.values[rows, list(study.variables).index(name)]
        level = np.digitize(column, study.subgroups[name]) if study.subgroups[name] else column
        level = np.where(np.isnan(column), len(levels), level).astype(int)
        members.append(level == np.arange(len(levels) + 1)[:, None])
    return np.concatenate(members)
