"""Which rows are imitated together, and how many virtual rows each such group gets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wardround.common.protocol.records import Flags, Floats, Ints, Words
from wardround.common.study.study import Study

MIN_PATIENTS = 10  # A smaller class's virtual rows would almost reveal its patients.
UNLABELLED = -1
BAND_PATIENTS = 100  # the fewest in one band of a regression's outcome
MAX_BANDS = 16


def class_codes(values: Floats, study: Study) -> Ints:
    """Each row's class. A regression has the one class 0, and rows without an outcome are a class apart."""
    outcome = values[:, study.places.predicted]
    return np.where(np.isnan(outcome), UNLABELLED, outcome if study.outcome.labels else 0).astype(np.intp)


@dataclass(frozen=True)
class Classes:
    """A site's rows, the patient of each, and the rows of each class that is large enough to imitate."""

    values: Floats
    patients: Words
    rows: dict[int, Ints]
    skipped: list[int]

    @classmethod
    def of(cls, values: Floats, study: Study, floor: int, patients: Words | None) -> Self:
        if patients is None:
            patients = np.arange(len(values), dtype=np.uint64)
        codes = class_codes(values, study)
        rows = {int(code): np.flatnonzero(codes == code) for code in np.unique(codes)}
        needed = max(MIN_PATIENTS, floor)
        rows = {code: own for code, own in rows.items() if len(np.unique(patients[own])) >= needed}
        # An absent class is listed too, or the list would tell none from one.
        skipped = [code for code in range(len(study.outcome.labels)) if code not in rows]
        return cls(values, patients, rows, skipped)

    @cached_property
    def patient(self) -> Ints:
        """Each row's patient, numbered from 0."""
        return np.unique(self.patients, return_inverse=True)[1]

    @property
    def rare(self) -> int | None:
        """The smaller of two imitated classes, or the smallest of more."""
        classes = [code for code in reversed(self.rows) if code != UNLABELLED]
        return min(classes, key=lambda code: len(self.rows[code])) if len(classes) > 1 else None

    def among(self, is_kept: Flags) -> Self:
        """The same classes in a table that has only some of the rows."""
        position = is_kept.cumsum() - 1
        rows = {code: position[own[is_kept[own]]] for code, own in self.rows.items() if is_kept[own].any()}
        return type(self)(self.values[is_kept], self.patients[is_kept], rows, self.skipped)

    def count_patients(self, rows: Ints | Flags) -> int:
        return len(np.unique(self.patients[rows]))

    def strata(self, study: Study, quotas: dict[int, int]) -> list[tuple[Ints, int]]:
        """The rows that each forest learns from, and how many virtual rows it gives."""
        strata: list[tuple[Ints, int]] = []
        for code, count in quotas.items():
            rows = self.rows[code]
            bands = 1
            if not study.outcome.labels and code != UNLABELLED:
                # Bands of a regression's outcome serve as classes, or the trees would mostly overlook it.
                rows = rows[np.argsort(self.values[rows, study.places.predicted], kind="stable")]
                bands = max(1, min(min(self.count_patients(rows), count) // BAND_PATIENTS, MAX_BANDS))
            cuts = np.arange(bands + 1) * len(rows) // bands
            counts = np.diff(cuts * count // len(rows)).tolist()
            strata += zip(np.split(rows, cuts[1:-1]), counts, strict=True)
        return strata

    def quotas(self, study: Study) -> dict[int, int]:
        """Virtual rows by class. `rare_share` moves rows between classes and leaves their total alone."""
        settings = study.augmentation
        wanted = {code: settings.ratio * len(own) for code, own in self.rows.items()}
        if settings.rare_share and (rare := self.rare) is not None:
            classes = wanted.keys() - {UNLABELLED}
            total = sum(wanted[code] for code in classes)
            raised = max(wanted[rare], settings.rare_share * total)
            rest = (total - raised) / (total - wanted[rare])
            wanted |= {code: wanted[code] * rest for code in classes} | {rare: raised}
        return {code: round(count) for code, count in wanted.items() if round(count)}
