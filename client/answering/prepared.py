"""A site's harmonized table, and its division into parts that never separate a patient."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wardround.client.answering.duplicates import first_twins, mixed, row_hashes
from wardround.client.privacy.noise import Noise
from wardround.client.settings import SiteSettings
from wardround.common.errors import Refusal
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Flags, Floats, Ints, Record, Words, added
from wardround.common.protocol.rows import Part, Sample, Selection, Whole
from wardround.common.protocol.site_steps import ColumnNote, Count, Greet
from wardround.common.study.study import Study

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


class Facts(Record):
    """What a site knows about its table, apart from the rows."""

    floor: int
    min_partners: int
    secret: str  # A digest of the rows and of the site's own `secret`. It never leaves.
    without_outcome: Count
    id_source: str | None
    id_guessed: bool
    copies: int  # Patients who are copies of others.
    columns: dict[str, ColumnNote]
    selection: Selection | None = added(None)


@dataclass
class Prepared:
    name: str
    study: Study
    facts: Facts
    values: Floats  # (rows, the study's columns), of the rows that have an outcome or an auxiliary label.
    patient: Ints  # Equal for the rows of one patient, and for copies.
    ids: Words | None  # Hashes of patient ids.
    # (rows, comparators), and in a temporal validation a last column that is 1 in the test period. No model sees them.
    extras: Floats

    @classmethod
    def of(cls, name: str, table: "Table", study: Study, settings: SiteSettings) -> "Prepared":
        from wardround.client.answering.notes import column_notes, without_outcome
        from wardround.client.answering.selection import selection
        from wardround.client.harmonize.harmonize import harmonize

        floor, harmonized = site_floor(study, settings), harmonize(table, study, settings)
        values, ids = harmonized.values.to_numpy(), harmonized.patients
        unlabelled, hashes = np.isnan(values[:, study.places.targets]), row_hashes(values)
        # The file's order must not matter, or saving it in another would give new noise to average.
        keys = hashes if ids is None else mixed(hashes + ids)
        kept = np.flatnonzero(~unlabelled.all(axis=1))
        kept = kept[np.argsort(keys[kept], kind="stable")]
        values, kept_ids = values.T.take(kept, axis=1).T, None if ids is None else ids[kept]
        patient = np.arange(len(kept)) if kept_ids is None else np.unique(kept_ids, return_inverse=True)[1]
        first = first_twins(values, hashes[kept], patient)
        facts = Facts(
            floor=floor,
            min_partners=settings.min_partners,
            secret=hashlib.sha256(keys[kept].tobytes() + settings.secret.encode()).hexdigest(),
            without_outcome=without_outcome(study, harmonized, floor),
            id_source=harmonized.id_source,
            id_guessed=harmonized.id_guessed,
            copies=int((first != np.arange(len(first))).sum()),
            columns=column_notes(table, harmonized, floor),
            selection=selection(harmonized.cohort, study, settings.secret),
        )
        cohort, later = harmonized.cohort, study.recipe.later
        extras = [cohort.values[each] for each in study.comparators] + (
            [later.compute(cohort.values)] if later else []
        )
        chosen = np.reshape(extras, (len(extras), len(cohort.kept)))[:, np.flatnonzero(cohort.kept)[kept]]
        return cls(name, study, facts, values, first[patient], kept_ids, chosen.T)

    @property
    def floor(self) -> int:
        return self.facts.floor

    @property
    def min_partners(self) -> int:
        return self.facts.min_partners

    @cached_property
    def secret(self) -> bytes:
        return bytes.fromhex(self.facts.secret)

    @cached_property
    def y(self) -> Floats:
        return self.values[:, self.study.places.predicted]

    @cached_property
    def labelled(self) -> Flags:
        return ~np.isnan(self.y)

    @cached_property
    def levels(self) -> list[int]:
        """Of each column; 0 for a number."""
        return [len(column.labels) for column in self.study.columns.values()]

    @cached_property
    def patients(self) -> Patients:
        return Patients(self.patient, len(np.unique(self.patient)) < len(self.patient))

    @cached_property
    def under_floor(self) -> bool:
        """Such a site joins masked sums, and gives no reply in the open."""
        labelled = self.patients[self.labelled].count
        return self.patients.count < self.floor or (
            labelled < self.floor and bool(labelled or self.facts.selection)
        )

    @property
    def empty(self) -> bool:
        """Where a rule picks the patients, none must look like a few. Or it would tell whether one is there."""
        return not len(self.values) and not self.facts.selection

    @cached_property
    def rare_class(self) -> int | None:
        """The smaller class of a binary outcome, if it is under the floor. None at all would tell of everyone."""
        if not self.study.outcome.outcome_type.has_events or self.under_floor or self.floor == 1:
            return None
        controls, cases = (self.patients[self.y == label].count for label in (0, 1))
        return int(cases <= controls) if min(controls, cases) < self.floor else None

    @cached_property
    def rough_sizes(self) -> tuple[Count, Count]:
        """The rows and patients that have an outcome, with noise."""
        rows, patients = int(self.labelled.sum()), self.sample(Whole(labelled=True)).named
        if self.under_floor or not rows:
            return (None, None) if self.under_floor else (0, 0)
        rough = max(
            round(float(Noise(self.secret).on_reply(Greet(), Whole())(np.array(patients), 1))), self.floor
        )
        return round(rough * rows / patients), rough

    @cached_property
    def digest(self) -> bytes:
        content = hashlib.sha256(self.values.T.data if self.values.size else b"")
        content.update(self.facts.encoded.data + self.extras.tobytes())
        return content.digest()

    def seed(self, *identity: object, key: bytes | None = None) -> int:
        """A seed that the coordinator cannot work out. With a `key`, all sites that share it get the same."""
        return int.from_bytes(hashlib.blake2b(repr(identity).encode(), key=key or self.secret).digest()[:16])

    def in_part(self, part: Part | None, among: Flags | None = None, key: bytes | None = None) -> Flags:
        return (
            np.zeros(len(self.values), bool) if part is None else self.parts(part, among, key) == part.index
        )

    def parts(self, part: Part, among: Flags | None = None, key: bytes | None = None) -> Ints:
        """Each row's part. Only rows `among` the given ones have a say in how they are dealt.

        With a `key` that all sites share, a patient whose id is known at two of them is in one part at both.
        """
        if part.by_time:
            return self.extras[:, -1].astype(int)
        if key and self.ids is not None:
            ids = np.unique(self.ids)[self.patient]  # Copies go by the id of the first.
            salt = np.uint64(self.seed(part.seed, key=key) % 2**64)
            return (mixed(mixed(ids ^ salt) + salt) % np.uint64(part.count)).astype(int)
        # Dealt in order of outcome, so that each part gets its share of the events.
        rng = np.random.default_rng(self.seed(part.seed))
        rows = rng.permutation(np.arange(len(self.values)) if among is None else np.flatnonzero(among))
        order = self.patient[rows[np.argsort(-self.y[rows], kind="stable")]]
        if self.patients.repeat:
            order = order[np.sort(np.unique(order, return_index=True)[1])]
        hands = rng.permuted(np.tile(np.arange(part.count), (len(order) // part.count + 1, 1)), axis=1)
        dealt = np.full(len(self.values), -1)
        dealt[order] = hands.ravel()[: len(order)]
        return dealt[self.patient]

    def take(self, rows: Flags | Ints) -> Floats:
        """A copy of some rows, column by column in memory."""
        return self.values.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T

    def sample(self, view: Whole, key: bytes | None = None) -> Sample:
        rows = ~self.in_part(view.without, key=key) & (self.labelled | (not view.labelled))
        y, rarer = self.y[rows], self.labelled[rows]
        if self.study.outcome.labels and rarer.any():
            rarer = rarer & (y != np.bincount(y[rarer].astype(int)).argmax())
        named = len(y) if self.ids is None else len(np.unique(self.ids[rows]))
        values = self.values if rows.all() else self.take(rows)
        values = self.extras[rows, : len(self.study.comparators)] if view.comparators else values
        return Sample(self.floor, values, self.patients[rows], named, rarer, self.facts.selection)
