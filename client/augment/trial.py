"""The measures that need patients whom the generator has not seen: usefulness and membership."""

from dataclasses import dataclass, replace

import numpy as np

from wardround.client.augment.classes import UNLABELLED, Classes, class_codes
from wardround.client.augment.features import Features, by_column
from wardround.client.augment.generator import imitate
from wardround.client.statistics import auc
from wardround.common.records import Floats, Ints, Singles
from wardround.common.study import Study

FOLDS = 3
ONE_FOLD_FROM = 3_000  # rows
MAX_PROBES = 1_500  # rows on each side of a membership test


@dataclass(frozen=True)
class _Fold:
    seen: Ints
    unseen: Ints
    virtual: Floats
    virtual_features: Singles


class Trial:
    """Splits the imitated patients into folds, and imitates each fold's training rows afresh."""

    def __init__(self, classes: Classes, study: Study, floor: int, rng: np.random.Generator) -> None:
        self.classes, self.study, self.floor, self.rng = classes, study, floor, rng
        self.codes = class_codes(classes.values, study)
        rows = np.concatenate(list(classes.rows.values()))
        columns = by_column(classes.values)
        features = Features.of(columns[:, rows], study)
        self.real_features = features.standardized(columns).T.copy()
        self.inputs = np.flatnonzero(features.column < len(study.variables))
        outcome = classes.values[:, len(study.variables)]
        # LightGBM holds labels in single precision, and R² does not depend on their unit.
        self.unit = 1 if study.outcome.labels else np.abs(np.nan_to_num(outcome)).max() or 1
        self.truth = outcome / self.unit
        self.folds = []
        fold_of = _assign_folds(classes, rng)
        for fold in range(1 if len(rows) >= ONE_FOLD_FROM else FOLDS):
            # A class stays in although its fold has under ten patients: the smallest ones leak the most.
            kept = {code: own[fold_of[own] != fold] for code, own in classes.rows.items()}
            training = replace(classes, rows={code: own for code, own in kept.items() if len(own)})
            virtual = imitate(training, study, floor, rng)
            seen, unseen = rows[fold_of[rows] != fold], rows[fold_of[rows] == fold]
            self.folds.append(
                _Fold(seen, unseen, virtual, features.standardized(by_column(virtual)).T.copy())
            )

    def membership_auc(self, code: int | None = None) -> float | None:
        """How well the distance to the nearest virtual row tells seen from unseen patients."""
        from sklearn.metrics import pairwise_distances_argmin_min

        aucs, probed = [], []
        for fold in self.folds:
            seen, unseen = (
                self.rng.permutation(rows if code is None else rows[self.codes[rows] == code])[:MAX_PROBES]
                for rows in (fold.seen, fold.unseen)
            )
            if len(seen) and len(unseen) and fold.virtual_features.size:
                probes = self.real_features[np.concatenate([seen, unseen])]
                distance = pairwise_distances_argmin_min(probes, fold.virtual_features)[1].round(4)
                aucs.append(auc(np.arange(len(probes)) < len(seen), -distance))
                probed.append((seen, unseen))
        if not probed or not all(
            self._meets_floor(np.concatenate(side)) for side in zip(*probed, strict=True)
        ):
            return None
        return float(np.mean(aucs))

    def usefulness(self) -> tuple[float | None, float | None]:
        """Held-out AUC or R² of one small boosted model: trained on virtual rows, and on real ones."""
        tested, from_virtual, from_real = [], [], []
        for fold in self.folds:
            seen, unseen = (rows[self.codes[rows] != UNLABELLED] for rows in (fold.seen, fold.unseen))
            labels = fold.virtual[:, len(self.study.variables)] / self.unit
            known = ~np.isnan(labels)
            if not (len(seen) and len(unseen) and len(self.inputs) and known.any()):
                return None, None
            tested.append(unseen)
            from_virtual.append(self._predict(fold.virtual_features[known], labels[known], unseen))
            from_real.append(self._predict(self.real_features[seen], self.truth[seen], unseen))
        rows = np.concatenate(tested)
        return self._score(rows, np.concatenate(from_virtual)), self._score(rows, np.concatenate(from_real))

    def _predict(self, features: Singles, labels: Floats, rows: Ints) -> Floats:
        """(rows, outputs)"""
        import lightgbm

        outcome = self.study.outcome
        settings = {
            "objective": outcome.type,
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
        model = lightgbm.train(settings, lightgbm.Dataset(features[:, self.inputs], labels), 30)
        return np.reshape(
            model.predict(self.real_features[rows][:, self.inputs], num_threads=1), (len(rows), -1)
        )

    def _score(self, rows: Ints, predicted: Floats) -> float | None:
        truth = self.truth[rows]
        if not self.study.outcome.labels:
            with np.errstate(all="ignore"):
                r2 = 1 - np.mean((truth - predicted[:, 0]) ** 2) / truth.var()
            return float(r2) if self._meets_floor(rows) and np.ptp(truth) and np.isfinite(r2) else None
        codes = [1] if self.study.outcome.type == "binary" else range(predicted.shape[1])
        aucs = [
            auc(truth == code, risk)
            for code, risk in zip(codes, predicted.T, strict=True)
            if self._meets_floor(rows[truth == code]) and self._meets_floor(rows[truth != code])
        ]
        return float(np.mean(aucs)) if aucs else None

    def _meets_floor(self, rows: Ints) -> bool:
        return self.classes.count_patients(rows) >= self.floor


def _assign_folds(classes: Classes, rng: np.random.Generator) -> Ints:
    """Each row's fold. Patients are dealt out in turn, those with a row in the smallest class first."""
    ids, patient = np.unique(classes.patients, return_inverse=True)
    stratum = np.full(len(ids), len(classes.rows))
    for rank, rows in reversed(list(enumerate(sorted(classes.rows.values(), key=len)))):
        stratum[patient[rows]] = rank
    turn = np.argsort(np.argsort(stratum + rng.random(len(ids))))
    return (turn % FOLDS)[patient]
