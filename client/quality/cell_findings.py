"""Findings on the cells of one column."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wardround.client.harmonize.values.numbers import study_unit
from wardround.client.harmonize.values.reading import Reading
from wardround.client.quality.columns import Faults, examples, possible_range, texts_in
from wardround.client.quality.findings import (
    ALLOWED_DATE,
    SAY_LEVELS,
    Finding,
    Located,
    Weight,
    allowed_number,
)
from wardround.client.quality.profile import Profile
from wardround.client.quality.snippets import column_setting
from wardround.client.reading.units.scales import two_parts
from wardround.client.settings import SiteSettings
from wardround.common.io.formatting import brief, counted
from wardround.common.protocol.records import Flags
from wardround.common.study.variables import Target, Variable

_MOST_IN_TOML = 20
_AS_THEY_ARE = "The values are used as they are."
_AS_MISSING = "The values count as missing."
_CORRECT = "Correct them in your table. If they mean missing, add this to your settings:"


@dataclass(frozen=True)
class Use:
    """The study's column that a site's column fills."""

    name: str
    column: Variable | Target
    reading: Reading


@dataclass(frozen=True)
class CellFindings:
    """`use` is None if there is no study, or if the study does not use the column."""

    profile: Profile
    faults: Faults
    settings: SiteSettings
    use: Use | None

    def __iter__(self) -> Iterator[Located]:
        yield from self._unreadable()
        yield from self._impossible()
        yield from self._doubtful()
        yield from self._unusual()
        yield from self._interpreted()

    def _unreadable(self) -> Iterator[Located]:
        if not (rows := self.faults.unreadable).any():
            return
        if self.use and self.use.column.labels:
            what = "a value that the study does not know"
            allowed = brief(_allowed_levels(self.use.column), _MOST_IN_TOML)
            answers = self.settings.column(self._name).levels | dict.fromkeys(self._texts(rows), "?")
            cure = SAY_LEVELS
            toml = column_setting(self._name, "levels", answers)
        elif self._is_date:
            what, allowed, cure = "a value that cannot be read as a date", ALLOWED_DATE, _CORRECT
            toml = self._as_missing(rows)
        else:
            what = "a value that cannot be read as a number"
            allowed = "A number, such as 5.3 or <0.5, and one unit for the whole column."
            cure = _CORRECT
            toml = self._as_missing(rows)
        yield Located(
            self._finding("lost", rows, what, _AS_MISSING, cure, allowed, toml), rows, "not understood"
        )

    def _impossible(self) -> Iterator[Located]:
        rows = self.faults.impossible
        if self.use and (lost := self.use.reading.impossible).any():
            allowed = allowed_number(self.use.column.range, study_unit(self.use.name, self.use.column))
            yield self._outside("lost", lost, _AS_MISSING, ALLOWED_DATE if self._is_date else allowed)
            rows = rows & ~lost
        if rows.any():
            allowed = allowed_number(possible_range(self.profile), self.profile.table.unit(self.profile.name))
            yield self._outside("doubt", rows, "The values are used, unless the study has a range.", allowed)

    def _outside(self, weight: Weight, rows: Flags, effect: str, allowed: str) -> Located:
        toml = self._as_missing(rows)
        finding = self._finding(weight, rows, "an impossible value", effect, _CORRECT, allowed, toml)
        return Located(finding, rows, "impossible")

    def _doubtful(self) -> Iterator[Located]:
        if (rows := self.faults.suspected).any():
            what = "a value that may be a code for missing"
            cure = "If they are real, do nothing. If they mean missing, add this to your settings:"
            finding = self._finding("doubt", rows, what, _AS_THEY_ARE, cure, toml=self._as_missing(rows))
            yield Located(finding, rows, "may mean missing")
        profile = self.profile
        parts = self.use.reading.parts if self.use else None
        if not self.use and profile.kind == "number" and profile.numbers:
            about = f"{profile.name} {profile.entry.description}"
            parts = two_parts(profile.numbers.values, profile.table.unit(profile.name), about)
        if parts:
            what = f"a value that seems to be in {parts.unit or 'another unit'}"
            effect = "The values are converted to the unit of the others." if parts.change else _AS_THEY_ARE
            cure = "If the unit does differ, convert them in your table, or write the unit after each number."
            finding = self._finding("doubt", parts.odd, what, effect, cure, "One unit for the whole column.")
            yield Located(finding, parts.odd, "another unit")

    def _unusual(self) -> Iterator[Located]:
        cure = "Compare them with the patients' records, and correct any mistake."
        if (expected := self.profile.entry.expected) and (numbers := self.profile.numbers):
            outside = (numbers.values < expected[0]) | (numbers.values > expected[1])
            if (rows := outside & ~self.faults.unusable).any():
                what = f"a value outside the {allowed_number(expected)} that your dictionary expects"
                yield Located(self._finding("note", rows, what, _AS_THEY_ARE, cure), rows, "unexpected")
        if (rows := self.faults.extreme).any():
            yield Located(
                self._finding("note", rows, "an extreme value", _AS_THEY_ARE, cure), rows, "extreme"
            )

    def _interpreted(self) -> Iterator[Located]:
        """Cells that are read in a way that the steward may not expect."""
        profile = self.profile
        if remark := profile.table.remarks.get(profile.name):
            cure = "If the form was filled in, set its status to Complete in REDCap and export again."
            yield Located(Finding("note", profile.name, "It is a checkbox of a REDCap form.", remark, cure))
        if not (numbers := profile.numbers) or not numbers.bounds + numbers.undetected + numbers.flagged:
            return
        spellings = profile.cells.spellings
        letters = [index for unit, cells in spellings.units.items() if unit in "LlHh" for index in cells]
        flagged = spellings.flagged | np.isin(np.arange(len(spellings.flagged)), letters)
        readings = [
            (numbers.bounds, spellings.bound, "a bound", "Each is read as the number without < or >."),
            (numbers.undetected, spellings.undetected, 'a "not detected" result', "Each is read as 0."),
            (numbers.flagged, flagged, "a laboratory's flag", "Each is read as the number without the flag."),
        ]
        for count, distinct, what, effect in readings:
            if count:
                rows = distinct[profile.cells.codes]
                finding = self._finding("note", rows, what, effect, "If that is right, do nothing.")
                yield Located(finding, rows, what.removeprefix("a "))

    def _finding(
        self,
        weight: Weight,
        rows: Flags,
        what: str,
        effect: str,
        cure: str,
        allowed: str = "",
        toml: str = "",
    ) -> Finding:
        count = int(np.count_nonzero(rows))
        wrong = f"{counted(count, 'cell has', 'cells have')} {what}: {examples(self.profile, rows)}"
        return Finding(weight, self.profile.name, wrong, effect, cure, allowed, toml, count)

    @property
    def _is_date(self) -> bool:
        return bool(self.use and self.use.column.type == "date")

    @property
    def _name(self) -> str:
        """The name under which the site's settings list the column."""
        return self.use.name if self.use else self.profile.name

    def _texts(self, rows: Flags) -> list[str]:
        return texts_in(self.profile, np.flatnonzero(rows), _MOST_IN_TOML)

    def _as_missing(self, rows: Flags) -> str:
        codes = [*self.settings.column(self._name).missing, *self._texts(rows)]
        return column_setting(self._name, "missing", codes)


def _allowed_levels(column: Variable | Target) -> list[str]:
    if isinstance(column, Target) and column.positive:
        no = f"no (for {brief(column.negative)})" if column.negative else "no"
        return [f"yes (for {brief(column.positive)})", no]
    return column.labels
