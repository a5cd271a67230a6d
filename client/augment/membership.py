"""How well virtual rows tell the patients who were in the real table from those who were not.

A site has no outsiders to test. So each patient is scored twice: against the rows under test, which were
made with that patient, and against as many rows that were made without.
"""

from dataclasses import dataclass

import numpy as np

from wardround.client.augment import attacks
from wardround.client.augment.attacks import DENSITY_TESTS, DISTANCE_TESTS, VALUE_TESTS, NumberLine
from wardround.client.augment.classes import class_codes
from wardround.client.augment.cross_validation import CrossValidation
from wardround.client.augment.features import by_column
from wardround.client.quality.statistics import auc
from wardround.common.protocol.records import Floats, Ints

MAX_PATIENTS = 1_000  # tested, of all classes together and of the smallest

Scores = dict[str, Floats]  # by test


@dataclass(frozen=True)
class Membership:
    code: int | None  # the class tested, or None for all
    patients: int  # how many were tested
    aucs: dict[str, float]  # by test; over 0.5 where the rows are nearer to insiders than to outsiders

    @property
    def auc(self) -> float:
        """The best test by value or by distance. One that is reliably wrong tells as much, and counts too."""
        return max(self._either_way(VALUE_TESTS + DISTANCE_TESTS), default=0.5)

    @property
    def density_auc(self) -> float | None:
        return max(self._either_way(DENSITY_TESTS), default=None)

    def nearness(self, tests: tuple[str, ...] = VALUE_TESTS + DISTANCE_TESTS) -> float:
        """The best AUC of the guess that a patient near the virtual rows is an insider."""
        return max((self.aucs[name] for name in tests if name in self.aucs), default=0.5)

    @property
    def error(self) -> float:
        """The standard error of an AUC near 0.5, between two samples of this size."""
        return float((6 * self.patients) ** -0.5)

    def _either_way(self, tests: tuple[str, ...]) -> list[float]:
        return [max(area, 1 - area) for name, area in self.aucs.items() if name in tests]


def measure_membership(trial: CrossValidation, virtual: Floats, rare: int | None) -> list[Membership]:
    """For all imitated patients, and for the class `rare`. A group under the floor gets no result."""
    line = NumberLine(trial.columns, trial.features.column[trial.features.flags :])
    folds = [fold for fold in trial.folds if len(fold.virtual)]
    if not folds:
        return []
    groups = [None] if rare is None else [None, rare]
    probes = [{code: _one_row_each(trial, fold.unseen, code) for code in groups} for fold in folds]
    everyone = {code: np.concatenate([own[code] for own in probes]) for code in groups}
    inside = _scores(trial, line, everyone, virtual)
    outside = [_scores(trial, line, own, fold.virtual) for own, fold in zip(probes, folds, strict=True)]
    return [
        Membership(code, len(rows), _aucs([inside[code], *(part[code] for part in outside)], len(rows)))
        for code, rows in everyone.items()
        if len(rows) >= trial.floor
    ]


def _one_row_each(trial: CrossValidation, rows: Ints, code: int | None) -> Ints:
    rows = trial.rng.permutation(rows if code is None else rows[trial.codes[rows] == code])
    first = np.unique(trial.classes.patient[rows], return_index=True)[1]
    return rows[np.sort(first)[: MAX_PATIENTS // len(trial.folds)]]


def _scores(
    trial: CrossValidation, line: NumberLine, probes: dict[int | None, Ints], virtual: Floats
) -> dict[int | None, Scores]:
    """Each group's scores against one table of virtual rows. Distances are found once for all groups."""
    rows = np.unique(np.concatenate(list(probes.values())))
    patients = by_column(trial.classes.values[rows])
    columns = by_column(virtual)
    codes = class_codes(virtual, trial.study)
    by_class = [
        (np.flatnonzero(trial.codes[rows] == code), np.flatnonzero(codes == code))
        for code in np.unique(trial.codes[rows])
    ]
    distances = attacks.by_distance(trial.features, patients, columns, by_class)
    scores = {}
    for code, own in probes.items():
        chosen = rows.searchsorted(own)
        of_group = columns if code is None else columns[:, codes == code]
        scores[code] = attacks.by_value(line, patients[:, chosen], of_group)
        scores[code] |= {name: distance[chosen] for name, distance in distances.items()}
    return scores


def _aucs(parts: list[Scores], patients: int) -> dict[str, float]:
    """The first part scores all patients as insiders, and the other parts score them as outsiders."""
    is_inside = np.arange(2 * patients) < patients
    aucs = {}
    for name in parts[0]:
        scores = np.concatenate([part[name] for part in parts], axis=-1)
        if scores.size:
            aucs[name] = auc(is_inside, _over_columns(name, scores) if scores.ndim == 2 else scores)
    return aucs


def _over_columns(name: str, scores: Floats) -> Floats:
    """One score for each patient from (numbers, patients). A number that a patient lacks tells nothing."""
    from scipy.stats import rankdata

    is_known = ~np.isnan(scores)
    known = np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    if name == "nearest value":  # Gaps differ in size between columns, and their ranks do not.
        scores = rankdata(np.where(is_known, scores, np.inf), axis=1) / known
    scores = np.where(is_known, scores, 0)
    return np.asarray(((scores - scores.sum(axis=1, keepdims=True) / known) * is_known).sum(axis=0).round(9))
