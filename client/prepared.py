"""A site's harmonized table, and its division into parts that never separate a patient."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wardround.client.settings import SiteSettings
from wardround.common.errors import Refusal
from wardround.common.questions import ColumnNote, Count
from wardround.common.records import Flags, Floats, Ints, Words, derive_seed
from wardround.common.rows import Part, Patients
from wardround.common.study import Study

if TYPE_CHECKING:
    from wardround.client.reading import Table


def floored(count: float, floor: int, patients: float | None = None) -> Count:
    return None if count and (count if patients is None else patients) < floor else int(count)


def site_floor(study: Study, settings: SiteSettings) -> int:
    if study.sites.floor and study.sites.floor < settings.floor:
        raise Refusal(
            f"the study asks for a floor of {study.sites.floor}, and this site's is {settings.floor}. "
            "Raise or remove `sites.floor`."
        )
    return study.sites.floor or settings.floor


@dataclass
class Prepared:
    name: str
    study: Study
    floor: int
    values: Floats  # (rows, the study's columns), of the rows that have an outcome or an auxiliary label.
    ids: Words | None  # Hashes of patient ids.
    without_outcome: Count
    columns: dict[str, ColumnNote]

    @classmethod
    def of(cls, name: str, table: "Table", study: Study, settings: SiteSettings) -> "Prepared":
        from wardround.client.harmonize import harmonize

        floor, harmonized = site_floor(study, settings), harmonize(table, study, settings)
        values, ids = harmonized.values.to_numpy(), harmonized.patients

        def count(rows: Flags) -> Count:
            return floored(rows.sum(), floor, None if ids is None else len(np.unique(ids[rows])))

        notes = {}
        for column, record in harmonized.columns.items():
            reading = harmonized.readings.get(column)
            notes[column] = ColumnNote(
                source=record.source,
                status=record.status,
                suggestion=record.suggestion,
                conversion=record.conversion,
                unreadable=count(reading.unreadable) if reading and record.unreadable else 0,
                impossible=count(reading.impossible) if reading and record.impossible else 0,
            )
        unlabelled = np.isnan(values[:, len(study.variables) :])
        kept = ~unlabelled.all(axis=1)
        values = np.asfortranarray(values if kept.all() else values[kept])
        return cls(
            name, study, floor, values, None if ids is None else ids[kept], count(unlabelled[:, 0]), notes
        )

    @cached_property
    def y(self) -> Floats:
        return self.values[:, len(self.study.variables)]

    @cached_property
    def labelled(self) -> Flags:
        return ~np.isnan(self.y)

    @cached_property
    def levels(self) -> list[int]:
        """Of each column; 0 for a number."""
        return [len(column.labels) for column in self.study.columns.values()]

    @cached_property
    def patient(self) -> Ints:
        return (
            np.arange(len(self.values)) if self.ids is None else np.unique(self.ids, return_inverse=True)[1]
        )

    @cached_property
    def counted(self) -> Floats:
        """1 for one row of each patient: a labelled one if there is any, and otherwise by chance."""
        if self.ids is None:
            return np.ones(len(self.values))
        order = np.lexsort((np.random.default_rng(0).random(len(self.values)), ~self.labelled))
        counted = np.zeros(len(self.values))
        counted[order[np.unique(self.patient[order], return_index=True)[1]]] = 1
        return counted

    @property
    def labelled_patients(self) -> int | None:
        """None if the site is too small to take part."""
        patients = int(self.counted[self.labelled].sum())
        return patients if self.counted.sum() >= self.floor and not 0 < patients < self.floor else None

    @cached_property
    def digest(self) -> bytes:
        content = hashlib.sha256(self.values.T.data if self.values.size else b"")
        content.update(
            self.patient.tobytes() + repr((self.floor, self.without_outcome, self.columns)).encode()
        )
        return content.digest()

    def in_part(self, part: Part | None, among: Flags | None = None) -> Flags:
        """The rows of a part. Only rows `among` the given ones have a say in how they are dealt."""
        if part is None:
            return np.zeros(len(self.values), bool)
        if self.ids is not None:  # By the id alone, so that a patient known at two sites stays in one part.
            mixed = (self.ids ^ np.uint64(part.seed)) * np.uint64(0x9E3779B97F4A7C15)
            return np.asarray((mixed >> np.uint64(32)) % np.uint64(part.count) == part.index)
        # Dealt in order of outcome, so that each part gets its share of the events.
        rows = np.arange(len(self.values)) if among is None else np.flatnonzero(among)
        rng = np.random.default_rng(derive_seed(part.seed, self.name))
        rows = rng.permutation(rows)
        rows = rows[np.argsort(self.y[rows], kind="stable")]
        hands = rng.permuted(np.tile(np.arange(part.count), (len(rows) // part.count + 1, 1)), axis=1)
        chosen = np.zeros(len(self.values), bool)
        chosen[rows] = hands.ravel()[: len(rows)] == part.index
        return chosen

    def take(self, rows: Flags | Ints) -> Floats:
        """A copy of some rows, column by column in memory."""
        return self.values.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T

    def patients(self, part: Part | None) -> Patients:
        if part is None:
            return Patients(self.floor, self.values, self.counted, self.patient)
        rows = self.in_part(part)
        return Patients(self.floor, self.take(rows), self.counted[rows], self.patient[rows])
