"""Virtual rows made without some of the patients, and how useful they are for predicting those patients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wardround.client.augment.classes import UNLABELLED, Classes, class_codes
from wardround.client.augment.features import Features, by_column
from wardround.client.augment.generator import Protection, imitate
from wardround.client.quality.statistics import auc
from wardround.common.protocol.records import Floats, Ints, Singles
from wardround.common.study.study import Study

FOLDS = 3
ONE_FOLD_FROM = 3_000  # rows
# In a wide table each fold takes seconds, and the small gap between a fold's rows and the full table's
# adds up over the columns. So where the rows allow it, one smaller fold is held out.
WIDE = 200  # features
WIDE_FROM = 900  # rows
WIDE_FOLDS = 5
ROUNDS = 30  # of the small boosted model that judges usefulness


@dataclass(frozen=True)
class _Fold:
    seen: Ints
    unseen: Ints
    virtual: Floats


class CrossValidation:
    """Splits the imitated patients into folds, and imitates each fold's training rows afresh."""

    def __init__(
        self, classes: Classes, study: Study, floor: int, protection: Protection, rng: np.random.Generator
    ) -> None:
        self.classes = classes
        self.study = study
        self.floor = floor
        self.rng = rng
        self.codes = class_codes(classes.values, study)
        rows = np.concatenate(list(classes.rows.values()))
        self.columns = by_column(classes.values[rows])
        self.features = Features.of(self.columns, study)
        self.inputs = np.flatnonzero(self.features.column < len(study.variables))
        outcome = classes.values[:, study.places.predicted]
        # LightGBM holds labels in single precision, and R² does not depend on their unit.
        self.unit = 1 if study.outcome.labels else np.abs(np.nan_to_num(outcome)).max() or 1
        self.truth = outcome / self.unit

        is_wide = len(self.features) >= WIDE and len(rows) >= WIDE_FROM
        folds = WIDE_FOLDS if is_wide else FOLDS
        fold_of = _assign_folds(classes, folds, rng)
        # A fold's rows stand in for those of a full table, and are never shown. So they are as many, and
        # the floor and the caution shrink with the patients, which keeps the same levels and effects.
        seen = 1 - 1 / folds
        quotas = classes.quotas(study)
        fold_floor = round(floor * seen)
        protection = replace(protection, caution=protection.caution * seen)
        self.folds = []
        for fold in range(1 if is_wide or len(rows) >= ONE_FOLD_FROM else folds):
            # A class stays in although its fold has under ten patients: the smallest ones leak the most.
            training = classes.among(fold_of != fold)
            wanted = {code: count for code, count in quotas.items() if code in training.rows}
            virtual = imitate(training, wanted, study, fold_floor, protection, rng)
            self.folds.append(_Fold(rows[fold_of[rows] != fold], rows[fold_of[rows] == fold], virtual))

    @cached_property
    def real_features(self) -> Singles:
        return self._features_of(self.classes.values)

    def _features_of(self, values: Floats) -> Singles:
        """(rows, features)"""
        return self.features.standardized(by_column(values)).T.copy()

    def usefulness(self) -> tuple[float | None, float | None]:
        """Held-out AUC or R² of one small boosted model: trained on virtual rows, and on real ones."""
        tested, from_virtual, from_real = [], [], []
        for fold in self.folds:
            seen, unseen = (rows[self.codes[rows] != UNLABELLED] for rows in (fold.seen, fold.unseen))
            labels = fold.virtual[:, self.study.places.predicted] / self.unit
            known = ~np.isnan(labels)
            if not (len(seen) and len(unseen) and len(self.inputs) and known.any()):
                return None, None
            tested.append(unseen)
            from_virtual.append(self._predict(self._features_of(fold.virtual[known]), labels[known], unseen))
            from_real.append(self._predict(self.real_features[seen], self.truth[seen], unseen))
        rows = np.concatenate(tested)
        return self._score(rows, np.concatenate(from_virtual)), self._score(rows, np.concatenate(from_real))

    def _predict(self, features: Singles, labels: Floats, rows: Ints) -> Floats:
        """(rows, outputs)"""
        import lightgbm

        outcome = self.study.outcome
        settings = {
            "objective": outcome.outcome_type.lightgbm_objective,
            "num_class": outcome.outputs,
            "num_leaves": 6,
            "learning_rate": 0.15,
            "max_bin": 31,
            # Both limits follow the number of rows, so that more rows alone buy no finer trees.
            "min_data_in_leaf": max(1, len(labels) // 25),
            "lambda_l2": len(labels) / 200,
            "num_threads": 1,
            "force_col_wise": True,
            "verbose": -1,
        }
        model = lightgbm.train(settings, lightgbm.Dataset(features[:, self.inputs], labels), ROUNDS)
        predicted = model.predict(self.real_features[rows][:, self.inputs], num_threads=1)
        return np.reshape(predicted, (len(rows), -1))

    def _score(self, rows: Ints, predicted: Floats) -> float | None:
        truth = self.truth[rows]
        if not self.study.outcome.labels:
            with np.errstate(all="ignore"):
                r2 = 1 - np.mean((truth - predicted[:, 0]) ** 2) / truth.var()
            return float(r2) if self._meets_floor(rows) and np.ptp(truth) and np.isfinite(r2) else None
        codes = range(len(self.study.outcome.labels))[-predicted.shape[1] :]
        aucs = [
            auc(truth == code, risk)
            for code, risk in zip(codes, predicted.T, strict=True)
            if self._meets_floor(rows[truth == code]) and self._meets_floor(rows[truth != code])
        ]
        return float(np.mean(aucs)) if aucs else None

    def _meets_floor(self, rows: Ints) -> bool:
        return self.classes.count_patients(rows) >= self.floor


def _assign_folds(classes: Classes, folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. Patients are assigned in turn, those with a row in the smallest class first."""
    patient = classes.patient
    stratum = np.full(patient.max() + 1, len(classes.rows))
    for rank, rows in reversed(list(enumerate(sorted(classes.rows.values(), key=len)))):
        stratum[patient[rows]] = rank
    turn = np.argsort(np.argsort(stratum + rng.random(len(stratum))))
    return (turn % folds)[patient]
